//! Reading the score of a plan.

use std::ffi::c_char;

use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::support::{free, item, put_string, put_value, required};
use crate::placement::Score;

/// What a plan does: its timeline and the memory of each GPU. It outlives its problem.
pub struct plansmith_placement_score(pub(super) Score);

/// A call's instance, or a reallocation, on the timeline. Calls go by their index in the problem.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct plansmith_placement_task {
    /// The call; for a reallocation, the one that receives the weights.
    pub call: i32,
    /// For a reallocation, the call that sends the weights; otherwise -1.
    pub weights_from: i32,
    /// Counted from 0.
    pub iteration: u32,
    /// When it starts.
    pub start_us: u64,
    /// When it ends.
    pub end_us: u64,
}

/// Frees a score.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_score_free(score: Option<Box<plansmith_placement_score>>) {
    free(score);
}

/// When the last task ends.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_score_makespan_us(
    score: Option<&plansmith_placement_score>,
    makespan_us: Option<&mut u64>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(makespan_us, error, || Ok(required(score, "score")?.0.makespan_us))
}

/// What the fullest GPU needs.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_score_peak_memory_bytes(
    score: Option<&plansmith_placement_score>,
    peak_memory_bytes: Option<&mut u64>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(peak_memory_bytes, error, || Ok(required(score, "score")?.0.peak_memory_bytes))
}

/// How much more that is than a GPU has; 0 when the plan fits.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_score_excess_bytes(
    score: Option<&plansmith_placement_score>,
    excess_bytes: Option<&mut u64>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(excess_bytes, error, || {
        Ok(required(score, "score")?
            .0
            .overflow
            .as_ref()
            .map_or(0, |overflow| overflow.excess_bytes))
    })
}

/// What one GPU needs.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_score_gpu_memory_bytes(
    score: Option<&plansmith_placement_score>,
    gpu: u32,
    gpu_memory_bytes: Option<&mut u64>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(gpu_memory_bytes, error, || {
        item(&required(score, "score")?.0.gpu_memory_bytes, gpu as usize, "GPU").copied()
    })
}

/// How many tasks the timeline has.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_score_task_count(
    score: Option<&plansmith_placement_score>,
    count: Option<&mut usize>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(count, error, || Ok(required(score, "score")?.0.timeline.len()))
}

/// A task; they are in the order in which they were scheduled.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_score_task(
    score: Option<&plansmith_placement_score>,
    index: usize,
    task: Option<&mut plansmith_placement_task>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(task, error, || {
        let score = &required(score, "score")?.0;
        let task = item(&score.timeline, index, "task")?;
        let index_of = |name: Option<&str>| {
            score.plan.iter().position(|(call, _)| Some(call) == name).map_or(-1, |at| at as i32)
        };
        Ok(plansmith_placement_task {
            call: index_of(Some(&task.call)),
            weights_from: index_of(task.weights_from.as_deref()),
            iteration: task.iteration,
            start_us: task.start_us,
            end_us: task.end_us,
        })
    })
}

/// What `plansmith place --score PLAN --json` prints.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_score_to_json(
    score: Option<&plansmith_placement_score>,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || Ok(required(score, "score")?.0.to_json()))
}

/// A Gantt chart, GPUs against time.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_score_to_svg(
    score: Option<&plansmith_placement_score>,
    svg: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(svg, error, || Ok(required(score, "score")?.0.to_svg()))
}

/// The timeline as Chrome trace JSON, which Perfetto opens.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_score_chrome_trace(
    score: Option<&plansmith_placement_score>,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || Ok(required(score, "score")?.0.chrome_trace()))
}
