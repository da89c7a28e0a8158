//! The C functions of `mapping`.

mod evaluation;
mod evaluator;
mod fusion;
mod parts;
mod problem;
mod search;
mod study;
