//! The fastest layouts for pretraining, fine-tuning and LoRA.
//!
//! ```
//! use plansmith::{Control, train};
//!
//! let job = train::Job::parse(
//!     "model: llama-3.1-8b\nbatch: {global_batch: 128, seq_len: 8k}\ncluster: {gpu: H100, nodes: 2}",
//! )?;
//! let solution = job.search(&train::Options::default(), &Control::default())?;
//! assert_eq!(solution.plans[0].layout.parallelism.pp, 1);
//! # Ok::<(), plansmith::Error>(())
//! ```

mod frameworks;
mod job;
mod report;
mod search;
mod solution;
mod sweep;
mod trials;

pub use job::Job;
pub use search::Options;
pub use solution::{Plan, Solution};
pub use sweep::{Size, Sweep};
