//! Tests of the estimator.

#[path = "../common/mod.rs"]
mod common;

mod measured;
mod physics;
mod tables;

#[test]
fn the_measured_runs_are_estimated_within_their_targets() {
    let Some(folder) = common::shared("reference/llm-measured") else { return };
    let tables = measured::tables(&folder);
    for (name, target, runs) in &tables {
        let errors = measured::errors(runs);
        assert!(errors[errors.len() / 2] <= *target, "{name}: {}", errors[errors.len() / 2]);
        let [ran_out, refused] = measured::wrong_verdicts(runs);
        assert!(ran_out <= 0.05 && refused <= 0.08, "{name}: {ran_out}, {refused}");
    }
    let choices = measured::first_choices(&tables[4].2);
    assert!(choices.values().filter(|&&ratio| ratio <= 1.1).count() >= 7, "{choices:?}");
}

#[test]
fn todays_runs_are_estimated_within_their_targets() {
    let Some(path) = common::shared("reference/llm-modern/train.csv") else { return };
    let (runs, memory, fitting) = measured::modern(&path);
    let time = measured::errors(&runs);
    assert!(
        time[time.len() / 2] <= 0.1
            && memory[memory.len() / 2] <= 0.05
            && 10 * fitting >= 9 * runs.len()
    );
}

#[test]
fn columns_that_were_once_ignored_count() {
    let Some(folder) = common::shared("faults/llm") else { return };
    let rows = |name: &str| plansmith::estimate::Estimates::load(folder.join(name)).unwrap().rows;
    let experts = &rows("ignored_columns.csv")[0];
    assert!(!experts.fits && experts.parameters > 30_000_000_000);
    assert!((rows("est-near-miss.csv")[0].time_s / 34.0 - 1.0).abs() < 0.2);
    let narrow = &rows("nvidia_70b_fp8.csv")[0];
    let tokens_per_s = 256.0 * 8192.0 / 64.0 / narrow.time_s;
    assert!(narrow.fits && (tokens_per_s / 1664.0 - 1.0).abs() < 0.15, "{tokens_per_s}");
}
