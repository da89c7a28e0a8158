//! Reading a job's sweep over sizes of cluster.

use std::ffi::c_char;

use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::control::{c_status, plansmith_status};
use crate::ffi::support::{free, item, put_string, put_value, required};
use crate::job::Sweep;

/// A job's throughput on clusters of several sizes. It outlives its job.
pub struct plansmith_placement_sweep(pub(super) Sweep);

/// The job on one size of cluster. The sweep's JSON has its plan.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct plansmith_placement_size {
    /// Its nodes.
    pub nodes: u32,
    /// How its search ended.
    pub status: plansmith_status,
    /// The best plan's time for one step; NaN if none fits.
    pub step_time_s: f64,
    /// The batch's tokens over that time; NaN if none fits.
    pub tokens_per_s: f64,
}

/// Frees a sweep.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_sweep_free(sweep: Option<Box<plansmith_placement_sweep>>) {
    free(sweep);
}

/// The smallest size for which a plan was found; 0 if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_sweep_fewest_nodes(
    sweep: Option<&plansmith_placement_sweep>,
    nodes: Option<&mut u32>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(nodes, error, || Ok(required(sweep, "sweep")?.0.fewest_nodes.unwrap_or(0)))
}

/// How many sizes were tried.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_sweep_size_count(
    sweep: Option<&plansmith_placement_sweep>,
    count: Option<&mut usize>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(count, error, || Ok(required(sweep, "sweep")?.0.sizes.len()))
}

/// One of those sizes, the smallest first.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_sweep_size(
    sweep: Option<&plansmith_placement_sweep>,
    index: usize,
    size: Option<&mut plansmith_placement_size>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(size, error, || {
        let size = item(&required(sweep, "sweep")?.0.sizes, index, "size")?;
        let fitting = size.allocation.as_ref().filter(|_| size.status.has_answer());
        Ok(plansmith_placement_size {
            nodes: size.nodes,
            status: c_status(size.status),
            step_time_s: fitting.map_or(f64::NAN, |best| best.step_time_s),
            tokens_per_s: fitting.map_or(f64::NAN, |best| best.tokens_per_s),
        })
    })
}

/// What `plansmith place JOB --sweep --json` prints.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_sweep_to_json(
    sweep: Option<&plansmith_placement_sweep>,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || Ok(required(sweep, "sweep")?.0.to_json()))
}
