//! Results as charts and text.

mod describe;
mod energy_chart;
mod export;
mod front_chart;
mod fusion_chart;
mod stats;
mod survey_chart;

pub use export::Export;
