//! The graph runtime.

mod host;
mod program;
mod running;
