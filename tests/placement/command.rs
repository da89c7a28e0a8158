//! `plansmith place` on problem files.

use std::fs;

use serde_json::{Value, json};

use crate::common::{plansmith, repository};

const PPO: &str = "examples/placement/ppo-8gpu.json";

#[test]
fn a_result_is_a_plan_file_with_the_same_score() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_string();
    let found =
        plansmith(&["place", "--json", PPO, "--plot", &path("g.svg"), "--trace", &path("t.json")]);
    assert_eq!((found.status, &found.json()["status"]), (0, &json!("optimal")));
    assert!(fs::read_to_string(path("g.svg")).unwrap().contains("critic_train"));
    let trace: Value = serde_json::from_slice(&fs::read(path("t.json")).unwrap()).unwrap();
    let ends = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|x| Some(x["ts"].as_f64()? + x["dur"].as_f64()?));
    assert_eq!(ends.reduce(f64::max), found.json()["makespan_us"].as_f64());

    fs::write(path("plan.json"), &found.stdout).unwrap();
    let scored = plansmith(&["place", PPO, "--score", &path("plan.json"), "--json"]).json();
    assert_eq!(scored["makespan_us"], found.json()["makespan_us"]);
    assert!(plansmith(&["place", PPO]).stdout.contains("actor_gen"));

    let pinned = json!({"first_gpu": 4, "gpus": 4, "dp": 1, "tp": 4, "pp": 1});
    fs::write(path("pin.json"), json!({"actor_gen": pinned}).to_string()).unwrap();
    assert_eq!(
        plansmith(&["place", PPO, "--pin", &path("pin.json"), "--json"]).json()["plan"]["actor_gen"],
        pinned
    );
}

#[test]
fn nothing_fitting_exits_1_and_bad_input_2() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let name = file.path().to_str().unwrap();
    let text = fs::read_to_string(repository(PPO)).unwrap().replace("85899345920", "30000000000");
    fs::write(name, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    let run = plansmith(&["place", name, "--json", "--seconds", "60"]);
    assert_eq!((run.status, &run.json()["status"]), (1, &json!("infeasible")));
    assert!(run.json()["overflow"]["excess_bytes"].as_u64().unwrap() > 0);
    assert!(plansmith(&["place", name]).stdout.contains("bytes too many"));

    fs::write(name, &text[..500]).unwrap();
    let run = plansmith(&["place", name]);
    assert!(run.status == 2 && run.stderr.contains(name) && run.stderr.contains("line"), "{run:?}");
    assert_eq!(plansmith(&["place", PPO, "--seconds", "-1"]).status, 2);
}
