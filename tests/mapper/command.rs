//! `plansmith map search`, `network` and `sweep`.
#![cfg(feature = "cli")]

use crate::common::{Run, plansmith};

const LAYER: &str = "examples/mapping/conv.yaml";

fn map(action: &str, rest: &[&str]) -> Run {
    let design = ["examples/mapping/accelerator.yaml", "examples/mapping/tables.yaml"];
    plansmith(&[&["map", action], &design[..], rest].concat())
}

#[test]
fn the_mapping_that_a_search_writes_has_the_cost_that_it_states() {
    let folder = tempfile::tempdir().unwrap();
    let written = folder.path().join("map.yaml").display().to_string();
    let flags = [LAYER, "--objective", "energy", "--evaluations", "5000", "--output", &written];
    let found = map("search", &[&flags[..], &["--json"]].concat()).json();
    assert!(found["status"] == "feasible" && found["evaluations"] == 5000);
    assert!(found["mapping"].is_array());
    let again = map("eval", &[LAYER, &written, "--json"]).json();
    for key in ["cycles", "energy_pj", "utilization", "computes", "levels"] {
        assert!(!found[key].is_null() && found[key] == again[key], "{key}");
    }
    assert!(map("search", &flags).stdout.contains("feasible in energy"));
}

#[test]
fn no_mapping_is_status_1_and_bad_input_is_2() {
    let folder = tempfile::tempdir().unwrap();
    let constraint = folder.path().join("constraint.yaml").display().to_string();
    std::fs::write(&constraint, "constraints: [{target: PE, type: spatial, factors: K=64}]")
        .unwrap();
    let run = map("search", &[LAYER, &constraint, "--json"]);
    assert!(run.status == 1 && run.json()["status"] == "infeasible", "{run:?}");
    assert!(run.json()["message"].as_str().unwrap().contains("K=64"));
    assert_eq!(map("search", &[LAYER, "--objective", "speed"]).status, 2);
    assert!(map("search", &["examples/mapper/layers"]).stderr.contains("map network"));
    assert_eq!(map("sweep", &[LAYER]).status, 2);
}

#[test]
fn networks_and_sweeps_write_their_tables_and_charts() {
    let folder = tempfile::tempdir().unwrap();
    let [csv, svg] = ["t.csv", "c.svg"].map(|name| folder.path().join(name).display().to_string());
    let flags = ["examples/mapper/layers", "--evaluations", "1000", "--csv", &csv, "--plot", &svg];
    let read = |path: &str| std::fs::read_to_string(path).unwrap();
    assert!(map("network", &flags).stdout.contains("total"));
    assert!(read(&csv).starts_with("layer,status,cycles"));
    let run = map("sweep", &[&flags[..], &["--vary", "columns=4,8", "--json"]].concat());
    assert_eq!(run.json()["designs"][1]["settings"][0], "8");
    assert!(read(&csv).starts_with("columns,status") && read(&svg).contains("Pareto"));
}
