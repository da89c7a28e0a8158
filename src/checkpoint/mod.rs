//! Which activations of a chain to keep, and which to recompute.
//!
//! ```
//! use plansmith::checkpoint::{Chain, Options, solve};
//!
//! let chain = Chain::new(
//!     vec![1.0, 2.0, 1.0],      // ftime
//!     vec![2.0, 4.0, 2.0, 0.0], // btime
//!     vec![10, 10, 10, 10],     // x
//!     vec![10, 80, 80, 80],     // xbar
//!     vec![0, 0, 0],            // ftmp
//!     vec![10, 10, 10, 0],      // btmp
//! )?;
//! let solution = solve(&chain, 200, &Options::default(), &Default::default())?;
//! assert_eq!(solution.schedule.unwrap().time_s(), 13.0);
//! # Ok::<(), plansmith::Error>(())
//! ```

mod chain;
mod coarse;
mod curve;
mod file;
mod grid;
mod kernel;
mod meter;
mod needs;
mod schedule;
mod search;
mod segments;
mod solve;
mod suffixes;
mod table;
mod triangle;
mod walk;

pub use chain::{Chain, StageOption};
pub use curve::{Curve, Point, curve};
pub use schedule::{Op, Operation, Region, Schedule};
pub use solve::{Options, Solution, smallest_budget, solve};
pub use table::{Choice, Table};
