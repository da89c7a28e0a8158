//! Results as charts and text.

mod describe;
mod energy_chart;
mod front_chart;
mod survey_chart;
