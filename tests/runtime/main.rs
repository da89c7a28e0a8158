//! The runtime, on a simulated machine and against a naive run.
#![allow(unsafe_code)]

#[path = "../common/mod.rs"]
mod common;

mod behaviour;
mod host;
mod machine;
mod random;
