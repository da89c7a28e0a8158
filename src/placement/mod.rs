//! Places the calls of an RLHF graph on GPUs.
//!
//! A [`Problem`] is loaded from its JSON file or made by a [`Builder`]. [`Problem::score`] replays
//! one [`Plan`], and [`Problem::search`] finds the best, with a proof or a lower bound.
//!
//! ```
//! use plansmith::placement::{Builder, Kind, Layout, Mesh, Options};
//!
//! let mut builder = Builder::new(1, 2, 80 << 30);
//! builder.add_mesh(Mesh::range(0, 2));
//! builder.add_call("generate", "actor", Kind::Generate)?;
//! builder.add_layout("generate", Layout::new([2, 1, 1], 900, 30 << 30, 14 << 30))?;
//! builder.add_layout("generate", Layout::new([1, 2, 1], 700, 20 << 30, 7 << 30))?;
//! let solution = builder.build()?.search(&Options::default(), &Default::default())?;
//! assert_eq!(solution.plans[0].makespan_us, 700);
//! # Ok::<(), plansmith::Error>(())
//! ```

pub(crate) mod problem;
pub(crate) mod report;
pub(crate) mod search;
mod simulate;
#[cfg(test)]
mod tests;

// The manual names jobs by this path.
pub use crate::job;
pub use problem::Problem;
pub use problem::builder::Builder;
pub use problem::mesh::Mesh;
pub use problem::plan::{Placement, Plan};
pub use problem::spec::{Kind, Layout};
pub use report::score::{Overflow, Score, Task};
pub use report::solution::{Improvement, RankedPlan, Solution};
pub use search::Options;
