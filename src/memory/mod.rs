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

mod check;
mod columns;
mod graph;
mod input;
mod pack;
mod picture;
mod plan;
mod problem;
mod sheet;

pub use check::Verdict;
pub(crate) use graph::{Analysis, Effects};
pub use graph::{Graph, Kernel, Role, Tensor};
pub use input::Input;
pub use plan::{Arena, Options, Placement, Plan};
pub use problem::{Buffer, Gap, Problem};

use crate::Result;
use crate::base::error::check_limit;

/// The most buffers, gaps, tensors or kernels in one problem.
const MAX_COUNT: usize = 10_000_000;
const MAX_DEVICES: usize = 256;

/// Adds `more` to a problem's running total of bytes, which must leave room for any sum of offsets.
fn add_bytes(total: u64, more: [u64; 3]) -> Result<u64> {
    let sum = more.iter().fold(u128::from(total), |sum, &bytes| sum + u128::from(bytes));
    check_limit("bytes in all", sum, pack::MAX_BYTES as u128)?;
    Ok(sum as u64)
}
