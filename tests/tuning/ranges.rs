//! Spaces of ranges, conditions and constraints, which are never listed.

use std::collections::HashSet;

use plansmith::tuning::{Goal, Noise, Options, Space, Strategy, Tuner};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{common, number, parameters, suggest_and_observe};

fn least(space: &Space, seed: u64, trials: usize, cost: impl Fn(&Value) -> f64) -> f64 {
    let options = Options::default().with_goal(Goal::Min).with_seed(seed).with_max_trials(trials);
    let mut tuner = Tuner::new(space, &options).unwrap();
    suggest_and_observe(&mut tuner, |config| cost(config).into());
    tuner.best().unwrap().value.unwrap()
}

proptest! {
    #![proptest_config(common::seeded(40))]

    #[test]
    fn a_space_holds_what_nested_loops_give(
        high in 1..12i64, step in 1..4i64, most in 1..40i64, divisor in 1..4i64, from in 0..3usize,
    ) {
        let space = parameters(
            json!({
                "a": {"type": "int", "low": 0, "high": high, "step": step},
                "inner.b": [1, 2, 4],
                "c": {"type": "int", "low": 1, "high": 4, "when": format!("inner.b > {from}")},
            }),
            &[&format!("a * inner.b <= {most}"), &format!("(a + c) % {divisor} == 0")],
        );
        let mut expected = Vec::new();
        for a in (0..=high).step_by(step as usize) {
            for b in [1, 2, 4].into_iter().filter(|b| a * b <= most) {
                if b <= from as i64 {
                    expected.push(json!({"a": a, "inner": {"b": b}}).to_string());
                }
                for c in (1..=4).filter(|c| b > from as i64 && (a + c) % divisor == 0) {
                    expected.push(json!({"a": a, "inner": {"b": b}, "c": c}).to_string());
                }
            }
        }
        let listed: Vec<_> = (0..space.count()).map(|index| space.config(index).unwrap()).collect();
        assert_eq!(listed, expected);
    }
}

#[test]
fn every_suggestion_is_new_and_keeps_its_rules() {
    let space = parameters(
        json!({
            "rate": {"low": 1e-5, "high": 0.1, "log": true},
            "dropout": {"low": 0, "high": 0.5, "step": 0.1},
            "optimiser": ["sgd", "adam"],
            "momentum": {"low": 0.5, "high": 0.99, "when": "optimiser == 'sgd'"},
            "tp": {"type": "int", "low": 1, "high": 512},
            "dp": {"type": "int", "low": 1, "high": 512},
        }),
        &["tp * dp == 360", "rate * dp < 1", "momentum + dropout < 1.2"],
    );
    assert_eq!(space.count(), 0);
    for strategy in [Strategy::Gaussian, Strategy::Trees, Strategy::Random] {
        let options = Options::default().with_strategy(strategy).with_noise(Noise::None);
        let mut tuner = Tuner::new(&space, &options.with_max_trials(25)).unwrap();
        let configs =
            suggest_and_observe(&mut tuner, |it| (number(it, "rate") * number(it, "dp")).into());
        assert_eq!(configs.iter().collect::<HashSet<_>>().len(), 25);
        for config in &configs {
            let of = |name| number(config, name);
            assert!((1e-5..=0.1).contains(&of("rate")) && of("rate") * of("dp") < 1.0, "{config}");
            assert!([0.0, 0.1, 0.2, 0.3, 0.4, 0.5].contains(&of("dropout")), "{config}");
            assert_eq!(of("tp") * of("dp"), 360.0);
            assert_eq!(config.get("momentum").is_some(), config["optimiser"] == "sgd");
            assert!(config.get("momentum").is_none() || of("momentum") + of("dropout") < 1.2);
        }
    }
}

#[test]
fn it_closes_in_on_the_bottom_of_a_conditional_valley() {
    let space = parameters(
        json!({
            "rate": {"low": 1e-6, "high": 1, "log": true},
            "kind": ["plain", "decayed"],
            "decay": {"type": "float", "low": 0, "high": 1, "when": "kind == 'decayed'"},
        }),
        &[],
    );
    let cost = |config: &Value| {
        let decay = config.get("decay").map_or(0.3, |_| (number(config, "decay") - 0.8).powi(2));
        decay + (number(config, "rate").log10() + 4.2).powi(2)
    };
    for seed in 0..3 {
        assert!(least(&space, seed, 35, cost) < 1e-3, "seed {seed}");
    }
}

#[test]
fn a_huge_penalty_hides_nothing_and_can_be_drawn() {
    let space = parameters(json!({"x": {"type": "float", "low": 0, "high": 1}}), &[]);
    let cost =
        |it: &Value| if number(it, "x") > 0.7 { 1e30 } else { (number(it, "x") - 0.3).powi(2) };
    assert!(least(&space, 0, 25, cost) < 1e-4);
    let mut tuner = Tuner::new(&space, &Options::default().with_max_trials(12)).unwrap();
    suggest_and_observe(&mut tuner, |it| f64::MAX.copysign(number(it, "x") - 0.5).into());
    assert!(tuner.to_html().unwrap().contains("Convergence"));
}

#[test]
fn forty_switches_are_searched_without_being_listed() {
    let switches = (0..40).map(|at| (format!("s{at}"), json!([false, true])));
    let space = Space::parse(&Value::Object(switches.collect()).to_string()).unwrap();
    assert_eq!(space.count(), 1 << 40);
    let wrong =
        |config: &Value| (0..40).filter(|at| config[format!("s{at}")] != (at % 3 == 0)).count();
    // The best of as many random trials has about 12 wrong.
    assert!(least(&space, 0, 70, |config| 50.0 + wrong(config) as f64) <= 53.0);
}

#[test]
fn a_trial_is_known_by_its_configuration() {
    let range = |high| json!({"x": {"type": "float", "low": 0, "high": high}, "n": [1, 2]});
    let folder = tempfile::tempdir().unwrap();
    let resume = |high| {
        let space = parameters(range(high), &["x * n < 8"]);
        Tuner::resume(&space, &Options::default(), folder.path().join("journal"), "").unwrap()
    };
    let mut tuner = resume(5);
    tuner.observe(r#"{"n": 2.0, "x": 0.1}"#, "7").unwrap();
    tuner.observe(r#"{"n": 1, "x": 4}"#, "9").unwrap();
    for (config, message) in [
        (r#"{"n": 1, "x": 6}"#, "x cannot be 6"),
        (r#"{"n": 1}"#, "x is missing"),
        (r#"{"n": 1, "x": 1, "y": 1}"#, "y is not a parameter"),
        (r#"{"n": 2, "x": 4}"#, "it breaks `x * n < 8`"),
    ] {
        assert!(tuner.observe(config, "1").unwrap_err().to_string().contains(message), "{config}");
    }
    let next = tuner.suggest();
    drop(tuner);
    assert_eq!(resume(5).suggest(), next);
    let narrowed = resume(1);
    assert_eq!(narrowed.config(narrowed.best().unwrap().index).unwrap(), r#"{"x":0.1,"n":2}"#);
}

#[test]
fn bad_parameters_are_refused_by_name() {
    let float = json!({"type": "float", "low": 0, "high": 1});
    for (given, constraint, message) in [
        (json!({"x": {"low": 1, "high": 8}}), "True", "x: say whether it takes only whole numbers"),
        (json!({"x": {"low": 0.5, "high": 0.1}}), "True", "x: low is 0.5, which is above"),
        (json!({"x": {"low": 0, "high": 0.1, "log": true}}), "True", "needs a low above 0"),
        (json!({"x": {"low": 0, "hihg": 0.1}}), "True", "is `high` meant?"),
        (json!({"x": {"type": "int", "low": 0, "high": 9, "step": 0}}), "True", "the step is 0"),
        (json!({"x": {"choices": [1], "when": "y > 0"}, "y": float}), "True", "must come before"),
        (json!({"batch": [1, 2]}), "bacth > 1", "is `batch` meant?"),
        (json!({"x": [1, 2]}), "x > 2", "no configuration meets the constraints on x"),
        (json!({"x": ["a", "b"]}), "x > 2", "constraint: `x > 2`"),
        (json!({"x": float, "y": float}), "x + y == 1.5", "was found in"),
    ] {
        let text = json!({"plansmith_space": 2, "parameters": given, "constraints": [constraint]});
        let error = Space::parse(&text.to_string()).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn an_object_of_lists_with_a_range_or_one_configuration_is_refused_with_the_way_to_write_it() {
    for text in [
        r#"{"lr": {"low": 1e-5, "high": 0.1, "log": true}, "batch": [1, 2]}"#,
        r#"{"optimizer": {"lr": {"min": 1e-5, "max": 0.1}}, "batch": [1, 2]}"#,
        r#"{"lr": {"_type": "loguniform", "_value": [1e-5, 0.1]}}"#,
        r#"{"lr": "loguniform(1e-5, 0.1)", "batch": [1, 2]}"#,
        r#"{"parameters": {"lr": {"type": "float", "low": 0, "high": 1}}}"#,
        r#"{"lr": 0.1, "batch": [4]}"#,
    ] {
        let error = Space::parse(text).unwrap_err().to_string();
        assert!(error.contains(r#"{"plansmith_space": 2, "parameters""#), "{error}");
    }
}

#[test]
fn a_t1_file_gives_its_values_conditions_goal_and_budget() {
    let file = json!({
        "General": {"BenchmarkName": "scan"},
        "ConfigurationSpace": {
            "TuningParameters": [
                {"Name": "threads", "Type": "int", "Values": "[16] + [32 * i for i in range(1, 4)]"},
                {"Name": "tile", "Type": "int", "Values": "[1, 2, 4]", "Default": 1},
            ],
            "Conditions": [{"Parameters": ["threads", "tile"], "Expression": "32 <= threads * tile <= 128"}],
        },
        "Budget": [{"Type": "ConfigurationFraction", "BudgetValue": 0.5}],
    });
    let space = Space::parse(&file.to_string()).unwrap();
    assert_eq!((space.count(), &*space.config(0).unwrap()), (8, r#"{"threads":16,"tile":2}"#));
    let mut tuner = Tuner::new(&space, &Options::default().with_strategy(Strategy::Grid)).unwrap();
    assert_eq!(suggest_and_observe(&mut tuner, |config| config["threads"].clone()).len(), 4);
    assert_eq!(tuner.best().unwrap().value, Some(16.0));
}
