//! Tables of runs to estimate.
#![no_main]

use plansmith::estimate::Estimates;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(estimates) = Estimates::parse(text) else { return };
    assert!(estimates.rows.iter().all(|row| row.time_s.is_finite() && row.time_s > 0.0));
    estimates.to_json();
});
