//! The published RL steps in `../shared`. The constants were fitted to them, so these tests guard
//! against a change for the worse; `scripts/fit` measures the accuracy.

use std::collections::HashMap;

use plansmith::Control;
use plansmith::job::Job;
use plansmith::placement::Options;

use crate::common::shared;

#[test]
fn each_step_is_read_as_it_is_and_fits_and_takes_about_its_time() {
    let Some(folder) = shared("reference/llm-modern/rl") else { return };
    let (mut errors, mut overflows) = (Vec::new(), 0);
    for row in csv::Reader::from_path(folder.join("index.csv")).unwrap().deserialize() {
        let row: HashMap<String, String> = row.unwrap();
        let job = Job::load(folder.join(&row["file"])).unwrap();
        let current = job.estimate_current().unwrap().unwrap();
        overflows += usize::from(current.overflow.is_some());
        errors.push((current.step_time_s / row["step_time_s"].parse::<f64>().unwrap() - 1.0).abs());
    }
    errors.sort_by(f64::total_cmp);
    let [median, high] = [5, 9].map(|tenths| errors[errors.len() * tenths / 10]);
    assert!(overflows <= 1 && median <= 0.12 && high <= 0.3, "{overflows} {errors:?}");
}

#[test]
fn the_largest_open_models_get_a_plan_from_their_own_config() {
    let Some(folder) = shared("reference/llm-modern/models") else { return };
    for (name, nodes) in [("Qwen3-235B-A22B", 16), ("DeepSeek-V3", 32)] {
        let job = serde_json::json!({
            "algorithm": "grpo",
            "models": {"actor": folder.join(format!("{name}.json"))},
            "batch": {"prompts": 32, "samples_per_prompt": 16, "prompt_tokens": 128, "response_tokens": 1024},
            "cluster": {"gpu": "H100", "nodes": nodes},
        });
        let control = Control::default().with_seconds(f64::INFINITY).with_evaluations(20_000);
        let answer = Job::parse(&job.to_string())
            .unwrap()
            .search(None, &Options::default(), &control)
            .unwrap();
        assert!(answer.allocations[0].overflow.is_none(), "{name}");
    }
}
