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
        assert!(measured::right_verdicts(runs).is_none_or(|share| share >= 0.9), "{name}");
    }
    let choices = measured::first_choices(&tables[4].2);
    assert!(choices.values().filter(|[ran, _]| *ran <= 1.1).count() >= 7, "{choices:?}");
}
