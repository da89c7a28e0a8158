//! Tests of the training planner.

#[path = "../common/mod.rs"]
mod common;

mod published;

use plansmith::estimate::Estimates;
use plansmith::train::{Job, Options, Solution};
use plansmith::{Control, Status};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

fn document(changes: Value) -> Value {
    let mut job = json!({
        "model": "llama-3.1-8b",
        "batch": {"global_batch": 64, "seq_len": 4096},
        "cluster": {"gpu": "H100", "nodes": 1},
    });
    changes.as_object().unwrap().iter().for_each(|(key, value)| job[key] = value.clone());
    job
}

fn search(changes: Value) -> plansmith::Result<Solution> {
    let control = Control::default().with_seconds(f64::INFINITY);
    Job::parse(&document(changes).to_string())?.search(&Options::default(), &control)
}

proptest! {
    #![proptest_config(common::seeded(24))]

    /// The twin writes every plain layout as a row of a table of runs.
    #[test]
    fn no_row_of_a_table_beats_the_plan_and_its_own_row_agrees(
        model in select(&["llama-3.1-8b", "qwen3-32b", "qwen3-30b-a3b"][..]),
        nodes in select(&[2u32, 4, 8][..]),
        seq_len in select(&[2048u32, 8192][..]),
    ) {
        let (gpus, experts) = (8 * nodes, model.contains("a3b"));
        let layout = json!({"cp": 1, "virtual_stages": 1, "optimizer_on_cpu": false});
        let batch = json!({"global_batch": 256, "seq_len": seq_len});
        let found = search(json!({"model": model, "batch": batch, "layout": layout, "cluster": {"gpu": "H100", "nodes": nodes}})).unwrap();
        let mut table = "model,framework,gpu,gpus,seq_len,global_batch,tp,pp,ep,micro_batch,activation_checkpointing".to_string();
        let powers = |most: u32| (0..=most.ilog2()).map(|power| 1u32 << power);
        for (tp, pp) in powers(4).flat_map(|tp| powers(4).map(move |pp| (tp, pp))) {
            for ep in powers(if experts { gpus / pp } else { 1 }).filter(|&ep| ep == 1 || ep >= tp) {
                for (micro_batch, recompute) in powers(4).flat_map(|size| ["none", "selective", "full"].map(|it| (size, it))) {
                    table += &format!("\n{model},megatron,H100,{gpus},{seq_len},256,{tp},{pp},{ep},{micro_batch},{recompute}");
                }
            }
        }
        let rows = Estimates::parse(&table).unwrap().rows;
        let least_s = rows.iter().filter(|row| row.fits).map(|row| row.time_s).fold(f64::INFINITY, f64::min);
        prop_assert!(found.summary.objective.unwrap_or(f64::INFINITY) <= least_s);
        for plan in found.plans.iter().filter(|plan| plan.layout.parallelism.pp == 1 && plan.layout.parallelism.tp <= 4) {
            let is_in_table = plan.layout.micro_batch <= 4 && json!(plan.layout.recompute) != "half";
            prop_assert!(!is_in_table || rows.iter().any(|row| (row.time_s, row.memory_bytes) == (plan.step_time_s, plan.peak_memory_bytes)));
        }
    }
}

#[test]
fn lora_fits_where_full_training_does_not_and_a_sweep_finds_what_does() {
    let full = search(json!({"model": "llama-3.1-405b"})).unwrap();
    assert!(
        full.summary.status == Status::Infeasible && full.nearest_miss.unwrap().excess_bytes > 0
    );
    let small = json!({"gpu": "H100", "nodes": 1, "gpus_per_node": 4, "host_memory_gb": 64});
    let tuned = |rank| {
        search(json!({"model": "llama-3.1-70b", "lora_rank": rank, "cluster": small}))
            .unwrap()
            .summary
            .status
    };
    assert_eq!([tuned(0), tuned(16)], [Status::Infeasible, Status::Optimal]);

    let job = Job::parse(&document(json!({"model": "llama-3.1-405b", "tokens": "1B"})).to_string())
        .unwrap();
    let sweep = job.sweep(&Control::default()).unwrap();
    let (last, smaller) = sweep.sizes.split_last().unwrap();
    assert!(
        sweep.fewest_nodes == Some(last.nodes)
            && smaller.iter().all(|size| size.plan.excess_bytes > 0)
    );
    let steps = 1e9 / (64.0 * 4096.0);
    let hours = steps * last.plan.step_time_s * f64::from(last.gpus) / 3600.0;
    assert!((last.plan.gpu_hours.unwrap() / hours - 1.0).abs() < 1e-9);
}

#[test]
fn what_is_fixed_is_kept_and_the_layout_in_use_is_priced() {
    let found = search(
        json!({"layout": {"tp": 4, "recompute": "full"}, "current": {"tp": 8, "recompute": true}}),
    )
    .unwrap();
    assert!(
        found
            .plans
            .iter()
            .all(|plan| plan.layout.parallelism.tp == 4 && json!(plan.layout.recompute) == "full")
    );
    assert!(
        found.current.as_ref().unwrap().step_time_s
            > search(json!({})).unwrap().plans[0].step_time_s
    );
    assert!(found.to_html().unwrap().contains("Your layout"));
}

#[test]
fn bad_jobs_name_the_key_and_the_cause() {
    let cases = [
        (json!({"framework": "megatorn"}), "megatron"),
        (json!({"batch": {"global_batch": 64}}), "seq_len"),
        (json!({"batch": {"global_batch": 0, "seq_len": 1}}), "batch.global_batch"),
        (json!({"dtype": "nvfp4"}), "nvfp4"),
        (json!({"layout": {"tq": 2}}), "tq"),
        (json!({"layout": {"tp": 3}}), "keeps to `layout`"),
        (json!({"current": {"tp": 16}}), "current"),
        (json!({"current": {"micro_batch": 3}}), "global_batch"),
        (json!({"mtp_depth": 1}), "multi-token"),
        (json!({"version": 2}), "version"),
    ];
    for (changes, expected) in cases {
        let message = search(changes).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[cfg(feature = "cli")]
#[test]
fn tuning_starts_with_the_best_estimate_and_ends_with_the_best_measurement() {
    let (job, folder) = ("examples/train/qwen3-30b.yaml", tempfile::tempdir().unwrap());
    let planned = common::plansmith(&["train", job, "--json"]).json();
    let script = r#"grep -q '"pp": *1,' "$0" && echo 4 || echo 5"#;
    let tune = |trials| {
        let output = folder.path().to_str().unwrap();
        common::plansmith(&[
            "train", job, "--json", "--tune", "--trials", trials, "-o", output, "--", "sh", "-c",
            script,
        ])
        .json()
    };
    assert_eq!(tune("1")["best"]["config"]["settings"], planned["settings"]);
    assert_eq!(tune("20")["best"]["value"], 4.0);
}
