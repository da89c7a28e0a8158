//! The C functions of `mapping`.

mod evaluation;
mod evaluator;
mod parts;
mod problem;
mod search;
mod study;
