//! Fused mappings: their counts, their proofs, their files and the command.

mod case;
mod command;
#[path = "../common/mod.rs"]
mod common;
mod enumeration;
mod exact;
mod files;
mod models;
mod tree;
mod uneven;
mod walker;
