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

// The layers, in order: each uses only those before it.
mod spec;

mod timeloop;

mod energy;

mod model;

mod search;

mod fusion;

mod study;

mod report;

pub use fusion::{
    Counted, Fused, FusedBlock, FusedDesign, FusedLevel, FusedTensor, TrafficCurve, Uneven,
};
pub use model::{
    Cost, EnergySource, Evaluation, Evaluator, Ideal, Invalid, LevelCost, Score, TensorCost,
    Violation,
};
pub use report::Export;
pub use search::{FrontPoint, Method, SearchOptions, Solution};
pub use spec::{
    Architecture, Axis, Compute, Density, Level, Mapping, Objective, Problem, Workload,
};
pub use study::{DesignResult, FuseOptions, LayerResult, Study, Survey, Sweep, Totals};
pub use timeloop::Inputs;
#[cfg(feature = "cli")]
pub(crate) use timeloop::is_model;
