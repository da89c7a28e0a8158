//! `plansmith checkpoint`.

use crate::common::plansmith;

const CHAIN: &str = "examples/checkpoint/resnet50.json";

#[test]
fn it_prints_the_originals_time_with_slots() {
    let run =
        plansmith(&["checkpoint", CHAIN, "--budget", "281092672", "--slots", "500", "--json"]);
    let answer = run.json();
    assert_eq!((run.status, &answer["status"]), (0, &"optimal".into()));
    assert_eq!(answer["time_s"], 3.4614129);
    assert_eq!(answer["schedule"][0], serde_json::json!({"op": "forward_input", "stage": 0}));
}

#[test]
fn the_smallest_budget_of_an_infeasible_answer_solves() {
    for slots in [&[][..], &["--slots", "500"]] {
        let run = |budget| {
            plansmith(&[&["checkpoint", CHAIN, "--json", "--budget", budget], slots].concat())
        };
        let refused = run("1MiB");
        assert_eq!((refused.status, &refused.json()["status"]), (1, &"infeasible".into()));
        let smallest = refused.json()["smallest_budget_bytes"].to_string();
        assert_eq!(run(&smallest).status, 0);
    }
}

#[test]
fn it_reports_for_people_and_plots() {
    let folder = tempfile::tempdir().unwrap();
    let plot = folder.path().join("curve.svg");
    let run = plansmith(&["checkpoint", CHAIN, "--budget=300MB", "--plot", plot.to_str().unwrap()]);
    assert!(run.status == 0 && run.stdout.contains("depth"), "{run:?}");
    assert!(std::fs::read_to_string(plot).unwrap().contains("Time against memory"));
    let curve = plansmith(&["checkpoint", CHAIN, "--curve", "--json"]).json();
    assert_eq!(curve["curve"][0]["memory_bytes"], curve["smallest_budget_bytes"]);
}

#[test]
fn bad_input_is_status_2() {
    let run = plansmith(&["checkpoint", CHAIN, "--budget", "1GB", "--slots", "1000001"]);
    assert!(run.status == 2 && run.stderr.contains("slots"), "{run:?}");
    let run = plansmith(&["checkpoint", "Cargo.toml", "--budget", "1GB"]);
    assert!(run.status == 2 && run.stderr.contains("Cargo.toml"), "{run:?}");
}

#[test]
fn no_schedule_with_slots_exceeds_the_budget() {
    let chain = "tests/checkpoint/slots-over.json";
    let run = plansmith(&["checkpoint", chain, "--slots=500", "--budget=7000000", "--json"]);
    assert!(run.json()["peak_memory_bytes"].as_u64().unwrap() <= 7_000_000);
    assert!(run.stderr.contains("7100458 bytes"), "{run:?}");
}

#[test]
fn the_answer_starts_with_the_summary_and_names_the_options() {
    let words = ["checkpoint", "examples/checkpoint/options.json", "--budget=500MB"];
    let answer = plansmith(&[&words[..], &["--json"]].concat()).json();
    let keys: Vec<_> = answer.as_object().unwrap().keys().take(5).collect();
    assert_eq!(keys, ["status", "objective", "bound", "gap", "evaluations"]);
    assert_eq!(answer["objective"], answer["time_s"]);
    assert_eq!(answer["options"], serde_json::json!([1, 1, 1, 1]));
    assert!(plansmith(&words).stdout.contains("option: 1 1 1 1"));
}
