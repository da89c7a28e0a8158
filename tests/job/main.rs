//! Tests of RL jobs.

#[path = "../common/mod.rs"]
mod common;

mod faults;
mod jobs;
mod properties;
mod published;
mod runs;
mod targets;
