//! Bad problems and plans are refused by name.

use plansmith::placement::{Plan, Problem};
use serde_json::{Value, json};

fn valid() -> Value {
    let layouts = json!([{"dp": 2, "tp": 1, "pp": 1, "time_us": 5, "memory_bytes": 4, "static_memory_bytes": 1}]);
    json!({
        "cluster": {"nodes": 1, "gpus_per_node": 4, "gpu_memory_bytes": 10},
        "iterations": 2,
        "meshes": [[0, 2], {"gpu_ids": [1, 3]}],
        "calls": [
            {"name": "gen", "model": "m", "kind": "generate", "after": [], "layouts": layouts},
            {"name": "train", "model": "m", "kind": "train", "after": ["gen"], "layouts": layouts},
        ],
        "reallocations": [{"from": "gen", "to": "train", "time_us": [[1]]}],
    })
}

#[test]
fn each_fault_of_a_problem_is_named() {
    let layout = valid()["calls"][0]["layouts"][0].clone();
    let faults = [
        ("/calls/0", "after", json!(["train"]), "cycle: gen -> train -> gen"),
        (
            "/calls/0",
            "after_previous",
            json!(["nobody"]),
            r#"call "gen": there is no call named "nobody""#,
        ),
        ("/calls/0", "name", json!("train"), r#"two calls are named "train""#),
        ("/calls/0", "layouts", json!([layout, layout]), "has 1 rows"),
        ("/calls/0", "kind", json!("train"), "exactly one end"),
        ("/calls/0", "afterr", json!([]), "calls[0].afterr: unknown field"),
        (
            "/calls/0",
            "pinned",
            json!({"first_gpu": 2, "gpus": 2, "dp": 2, "tp": 1, "pp": 1}),
            "pinned: dp 2",
        ),
        ("/calls/1/layouts/0", "dp", json!(3), r#"call "train": it has no candidate"#),
        ("/calls/1/layouts/0", "time_us", json!(-1), "calls[1].layouts[0].time_us"),
        ("/calls/1/layouts/0", "time_us", json!(u64::MAX), "past the limit"),
        ("/calls/1/layouts/0", "memory_bytes", json!(0), "cannot be smaller"),
        ("/calls/1/layouts/0", "meshes", json!([9]), "no mesh 9"),
        ("/reallocations/0", "time_us", json!([[1, 2]]), "(gen -> train): time_us is ragged"),
        ("", "meshes", json!([[3, 2]]), "meshes[0]: the mesh of GPUs 3-4 lies outside"),
        ("", "meshes", json!([{"gpu_ids": [1, 1]}]), "names a GPU twice"),
        ("", "iterations", json!(4_000_000_000u32), "past the limit"),
        ("", "instances", json!([{"call": "gen", "iteration": 0}]), "not both"),
        ("", "version", json!(2), "of version 2"),
    ];
    assert!(Problem::parse(&valid().to_string()).is_ok());
    for (parent, key, value, expected) in faults {
        let mut problem = valid();
        problem.pointer_mut(parent).unwrap()[key] = value;
        let message = Problem::parse(&problem.to_string()).unwrap_err().to_string();
        assert!(message.contains(expected), "{message:?} lacks {expected:?}");
    }
}

#[test]
fn each_fault_of_a_plan_is_named() {
    let problem = Problem::parse(&valid().to_string()).unwrap();
    let entry = json!({"first_gpu": 0, "gpus": 2, "dp": 2, "tp": 1, "pp": 1});
    let other_layout = json!({"gpu_ids": [3, 1], "dp": 1, "tp": 2, "pp": 1});
    for (plan, expected) in [
        (json!({"gen": entry}), r#"does not place the call "train""#),
        (json!({"gen": entry, "train": entry, "extra": entry}), r#"no call named "extra""#),
        (
            json!({"gen": entry, "train": other_layout}),
            r#"call "train": dp 1, tp 2, pp 1 on GPUs 1,3 is not"#,
        ),
    ] {
        let message =
            problem.score(&Plan::parse(&plan.to_string()).unwrap()).unwrap_err().to_string();
        assert!(message.contains(expected), "{message:?} lacks {expected:?}");
    }
}
