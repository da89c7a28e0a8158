//! The control of a search, and how it ends.

use std::ffi::c_void;
use std::ptr;

use super::common::plansmith_code;
use super::support::{Growable, guard, read_growable, write_growable};
use crate::{Control, Progress, Result, Status};

/// How a search ended: a PLANSMITH_STATUS_ value. It is a result, not an error.
pub type plansmith_status = i32;

/// No valid answer was found; one may exist.
pub const PLANSMITH_STATUS_UNKNOWN: i32 = 0;
/// The answer is proved best.
pub const PLANSMITH_STATUS_OPTIMAL: i32 = 1;
/// The answer is valid; a better one may exist.
pub const PLANSMITH_STATUS_FEASIBLE: i32 = 2;
/// It is proved that no valid answer exists.
pub const PLANSMITH_STATUS_INFEASIBLE: i32 = 3;

pub(super) fn c_status(status: Status) -> plansmith_status {
    match status {
        Status::Unknown => PLANSMITH_STATUS_UNKNOWN,
        Status::Optimal => PLANSMITH_STATUS_OPTIMAL,
        Status::Feasible => PLANSMITH_STATUS_FEASIBLE,
        Status::Infeasible => PLANSMITH_STATUS_INFEASIBLE,
    }
}

/// The state of a running search, valid during the callback. Fields may be added at its end.
#[repr(C)]
pub struct plansmith_progress {
    /// The size of this struct in the library.
    pub size: usize,
    /// Time since the search began.
    pub seconds: f64,
    /// Work done so far.
    pub evaluations: u64,
    /// The objective of the best valid answer so far; NaN before there is one.
    pub best: f64,
    /// No answer is better than this; NaN when not known.
    pub bound: f64,
}

/// Runs on the caller's thread, about every 20 ms. Returning false cancels the search, which then
/// gives its best so far. It must not throw or longjmp.
pub type plansmith_progress_fn =
    Option<unsafe extern "C" fn(progress: *const plansmith_progress, user: *mut c_void) -> bool>;

/// Limits, seed, threads and progress callback of a search; NULL stands for the defaults.
/// A search that ends at its evaluation limit or with a proof repeats exactly for one seed,
/// whatever the number of threads.
#[repr(C)]
pub struct plansmith_control {
    /// Set by plansmith_control_init.
    pub size: usize,
    /// The time limit: 5 by default, INFINITY for none.
    pub seconds: f64,
    /// The evaluation limit; 0, the default, for none.
    pub evaluations: u64,
    /// Seeds every random choice.
    pub seed: u64,
    /// 0, the default, means one for each core.
    pub threads: usize,
    /// May be NULL.
    pub progress: plansmith_progress_fn,
    /// Handed to the callback.
    pub user: *mut c_void,
}

impl Default for plansmith_control {
    fn default() -> Self {
        let Control { seconds, seed, threads, .. } = Control::default();
        let (size, user) = (size_of::<Self>(), ptr::null_mut());
        Self { size, seconds, evaluations: 0, seed, threads, progress: None, user }
    }
}

// SAFETY: it starts with its size and holds numbers and nullable pointers.
unsafe impl Growable for plansmith_control {}

/// Sets the defaults. Pass sizeof *control as the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_control_init(
    control: *mut plansmith_control,
    size: usize,
) -> plansmith_code {
    // SAFETY: the caller owns `size` bytes.
    guard(None, || unsafe { write_growable(control, size, Default::default()) })
}

/// Runs `search` under a host's control, which must be NULL or set up by its `_init`.
pub(super) unsafe fn with_control<T>(
    control: *const plansmith_control,
    search: impl FnOnce(&Control) -> Result<T>,
) -> Result<T> {
    // SAFETY: the same contract.
    let given = unsafe { read_growable(control, "control") }?;
    let report = given.progress.map(|callback| {
        move |progress: &Progress| {
            let progress = plansmith_progress {
                size: size_of::<plansmith_progress>(),
                seconds: progress.seconds,
                evaluations: progress.evaluations,
                best: progress.best.unwrap_or(f64::NAN),
                bound: progress.bound.unwrap_or(f64::NAN),
            };
            // SAFETY: the host's own callback, with its own pointer.
            unsafe { callback(&progress, given.user) }
        }
    });
    search(&Control {
        seconds: given.seconds,
        evaluations: Some(given.evaluations).filter(|&limit| limit > 0),
        seed: given.seed,
        threads: given.threads,
        progress: report.as_ref().map(|report| report as _),
    })
}
