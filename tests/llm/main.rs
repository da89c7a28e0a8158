//! Tests of reading and counting models.

#[path = "../common/mod.rs"]
mod common;

use std::collections::HashMap;

use plansmith::llm::{Model, Sizes};
use serde_json::{Value, json};

fn sizes(changes: Value) -> plansmith::Result<Sizes> {
    let mut config = json!({
        "model_type": "llama", "num_hidden_layers": 4, "hidden_size": 512, "intermediate_size": 2048,
        "num_attention_heads": 8, "num_key_value_heads": 2, "vocab_size": 1000, "hidden_act": "silu", "tie_word_embeddings": false,
    });
    changes.as_object().unwrap().iter().for_each(|(key, value)| config[key] = value.clone());
    Model::parse(&config.to_string())?.sizes(8192)
}

#[test]
fn real_configs_are_counted_rightly_or_refused() {
    let Some(folder) = common::shared("reference/llm-modern/models") else { return };
    let (mut counted, mut read) = (0, 0);
    for row in csv::Reader::from_path(folder.join("index.csv")).unwrap().deserialize() {
        let row: HashMap<String, String> = row.unwrap();
        counted += usize::from(!row["parameters"].is_empty());
        let Ok(model) = Model::load(folder.join(&row["file"])) else { continue };
        read += usize::from(!row["parameters"].is_empty());
        let sizes = model.sizes(32_768).unwrap();
        for (column, ours, within) in [
            ("parameters", sizes.parameters, 0.01),
            ("active_parameters", sizes.active_parameters, 0.01),
            ("cache_bytes_32k", sizes.cache_bytes, 0.02),
        ] {
            let Ok(right) = row[column].parse::<f64>() else { continue };
            assert!(
                (ours as f64 - right).abs() <= within * right,
                "{}, {column}: {ours}",
                row["file"]
            );
        }
    }
    assert!(100 * read >= 95 * counted && counted > 0, "{read} of {counted}");
}

#[test]
fn a_small_model_has_the_sizes_worked_out_on_paper() {
    let attention = 2 * 512 * 512 + 2 * 512 * 128;
    let dense = sizes(json!({})).unwrap();
    assert_eq!(dense.parameters, 4 * (attention + 3 * 512 * 2048) + 2 * 512 * 1000);
    assert_eq!(dense.cache_bytes, 4 * 8192 * 2 * 128 * 2);

    let sparse = json!({"model_type": "qwen3_moe", "head_dim": 64, "num_experts": 16, "num_experts_per_tok": 2, "moe_intermediate_size": 256});
    let sparse = sizes(sparse).unwrap();
    assert_eq!(sparse.parameters - sparse.active_parameters, 4 * 14 * 3 * 512 * 256);

    let layer_types =
        ["sliding_attention", "sliding_attention", "sliding_attention", "full_attention"];
    let windowed =
        json!({"model_type": "novel", "sliding_window": 1024, "layer_types": layer_types});
    assert_eq!(sizes(windowed).unwrap().cache_bytes, (8192 + 3 * 1024) * 2 * 128 * 2);
}

#[test]
fn an_unknown_type_is_read_unless_a_key_might_bear_a_size() {
    assert_eq!(
        sizes(json!({"model_type": "novel"})).unwrap().parameters,
        sizes(json!({})).unwrap().parameters
    );
    let message =
        sizes(json!({"model_type": "novel", "num_memory_experts": 64})).unwrap_err().to_string();
    assert!(message.contains("num_memory_experts"), "{message}");
}

#[test]
fn a_vision_tower_is_left_out_and_said_to_be() {
    let text = r#"{"model_type": "llava", "vision_config": {"hidden_size": 64}, "text_config":
        {"model_type": "llama", "num_hidden_layers": 2, "time_step_limit": [0.0, Infinity]}}"#;
    let sizes = Model::parse(text).unwrap().sizes(1).unwrap();
    // The rest are the defaults of the class: Llama 2 7B's.
    assert_eq!(sizes.parameters, 2 * (4 * 4096 * 4096 + 3 * 4096 * 11008) + 2 * 4096 * 32000);
    assert!(sizes.notes.iter().any(|note| note.contains("vision")), "{:?}", sizes.notes);
}

#[cfg(feature = "cli")]
#[test]
fn a_hub_name_is_found_in_the_local_cache() {
    let hub = tempfile::tempdir().unwrap();
    let model = hub.path().join("models--acme--tiny");
    for folder in ["refs", "snapshots/abc"] {
        std::fs::create_dir_all(model.join(folder)).unwrap();
    }
    std::fs::write(model.join("refs/main"), "abc").unwrap();
    std::fs::copy(
        common::repository("tests/stored/config.json"),
        model.join("snapshots/abc/config.json"),
    )
    .unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_plansmith"));
    let output = command
        .args(["model", "acme/tiny", "--tokens", "4k", "--json"])
        .env("HF_HUB_CACHE", hub.path())
        .output()
        .unwrap();
    let printed: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(printed["cache_bytes"], 2 * 4096 * 2 * 128 * 2);
}
