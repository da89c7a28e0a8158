//! What every planner stands on: errors, and the control and the outcome of a search.

pub(crate) mod control;
pub(crate) mod error;
pub(crate) mod monitor;
pub(crate) mod report;
pub(crate) mod summary;
