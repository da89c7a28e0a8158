//! The memory planner.

mod files;
pub(super) mod graph;
mod plan;
mod problem;
