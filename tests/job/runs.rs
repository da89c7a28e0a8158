//! Jobs that are read from a framework's own settings.

use plansmith::job::{Allocation, Job, Target};
use plansmith::placement::Options;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::common::{repository, seeded};
use crate::jobs::quick;
use crate::properties::jobs;

/// What a framework is told of each call.
fn layouts(allocation: &Allocation) -> Vec<Value> {
    let keys = [
        "call",
        "zero_stage",
        "shard_gpus",
        "virtual_stages",
        "recompute",
        "optimizer_on_cpu",
        "dtype",
    ];
    let layout = |call: &plansmith::job::CallEstimate| {
        let all = json!(call);
        let degrees = ["dp", "tp", "pp", "cp", "ep", "gpus"].map(|key| &all["placement"][key]);
        json!([keys.map(|key| &all[key]), degrees])
    };
    allocation.calls.iter().map(layout).collect()
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn reading_back_an_export_gives_the_planned_job_and_layout(
        mut job in jobs(),
        target in select(&[Target::Verl, Target::NemoRl, Target::Areal, Target::Realhf][..]),
    ) {
        if target == Target::Realhf {
            job["models"]["reward"] = "qwen2.5-1.5b".into();
            job["lag"] = 0.into();
        }
        let planned = Job::parse(&job.to_string()).unwrap().search(Some(target), &Options::default(), &quick());
        prop_assume!(planned.as_ref().is_ok_and(|answer| answer.settings.is_some()));
        let planned = planned.unwrap();
        // No setting holds the models' names, the mean lengths or the GPU.
        let given = json!({
            "models": job["models"],
            "batch": {"prompt_tokens": 256, "response_tokens": job["batch"]["response_tokens"]},
            "cluster": job["cluster"],
        });
        let settings = planned.settings.as_ref().unwrap();
        let read = Job::from_run(settings, &given.to_string()).unwrap();
        let saved: Value = serde_json::from_str(&read.to_json()).unwrap();
        for key in ["prompts", "samples_per_prompt", "minibatches"] {
            // ReaLHF's PPO knows sequences alone.
            let is_known = key == "minibatches" || target != Target::Realhf || job["algorithm"] != "ppo";
            prop_assert!(!is_known || saved["batch"][key] == job["batch"][key], "{key}: {saved}");
        }
        prop_assert_eq!(&saved["lag"], &job["lag"]);
        let (best, current) = (&planned.allocations[0], Job::parse(&read.to_json()).unwrap().estimate_current().unwrap().unwrap());
        prop_assert_eq!(layouts(&current), layouts(best), "{}", settings);
        // ReaLHF's n_mbs is not read back, so only its layout is held.
        let within = if target == Target::Realhf { f64::INFINITY } else { 0.03 };
        prop_assert!(current.overflow.is_none(), "{:?}\n{settings}", current.overflow);
        prop_assert!((current.step_time_s / best.step_time_s - 1.0).abs() < within, "{} {}\n{settings}", current.step_time_s, best.step_time_s);
    }
}

#[test]
fn a_log_gives_the_real_lengths_and_times_and_only_changes_are_written() {
    let job = Job::from_run_file(
        repository("examples/placement/verl-console.txt"),
        "cluster: {gpu: H100}",
    )
    .unwrap();
    let saved: Value = serde_json::from_str(&job.to_json()).unwrap();
    assert_eq!(
        (&saved["batch"]["prompt_tokens"], &saved["batch"]["response_tokens"]),
        (&json!(151), &json!(1910))
    );
    let answer = job.search(Some(Target::Verl), &Options::default(), &quick()).unwrap();
    let current = answer.current.as_ref().unwrap();
    assert!((current.step_time_s / 250.0 - 1.0).abs() < 0.03, "{}", current.step_time_s);
    assert!(answer.speedup_over(current).unwrap() >= 1.0);
    let settings = answer.settings.unwrap();
    assert!(
        !settings.contains("train_batch_size") && !settings.contains("trainer.nnodes"),
        "{settings}"
    );
}

#[test]
fn nothing_in_a_launch_script_is_executed() {
    let folder = tempfile::tempdir().unwrap();
    let mark = folder.path().join("ran");
    let script = std::fs::read_to_string(repository("tests/stored/run.txt")).unwrap();
    let job = Job::from_run(
        &format!("{script} trainer.experiment_name=\"$(touch {})\"", mark.display()),
        "",
    );
    assert!(job.is_ok() && !mark.exists(), "{job:?}");
}
