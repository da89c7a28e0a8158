//! Plans: where each call runs.

use std::ffi::c_char;

use crate::base::error::ensure;
use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::support::{
    free, guard, path, put_handle, put_string, put_value, required, slice, slice_mut, text,
};
use crate::placement::{Mesh, Placement, Plan};
use crate::{Error, Result};

/// A placement for each call, by name. It belongs to no problem.
pub struct plansmith_placement_plan(pub(in crate::ffi) Plan);

/// One call's place in a plan.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct plansmith_placement_entry {
    /// The lowest of its GPUs.
    pub first_gpu: u32,
    /// How many GPUs it has.
    pub gpus: u32,
    /// Data-parallel degree.
    pub dp: u32,
    /// Tensor-parallel degree.
    pub tp: u32,
    /// Pipeline-parallel degree. The context-parallel degree is gpus / (dp * tp * pp).
    pub pp: u32,
    /// If false, plansmith_placement_plan_gpu_ids tells its GPUs.
    pub is_consecutive: bool,
}

/// `call` must be NULL or a C string.
unsafe fn placement(
    plan: Option<&plansmith_placement_plan>,
    call: *const c_char,
) -> Result<&Placement> {
    // SAFETY: the same contract.
    let call = unsafe { text(call, "call") }?;
    let placement = required(plan, "plan")?.0.get(call);
    placement.ok_or_else(|| Error::invalid(format!("the plan does not place the call {call:?}")))
}

/// Makes an empty plan.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_plan_new(
    plan: Option<&mut *mut plansmith_placement_plan>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(plan, error, || Ok(plansmith_placement_plan(Plan::default())))
}

/// Reads JSON: an object of placements by call, or a search's result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_plan_parse(
    json: *const c_char,
    plan: Option<&mut *mut plansmith_placement_plan>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(plan, error, || {
        // SAFETY: the caller gives a C string.
        Plan::parse(unsafe { text(json, "json") }?).map(plansmith_placement_plan)
    })
}

/// Reads a file as plansmith_placement_plan_parse reads text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_plan_load(
    file: *const c_char,
    plan: Option<&mut *mut plansmith_placement_plan>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(plan, error, || {
        // SAFETY: the caller gives a C string.
        Plan::load(unsafe { path(file, "file") }?).map(plansmith_placement_plan)
    })
}

/// Frees a plan.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_plan_free(plan: Option<Box<plansmith_placement_plan>>) {
    free(plan);
}

/// Places a call on these GPUs, replacing any placement that it had.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_plan_set(
    plan: Option<&mut plansmith_placement_plan>,
    call: *const c_char,
    gpu_ids: *const u32,
    gpus: usize,
    dp: u32,
    tp: u32,
    pp: u32,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        // SAFETY: the caller gives a C string and `gpus` numbers.
        let (call, gpu_ids) = unsafe { (text(call, "call")?, slice(gpu_ids, gpus, "gpu_ids")?) };
        required(plan, "plan")?.0.set(call, Placement::new(Mesh::of(gpu_ids), [dp, tp, pp]));
        Ok(())
    })
}

/// A call's placement.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_plan_get(
    plan: Option<&plansmith_placement_plan>,
    call: *const c_char,
    entry: Option<&mut plansmith_placement_entry>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(entry, error, || {
        // SAFETY: the caller gives a C string.
        let &Placement { ref mesh, dp, tp, pp, .. } = unsafe { placement(plan, call) }?;
        let (first_gpu, is_consecutive) =
            (mesh.gpu_ids().next().unwrap_or(0), mesh.first_gpu().is_some());
        Ok(plansmith_placement_entry { first_gpu, gpus: mesh.gpus(), dp, tp, pp, is_consecutive })
    })
}

/// Writes a call's GPUs, ascending. `gpus` must be their number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_plan_gpu_ids(
    plan: Option<&plansmith_placement_plan>,
    call: *const c_char,
    gpu_ids: *mut u32,
    gpus: usize,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        // SAFETY: the caller gives a C string and room for `gpus` numbers.
        let (placed, gpu_ids) =
            unsafe { (placement(plan, call)?, slice_mut(gpu_ids, gpus, "gpu_ids")?) };
        ensure!(
            gpus == placed.mesh.gpus() as usize,
            "the call has {} GPUs, not {gpus}",
            placed.mesh.gpus()
        );
        gpu_ids.iter_mut().zip(placed.mesh.gpu_ids()).for_each(|(slot, gpu)| *slot = gpu);
        Ok(())
    })
}

/// The plan as JSON.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_plan_to_json(
    plan: Option<&plansmith_placement_plan>,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || Ok(required(plan, "plan")?.0.to_json()))
}
