//! Estimates the time and memory of LLM training, inference and generation.
//!
//! ```
//! let csv = "layers,hidden,gpu,gpus,global_batch,seq_len,zero_stage\n32,4096,H100,8,256,4096,3";
//! let estimates = plansmith::estimate::Estimates::parse(csv)?;
//! assert!(estimates.rows[0].fits && estimates.rows[0].time_s > 1.0);
//! # Ok::<(), plansmith::Error>(())
//! ```

mod breakdown;
mod columns;
mod constants;
mod generate;
mod hardware;
mod huggingface;
mod infer;
mod layer;
mod model;
mod network;
mod presets;
mod recompute;
mod runs;
mod train;

pub use breakdown::Breakdown;
pub use runs::{Estimate, Estimates};

pub(crate) use breakdown::Cost;
pub(crate) use constants::ACCURACY;
pub(crate) use generate::{Engine, Generation};
pub(crate) use hardware::{GIB, Gpu, Hardware};
pub(crate) use infer::Inference;
pub(crate) use layer::{Degrees, Kernels, Shard};
pub(crate) use model::Model;
pub(crate) use network::weight_transfer_s;
pub(crate) use recompute::{Recompute, Recomputer};
pub(crate) use train::Training;
