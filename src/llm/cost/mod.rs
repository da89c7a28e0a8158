//! The time and memory of training, of a forward pass, and of generation.

mod breakdown;
mod collectives;
mod generate;
mod layer;
mod shard;
mod train;
pub(crate) mod transfer;

pub use breakdown::Breakdown;

pub(crate) use breakdown::{Cost, Part};
pub(crate) use generate::{Drain, Generation, Requests};
pub(crate) use shard::Shard;
pub(crate) use train::Load;

/// Activations, and weights in training, are 16-bit.
const VALUE_BYTES: f64 = 2.0;

/// The time of work that is bound by arithmetic, by memory, or by both in part. It fits measured
/// kernels better than the larger of the two.
fn roofline(compute_s: f64, memory_s: f64) -> f64 {
    (compute_s * compute_s + memory_s * memory_s).sqrt()
}
