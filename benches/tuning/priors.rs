//! Estimates for the LLM tuning tables, from constants that were fitted without the table's models.

use std::path::PathBuf;

use plansmith::estimate::Runs;
use serde_json::{Map, Value};

use crate::common;
use crate::tables::Table;

/// Each table with its family, the measured table that gives its model's shape, that model, and its GPUs.
const SOURCES: [(&str, &str, &str, &str, u32); 6] = [
    ("llama13b_2k_64gpu.csv", "Llama", "alephalpha_inferred_inputs", "llama_13b", 64),
    ("llama30b_2k_256gpu.csv", "Llama", "alephalpha_inferred_inputs", "llama_30b", 256),
    ("llama65b_2k_128gpu.csv", "Llama", "alephalpha_inferred_inputs", "llama_65b", 128),
    ("nanotron_3.6b_128gpu.csv", "nanotron", "nanotron", "nanotron_3.57b", 128),
    ("nanotron_8.9b_64gpu.csv", "nanotron", "nanotron", "nanotron_8.86b", 64),
    ("nanotron_80b_256gpu.csv", "nanotron", "nanotron", "nanotron_80b", 256),
];
const SHAPE: &str = "layers hidden ffn heads kv_heads vocab seq_len global_batch gpu gpus_per_node \
    interconnect zero_stage sequence_parallel tied_embeddings gated_mlp";

/// A step's seconds for each row, or a year where it is said not to fit. `None` for another table,
/// and before `scripts/fit` has run.
pub fn seconds(table: &Table) -> Option<Vec<f64>> {
    let &(_, family, source, model, gpus) = SOURCES.iter().find(|it| it.0 == table.name)?;
    let target =
        std::env::var_os("CARGO_TARGET_DIR").map_or(common::repository("target"), PathBuf::from);
    let constants = std::fs::read_to_string(target.join(format!("held-out/{family}.json"))).ok()?;
    let measured = common::shared(&format!("reference/llm-measured/train_{source}.csv"))?;
    let mut measured = csv::Reader::from_path(measured).unwrap();
    let mut rows =
        measured.deserialize::<std::collections::HashMap<String, String>>().map(Result::unwrap);
    let shape = rows.find(|row| row["model"] == model && row["heads"] == row["kv_heads"]).unwrap();

    let file = tempfile::Builder::new().suffix(".csv").tempfile().unwrap();
    let mut runs = csv::Writer::from_writer(&file);
    for (index, (config, _)) in table.rows.iter().enumerate() {
        let given =
            SHAPE.split(' ').filter_map(|key| Some((key.into(), shape.get(key)?.as_str().into())));
        let mut cells: Map<String, Value> = given.chain([("gpus".into(), gpus.into())]).collect();
        cells.extend(serde_json::from_str::<Map<_, _>>(config).unwrap());
        if index == 0 {
            runs.write_record(cells.keys()).unwrap();
        }
        runs.write_record(
            cells.values().map(|it| it.as_str().map_or(it.to_string(), String::from)),
        )
        .unwrap();
    }
    runs.flush().unwrap();
    let figures =
        Runs::load(file.path()).unwrap().figures(&serde_json::from_str(&constants).unwrap());
    Some(
        figures
            .iter()
            .map(
                |&[time, memory, usable]| {
                    if memory <= usable { time } else { 3e7 * memory / usable }
                },
            )
            .collect(),
    )
}
