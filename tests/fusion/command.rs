//! `plansmith map fuse`, and the flags that bring models and uneven tiles to its neighbours.

use crate::common::{Run, plansmith};

fn run(line: &str) -> Run {
    let line = format!("map {line} --seconds 300").replace('@', "examples/fusion/");
    plansmith(&line.split(' ').collect::<Vec<_>>())
}

#[test]
fn the_json_has_the_contract_s_keys() {
    let fused = run("fuse @buffer.yaml @attention.yaml --objective energy --json");
    let keys = fused.json();
    assert_eq!((fused.status, keys["status"].as_str()), (0, Some("optimal")));
    assert!(keys["energy_pj"].as_f64().unwrap() < keys["unfused_energy_pj"].as_f64().unwrap());
    assert_eq!(keys["cycles"], 16 * 2048 * 2048 * 257_u64);
    assert_eq!(keys["on_chip"], serde_json::json!(["S", "A"]));
}

#[test]
fn a_curve_is_listed_and_drawn() {
    let folder = tempfile::tempdir().unwrap();
    let chart = folder.path().join("curve.svg");
    let fused =
        run(&format!("fuse @buffer.yaml @attention.yaml --curve --plot {}", chart.display()));
    assert!(fused.stdout.contains("buffer words"), "{fused:?}");
    assert!(std::fs::read_to_string(chart).unwrap().contains("unfused"));
}

#[test]
fn models_come_as_files_or_by_name() {
    let by_name = run("fuse @buffer.yaml --model llama-3-8b --tokens 1k --decode --json").json();
    assert_eq!(by_name["blocks"][0]["repeats"], 32);
    let onnx = "@buffer.yaml examples/memory/fire.onnx --batch 1 --json";
    assert_eq!(run(&format!("fuse {onnx}")).json()["status"], "optimal");
    assert!(run(&format!("network {onnx} --evaluations 500")).json()["layers"][2].is_object());
    let swept = run(&format!("fuse {onnx} --size Global=1024,65536")).json();
    assert_eq!(swept["designs"].as_array().unwrap().len(), 2);
}

#[test]
fn bad_input_exits_with_2() {
    for (line, cause) in [
        ("fuse @buffer.yaml", "there is no `workload`"),
        ("fuse @attention.yaml", "architecture"),
        ("fuse @buffer.yaml @attention.yaml --objective area", "not area"),
        ("fuse @buffer.yaml @attention.yaml --tokens 8", "tokens"),
        ("fuse @buffer.yaml examples/memory/fire.onnx", "--dim batch"),
        ("search @buffer.yaml @attention.yaml", "map fuse"),
    ] {
        let refused = run(line);
        assert!(refused.status == 2 && refused.stderr.contains(cause), "{line}: {refused:?}");
    }
}

#[test]
fn a_search_offers_uneven_tiles() {
    let found = run(
        "search examples/mapping/accelerator.yaml examples/mapping/tables.yaml @product.yaml --uneven",
    );
    assert!(found.stdout.contains("no Timeloop form"), "{found:?}");
}
