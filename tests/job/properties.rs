//! What holds for every job.

use plansmith::job::{Job, Target};
use plansmith::placement::Options;
use plansmith::{Control, Status};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::common::seeded;

pub fn jobs() -> impl Strategy<Value = Value> {
    let models = ["qwen2.5-1.5b", "llama-3.1-8b", "qwen2.5-14b", "qwen3-30b-a3b"];
    let batch = (select(&[32, 96, 256][..]), select(&[4, 8][..]), 200..6000u32, 1..=2u32);
    (select(&["grpo", "dapo", "ppo"][..]), select(models.to_vec()), batch, 1..=2u32, 0..=1u32)
        .prop_map(|(algorithm, actor, (prompts, samples, response, minibatches), nodes, lag)| {
            json!({
                "algorithm": algorithm,
                "lag": lag,
                "models": {"actor": actor},
                "batch": {"prompts": prompts, "samples_per_prompt": samples, "prompt_tokens": 256,
                          "response_tokens": response, "minibatches": minibatches},
                "cluster": {"gpu": "H100", "nodes": nodes},
            })
        })
}

/// The best step's time if that is proved, where infinity stands for no plan.
fn proved_s(job: &Value, target: Option<Target>, evaluations: u64) -> Option<f64> {
    let control = Control::default().with_seconds(f64::INFINITY).with_evaluations(evaluations);
    let answer =
        Job::parse(&job.to_string()).ok()?.search(target, &Options::default(), &control).ok()?;
    match answer.solution.status {
        Status::Optimal => Some(answer.allocations[0].step_time_s),
        Status::Infeasible => Some(f64::INFINITY),
        _ => None,
    }
}

proptest! {
    #![proptest_config(seeded(10))]

    #[test]
    fn more_memory_more_time_or_fewer_restrictions_never_give_a_slower_plan(job in jobs(), more in 1..60u32) {
        let best = proved_s(&job, None, 200_000);
        prop_assume!(best.is_some());
        let with = |owner: &str, key: &str, value: Value| {
            let mut job = job.clone();
            job[owner][key] = value;
            job
        };
        let fixed = json!({"config": job["models"]["actor"], "recompute": "full", "offload": true});
        let roomier = proved_s(&with("cluster", "gpu_memory_gb", json!(80 + more)), None, 200_000);
        let restricted = [
            proved_s(&with("models", "actor", fixed), None, 200_000),
            proved_s(&job, Some(Target::Verl), 200_000),
        ];
        prop_assert!(roomier.is_none() || roomier <= best, "{roomier:?} {best:?}");
        prop_assert!(restricted.iter().flatten().all(|&it| Some(it) >= best), "{restricted:?} {best:?}");
        prop_assert_eq!(proved_s(&job, None, 400_000), best);
    }
}
