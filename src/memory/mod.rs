//! Gives every buffer an offset in the smallest arena.
//!
//! A [`Problem`] is a list of buffers with lifetimes. A [`Graph`] is a list of kernels, from which
//! the lifetimes follow. Either gives a [`Plan`], and checks any plan's offsets.
//!
//! ```
//! use plansmith::memory::{Buffer, Options, Problem};
//!
//! let mut problem = Problem::new();
//! problem.add_buffer(Buffer::new("a", 0..2, 64))?;
//! problem.add_buffer(Buffer::new("b", 1..3, 32))?;
//! problem.add_buffer(Buffer::new("c", 2..4, 64))?;
//! let plan = problem.plan(&Options::default(), &Default::default())?;
//! assert_eq!(plan.arena_bytes, 96);
//! # Ok::<(), plansmith::Error>(())
//! ```

mod banks;
mod chart;
mod check;
mod columns;
mod csv;
mod graph;
mod input;
mod pack;
mod plan;
mod problem;
mod stored;

pub use crate::graph::{Share, Sharing};
pub use banks::{Bank, Spread};
pub use check::Verdict;
pub(crate) use graph::{Analysis, Effects};
pub use graph::{Graph, Kernel, Role, Tensor};
pub use input::{Input, Settings};
pub use plan::{Arena, Options, Placement, Plan, Saving, Shared};
pub use problem::{Buffer, Gap, Problem};
pub(crate) use stored::StoredPlan;

use crate::base::error::check_limit;
use crate::base::monitor::Monitor;
use crate::{Control, Progress, Result};

/// The most buffers, gaps, tensors or kernels in one problem.
const MAX_COUNT: usize = 10_000_000;
const MAX_DEVICES: usize = 256;

/// Adds `more` to a problem's running total of bytes, which must leave room for any sum of offsets.
fn add_bytes(total: u64, more: [u64; 3]) -> Result<u64> {
    let sum = more.iter().fold(u128::from(total), |sum, &bytes| sum + u128::from(bytes));
    check_limit("bytes in all", sum, pack::MAX_BYTES as u128)?;
    Ok(sum as u64)
}

fn is_json(text: &str) -> bool {
    text.trim_start_matches('\u{feff}').trim_start().starts_with('{')
}

/// Runs one of several searches under what is left of `monitor`, for at most `allowed` evaluations.
/// It gives the evaluations that it took, which are added to `spent`.
fn within<T>(
    monitor: &Monitor,
    spent: &mut u64,
    allowed: Option<u64>,
    search: impl FnOnce(&Monitor) -> Result<(u64, T)>,
) -> Result<T> {
    let before = *spent;
    let left = monitor.control.evaluations.map(|limit| limit.saturating_sub(before).max(1));
    // Its bound holds only for its own part of the question.
    let report = |now: &Progress| {
        monitor.proceed(Progress { evaluations: before + now.evaluations, bound: None, ..*now })
    };
    let (evaluations, found) = search(&Monitor::start(&Control {
        seconds: monitor.stop.seconds_left(),
        evaluations: left.into_iter().chain(allowed).min(),
        progress: monitor.control.progress.map(|_| &report as _),
        ..monitor.control
    })?)?;
    *spent += evaluations;
    Ok(found)
}
