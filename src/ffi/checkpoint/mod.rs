//! The checkpoint planner.

mod chain;
mod solve;
mod table;
