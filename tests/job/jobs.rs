//! Jobs: from models and a cluster to a plan.

use std::fs;

use plansmith::job::{Answer, CallEstimate, Job, Target};
use plansmith::placement::{Options, Problem};
use plansmith::{Control, Status};
use serde_json::{Value, json};

/// A small GRPO job, with the keys of `changes` in place of its own.
pub fn document(changes: Value) -> Value {
    let mut job = json!({
        "algorithm": "grpo",
        "models": {"actor": "qwen2.5-7b"},
        "batch": {"prompts": 64, "samples_per_prompt": 8, "prompt_tokens": 512, "response_tokens": 512},
        "cluster": {"gpu": "H100", "nodes": 1},
    });
    changes.as_object().unwrap().iter().for_each(|(key, value)| job[key] = value.clone());
    job
}

pub fn quick() -> Control<'static> {
    Control::default().with_seconds(f64::INFINITY).with_evaluations(20_000)
}

pub fn search(changes: Value, target: Option<Target>) -> plansmith::Result<Answer> {
    Job::parse(&document(changes).to_string())?.search(target, &Options::default(), &quick())
}

pub fn call<'a>(answer: &'a Answer, name: &str) -> &'a CallEstimate {
    answer.allocations[0].calls.iter().find(|call| call.call == name).unwrap()
}

#[test]
fn each_algorithm_gives_a_plan_that_its_saved_problem_confirms() {
    let cases = [
        (
            json!({"algorithm": "ppo", "models": {"actor": "qwen2.5-3b", "reward": "qwen2.5-1.5b"}}),
            7,
        ),
        (json!({"lag": 2}), 4),
        (json!({"algorithm": "dpo"}), 2),
        (json!({"algorithm": "remax"}), 5),
        (
            json!({"models": {"actor": "qwen3-30b-a3b", "ref": "none"}, "cluster": {"gpu": "H800", "nodes": 4}}),
            3,
        ),
    ];
    for (changes, calls) in cases {
        let answer = search(changes.clone(), None).unwrap();
        let (best, detail) = (&answer.solution.plans[0], &answer.allocations[0]);
        let problem = Problem::parse(&answer.problem().unwrap().to_json()).unwrap();
        let score = problem.score(&best.plan).unwrap();
        assert_eq!((score.makespan_us, score.overflow), (best.makespan_us, None), "{changes}");
        assert!(detail.peak_memory_bytes as f64 <= 77.0 * f64::from(1 << 30));
        assert_eq!(detail.calls.len(), calls, "{changes}");
        assert!(answer.speedup_over(answer.all_gpus.as_ref().unwrap()).unwrap() >= 1.0);
        for call in &detail.calls {
            assert_eq!(call.time_breakdown_s.total(), call.time_s);
            assert_eq!(call.memory_breakdown_bytes.total(), call.memory_bytes as f64);
            assert!(call.call != "actor_gen" || call.weight_transfer_s > 0.0);
            assert!(!call.call.ends_with("train") || call.weight_transfer_s == 0.0);
        }
    }
}

#[test]
fn a_graph_of_ones_own_equals_the_algorithm_that_it_spells_out() {
    let calls = json!([
        {"name": "ref_inf", "model": "ref", "kind": "inference", "after_previous": ["ref_inf"]},
        {"name": "actor_train", "model": "actor", "kind": "train", "after": ["ref_inf"], "after_previous": ["actor_train"]},
    ]);
    let models = json!({"actor": "qwen2.5-7b", "ref": "qwen2.5-7b"});
    let own = search(json!({"algorithm": null, "calls": calls, "models": models}), None).unwrap();
    assert_eq!(own.allocations, search(json!({"algorithm": "dpo"}), None).unwrap().allocations);
}

#[test]
fn a_config_file_beside_the_job_equals_its_preset() {
    let folder = tempfile::tempdir().unwrap();
    let config = json!({
        "model_type": "qwen2", "hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28,
        "num_attention_heads": 28, "num_key_value_heads": 4, "vocab_size": 152064, "rope_theta": 1e6,
    });
    fs::create_dir(folder.path().join("policy")).unwrap();
    fs::write(folder.path().join("policy/config.json"), format!("\u{feff}{config}")).unwrap();
    let yaml = "\u{feff}algorithm: GRPO\r\nmodels:\r\n  actor: policy\r\n\r\ncluster: {gpu: NVIDIA H100 80GB HBM3, nodes: 1}\r\n\
        batch: {prompts: 64, samples_per_prompt: 8, prompt_tokens: 512, response_tokens: 512}\r\n";
    fs::write(folder.path().join("job.yaml"), yaml).unwrap();
    let job = Job::load(folder.path().join("job.yaml")).unwrap();
    let answer = job.search(None, &Options::default(), &quick().with_threads(1)).unwrap();
    assert_eq!(answer.to_json(), search(json!({}), None).unwrap().to_json());
}

#[test]
fn a_measured_time_overrides_its_layout_and_scales_the_others() {
    let on_all = |dp: u32| json!({"first_gpu": 0, "gpus": 8, "dp": dp, "tp": 8 / dp, "pp": 1});
    let generation_s = |dp, measured: Value| {
        let current =
            json!({"actor_gen": on_all(dp), "ref_inf": on_all(8), "actor_train": on_all(8)});
        let answer = search(json!({"current": current, "measured": measured}), None).unwrap();
        answer.current.unwrap().calls[0].time_s
    };
    let tripled = 3.0 * generation_s(8, json!([]));
    let measured = json!([{"call": "actor_gen", "dp": 8, "tp": 1, "pp": 1, "time_s": tripled}]);
    assert_eq!(generation_s(8, measured.clone()), tripled);
    assert!((generation_s(4, measured) / generation_s(4, json!([])) - 3.0).abs() < 1e-9);
}

#[test]
fn scarce_memory_brings_recomputation_and_waves_and_then_a_named_overflow() {
    let within = |gibibytes: u32, offload: bool| {
        let changes = json!({
            "models": {"actor": {"config": "llama-2-7b", "offload": offload, "optimizer_on_cpu": false}},
            "batch": {"prompts": 64, "samples_per_prompt": 8, "prompt_tokens": 4096, "response_tokens": 28672},
            "cluster": {"gpu": "H100", "nodes": 1, "gpu_memory_gb": gibibytes, "headroom": 0},
        });
        search(changes, None).unwrap()
    };
    let tight = within(24, true);
    assert!(
        call(&tight, "actor_train").recomputed_layers > 0 && call(&tight, "actor_gen").waves > 1
    );
    assert_eq!(call(&tight, "actor_train").static_memory_bytes, 0);
    assert!(tight.allocations[0].peak_memory_bytes <= 22 << 30);

    let hopeless = within(10, false);
    assert_eq!(hopeless.solution.status, Status::Infeasible);
    assert!(hopeless.to_html().unwrap().contains("No plan fits"));
    assert!(hopeless.nearest_miss.unwrap().overflow.unwrap().excess_bytes > 0);
}

#[test]
fn the_fewest_nodes_fit_and_one_less_does_not() {
    let on = |nodes: u32| json!({"models": {"actor": "llama-3.1-405b"}, "cluster": {"gpu": "H100", "nodes": nodes}});
    let sweep = Job::parse(&document(on(1)).to_string()).unwrap().sweep(None, &quick()).unwrap();
    let fewest = sweep.fewest_nodes.unwrap();
    assert!(search(on(fewest), None).unwrap().solution.status.has_answer());
    assert_eq!(search(on(fewest - 1), None).unwrap().solution.status, Status::Infeasible);
}

#[test]
fn names_stay_text_in_the_report() {
    let name = "<script>alert(1)</script>";
    let calls = json!([{"name": name, "model": name, "kind": "train"}]);
    let changes = json!({"algorithm": null, "calls": calls, "models": {name: "qwen2.5-0.5b"}});
    let page = search(changes, None).unwrap().to_html().unwrap();
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
}

#[test]
fn bad_jobs_name_the_key_and_the_cause() {
    let cases = [
        (json!({"algorithm": "sft"}), "none of ppo"),
        (json!({"models": {"actor": "gpt-9"}}), "config.json"),
        (json!({"models": {"actor": {"config": {"model_type": "mamba"}}}}), "num_hidden_layers"),
        (json!({"models": {"actor": "qwen3-8b", "critic": "qwen3-8b"}}), "models.critic"),
        (json!({"cluster": {"gpu": "TPU", "nodes": 1}}), "tflops"),
        (json!({"cluster": {"gpu": "H100", "nodes": 0}}), "cluster.nodes"),
        (json!({"cluster": {"gpu": "H100", "nodes": 100_000}}), "4096"),
        (json!({"cluster": {"gpu": "H100", "nodes": 1, "nvlink": 1}}), "nvlink"),
        (
            json!({"measured": [{"call": "x", "dp": 1, "tp": 1, "pp": 1, "time_s": 1}]}),
            "measured[0]",
        ),
        (
            json!({"current": {"ref_inf": {"first_gpu": 0, "gpus": 8, "dp": 8, "tp": 1, "pp": 1}}}),
            "actor_gen",
        ),
        (json!({"version": 2}), "version"),
    ];
    for (changes, expected) in cases {
        let message = search(changes, None).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[cfg(feature = "cli")]
#[test]
fn the_command_writes_a_report_and_scores_its_own_plan() {
    use crate::common::plansmith;
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_string();
    let place = |flags: &[&str]| {
        plansmith(
            &[&["place", "examples/placement/ppo.yaml", "--evaluations", "20000"], flags].concat(),
        )
    };
    let found = place(&["--json", "--report", &path("report.html")]);
    assert!(fs::read_to_string(path("report.html")).unwrap().contains("Alternatives"));
    fs::write(path("plan.json"), &found.stdout).unwrap();
    let compared = place(&["--json", "--score", &path("plan.json")]).json();
    assert!(
        compared["current"]["step_time_s"].as_f64().unwrap()
            <= found.json()["step_time_s"].as_f64().unwrap()
    );
    assert!(compared["speedup_over_current"].as_f64().unwrap() >= 1.0);
    let printed = place(&["--target", "verl"]).stdout;
    assert!(printed.contains("trainer.nnodes=") && printed.contains("Times are estimates"));
}
