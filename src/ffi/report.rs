//! A result of any planner, read by JSON pointer.

use std::ffi::c_char;

use super::common::{plansmith_code, plansmith_error};
use super::support::{free, put_handle, put_string, put_value, required, text};
use crate::{Report, Result};

/// What the command prints with --json. Its parts are named by JSON pointers (RFC 6901), such as
/// "/rows/0/time_s". It never changes.
pub struct plansmith_report(pub(in crate::ffi) Report);

/// `pointer` must be NULL or a C string.
unsafe fn read<T>(
    report: Option<&plansmith_report>,
    pointer: *const c_char,
    part: impl FnOnce(&Report, &str) -> Result<T>,
) -> Result<T> {
    // SAFETY: the same contract.
    part(&required(report, "report")?.0, unsafe { text(pointer, "pointer") }?)
}

/// Reads a result from its JSON text, such as that of any _json function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_report_parse(
    json: *const c_char,
    report: Option<&mut *mut plansmith_report>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(report, error, || {
        // SAFETY: the caller gives a C string.
        Report::parse(unsafe { text(json, "json") }?).map(plansmith_report)
    })
}

/// Frees a report.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_report_free(report: Option<Box<plansmith_report>>) {
    free(report);
}

/// Whether there is a value other than null at `pointer`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_report_has(
    report: Option<&plansmith_report>,
    pointer: *const c_char,
    found: Option<&mut bool>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the caller gives a C string.
    put_value(found, error, || unsafe { read(report, pointer, |report, at| Ok(report.has(at))) })
}

/// The number at `pointer`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_report_f64(
    report: Option<&plansmith_report>,
    pointer: *const c_char,
    value: Option<&mut f64>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the caller gives a C string.
    put_value(value, error, || unsafe { read(report, pointer, Report::f64) })
}

/// The whole number at `pointer`, with all its digits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_report_u64(
    report: Option<&plansmith_report>,
    pointer: *const c_char,
    value: Option<&mut u64>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the caller gives a C string.
    put_value(value, error, || unsafe { read(report, pointer, Report::u64) })
}

/// The boolean at `pointer`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_report_bool(
    report: Option<&plansmith_report>,
    pointer: *const c_char,
    value: Option<&mut bool>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the caller gives a C string.
    put_value(value, error, || unsafe { read(report, pointer, Report::bool) })
}

/// The text at `pointer`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_report_text(
    report: Option<&plansmith_report>,
    pointer: *const c_char,
    value: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the caller gives a C string.
    put_string(value, error, || unsafe {
        read(report, pointer, |report, at| report.text(at).map(String::from))
    })
}

/// How many items the list at `pointer` has, or how many keys the object.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_report_length(
    report: Option<&plansmith_report>,
    pointer: *const c_char,
    length: Option<&mut usize>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the caller gives a C string.
    put_value(length, error, || unsafe { read(report, pointer, Report::length) })
}

/// The JSON of the part at `pointer`; "" gives the whole.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_report_json(
    report: Option<&plansmith_report>,
    pointer: *const c_char,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the caller gives a C string.
    put_string(json, error, || unsafe { read(report, pointer, Report::json) })
}
