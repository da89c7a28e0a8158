//! Plansmith makes the planning decisions of an ML system.
//!
//! Each module takes a validated problem to a result. All share one [`Error`], one [`Control`]
//! for searches and one [`Status`] for how a search ended.

pub mod checkpoint;
pub mod estimate;
pub mod mapping;
pub mod memory;
pub mod placement;
pub mod runtime;
pub mod tuning;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

mod control;
mod error;
mod ffi;
mod files;
mod json;
mod plot;
mod table;
mod trace;
mod watch;
mod yaml;

pub use control::{Control, Progress, Status};
pub use error::{Error, ErrorKind, Result};

/// The library's version, as `major.minor.patch`.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
