//! `plansmith memory`.

use std::fs;

use crate::common::plansmith;

const BUFFERS: &str = "examples/memory/resnet50_train.csv";

#[test]
fn plans_draws_and_checks_both_kinds_of_file() {
    let folder = tempfile::tempdir().unwrap();
    let [table, picture] =
        ["plan.csv", "plan.svg"].map(|name| folder.path().join(name).display().to_string());
    for input in [BUFFERS, "examples/memory/graph.json"] {
        let run = plansmith(&[
            "memory",
            input,
            "--output",
            &table,
            "--plot",
            &picture,
            "--json",
            "--evaluations",
            "1000000",
        ]);
        let plan = run.json();
        assert_eq!((run.status, &plan["status"]), (0, &"optimal".into()));
        assert_eq!(plan["arena_bytes"], plan["lower_bound_bytes"]);
        assert!(fs::read_to_string(&picture).unwrap().contains("<rect"));
        let check = plansmith(&["memory", input, "--check", &table, "--json"]);
        assert_eq!((check.status, &check.json()["arena_bytes"]), (0, &plan["arena_bytes"]));
        let check = plansmith(&["memory", input, "--check", &table, "--capacity", "1KiB"]);
        assert!(check.status == 1 && check.stdout.contains("past the capacity"), "{check:?}");
    }
}

#[test]
fn a_plan_that_does_not_fit_names_the_peak_and_writes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let [input, output] =
        ["in.csv", "out.csv"].map(|name| folder.path().join(name).display().to_string());
    fs::write(&input, "id,lower,upper,size\nsmall,0,2,3\nlarge,1,3,9\nlate,3,4,1\n").unwrap();
    let run = plansmith(&["memory", &input, "--capacity", "10", "--output", &output, "--json"]);
    assert_eq!((run.status, &run.json()["status"]), (1, &"infeasible".into()));
    assert_eq!(run.json()["arenas"][0]["peak"], serde_json::json!(["large", "small"]));
    assert!(!fs::exists(&output).unwrap());
    let report = plansmith(&["memory", &input, "--capacity", "10"]).stdout;
    assert!(
        report.contains("2 more than the capacity") && report.contains("\"large\""),
        "{report}"
    );
}

#[test]
fn bad_input_names_the_file() {
    let run = plansmith(&["memory", "Cargo.toml"]);
    assert!(run.status == 2 && run.stderr.contains("Cargo.toml: no header"), "{run:?}");
}

#[test]
fn a_broken_json_file_is_not_taken_for_a_table() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("graph.JSON").display().to_string();
    for (text, words) in [
        ("// exported\n{}", "graph.JSON: expected value at line 1"),
        ("{\"tensors\": [],}", "graph.JSON: trailing comma at line 1"),
    ] {
        fs::write(&path, text).unwrap();
        let run = plansmith(&["memory", &path]);
        assert!(run.status == 2 && run.stderr.contains(words), "{run:?}");
    }
}

#[test]
fn a_model_is_planned_saved_and_checked_with_its_order_and_banks() {
    let folder = tempfile::tempdir().unwrap();
    let [table, graph] =
        ["plan.csv", "graph.json"].map(|name| folder.path().join(name).display().to_string());
    let model = ["memory", "examples/memory/fire.onnx", "--dim", "batch=1", "--json"];
    for flags in [&[][..], &["--inputs-in-arena"], &["--bank", "sram=20KiB", "--bank", "psram"]] {
        let plan =
            plansmith(&[&model, flags, &["-o", &table, "--save-graph", &graph]].concat()).json();
        let check = plansmith(&["memory", &graph, "--check", &table, "--json"]);
        assert_eq!(
            (check.status, &check.json()["arena_bytes"]),
            (0, &plan["arena_bytes"]),
            "{check:?}"
        );
    }
    let run = plansmith(&model[..2]);
    assert!(run.status == 2 && run.stderr.contains("--dim batch=1"), "{run:?}");
}
