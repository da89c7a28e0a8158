//! The C face of `placement`.

mod builder;
mod plan;
mod problem;
mod score;
mod solution;
