//! The mapper.

use std::ffi::c_char;

use super::evaluation::plansmith_mapping_evaluation;
use super::parts::plansmith_mapping_nest;
use super::problem::plansmith_mapping_problem;
use crate::base::error::bail;
use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::control::{c_status, plansmith_control, plansmith_status, with_control};
use crate::ffi::support::{
    Growable, free, guard, item, optional_text, put_handle, put_string, read_growable, required,
    text, write_growable,
};
use crate::mapping::{Evaluation, Mapping, Method, Objective, Problem, SearchOptions, Solution};
use crate::{Error, Result};

/// How a search ended, and what it found. Threads may share it. Free it with
/// plansmith_mapping_solution_free.
pub struct plansmith_mapping_solution(Solution);

/// The genetic search seeds the exact one, and then they run side by side.
pub const PLANSMITH_MAPPING_METHOD_BOTH: i32 = 0;
/// The genetic search alone.
pub const PLANSMITH_MAPPING_METHOD_GENETIC: i32 = 1;
/// Branch-and-bound alone.
pub const PLANSMITH_MAPPING_METHOD_EXACT: i32 = 2;
/// No search: the mapping that the files gave, as when sweeping the designs under one mapping.
pub const PLANSMITH_MAPPING_METHOD_GIVEN: i32 = 3;

/// What to search for. Set it up with plansmith_mapping_options_init.
#[repr(C)]
pub struct plansmith_mapping_options {
    /// The size of this struct.
    pub size: usize,
    /// A JSON array in order of rank, such as ["latency", "energy"], or the bare names separated by
    /// commas: edp, energy, latency, utilization, area, last-level-accesses. NULL, the default,
    /// means the `mapper` section's metrics, or else edp.
    pub objectives: *const c_char,
    /// A PLANSMITH_MAPPING_METHOD_.
    pub method: i32,
    /// Not 0 to keep every mapping that no other beats on all the objectives.
    pub pareto: i32,
    /// Not 0 to allow spatial factors that do not divide their dimension.
    pub imperfect: i32,
    /// Always 0.
    pub reserved: i32,
}

impl Default for plansmith_mapping_options {
    fn default() -> Self {
        Self {
            size: size_of::<Self>(),
            objectives: std::ptr::null(),
            method: 0,
            pareto: 0,
            imperfect: 0,
            reserved: 0,
        }
    }
}

/// How a search ended.
#[repr(C)]
#[derive(Default)]
pub struct plansmith_mapping_outcome {
    /// The size of this struct.
    pub size: usize,
    /// A PLANSMITH_STATUS_.
    pub status: plansmith_status,
    /// Always 0.
    pub reserved: i32,
    /// No mapping is better than this in the first objective; NaN if unknown.
    pub bound: f64,
    /// How far the bound lies from the best, as a share of the best; NaN if unknown.
    pub gap: f64,
    /// Mappings scored and nodes of the exact search opened.
    pub evaluations: u64,
    /// The mappings on the Pareto front.
    pub front_size: usize,
}

// SAFETY: it starts with its size and holds numbers and a nullable pointer.
unsafe impl Growable for plansmith_mapping_options {}
// SAFETY: it starts with its size and holds numbers.
unsafe impl Growable for plansmith_mapping_outcome {}

/// `options` must be NULL or set up by its `_init`.
pub(super) unsafe fn read_options(
    options: *const plansmith_mapping_options,
) -> Result<SearchOptions> {
    // SAFETY: the same contract.
    let given = unsafe { read_growable(options, "options") }?;
    // SAFETY: NULL or a C string.
    let names = unsafe { optional_text(given.objectives, "objectives") }?.unwrap_or("");
    let method = match given.method {
        PLANSMITH_MAPPING_METHOD_BOTH => Method::Both,
        PLANSMITH_MAPPING_METHOD_GENETIC => Method::Genetic,
        PLANSMITH_MAPPING_METHOD_EXACT => Method::Exact,
        PLANSMITH_MAPPING_METHOD_GIVEN => Method::Given,
        other => bail!("{other} is not a PLANSMITH_MAPPING_METHOD_"),
    };
    let objectives = Objective::parse_list(names)?;
    Ok(SearchOptions {
        objectives,
        method,
        pareto: given.pareto != 0,
        imperfect: given.imperfect != 0,
    })
}

fn best(solution: Option<&plansmith_mapping_solution>) -> Result<&(Mapping, Evaluation)> {
    let solution = &required(solution, "solution")?.0;
    let cause =
        solution.obstacle.as_ref().map_or(String::new(), |cause| format!(": {}", cause.message));
    solution
        .best
        .as_ref()
        .ok_or_else(|| Error::invalid(format!("the search found no mapping{cause}")))
}

/// Sets the defaults. Pass sizeof *options as the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_options_init(
    options: *mut plansmith_mapping_options,
    size: usize,
) -> plansmith_code {
    // SAFETY: the caller owns `size` bytes.
    guard(None, || unsafe { write_growable(options, size, Default::default()) })
}

/// Searches for the best mapping under the problem's constraints. NULL options or control mean the
/// defaults. Finding none is a result, not an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_problem_search(
    problem: Option<&plansmith_mapping_problem>,
    options: *const plansmith_mapping_options,
    control: *const plansmith_control,
    solution: Option<&mut *mut plansmith_mapping_solution>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the structs were set up by their `_init`.
    put_handle(solution, error, || unsafe {
        let (problem, options) = (required(problem, "problem")?, read_options(options)?);
        with_control(control, |control| problem.0.search(&options, control))
            .map(plansmith_mapping_solution)
    })
}

/// Writes how the search ended. Pass sizeof *outcome as the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_solution_outcome(
    solution: Option<&plansmith_mapping_solution>,
    outcome: *mut plansmith_mapping_outcome,
    size: usize,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        let Solution { status, bound, gap, evaluations, front, .. } =
            &required(solution, "solution")?.0;
        let [bound, gap] = [bound, gap].map(|figure| figure.unwrap_or(f64::NAN));
        let value = plansmith_mapping_outcome {
            size,
            status: c_status(*status),
            reserved: 0,
            bound,
            gap,
            evaluations: *evaluations,
            front_size: front.len(),
        };
        // SAFETY: the caller owns `size` bytes.
        unsafe { write_growable(outcome, size, value) }
    })
}

/// A copy of the best mapping. If there is none it fails, with the cause.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_solution_nest(
    solution: Option<&plansmith_mapping_solution>,
    nest: Option<&mut *mut plansmith_mapping_nest>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(nest, error, || Ok(plansmith_mapping_nest(best(solution)?.0.clone())))
}

/// A copy of the best mapping's evaluation. If there is none it fails, with the cause.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_solution_evaluation(
    solution: Option<&plansmith_mapping_solution>,
    evaluation: Option<&mut *mut plansmith_mapping_evaluation>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(evaluation, error, || Ok(plansmith_mapping_evaluation(best(solution)?.1.clone())))
}

/// A copy of the mapping at `index` on the Pareto front.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_solution_front_nest(
    solution: Option<&plansmith_mapping_solution>,
    index: usize,
    nest: Option<&mut *mut plansmith_mapping_nest>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(nest, error, || {
        Ok(plansmith_mapping_nest(
            item(&required(solution, "solution")?.0.front, index, "point")?.mapping.clone(),
        ))
    })
}

/// The object that `plansmith map search --json` prints.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_solution_to_json(
    solution: Option<&plansmith_mapping_solution>,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || Ok(required(solution, "solution")?.0.to_json()))
}

/// A chart of the Pareto front, or else of the best mapping's energy. It fails if there is no mapping.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_solution_to_svg(
    solution: Option<&plansmith_mapping_solution>,
    svg: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(svg, error, || {
        best(solution).map(|_| solution.and_then(|each| each.0.to_svg()).unwrap_or_default())
    })
}

/// Frees a solution; NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_solution_free(
    solution: Option<Box<plansmith_mapping_solution>>,
) {
    free(solution)
}

/// What `plansmith map search --json` prints for one YAML or JSON text that holds the architecture,
/// the problem and any constraints. A `mapper` section may set the objective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_map_search_json(
    problem: *const c_char,
    control: *const plansmith_control,
    result: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the text is a C string, and the control was set up by its `_init`.
    put_string(result, error, || unsafe {
        let problem = Problem::parse(text(problem, "problem")?)?;
        with_control(control, |control| {
            Ok(problem.search(&SearchOptions::default(), control)?.to_json())
        })
    })
}
