//! Options, plans and the one-call form.

use std::ffi::c_char;

use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::control::{c_status, plansmith_control, plansmith_status, with_control};
use crate::ffi::support::{
    Growable, free, guard, item, put_string, put_value, read_growable, required, text,
    write_growable,
};
use crate::memory::{Input, Options, Plan};
use crate::{Control, Result};

/// In place of a capacity, an offset or a hint: there is none.
pub const PLANSMITH_MEMORY_NONE: u64 = 0xffff_ffff_ffff_ffff;

pub(super) fn unless_none(bytes: u64) -> Option<u64> {
    Some(bytes).filter(|&bytes| bytes != PLANSMITH_MEMORY_NONE)
}

/// What a plan must achieve; NULL stands for the defaults.
#[repr(C)]
pub struct plansmith_memory_options {
    /// Set by plansmith_memory_options_init.
    pub size: usize,
    /// The bytes that each arena may take: the search ends as soon as a plan fits. With
    /// PLANSMITH_MEMORY_NONE, the default, it looks for the smallest arena.
    pub capacity: u64,
}

impl Default for plansmith_memory_options {
    fn default() -> Self {
        Self { size: size_of::<Self>(), capacity: PLANSMITH_MEMORY_NONE }
    }
}

// SAFETY: it starts with its size and holds numbers.
unsafe impl Growable for plansmith_memory_options {}

/// Sets the defaults. Pass sizeof *options as the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_options_init(
    options: *mut plansmith_memory_options,
    size: usize,
) -> plansmith_code {
    // SAFETY: the caller owns `size` bytes.
    guard(None, || unsafe { write_growable(options, size, Default::default()) })
}

/// `options` must be NULL or set up by its `_init`.
pub(super) unsafe fn read_options(options: *const plansmith_memory_options) -> Result<Options> {
    // SAFETY: the same contract.
    Ok(Options { capacity: unless_none(unsafe { read_growable(options, "options") }?.capacity) })
}

/// Each struct must be NULL or set up by its `_init`.
pub(super) unsafe fn search(
    options: *const plansmith_memory_options,
    control: *const plansmith_control,
    plan: impl FnOnce(&Options, &Control) -> Result<Plan>,
) -> Result<plansmith_memory_plan> {
    // SAFETY: the same contract.
    unsafe { with_control(control, |control| plan(&read_options(options)?, control)) }
        .map(plansmith_memory_plan)
}

/// The best plan found; when that does not fit the capacity, it is still free of overlaps. It
/// outlives its problem, and the caller frees it with plansmith_memory_plan_free.
pub struct plansmith_memory_plan(pub(super) Plan);

/// A plan's figures.
#[repr(C)]
#[derive(Default)]
pub struct plansmith_memory_summary {
    /// Set by plansmith_memory_plan_summary.
    pub size: usize,
    /// The sum over the arenas.
    pub arena_bytes: u64,
    /// No plan is smaller.
    pub lower_bound_bytes: u64,
    /// The work done.
    pub evaluations: u64,
    /// The buffers; for a graph, its tensors and then each kernel's workspaces. 0 only when fixed
    /// offsets contradict each other.
    pub placements: usize,
    /// OPTIMAL when no arena can be smaller; INFEASIBLE or UNKNOWN when the plan does not fit.
    pub status: plansmith_status,
}

// SAFETY: it starts with its size and holds numbers.
unsafe impl Growable for plansmith_memory_summary {}

/// Fills in a summary. Pass sizeof *summary as the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_plan_summary(
    plan: Option<&plansmith_memory_plan>,
    summary: *mut plansmith_memory_summary,
    size: usize,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        let plan = &required(plan, "plan")?.0;
        let Plan { arena_bytes, lower_bound_bytes, evaluations, .. } = *plan;
        let (placements, status) = (plan.placements.len(), c_status(plan.status));
        let figures = plansmith_memory_summary {
            size,
            arena_bytes,
            lower_bound_bytes,
            evaluations,
            placements,
            status,
        };
        // SAFETY: the caller owns `size` bytes.
        unsafe { write_growable(summary, size, figures) }
    })
}

/// The offset of a buffer or a tensor; PLANSMITH_MEMORY_NONE for memory that the host owns. The
/// indices after the last tensor's are the workspaces, kernel by kernel.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_memory_plan_offset(
    plan: Option<&plansmith_memory_plan>,
    index: usize,
    offset: Option<&mut u64>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(offset, error, || {
        let placement = item(&required(plan, "plan")?.0.placements, index, "placement")?;
        Ok(placement.offset.unwrap_or(PLANSMITH_MEMORY_NONE))
    })
}

/// The size of one device's arena; 0 for a device that the graph does not name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_plan_device_bytes(
    plan: Option<&plansmith_memory_plan>,
    device: *const c_char,
    bytes: Option<&mut u64>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(bytes, error, || {
        // SAFETY: the caller gives a C string.
        let device = unsafe { text(device, "device") }?;
        let arena = required(plan, "plan")?.0.arenas.iter().find(|arena| arena.device == device);
        Ok(arena.map_or(0, |arena| arena.bytes))
    })
}

/// Why the plan is no valid answer, with the buffers live at the peak; empty if it is one.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_memory_plan_reason(
    plan: Option<&plansmith_memory_plan>,
    reason: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(reason, error, || Ok(required(plan, "plan")?.0.reason.clone().unwrap_or_default()))
}

/// The object that `plansmith memory --json` prints.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_memory_plan_to_json(
    plan: Option<&plansmith_memory_plan>,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || Ok(required(plan, "plan")?.0.to_json()))
}

/// A picture of offset against time.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_memory_plan_to_svg(
    plan: Option<&plansmith_memory_plan>,
    svg: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(svg, error, || Ok(required(plan, "plan")?.0.to_svg()))
}

/// Frees a plan.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_memory_plan_free(plan: Option<Box<plansmith_memory_plan>>) {
    free(plan);
}

/// Plans the text of a CSV of buffers or of a JSON graph, and gives what `plansmith memory --json` prints.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_json(
    problem: *const c_char,
    options: *const plansmith_memory_options,
    control: *const plansmith_control,
    result: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the caller gives a C string, and structs that are NULL or set up.
    put_string(result, error, || unsafe {
        let input = Input::parse(text(problem, "problem")?)?;
        Ok(search(options, control, |options, control| input.plan(options, control))?.0.to_json())
    })
}
