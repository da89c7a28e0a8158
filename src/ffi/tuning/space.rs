//! Spaces.

use std::ffi::c_char;

use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::support::{free, path, put_handle, put_string, put_value, required, text};
use crate::tuning::Space;

/// The configurations to choose from. It never changes. The caller frees it with
/// plansmith_tuning_space_free, at any time: a tuner keeps what it needs.
pub struct plansmith_tuning_space(pub(super) Space);

/// Reads JSON: parameters under "plansmith_space", a list of objects, one object in which each list
/// stands for its choices, a T1 file, or a DeepSpeed config with autotuning enabled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_tuning_space_parse(
    json: *const c_char,
    space: Option<&mut *mut plansmith_tuning_space>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the argument is NULL or a C string.
    let json = unsafe { text(json, "json") };
    put_handle(space, error, || Space::parse(json?).map(plansmith_tuning_space))
}

/// Reads a space's file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_tuning_space_load(
    file: *const c_char,
    space: Option<&mut *mut plansmith_tuning_space>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the argument is NULL or a C string.
    let file = unsafe { path(file, "file") };
    put_handle(space, error, || Space::load(file?).map(plansmith_tuning_space))
}

/// How many configurations there are; 0 if they are not counted, because a parameter is a real
/// number, or constraints leave many.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_tuning_space_config_count(
    space: Option<&plansmith_tuning_space>,
    count: Option<&mut usize>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(count, error, || Ok(required(space, "space")?.0.count()))
}

/// One configuration as JSON, for plansmith_string_free.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_tuning_space_config(
    space: Option<&plansmith_tuning_space>,
    index: usize,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || required(space, "space")?.0.config(index))
}

/// Frees a space.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_tuning_space_free(space: Option<Box<plansmith_tuning_space>>) {
    free(space);
}
