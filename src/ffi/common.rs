//! Versions, errors, strings and the command.

use std::ffi::{CString, c_char, c_int};

use super::support::{c_string, free};
use crate::{Error, ErrorKind};

/// The number in the soname. The interface only grows, so it stays 1.
#[allow(dead_code, reason = "only the header uses it")]
pub const PLANSMITH_ABI_VERSION: u32 = 1;

/// What a fallible function returns: PLANSMITH_OK or a PLANSMITH_ERROR_ value.
pub type plansmith_code = i32;

/// Success.
pub const PLANSMITH_OK: i32 = 0;
/// An argument or a file is malformed or contradicts itself.
pub const PLANSMITH_ERROR_INVALID: i32 = 1;
/// A file could not be read or written.
pub const PLANSMITH_ERROR_IO: i32 = 2;
/// The input is past a stated limit.
pub const PLANSMITH_ERROR_LIMIT: i32 = 3;
/// An allocation failed.
pub const PLANSMITH_ERROR_OUT_OF_MEMORY: i32 = 4;
/// One of the host's callbacks reported a failure.
pub const PLANSMITH_ERROR_CALLBACK: i32 = 5;
/// The work was cancelled before it had any result.
pub const PLANSMITH_ERROR_CANCELLED: i32 = 6;
/// A bug in Plansmith.
pub const PLANSMITH_ERROR_INTERNAL: i32 = 7;

/// Why a call failed. The caller frees it with plansmith_error_free.
pub struct plansmith_error {
    pub(super) code: plansmith_code,
    message: CString,
}

impl From<Error> for plansmith_error {
    fn from(error: Error) -> Self {
        let code = match error.kind() {
            ErrorKind::Invalid => PLANSMITH_ERROR_INVALID,
            ErrorKind::Io => PLANSMITH_ERROR_IO,
            ErrorKind::Limit => PLANSMITH_ERROR_LIMIT,
            ErrorKind::OutOfMemory => PLANSMITH_ERROR_OUT_OF_MEMORY,
            ErrorKind::Callback => PLANSMITH_ERROR_CALLBACK,
            ErrorKind::Cancelled => PLANSMITH_ERROR_CANCELLED,
            ErrorKind::Internal => PLANSMITH_ERROR_INTERNAL,
        };
        Self { code, message: c_string(error.to_string()) }
    }
}

/// The library's version, as "major.minor.patch". The text is static.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The code that the failed call returned; PLANSMITH_OK for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_error_code(error: Option<&plansmith_error>) -> plansmith_code {
    error.map_or(PLANSMITH_OK, |error| error.code)
}

/// Names the item and the cause. The text lives as long as the error; it is empty for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_error_message(error: Option<&plansmith_error>) -> *const c_char {
    error.map_or(c"", |error| &error.message).as_ptr()
}

/// Frees an error.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_error_free(error: Option<Box<plansmith_error>>) {
    free(error);
}

/// Frees text that the library wrote to a char ** output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_string_free(text: *mut c_char) {
    // SAFETY: the text is NULL or came from `malloc` in `put_string`.
    unsafe { libc::free(text.cast()) }
}

/// Runs the `plansmith` command, whose name is `argv[0]`, and returns its exit status. It prints,
/// and it handles SIGINT, SIGTERM and SIGHUP from then on, so it is meant to be a process's whole work.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_cli_main(argc: c_int, argv: *const *const c_char) -> c_int {
    #[cfg(feature = "cli")]
    {
        use super::support::{path, slice};
        let mut status = 2;
        let words = || -> crate::Result<Vec<_>> {
            // SAFETY: the caller gives `argc` strings.
            let words = unsafe { slice(argv, usize::try_from(argc).unwrap_or(0), "argv") }?;
            // SAFETY: each is a C string.
            words.iter().map(|&word| unsafe { path(word, "an argument") }).collect()
        };
        super::support::guard(None, || {
            status =
                crate::cli::main(words().inspect_err(|cause| eprintln!("error: {cause}"))?).into();
            Ok(())
        });
        status
    }
    #[cfg(not(feature = "cli"))]
    {
        let _ = (argc, argv);
        eprintln!("error: this build of Plansmith leaves out the command (feature `cli`)");
        2
    }
}
