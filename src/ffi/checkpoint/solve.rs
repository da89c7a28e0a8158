//! Schedules, their replay and the curve.

use std::ffi::c_char;

use serde_json::json;

use super::chain::plansmith_checkpoint_chain;
use crate::checkpoint::{self, Chain, Curve, Op, Operation, Options, Region, Schedule, Solution};
use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::control::{c_status, plansmith_control, plansmith_status, with_control};
use crate::ffi::report::plansmith_report;
use crate::ffi::support::{
    Growable, free, guard, item, meaning, put_handle, put_string, put_value, read_growable,
    required, slice, text, write_growable,
};
use crate::{Report, Result, Status};

/// A forward that keeps its input and all that its backward needs.
pub const PLANSMITH_CHECKPOINT_FORWARD_ALL: i32 = 0;
/// A forward that keeps its input only.
pub const PLANSMITH_CHECKPOINT_FORWARD_INPUT: i32 = 1;
/// A forward that keeps nothing.
pub const PLANSMITH_CHECKPOINT_FORWARD_NONE: i32 = 2;
/// The loss and its gradient; its stage is L.
pub const PLANSMITH_CHECKPOINT_LOSS: i32 = 3;
/// A backward, which frees what its stage kept.
pub const PLANSMITH_CHECKPOINT_BACKWARD: i32 = 4;

/// In the order of `Op`.
const OPS: [(i32, Op); 5] = [
    (PLANSMITH_CHECKPOINT_FORWARD_ALL, Op::ForwardAll),
    (PLANSMITH_CHECKPOINT_FORWARD_INPUT, Op::ForwardInput),
    (PLANSMITH_CHECKPOINT_FORWARD_NONE, Op::ForwardNone),
    (PLANSMITH_CHECKPOINT_LOSS, Op::Loss),
    (PLANSMITH_CHECKPOINT_BACKWARD, Op::Backward),
];

/// One step of a schedule.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct plansmith_checkpoint_operation {
    /// PLANSMITH_CHECKPOINT_FORWARD_ALL, _FORWARD_INPUT, _FORWARD_NONE, _LOSS or _BACKWARD.
    pub op: i32,
    /// Counted from 0.
    pub stage: usize,
}

/// Stages that run as one checkpoint: only the input of the first is kept.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct plansmith_checkpoint_region {
    /// The first stage.
    pub first: usize,
    /// The last stage, included.
    pub last: usize,
    /// How many regions lie round this one.
    pub depth: usize,
}

/// The replayed peak and the time of one schedule.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct plansmith_checkpoint_point {
    /// It includes the chain's input and leaves out parameters.
    pub memory_bytes: u64,
    /// The time of all operations.
    pub time_s: f64,
}

/// How to solve; NULL stands for the defaults.
#[repr(C)]
#[derive(Default)]
pub struct plansmith_checkpoint_options {
    /// Set by plansmith_checkpoint_options_init.
    pub size: usize,
    /// Solve ColossalAI's rounded recurrence with this many slots. With 0, the default, or if
    /// that schedule exceeds the budget, the solver picks its own resolution.
    pub slots: usize,
}

// SAFETY: it starts with its size and holds numbers.
unsafe impl Growable for plansmith_checkpoint_options {}

/// Sets the defaults. Pass sizeof *options as the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_checkpoint_options_init(
    options: *mut plansmith_checkpoint_options,
    size: usize,
) -> plansmith_code {
    // SAFETY: the caller owns `size` bytes.
    guard(None, || unsafe { write_growable(options, size, Default::default()) })
}

unsafe fn read_options(options: *const plansmith_checkpoint_options) -> Result<Options> {
    // SAFETY: the options are NULL or set up.
    let slots = unsafe { read_growable(options, "options") }?.slots;
    Ok(Options { slots: (slots > 0).then_some(slots) })
}

/// The answer for one budget. It never changes and does not need its chain. The caller frees it
/// with plansmith_checkpoint_solution_free.
pub struct plansmith_checkpoint_solution {
    solution: Solution,
    regions: Vec<Region>,
}

/// The figures of a solution.
#[repr(C)]
#[derive(Default)]
pub struct plansmith_checkpoint_summary {
    /// The size that was passed.
    pub size: usize,
    /// With slots, that of the rounded recurrence.
    pub status: plansmith_status,
    /// 1 if it is proved that no schedule within 99% of the budget is faster.
    pub within_one_percent: i32,
    /// NaN if infeasible.
    pub time_s: f64,
    /// No schedule within the budget is faster. NaN with slots, or if infeasible.
    pub lower_bound_s: f64,
    /// The replayed peak, which is within the budget.
    pub peak_memory_bytes: u64,
    /// If infeasible, what plansmith_checkpoint_chain_smallest_budget gives; otherwise 0.
    pub smallest_budget_bytes: u64,
    /// The length of the schedule.
    pub operations: usize,
    /// How many checkpoint regions it has.
    pub regions: usize,
}

// SAFETY: it starts with its size and holds numbers.
unsafe impl Growable for plansmith_checkpoint_summary {}

unsafe fn solve(
    chain: &Chain,
    budget_bytes: u64,
    options: *const plansmith_checkpoint_options,
    control: *const plansmith_control,
) -> Result<Solution> {
    // SAFETY: the options and the control are NULL or set up.
    unsafe {
        let options = read_options(options)?;
        with_control(control, |control| checkpoint::solve(chain, budget_bytes, &options, control))
    }
}

/// The fastest schedule within a budget, which includes the chain's input and leaves out parameters.
/// Stopped early, it still gives one that fits. With slots the control is that of a table.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_checkpoint_chain_solve(
    chain: Option<&plansmith_checkpoint_chain>,
    budget_bytes: u64,
    options: *const plansmith_checkpoint_options,
    control: *const plansmith_control,
    solution: Option<&mut *mut plansmith_checkpoint_solution>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(solution, error, || {
        let chain = &required(chain, "chain")?.0;
        // SAFETY: the options and the control are NULL or set up.
        let solution = unsafe { solve(chain, budget_bytes, options, control) }?;
        let regions = solution.schedule.as_ref().map_or(Vec::new(), Schedule::regions);
        Ok(plansmith_checkpoint_solution { solution, regions })
    })
}

/// From the text of a chain's file to what `plansmith checkpoint --json` prints, for
/// plansmith_string_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_checkpoint_json(
    chain: *const c_char,
    budget_bytes: u64,
    options: *const plansmith_checkpoint_options,
    control: *const plansmith_control,
    result: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the chain is NULL or a C string; the options and the control are NULL or set up.
    put_string(result, error, || unsafe {
        let chain = Chain::parse(text(chain, "chain")?)?;
        Ok(solve(&chain, budget_bytes, options, control)?.to_json())
    })
}

/// The least budget that has a schedule; UINT64_MAX if the slots are too few for any budget.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_checkpoint_chain_smallest_budget(
    chain: Option<&plansmith_checkpoint_chain>,
    options: *const plansmith_checkpoint_options,
    budget_bytes: Option<&mut u64>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(budget_bytes, error, || {
        // SAFETY: the options are NULL or set up.
        let options = unsafe { read_options(options) }?;
        Ok(checkpoint::smallest_budget(&required(chain, "chain")?.0, &options)?.unwrap_or(u64::MAX))
    })
}

/// Runs any operations on a chain, byte by byte, with option 0 of each stage. An error names the
/// first that cannot run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_checkpoint_chain_replay(
    chain: Option<&plansmith_checkpoint_chain>,
    operations: *const plansmith_checkpoint_operation,
    count: usize,
    result: Option<&mut plansmith_checkpoint_point>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(result, error, || {
        // SAFETY: the array holds `count` items.
        let given = unsafe { slice(operations, count, "operations") }?.iter();
        let operations =
            given.map(|given| Ok(Operation::new(meaning(&OPS, given.op, "op")?, given.stage)));
        let operations = operations.collect::<Result<_>>()?;
        let schedule = Schedule::replay(&required(chain, "chain")?.0, operations)?;
        let (memory_bytes, time_s) = (schedule.peak_memory_bytes(), schedule.time_s());
        Ok(plansmith_checkpoint_point { memory_bytes, time_s })
    })
}

/// The same for the "schedule" and "options" of a JSON object, such as a solution's. The report has
/// "/time_s" and "/peak_memory_bytes".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_checkpoint_chain_replay_json(
    chain: Option<&plansmith_checkpoint_chain>,
    json: *const c_char,
    report: Option<&mut *mut plansmith_report>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(report, error, || {
        // SAFETY: the argument is NULL or a C string.
        let json = unsafe { text(json, "json") }?;
        let schedule = Schedule::parse(&required(chain, "chain")?.0, json)?;
        let (time, peak) = (schedule.time_s(), schedule.peak_memory_bytes());
        Ok(plansmith_report(Report::of(&json!({"time_s": time, "peak_memory_bytes": peak}))))
    })
}

impl plansmith_checkpoint_solution {
    fn operations(&self) -> &[Operation] {
        self.solution.schedule.as_ref().map_or(&[], Schedule::operations)
    }
}

/// Fills a summary. Pass sizeof *summary as the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_checkpoint_solution_summary(
    solution: Option<&plansmith_checkpoint_solution>,
    summary: *mut plansmith_checkpoint_summary,
    size: usize,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        let handle = required(solution, "solution")?;
        let solution = &handle.solution;
        let schedule = solution.schedule.as_ref();
        let unreported = if solution.status == Status::Infeasible { u64::MAX } else { 0 };
        let figures = plansmith_checkpoint_summary {
            size,
            status: c_status(solution.status),
            within_one_percent: solution.within_one_percent.into(),
            time_s: schedule.map_or(f64::NAN, Schedule::time_s),
            lower_bound_s: solution.lower_bound_s.unwrap_or(f64::NAN),
            peak_memory_bytes: schedule.map_or(0, Schedule::peak_memory_bytes),
            smallest_budget_bytes: solution.smallest_budget_bytes.unwrap_or(unreported),
            operations: handle.operations().len(),
            regions: handle.regions.len(),
        };
        // SAFETY: the caller owns `size` bytes.
        unsafe { write_growable(summary, size, figures) }
    })
}

/// One operation of the schedule.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_checkpoint_solution_operation(
    solution: Option<&plansmith_checkpoint_solution>,
    index: usize,
    operation: Option<&mut plansmith_checkpoint_operation>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(operation, error, || {
        let found = item(required(solution, "solution")?.operations(), index, "operation")?;
        Ok(plansmith_checkpoint_operation { op: OPS[found.op as usize].0, stage: found.stage })
    })
}

/// One checkpoint region; they come in the order in which they begin to run.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_checkpoint_solution_region(
    solution: Option<&plansmith_checkpoint_solution>,
    index: usize,
    region: Option<&mut plansmith_checkpoint_region>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(region, error, || {
        let regions = &required(solution, "solution")?.regions;
        let &Region { first, last, depth } = item(regions, index, "region")?;
        Ok(plansmith_checkpoint_region { first, last, depth })
    })
}

/// What `plansmith checkpoint --json` prints, for plansmith_string_free. Its "options" are the way
/// in which each stage is kept.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_checkpoint_solution_to_json(
    solution: Option<&plansmith_checkpoint_solution>,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || Ok(required(solution, "solution")?.solution.to_json()))
}

/// Frees a solution.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_checkpoint_solution_free(
    solution: Option<Box<plansmith_checkpoint_solution>>,
) {
    free(solution);
}

/// The fastest schedules found, by rising memory, from the smallest budget that works to one with
/// no recomputation. It never changes. The caller frees it with plansmith_checkpoint_curve_free.
pub struct plansmith_checkpoint_curve(Curve);

/// The whole curve, from one set of tables. Stopped early, it is rougher.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_checkpoint_curve_new(
    chain: Option<&plansmith_checkpoint_chain>,
    control: *const plansmith_control,
    curve: Option<&mut *mut plansmith_checkpoint_curve>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(curve, error, || {
        let chain = &required(chain, "chain")?.0;
        // SAFETY: the control is NULL or set up.
        let curve = unsafe { with_control(control, |control| checkpoint::curve(chain, control)) };
        curve.map(plansmith_checkpoint_curve)
    })
}

/// How many points a curve has; at least 1.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_checkpoint_curve_point_count(
    curve: Option<&plansmith_checkpoint_curve>,
    count: Option<&mut usize>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(count, error, || Ok(required(curve, "curve")?.0.points().len()))
}

/// One point.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_checkpoint_curve_point(
    curve: Option<&plansmith_checkpoint_curve>,
    index: usize,
    point: Option<&mut plansmith_checkpoint_point>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(point, error, || {
        let found = item(required(curve, "curve")?.0.points(), index, "point")?;
        Ok(plansmith_checkpoint_point { memory_bytes: found.memory_bytes, time_s: found.time_s })
    })
}

/// A plot of the curve, for plansmith_string_free.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_checkpoint_curve_to_svg(
    curve: Option<&plansmith_checkpoint_curve>,
    svg: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(svg, error, || Ok(required(curve, "curve")?.0.to_svg()))
}

/// Frees a curve.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_checkpoint_curve_free(curve: Option<Box<plansmith_checkpoint_curve>>) {
    free(curve);
}
