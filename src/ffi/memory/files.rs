//! Files of any kind with settings, and stored plans.

use std::ffi::c_char;

use super::graph::plansmith_memory_graph;
use super::plan::{plansmith_memory_options, read_options, search};
use super::problem::plansmith_memory_problem;
use crate::base::error::bail;
use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::control::plansmith_control;
use crate::ffi::report::plansmith_report;
use crate::ffi::support::{guard, optional_text, path, put_handle, put_string, required, text};
use crate::formats::json;
use crate::memory::{Bank, Input, Settings};
use crate::{Report, Result};

/// Both must be NULL or C strings.
unsafe fn load(file: *const c_char, settings: *const c_char) -> Result<Input> {
    // SAFETY: the same contract.
    let (file, settings) = unsafe { (path(file, "file")?, optional_text(settings, "settings")?) };
    let settings =
        Settings::parse(settings.unwrap_or("{}")).map_err(|error| error.at("settings"))?;
    Input::load_with(file, &settings)
}

/// Plans an ONNX model, a graph's JSON file or a CSV of buffers, and gives what `plansmith memory
/// --json` prints. `settings` is NULL, or a JSON object such as {"dims": {"batch": 1}}; its other keys
/// are "banks", "inputs_in_arena", "keep_order" and "no_sharing".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_report(
    file: *const c_char,
    settings: *const c_char,
    options: *const plansmith_memory_options,
    control: *const plansmith_control,
    report: Option<&mut *mut plansmith_report>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the texts are NULL or C strings, and the structs are NULL or set up.
    put_handle(report, error, || unsafe {
        let input = load(file, settings)?;
        let plan = search(options, control, |options, control| input.plan(options, control))?;
        Report::parse(&plan.0.to_json()).map(plansmith_report)
    })
}

/// Reads an ONNX model or a graph's JSON file, with settings as for plansmith_memory_report.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_graph_import(
    file: *const c_char,
    settings: *const c_char,
    graph: Option<&mut *mut plansmith_memory_graph>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the texts are NULL or C strings.
    put_handle(graph, error, || match unsafe { load(file, settings) }? {
        Input::Graph(graph) => Ok(plansmith_memory_graph(graph)),
        Input::Buffers(_) => bail!("the file is a table of buffers, and no graph"),
    })
}

/// Spreads the buffers over banks, given as JSON such as
/// [{"name": "sram", "capacity_bytes": "256KiB", "cost": 1}, {"name": "psram", "cost": 8}].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_problem_set_banks(
    problem: Option<&mut plansmith_memory_problem>,
    banks: *const c_char,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        // SAFETY: the caller gives a C string.
        let banks: Vec<Bank> = json::parse(unsafe { text(banks, "banks") }?)?;
        required(problem, "problem")?.0.set_banks(&banks)
    })
}

/// Checks a whole plan, with its banks, given as its JSON or as a table. Gives the first broken rule;
/// empty text means that the plan is valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_problem_check_plan(
    problem: Option<&plansmith_memory_problem>,
    stored: *const c_char,
    options: *const plansmith_memory_options,
    violation: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the caller gives a C string, and options that are NULL or set up.
    put_string(violation, error, || unsafe {
        let (stored, options) = (text(stored, "stored")?, read_options(options)?);
        Ok(required(problem, "problem")?
            .0
            .check_plan(stored, &options)?
            .violation
            .unwrap_or_default())
    })
}

/// As plansmith_memory_problem_check_plan, with the plan's order of the kernels too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_graph_check_plan(
    graph: Option<&plansmith_memory_graph>,
    stored: *const c_char,
    options: *const plansmith_memory_options,
    violation: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the caller gives a C string, and options that are NULL or set up.
    put_string(violation, error, || unsafe {
        let (stored, options) = (text(stored, "stored")?, read_options(options)?);
        Ok(required(graph, "graph")?.0.check_plan(stored, &options)?.violation.unwrap_or_default())
    })
}
