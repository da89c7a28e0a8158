//! Reading what a placement search found.

use std::ffi::c_char;

use super::plan::plansmith_placement_plan;
use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::control::{c_status, plansmith_status};
use crate::ffi::support::{free, item, put_handle, put_string, put_value, required};
use crate::placement::Solution;

/// The result of a placement search. It outlives its problem. Plans go by rank; 0 is the best.
pub struct plansmith_placement_solution(pub(super) Solution);

/// A point at which the search had a better plan.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct plansmith_placement_improvement {
    /// Time since the search began.
    pub seconds: f64,
    /// Plans scored by then.
    pub evaluations: u64,
    /// The new best makespan.
    pub makespan_us: u64,
}

/// Frees a solution.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_solution_free(
    solution: Option<Box<plansmith_placement_solution>>,
) {
    free(solution);
}

/// How the search ended.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_solution_status(
    solution: Option<&plansmith_placement_solution>,
    status: Option<&mut plansmith_status>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(status, error, || Ok(c_status(required(solution, "solution")?.0.status)))
}

/// No plan that fits is faster; UINT64_MAX when it is proved that none fits.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_solution_lower_bound_us(
    solution: Option<&plansmith_placement_solution>,
    lower_bound_us: Option<&mut u64>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(lower_bound_us, error, || {
        Ok(required(solution, "solution")?.0.lower_bound_us.unwrap_or(u64::MAX))
    })
}

/// How many plans the chains scored.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_solution_evaluations(
    solution: Option<&plansmith_placement_solution>,
    evaluations: Option<&mut u64>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(evaluations, error, || Ok(required(solution, "solution")?.0.evaluations))
}

/// How many plans that fit it holds; 0 when none was found.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_solution_plan_count(
    solution: Option<&plansmith_placement_solution>,
    count: Option<&mut usize>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(count, error, || Ok(required(solution, "solution")?.0.plans.len()))
}

/// When a plan's last task ends.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_solution_makespan_us(
    solution: Option<&plansmith_placement_solution>,
    rank: usize,
    makespan_us: Option<&mut u64>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(makespan_us, error, || {
        Ok(item(&required(solution, "solution")?.0.plans, rank, "plan")?.makespan_us)
    })
}

/// What a plan's fullest GPU needs.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_solution_peak_memory_bytes(
    solution: Option<&plansmith_placement_solution>,
    rank: usize,
    peak_memory_bytes: Option<&mut u64>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(peak_memory_bytes, error, || {
        Ok(item(&required(solution, "solution")?.0.plans, rank, "plan")?.peak_memory_bytes)
    })
}

/// A copy of a plan, for the caller to free.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_solution_plan(
    solution: Option<&plansmith_placement_solution>,
    rank: usize,
    plan: Option<&mut *mut plansmith_placement_plan>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(plan, error, || {
        Ok(plansmith_placement_plan(
            item(&required(solution, "solution")?.0.plans, rank, "plan")?.plan.clone(),
        ))
    })
}

/// How many times the best makespan fell.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_solution_improvement_count(
    solution: Option<&plansmith_placement_solution>,
    count: Option<&mut usize>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(count, error, || Ok(required(solution, "solution")?.0.improvements.len()))
}

/// One of those times, the earliest first.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_solution_improvement(
    solution: Option<&plansmith_placement_solution>,
    index: usize,
    improvement: Option<&mut plansmith_placement_improvement>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(improvement, error, || {
        let found = item(&required(solution, "solution")?.0.improvements, index, "improvement")?;
        Ok(plansmith_placement_improvement {
            seconds: found.seconds,
            evaluations: found.evaluations,
            makespan_us: found.best.makespan_us,
        })
    })
}

/// When no plan fits, the bytes by which the nearest misses; otherwise 0.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_solution_excess_bytes(
    solution: Option<&plansmith_placement_solution>,
    excess_bytes: Option<&mut u64>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(excess_bytes, error, || {
        Ok(required(solution, "solution")?
            .0
            .overflow
            .as_ref()
            .map_or(0, |overflow| overflow.excess_bytes))
    })
}

/// When no plan fits, a sentence that names the GPU, the calls and the bytes; otherwise empty.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_solution_reason(
    solution: Option<&plansmith_placement_solution>,
    text: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(text, error, || {
        Ok(required(solution, "solution")?
            .0
            .overflow
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default())
    })
}

/// What `plansmith place --json` prints.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_solution_to_json(
    solution: Option<&plansmith_placement_solution>,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || Ok(required(solution, "solution")?.0.to_json()))
}
