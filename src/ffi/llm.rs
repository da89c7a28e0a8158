//! Language models.

use std::ffi::c_char;

use super::common::{plansmith_code, plansmith_error};
use super::report::plansmith_report;
use super::support::{path, put_handle, text};
use crate::Result;
use crate::llm::Model;

fn sizes(model: &Model, tokens: u32) -> Result<plansmith_report> {
    let tokens = if tokens == 0 { Model::USUAL_TOKENS } else { tokens };
    Ok(plansmith_report(model.sizes(tokens)?.to_report()))
}

/// Counts the parameters, cache and FLOPs of the model in a config.json's text, for a sequence of
/// `tokens`; 0 means 32,768.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_llm_sizes_parse(
    json: *const c_char,
    tokens: u32,
    report: Option<&mut *mut plansmith_report>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the caller gives a C string.
    put_handle(report, error, || sizes(&Model::parse(unsafe { text(json, "json") }?)?, tokens))
}

/// The same for a config.json, its folder, a preset, or a name in the Hugging Face cache.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_llm_sizes_load(
    file: *const c_char,
    tokens: u32,
    report: Option<&mut *mut plansmith_report>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the caller gives a C string.
    put_handle(report, error, || sizes(&Model::load(unsafe { path(file, "file") }?)?, tokens))
}
