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

mod batch;
mod bound;
mod branch;
mod builder;
mod candidates;
mod chains;
mod graph;
pub mod job;
mod mesh;
mod moves;
mod picture;
mod plan;
mod problem;
mod ranking;
mod score;
mod search;
mod simulate;
mod solution;
mod spec;
#[cfg(test)]
mod tests;

pub use builder::Builder;
pub use mesh::Mesh;
pub use plan::{Placement, Plan};
pub use problem::Problem;
pub use score::{Overflow, Score, Task};
pub use search::Options;
pub use solution::{Improvement, RankedPlan, Solution};
pub use spec::{Kind, Layout};
