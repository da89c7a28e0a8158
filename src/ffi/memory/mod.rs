//! The memory planner.

pub(super) mod graph;
mod plan;
mod problem;
