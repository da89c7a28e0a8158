//! Experts' layouts beside ours. A large gain over them may well be our error, so the share that
//! comes near must not fall.

use std::collections::HashMap;

use plansmith::estimate::Estimates;
use serde_json::json;

use crate::common::shared;
use crate::search;

#[test]
fn half_the_published_layouts_are_near_our_best() {
    let Some(folder) = shared("reference/llm-modern") else { return };
    let path = folder.join("train.csv");
    let mut table = csv::Reader::from_path(&path).unwrap();
    let mut gains = Vec::new();
    for (row, theirs) in table.deserialize().zip(Estimates::load(&path).unwrap().rows) {
        let row: HashMap<String, String> = row.unwrap();
        if row["superseded"] == "1" || !row["layers"].is_empty() {
            continue;
        }
        let count = |column: &str| row[column].parse::<u32>().unwrap_or(0);
        let node = count("gpus_per_node").min(count("gpus"));
        let ours = search(json!({
            "model": folder.join(&row["model"]),
            "framework": row["framework"],
            "dtype": row["dtype"],
            "lora_rank": count("lora_rank"),
            "batch": {"global_batch": count("global_batch"), "seq_len": count("seq_len")},
            "cluster": {"gpu": row["gpu"], "nodes": count("gpus") / node, "gpus_per_node": node,
                        "gpu_memory_gb": row["gpu_memory_gb"].parse::<f64>().ok()},
        }));
        gains.push(theirs.time_s / ours.unwrap().summary.objective.unwrap_or(f64::INFINITY));
    }
    let near = gains.iter().filter(|&&gain| (0.85..=1.15).contains(&gain)).count();
    eprintln!("{near} of {} published layouts are within 15% of our best", gains.len());
    assert!(2 * near >= gains.len(), "{near} of {}: {gains:.2?}", gains.len());
}
