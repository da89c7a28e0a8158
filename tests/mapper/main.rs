//! The mapper, its studies and their commands.

#[path = "../common/mod.rs"]
mod common;
#[path = "../mapping/random.rs"]
#[allow(dead_code)]
mod random;
#[path = "../mapping/sparse/random.rs"]
#[allow(dead_code)]
mod random_sparse;

mod command;
mod exhaustive;
mod reference;
mod relaxation;
mod rivals;
mod search;
mod sparse;
mod study;
