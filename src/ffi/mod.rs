//! The C interface. Its doc comments become the header, so they speak to a C programmer.

// The header's preamble is the safety contract of every function.
#![allow(unsafe_code, non_camel_case_types, clippy::missing_safety_doc)]

mod common;
mod control;
mod report;
mod support;

mod checkpoint;
mod estimate;
mod llm;
mod mapping;
mod memory;
mod placement;
mod runtime;
mod train;
mod tuning;
