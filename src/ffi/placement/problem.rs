//! Placement problems, and the two things to do with one: score and search.

use std::ffi::c_char;

use super::builder::plansmith_placement_builder;
use super::plan::plansmith_placement_plan;
use super::score::plansmith_placement_score;
use super::solution::plansmith_placement_solution;
use crate::Result;
use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::control::{plansmith_control, with_control};
use crate::ffi::support::{
    Growable, free, guard, item, path, put_handle, put_string, put_value, read_growable, required,
    text, write_growable,
};
use crate::job::Input;
use crate::placement::{Options, Problem};

/// A cluster, a graph of calls, and the ways to run each call. It never changes.
pub struct plansmith_placement_problem(pub(super) Problem);

/// What a placement search is asked for; NULL stands for the defaults.
#[repr(C)]
pub struct plansmith_placement_options {
    /// Set by plansmith_placement_options_init.
    pub size: usize,
    /// How many of the best distinct plans to return: 1 by default, at most 1,000.
    pub plans: usize,
    /// Unless 0, branch and bound runs beside the chains, as it does by default.
    pub prove: i32,
    /// Unless 0, the default, plans that differ only in which GPUs they take count as one.
    pub distinct_layouts: i32,
}

impl Default for plansmith_placement_options {
    fn default() -> Self {
        let Options { plans, prove, distinct_layouts } = Options::default();
        Self {
            size: size_of::<Self>(),
            plans,
            prove: prove.into(),
            distinct_layouts: distinct_layouts.into(),
        }
    }
}

// SAFETY: it starts with its size and holds only numbers.
unsafe impl Growable for plansmith_placement_options {}

/// `options` must be NULL or set up by its `_init`.
pub(super) unsafe fn read_options(options: *const plansmith_placement_options) -> Result<Options> {
    // SAFETY: the same contract.
    let given = unsafe { read_growable(options, "options") }?;
    Ok(Options {
        plans: given.plans,
        prove: given.prove != 0,
        distinct_layouts: given.distinct_layouts != 0,
    })
}

/// Sets the defaults. Pass sizeof *options as the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_options_init(
    options: *mut plansmith_placement_options,
    size: usize,
) -> plansmith_code {
    // SAFETY: the caller owns `size` bytes.
    guard(None, || unsafe { write_growable(options, size, Default::default()) })
}

/// Reads a problem from JSON text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_problem_parse(
    json: *const c_char,
    problem: Option<&mut *mut plansmith_placement_problem>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(problem, error, || {
        // SAFETY: the caller gives a C string.
        Problem::parse(unsafe { text(json, "json") }?).map(plansmith_placement_problem)
    })
}

/// Reads a problem from a JSON file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_problem_load(
    file: *const c_char,
    problem: Option<&mut *mut plansmith_placement_problem>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(problem, error, || {
        // SAFETY: the caller gives a C string.
        Problem::load(unsafe { path(file, "file") }?).map(plansmith_placement_problem)
    })
}

/// Frees a problem.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_problem_free(
    problem: Option<Box<plansmith_placement_problem>>,
) {
    free(problem);
}

/// Writes the problem's file, whole or not at all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_problem_save(
    problem: Option<&plansmith_placement_problem>,
    file: *const c_char,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the caller gives a C string.
    guard(error, || required(problem, "problem")?.0.save(unsafe { path(file, "file") }?))
}

/// The problem in its file format.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_problem_to_json(
    problem: Option<&plansmith_placement_problem>,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || Ok(required(problem, "problem")?.0.to_json()))
}

/// Makes a builder that holds this problem, to pin a call or add to it.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_problem_to_builder(
    problem: Option<&plansmith_placement_problem>,
    builder: Option<&mut *mut plansmith_placement_builder>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(builder, error, || {
        Ok(plansmith_placement_builder(required(problem, "problem")?.0.to_builder()))
    })
}

/// How many calls there are.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_problem_call_count(
    problem: Option<&plansmith_placement_problem>,
    count: Option<&mut usize>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(count, error, || Ok(required(problem, "problem")?.0.calls().len()))
}

/// The name of a call.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_problem_call_name(
    problem: Option<&plansmith_placement_problem>,
    index: usize,
    name: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(name, error, || {
        let names: Vec<&str> = required(problem, "problem")?.0.calls().collect();
        item(&names, index, "call").map(|&name| name.into())
    })
}

/// Replays a plan. One that does not fit has a score too.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_problem_score(
    problem: Option<&plansmith_placement_problem>,
    plan: Option<&plansmith_placement_plan>,
    score: Option<&mut *mut plansmith_placement_score>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(score, error, || {
        required(problem, "problem")?
            .0
            .score(&required(plan, "plan")?.0)
            .map(plansmith_placement_score)
    })
}

/// Finds the plans with the least makespan among those that fit. An evaluation is a plan that a
/// chain scores, and progress is in microseconds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_problem_search(
    problem: Option<&plansmith_placement_problem>,
    options: *const plansmith_placement_options,
    control: *const plansmith_control,
    solution: Option<&mut *mut plansmith_placement_solution>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(solution, error, || {
        let problem = &required(problem, "problem")?.0;
        // SAFETY: each struct is NULL or set up by its `_init`.
        let found = unsafe {
            with_control(control, |control| problem.search(&read_options(options)?, control))
        };
        found.map(plansmith_placement_solution)
    })
}

/// Searches a problem (JSON text) or a job (YAML or JSON), and gives what `plansmith place --json` prints.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_place_json(
    problem: *const c_char,
    control: *const plansmith_control,
    result: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(result, error, || {
        // SAFETY: the caller gives a C string.
        let problem = unsafe { text(problem, "problem") }?;
        // SAFETY: the control is NULL or set up by its `_init`.
        unsafe { with_control(control, |control| Input::search_json(problem, control)) }
    })
}
