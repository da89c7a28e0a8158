//! The one panic guard, and the checked ways in which values cross the boundary.

use std::ffi::{CStr, CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::ptr;

use super::common::{PLANSMITH_OK, plansmith_code, plansmith_error};
use crate::base::error::{check_limit, ensure};
use crate::{Error, ErrorKind, Result};

/// No array that a host hands over is larger.
const MAX_ARRAY_BYTES: usize = 1 << 36;

/// Runs an export's body, turning its error or panic into a code and an error handle.
pub(super) fn guard(
    error: Option<&mut *mut plansmith_error>,
    body: impl FnOnce() -> Result<()>,
) -> plansmith_code {
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("unknown cause");
        Err(Error::new(ErrorKind::Internal, format!("a bug in Plansmith: {cause}")))
    });
    let failure = outcome.err().map(plansmith_error::from);
    let code = failure.as_ref().map_or(PLANSMITH_OK, |failure| failure.code);
    if let Some(error) = error {
        *error = failure.map_or(ptr::null_mut(), |failure| Box::into_raw(Box::new(failure)));
    }
    code
}

/// A handle or an output that must not be NULL.
pub(super) fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| Error::invalid(format!("{name} is NULL")))
}

/// An export that makes a handle. The output is NULL on failure.
pub(super) fn put_handle<T>(
    output: Option<&mut *mut T>,
    error: Option<&mut *mut plansmith_error>,
    make: impl FnOnce() -> Result<T>,
) -> plansmith_code {
    put_pointer(output, error, || Ok(Box::into_raw(Box::new(make()?))))
}

/// An export that makes text for `plansmith_string_free`. The output is NULL on failure.
pub(super) fn put_string(
    output: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
    make: impl FnOnce() -> Result<String>,
) -> plansmith_code {
    put_pointer(output, error, || {
        // From `malloc`, since the host may shorten the text before it is freed.
        // SAFETY: the argument is a C string that outlives the call.
        let copy = unsafe { libc::strdup(c_string(make()?).as_ptr()) };
        if copy.is_null() {
            return Err(Error::new(ErrorKind::OutOfMemory, "no memory for the result's text"));
        }
        Ok(copy)
    })
}

fn put_pointer<T>(
    output: Option<&mut *mut T>,
    error: Option<&mut *mut plansmith_error>,
    make: impl FnOnce() -> Result<*mut T>,
) -> plansmith_code {
    guard(error, || {
        let output = required(output, "the output")?;
        *output = ptr::null_mut();
        *output = make()?;
        Ok(())
    })
}

/// An export that gives a plain value. The output is untouched on failure.
pub(super) fn put_value<T: Copy>(
    output: Option<&mut T>,
    error: Option<&mut *mut plansmith_error>,
    make: impl FnOnce() -> Result<T>,
) -> plansmith_code {
    guard(error, || {
        let output = required(output, "the output")?;
        *output = make()?;
        Ok(())
    })
}

/// The body of every `_free`.
pub(super) fn free<T>(handle: Option<Box<T>>) {
    let _ = catch_unwind(AssertUnwindSafe(|| drop(handle)));
}

/// The item at a host's index; `what` is a singular noun.
pub(super) fn item<'a, T>(items: &'a [T], index: usize, what: &str) -> Result<&'a T> {
    let count = items.len();
    items.get(index).ok_or_else(|| Error::invalid(format!("no {what} {index}: there are {count}")))
}

/// What a host's constant stands for.
pub(super) fn meaning<T: Copy>(constants: &[(i32, T)], given: i32, what: &str) -> Result<T> {
    let found = constants.iter().find(|(constant, _)| *constant == given);
    found.map(|each| each.1).ok_or_else(|| Error::invalid(format!("there is no {what} {given}")))
}

pub(super) fn c_string(text: impl Into<String>) -> CString {
    CString::new(text.into().replace('\0', "\\0")).unwrap_or_default()
}

/// `pointer` must be NULL or a C string that lives for `'a`.
pub(super) unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    ensure!(!pointer.is_null(), "{name} is NULL");
    // SAFETY: not NULL, so a C string.
    let text = unsafe { CStr::from_ptr(pointer) }.to_str();
    text.map_err(|cause| Error::invalid(format!("{name} is not UTF-8: {cause}")))
}

/// Like [`text`], where NULL is allowed.
pub(super) unsafe fn optional_text<'a>(
    pointer: *const c_char,
    name: &str,
) -> Result<Option<&'a str>> {
    // SAFETY: the same contract.
    (!pointer.is_null()).then(|| unsafe { text(pointer, name) }).transpose()
}

/// Like [`text`], for a file's name.
pub(super) unsafe fn path<'a>(pointer: *const c_char, name: &str) -> Result<&'a Path> {
    // SAFETY: the same contract.
    unsafe { text(pointer, name) }.map(Path::new)
}

fn check_array<T>(pointer: *const T, len: usize, name: &str) -> Result<()> {
    check_limit("items", len, MAX_ARRAY_BYTES / size_of::<T>().max(1)).map_err(|e| e.at(name))?;
    ensure!(!pointer.is_null(), "{name} is NULL, and its length is {len}");
    ensure!(pointer.is_aligned(), "{name} is not aligned for its type");
    Ok(())
}

/// `pointer` must be NULL or hold `len` items for `'a`. NULL is taken for no items.
pub(super) unsafe fn slice<'a, T>(pointer: *const T, len: usize, name: &str) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    check_array(pointer, len, name)?;
    // SAFETY: checked above; the length is the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts(pointer, len) })
}

/// Like [`slice()`], for an output array.
pub(super) unsafe fn slice_mut<'a, T>(
    pointer: *mut T,
    len: usize,
    name: &str,
) -> Result<&'a mut [T]> {
    if len == 0 {
        return Ok(&mut []);
    }
    check_array(pointer, len, name)?;
    // SAFETY: checked above; the length is the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts_mut(pointer, len) })
}

/// A `repr(C)` struct that may grow.
///
/// # Safety
/// Its first field is its size as a `usize`, and any bytes are a valid value of each field.
pub(super) unsafe trait Growable: Default {}

/// No struct of ours will be larger; a size past this was never set up.
const MAX_STRUCT_BYTES: usize = 4096;

/// Any other size would cut a pointer in two.
fn is_struct_size(size: usize) -> bool {
    (1..=MAX_STRUCT_BYTES).contains(&size) && size.is_multiple_of(size_of::<usize>())
}

/// The body of every `_init`, and the way to fill a growable output: writes `value` into the `size`
/// bytes at `pointer`, with zeros in the fields of a newer header.
pub(super) unsafe fn write_growable<T: Growable>(
    pointer: *mut T,
    size: usize,
    value: T,
) -> Result<()> {
    ensure!(!pointer.is_null(), "the struct is NULL");
    ensure!(is_struct_size(size), "{size} is not the size of the struct");
    // SAFETY: the caller owns `size` bytes, which begin with a `usize`.
    unsafe {
        pointer.cast::<u8>().write_bytes(0, size);
        pointer.cast::<u8>().copy_from((&raw const value).cast(), size.min(size_of::<T>()));
        pointer.cast::<usize>().write(size);
    }
    Ok(())
}

/// Reads a host's struct; NULL, and fields that its header lacked, give the defaults.
pub(super) unsafe fn read_growable<T: Growable>(pointer: *const T, name: &str) -> Result<T> {
    let mut value = T::default();
    if pointer.is_null() {
        return Ok(value);
    }
    // SAFETY: the struct begins with its size.
    let size = unsafe { pointer.cast::<usize>().read() };
    ensure!(is_struct_size(size), "{name} has the size {size}; set it up with its _init");
    let known = size.min(size_of::<T>());
    // SAFETY: the caller owns `size` bytes, and any bytes are a valid `T`.
    let newer_fields = unsafe {
        (&raw mut value).cast::<u8>().copy_from(pointer.cast(), known);
        std::slice::from_raw_parts(pointer.cast::<u8>().add(known), size - known)
    };
    ensure!(newer_fields.iter().all(|&byte| byte == 0), "{name} sets a field of a later release");
    Ok(value)
}
