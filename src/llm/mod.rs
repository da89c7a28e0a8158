//! Language models, the hardware that runs them, and what each way of running them costs.
//!
//! ```
//! let model = plansmith::llm::Model::load("Qwen/Qwen3-30B-A3B")?;
//! assert_eq!(model.sizes(32_768)?.cache_bytes, 3 << 30);
//! # Ok::<(), plansmith::Error>(())
//! ```

pub(crate) mod accuracy;
mod backend;
pub(crate) mod candidates;
mod constants;
pub(crate) mod cost;
mod fitted;
mod hardware;
mod lengths;
pub(crate) mod model;
mod parallelism;
mod precision;

#[doc(hidden)]
pub use constants::Constants;
pub use cost::Breakdown;
pub use model::{Model, Sizes};
pub use parallelism::{ContextStyle, Parallelism, Recompute, Setup};
pub use precision::Precision;

pub(crate) use backend::{AttentionKernel, Backend, Software};
pub(crate) use constants::{Driver, Engine};
pub(crate) use fitted::FITTED;
pub(crate) use hardware::{Cluster, ClusterKeys, GIB, Gpu, Hardware};
pub(crate) use lengths::Lengths;
pub(crate) use parallelism::SetupKeys;
