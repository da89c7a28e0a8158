//! Plansmith makes the planning decisions of an ML system.
//!
//! Each module takes a validated problem to a result. All share one [`Error`], one [`Control`]
//! for searches and one [`Status`] for how a search ended.

pub mod checkpoint;
pub mod estimate;
pub mod graph;
pub mod job;
pub mod llm;
pub mod mapping;
pub mod memory;
pub mod placement;
pub mod runtime;
pub mod train;
pub mod tuning;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

mod base;
mod ffi;
mod formats;

pub use base::control::{Control, Progress, Status};
pub use base::error::{Error, ErrorKind, Result};
pub use base::report::Report;
pub use base::summary::Summary;

/// The library's version, as `major.minor.patch`.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
