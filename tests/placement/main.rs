//! Tests of the placement planner.

#[path = "../common/mod.rs"]
mod common;

#[cfg(feature = "cli")]
mod command;
mod errors;
mod literal;
mod properties;
mod random;
mod search;
