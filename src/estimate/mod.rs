//! Estimates the time and memory of LLM training and generation, for a table of runs.
//!
//! ```
//! let csv = "model,gpu,gpus,global_batch,seq_len,framework\nqwen3-8b,H100,8,256,4096,fsdp";
//! let estimates = plansmith::estimate::Estimates::parse(csv)?;
//! assert!(estimates.rows[0].fits && estimates.rows[0].time_s > 1.0);
//! # Ok::<(), plansmith::Error>(())
//! ```

mod columns;
mod interconnect;
mod row;
mod run;
mod runs;

pub use crate::llm::Breakdown;
#[doc(hidden)]
pub use runs::Runs;
pub use runs::{Estimate, Estimates};
