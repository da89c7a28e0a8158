//! The cost of a loop nest on an accelerator, from Timeloop's files and with Timeloop's numbers,
//! and the search for the best one.
//!
//! ```
//! use plansmith::mapping::{Architecture, Axis, Compute, Level, Mapping, Problem, Workload};
//!
//! let mut workload = Workload::new();
//! workload.add_dimension("K", 64)?;
//! for (tensor, is_output) in [("A", false), ("B", false), ("Z", true)] {
//!     workload.add_tensor(tensor, is_output)?;
//! }
//! workload.add_rank("A", &[("K", 1)])?;
//! workload.add_rank("B", &[("K", 1)])?;
//!
//! let mut architecture = Architecture::new(Compute::new("MAC"))?;
//! architecture.add_level(Level::new("Buffer"))?;
//!
//! let mut mapping = Mapping::new();
//! mapping.add_loop("Buffer", "K", 64, Axis::Time)?;
//! let evaluation = Problem::new(architecture, workload)?.evaluate(&mapping)?;
//! assert_eq!(evaluation.outcome.unwrap().cycles, 64);
//! # Ok::<(), plansmith::Error>(())
//! ```

mod architecture;
mod constraints;
mod display;
mod divisors;
mod evaluation;
mod evaluator;
mod files;
mod loops;
mod model;
mod names;
mod problem;
mod row;
mod search;
mod sparse;
mod study;
mod workload;

pub use architecture::{Architecture, Compute, Level};
pub use evaluation::{
    Cost, EnergySource, Evaluation, Ideal, Invalid, LevelCost, TensorCost, Violation,
};
pub use evaluator::Evaluator;
pub use files::Inputs;
pub use loops::{Axis, Mapping};
pub use model::Score;
pub use problem::Problem;
pub use search::{FrontPoint, Method, Objective, SearchOptions, Solution};
pub use sparse::design::Density;
pub use study::{DesignResult, LayerResult, Study, Survey, Sweep, Totals};
pub use workload::Workload;
