//! The C face of `placement`.

mod answer;
mod builder;
mod job;
mod plan;
mod problem;
mod score;
mod solution;
mod sweep;
