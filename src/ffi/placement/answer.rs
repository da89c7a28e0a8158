//! Reading what a job's search found.

use std::ffi::c_char;

use super::problem::plansmith_placement_problem;
use super::score::plansmith_placement_score;
use super::solution::plansmith_placement_solution;
use crate::Error;
use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::report::plansmith_report;
use crate::ffi::support::{free, item, put_handle, put_string, put_value, required, text};
use crate::job::{Allocation, Answer};

/// The result of a job's search. It outlives its job. Plans go by rank; 0 is the best.
pub struct plansmith_placement_answer(pub(super) Answer);

/// How one call runs, and what it should take. The answer's JSON has the parts of each figure.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct plansmith_placement_call_estimate {
    /// The time of one run.
    pub time_s: f64,
    /// The time to bring it the trainer's new weights.
    pub weight_transfer_s: f64,
    /// The peak on each of its GPUs, for itself alone.
    pub memory_bytes: u64,
    /// The part of that which stays between runs.
    pub static_memory_bytes: u64,
    /// Sequences in a micro-batch or, for generation, at once in a replica.
    pub micro_batch: u32,
    /// A trainer's ZeRO stage. For inference, 3 if the replicas split the weights, and otherwise 0.
    pub zero_stage: u32,
    /// How many layers' forward passes a stage runs again for each micro-batch.
    pub recomputed_layers: u32,
    /// How many turns generation takes.
    pub waves: u32,
}

fn speedup(answer: &Answer, other: Option<&Allocation>) -> f64 {
    other.and_then(|other| answer.speedup_over(other)).unwrap_or(f64::NAN)
}

/// Frees an answer.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_answer_free(answer: Option<Box<plansmith_placement_answer>>) {
    free(answer);
}

/// A copy of the search's status and plans, for the caller to free.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_answer_solution(
    answer: Option<&plansmith_placement_answer>,
    solution: Option<&mut *mut plansmith_placement_solution>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(solution, error, || {
        Ok(plansmith_placement_solution(required(answer, "answer")?.0.solution.clone()))
    })
}

/// A copy of the best plan's timeline and memory, for the caller to free. It fails if none fits.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_answer_score(
    answer: Option<&plansmith_placement_answer>,
    score: Option<&mut *mut plansmith_placement_score>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(score, error, || {
        let found = required(answer, "answer")?.0.score.clone();
        found.map(plansmith_placement_score).ok_or_else(|| Error::invalid("no plan fits"))
    })
}

/// Makes a problem of the estimated candidates, in which the best plan has the same score.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_answer_problem(
    answer: Option<&plansmith_placement_answer>,
    problem: Option<&mut *mut plansmith_placement_problem>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(problem, error, || {
        required(answer, "answer")?.0.problem().map(plansmith_placement_problem)
    })
}

/// A plan's time for one step of training.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_answer_step_time_s(
    answer: Option<&plansmith_placement_answer>,
    rank: usize,
    step_time_s: Option<&mut f64>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(step_time_s, error, || {
        Ok(item(&required(answer, "answer")?.0.allocations, rank, "plan")?.step_time_s)
    })
}

/// How a call runs in a plan.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_answer_call_estimate(
    answer: Option<&plansmith_placement_answer>,
    rank: usize,
    call: *const c_char,
    estimate: Option<&mut plansmith_placement_call_estimate>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(estimate, error, || {
        let calls = &item(&required(answer, "answer")?.0.allocations, rank, "plan")?.calls;
        // SAFETY: the caller gives a C string.
        let name = unsafe { text(call, "call") }?;
        let found = calls.iter().find(|call| call.call == name);
        let found =
            found.ok_or_else(|| Error::invalid(format!("there is no call named {name:?}")))?;
        Ok(plansmith_placement_call_estimate {
            time_s: found.time_s,
            weight_transfer_s: found.weight_transfer_s,
            memory_bytes: found.memory_bytes,
            static_memory_bytes: found.static_memory_bytes,
            micro_batch: found.micro_batch,
            zero_stage: found.zero_stage.into(),
            recomputed_layers: found.recomputed_layers,
            waves: found.waves,
        })
    })
}

/// How many times as fast the best plan is as every call on all GPUs; NaN unless both fit.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_answer_speedup_over_all_gpus(
    answer: Option<&plansmith_placement_answer>,
    ratio: Option<&mut f64>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(ratio, error, || {
        required(answer, "answer").map(|answer| speedup(&answer.0, answer.0.all_gpus.as_ref()))
    })
}

/// How many times as fast the best plan is as the allocation in use; NaN unless both fit.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_answer_speedup_over_current(
    answer: Option<&plansmith_placement_answer>,
    ratio: Option<&mut f64>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(ratio, error, || {
        required(answer, "answer").map(|answer| speedup(&answer.0, answer.0.current.as_ref()))
    })
}

/// The target's settings for the best plan, as shell words; empty without a target or a plan.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_answer_settings(
    answer: Option<&plansmith_placement_answer>,
    settings: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(settings, error, || {
        Ok(required(answer, "answer")?.0.settings.clone().unwrap_or_default())
    })
}

/// The report, as one self-contained page.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_answer_to_html(
    answer: Option<&plansmith_placement_answer>,
    html: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(html, error, || required(answer, "answer")?.0.to_html())
}

/// What `plansmith place JOB --json` prints.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_answer_to_json(
    answer: Option<&plansmith_placement_answer>,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || Ok(required(answer, "answer")?.0.to_json()))
}

/// The same, to be read by JSON pointer, as in "/allocations/0/calls/2/placement/ep".
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_answer_report(
    answer: Option<&plansmith_placement_answer>,
    report: Option<&mut *mut plansmith_report>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(report, error, || Ok(plansmith_report(required(answer, "answer")?.0.to_report())))
}
