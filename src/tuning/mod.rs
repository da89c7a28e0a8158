//! Which configuration to measure next, so that the best is found in the fewest trials.
//!
//! ```
//! use plansmith::tuning::{Goal, Options, Space, Tuner};
//!
//! let space = Space::parse(r#"{"batch": [1, 2, 4, 8], "fused": [false, true]}"#)?;
//! let mut tuner = Tuner::new(&space, &Options::default().with_goal(Goal::Max))?;
//! while let Some(index) = tuner.ask() {
//!     let config: serde_json::Value = serde_json::from_str(&space.config(index)?).unwrap();
//!     tuner.tell(index, config["batch"].as_f64().filter(|&batch| batch < 8.0))?;
//! }
//! assert_eq!(tuner.best().and_then(|trial| trial.value), Some(4.0));
//! # Ok::<(), plansmith::Error>(())
//! ```

mod acquisition;
mod choice;
mod command;
mod failures;
mod features;
mod gaussian;
mod journal;
mod metric;
mod process;
mod reading;
mod report;
mod space;
mod trees;
mod tuner;

pub use command::Command;
pub use space::Space;
pub use tuner::{Goal, Options, Strategy, Trial, Tuner};
