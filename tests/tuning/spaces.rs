//! Reading spaces, and what the tuner can learn from them.

use plansmith::tuning::{Options, Space, Tuner};
use serde_json::{Value, json};

use crate::{cube, drive, hill};

fn listed(space: &Space) -> Vec<String> {
    (0..space.count()).map(|index| space.config(index).unwrap()).collect()
}

#[test]
fn lists_expand_with_the_last_fastest() {
    let text = "\u{feff}{\"z\": {\"stage\": 2, \"size\": [5e7, 1]},\r\n\"betas\": [[1, 2]], \"o\": [null, {\"d\": [0]}]}";
    let expected =
        [(json!(5e7), json!(null)), (json!(5e7), json!({"d": [0]})), (json!(1), json!(null))];
    let configs = listed(&Space::parse(text).unwrap());
    assert_eq!(configs.len(), 4);
    for (config, (size, o)) in configs.iter().zip(expected) {
        let wanted = json!({"z": {"stage": 2, "size": size}, "betas": [1, 2], "o": o});
        assert_eq!(config.parse::<Value>().unwrap(), wanted);
    }
}

#[test]
fn a_product_tunes_as_its_list_does() {
    let list = Space::parse(&format!("[{}]", listed(&cube()).join(","))).unwrap();
    let run = |space| drive(&mut Tuner::new(space, &Options::default()).unwrap(), 15, hill);
    assert_eq!(run(&cube()), run(&list));
}

#[test]
fn text_booleans_and_absent_keys_are_all_learnt() {
    let config = |index: usize| {
        let kernel = ["a", "b", "c", "d"][index % 4];
        let size =
            [json!("auto"), json!(1), json!(2), json!(4), json!(null)][index / 16 % 5].clone();
        let mut config = json!({"name": format!("run {index}"), "kernel": kernel, "size": size});
        config["fused"] = json!(index & 4 > 0);
        config["noise"] = json!([index / 80]);
        if index & 8 > 0 {
            config["offload"] = json!({"device": "cpu"});
        }
        config
    };
    let space = Space::parse(&(0..800).map(config).collect::<Value>().to_string()).unwrap();
    let merits = |i: usize| [i % 4 == 2, i & 4 > 0, i & 8 == 0, (i / 16).is_multiple_of(5)];
    let measure = |index| Some(merits(index).map(f64::from).iter().sum());
    for seed in 0..10 {
        let mut tuner = Tuner::new(&space, &Options::default().with_seed(seed)).unwrap();
        drive(&mut tuner, 20, measure);
        assert_eq!(tuner.best().unwrap().value, Some(4.0), "seed {seed}");
    }
}

#[test]
fn bad_spaces_are_refused_by_name() {
    let huge = Value::Object((0..1001).map(|key| (key.to_string(), json!([0, 1]))).collect());
    let deep = format!("[{}1{}]", "{\"a\":".repeat(500), "}".repeat(500));
    for (text, message) in [
        ("[]", "is empty"),
        ("[{}, 3]", "configuration 1: it must be an object"),
        ("7", "a space is a list"),
        (r#"{"a": {"b": []}}"#, "a: b: the list has no choices"),
        (r#"{"a": 1, "a": 2}"#, "the key a is given twice"),
        (r#"[{"a": 1e999}]"#, "configuration 0: number out of range"),
        (&huge.to_string(), "parameters that vary is past the limit"),
        (&deep, "recursion limit"),
    ] {
        let error = Space::parse(text).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn settings_that_are_lists_are_no_axes() {
    let text = r#"{"optimizer": {"params": {"lr": [1, 2], "betas": [0.9, 0.999]}},
        "comms_logger": {"prof_ops": []}, "modules": ["a", "b"], "betas": [[0.8, 0.9], [0.9, 0.95]]}"#;
    let space = Space::parse(text).unwrap();
    let first = json!({"optimizer": {"params": {"lr": 1, "betas": [0.9, 0.999]}},
        "comms_logger": {"prof_ops": []}, "modules": "a", "betas": [0.8, 0.9]});
    assert_eq!((space.count(), space.config(0).unwrap()), (8, first.to_string()));
}
