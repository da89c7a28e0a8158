//! Which configuration to measure next, so that the best is found in the fewest trials.
//!
//! ```
//! use plansmith::tuning::{Goal, Options, Space, Tuner};
//!
//! let rate = r#"{"type": "float", "low": 1e-5, "high": 1, "log": true}"#;
//! let space = Space::parse(&format!(r#"{{"plansmith_space": 2, "parameters": {{"rate": {rate}}}}}"#))?;
//! let mut tuner = Tuner::new(&space, &Options::default().with_goal(Goal::Min).with_max_trials(15))?;
//! while let Some(config) = tuner.suggest() {
//!     let rate = plansmith::Report::parse(&config)?.f64("/rate")?;
//!     let loss = (rate.log10() + 3.0).powi(2);
//!     tuner.observe(&config, &loss.to_string())?;
//! }
//! assert!((tuner.report().f64("/best/config/rate")? - 1e-3).abs() < 1e-4);
//! # Ok::<(), plansmith::Error>(())
//! ```

mod analysis;
mod catalog;
mod choice;
mod command;
mod failures;
mod journal;
mod model;
mod noise;
mod objectives;
mod options;
mod reading;
mod report;
mod search;
mod space;
mod trial;
mod tuner;

#[cfg(feature = "cli")]
pub(crate) use analysis::figure;
pub use command::Command;
pub use objectives::{Goal, Limit, Objective};
pub use options::{Noise, Options, Strategy};
pub use space::Space;
pub use trial::Trial;
pub use tuner::Tuner;
