//! What a problem says: the layer, the accelerator, the constraints and a mapping.

pub mod architecture;
pub mod constraints;
pub mod divisors;
pub mod loops;
pub mod mask;
pub mod names;
pub mod network;
mod objective;
mod problem;
pub mod row;
pub mod sparse;
pub mod workload;

pub use architecture::{Architecture, Compute, Level};
pub use loops::{Axis, Mapping};
pub use objective::Objective;
pub use problem::Problem;
pub use sparse::Density;
pub use workload::Workload;
