//! Cascades of einsums, and uneven tiles.

use std::ffi::c_char;

use super::problem::{plansmith_mapping_inputs, plansmith_mapping_problem};
use super::search::{plansmith_mapping_options, read_options};
use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::control::{plansmith_control, with_control};
use crate::ffi::report::plansmith_report;
use crate::ffi::support::{optional_text, put_handle, put_string, required, text};
use crate::mapping::{FuseOptions, Fused};

/// Maps the `workload` of the inputs, or the model among their files, with tiles kept on chip between
/// einsums. `options` is NULL, or a JSON object such as {"objective": "energy", "curve": true,
/// "sweeps": [{"size": "Global", "values": [4096, 8192]}]}. The report is what
/// `plansmith map fuse --json` prints.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_inputs_fuse(
    inputs: Option<&plansmith_mapping_inputs>,
    options: *const c_char,
    control: *const plansmith_control,
    report: Option<&mut *mut plansmith_report>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the options are NULL or a C string, and the control is NULL or set up by its `_init`.
    put_handle(report, error, || unsafe {
        let inputs = &required(inputs, "inputs")?.0;
        let options = FuseOptions::parse(optional_text(options, "options")?.unwrap_or("{}"))?;
        Ok(plansmith_report(
            with_control(control, |control| inputs.fuse(&options, control))?.to_report(),
        ))
    })
}

/// An SVG chart from the JSON of a report of plansmith_mapping_inputs_fuse: its curve, or else its
/// sweep's designs, or else its two energies.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_fused_to_svg(
    json: *const c_char,
    svg: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the text is NULL or a C string.
    put_string(svg, error, || Fused::chart_of(unsafe { text(json, "json") }?))
}

/// Like plansmith_mapping_problem_search, but each tensor may be stored at its own loop depth within a
/// level. The report is what `plansmith map search --uneven --json` prints.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_problem_search_uneven(
    problem: Option<&plansmith_mapping_problem>,
    options: *const plansmith_mapping_options,
    control: *const plansmith_control,
    report: Option<&mut *mut plansmith_report>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the structs were set up by their `_init`.
    put_handle(report, error, || unsafe {
        let (problem, options) = (&required(problem, "problem")?.0, read_options(options)?);
        Ok(plansmith_report(
            with_control(control, |control| problem.search_uneven(&options, control))?.to_report(),
        ))
    })
}
