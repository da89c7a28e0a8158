//! The cost model, its files and its command.

#[path = "../common/mod.rs"]
mod common;

mod cases;
mod command;
mod energy;
mod evaluator;
mod exchange;
mod files;
mod fresh;
mod layers;
mod misread;
mod networks;
mod random;
mod reference;
mod sparse;
mod timeloop;
mod walker;
