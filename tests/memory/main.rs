//! The memory planner, held to slow and literal twins.

#[path = "../common/mod.rs"]
mod common;

mod banks;
mod choices;
#[cfg(feature = "cli")]
mod command;
mod exact;
mod graphs;
mod hazards;
mod literal;
mod models;
mod tables;

use plansmith::Control;

/// Ends with a proof or at a count, so that no test depends on the clock.
fn counted(evaluations: u64) -> Control<'static> {
    Control::default().with_seconds(f64::INFINITY).with_evaluations(evaluations).with_threads(1)
}
