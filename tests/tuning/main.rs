//! The tuner: its spaces, its choices, its journal and its command.

#[path = "../common/mod.rs"]
mod common;

mod asking;
#[cfg(all(feature = "cli", unix))]
mod command;
mod journal;
mod metrics;
mod ranges;
mod spaces;
mod tables;

use plansmith::tuning::{Space, Tuner};
use serde_json::{Value, json};

fn parameters(parameters: Value, constraints: &[&str]) -> Space {
    let space = json!({"plansmith_space": 2, "parameters": parameters, "constraints": constraints});
    Space::parse(&space.to_string()).unwrap()
}

fn number(config: &Value, name: &str) -> f64 {
    config[name].as_f64().unwrap()
}

/// Runs a search to its end, which must come, and returns its configurations.
fn suggest_and_observe(tuner: &mut Tuner, mut measure: impl FnMut(&Value) -> Value) -> Vec<Value> {
    let mut configs = Vec::new();
    while let Some(config) = tuner.suggest() {
        assert!(configs.len() < 1000, "the search does not end");
        configs.push(config.parse().unwrap());
        tuner.observe(&config, &measure(&configs[configs.len() - 1]).to_string()).unwrap();
    }
    configs
}

/// Ten by ten by ten; an index's digits are its parameters.
fn cube() -> Space {
    let axis: Vec<_> = (0..10).collect();
    Space::parse(&json!({"a": axis, "b": {"c": axis, "d": axis}}).to_string()).unwrap()
}

/// Highest, at 1000, at index 627; it fails next to that.
fn hill(index: usize) -> Option<f64> {
    let off = |digit: usize, top: f64| (digit as f64 - top).powi(2);
    let value =
        1000.0 - 5.0 * (off(index / 100, 6.0) + off(index / 10 % 10, 2.0) + off(index % 10, 7.0));
    (index < 700).then_some(value)
}

/// Tries up to `count` configurations, and returns them.
fn drive(tuner: &mut Tuner, count: usize, measure: impl Fn(usize) -> Option<f64>) -> Vec<usize> {
    let trial = |_| {
        let index = tuner.ask()?;
        tuner.tell(index, measure(index)).unwrap();
        Some(index)
    };
    (0..count).map_while(trial).collect()
}
