//! A target keeps the plan to what its framework can run. tests/frameworks parses the settings.

use plansmith::job::{Answer, Target};
use plansmith::placement::Mesh;
use serde_json::{Value, json};

use crate::jobs::{call, search};

fn ppo(target: Target, lag: u32) -> Answer {
    let models = json!({"actor": "llama-3-8b", "reward": "llama-3.2-3b"});
    let changes = json!({"algorithm": "ppo", "lag": lag, "models": models, "cluster": {"gpu": "H100", "nodes": 4}});
    search(changes, Some(target)).unwrap()
}

fn mesh<'a>(answer: &'a Answer, name: &str) -> &'a Mesh {
    &call(answer, name).placement.mesh
}

fn are_apart(a: &Mesh, b: &Mesh) -> bool {
    let span = |mesh: &Mesh| (mesh.first_gpu().unwrap(), mesh.first_gpu().unwrap() + mesh.gpus());
    span(a).1 <= span(b).0 || span(b).1 <= span(a).0
}

#[test]
fn verl_has_one_pool_and_moves_its_rollout_out_only_with_a_lag() {
    for lag in [0, 1] {
        let answer = ppo(Target::Verl, lag);
        let pool = mesh(&answer, "actor_train");
        for name in ["ref_inf", "critic_inf", "critic_train"] {
            assert_eq!(mesh(&answer, name), pool);
        }
        let rollout = &call(&answer, "actor_gen").placement;
        assert!(
            rollout.pp == 1
                && if lag == 0 { rollout.mesh == *pool } else { are_apart(&rollout.mesh, pool) }
        );
        assert_eq!(answer.settings.unwrap().contains("separate_async"), lag > 0);
    }
}

#[test]
fn each_areal_engine_has_the_actors_gpus_or_its_own() {
    for lag in [0, 1] {
        let answer = ppo(Target::Areal, lag);
        assert_eq!(call(&answer, "critic_inf").placement, call(&answer, "critic_train").placement);
        let actor = mesh(&answer, "actor_train");
        let engines =
            ["actor_gen", "ref_inf", "critic_train", "reward_inf"].map(|name| mesh(&answer, name));
        let own: Vec<&Mesh> =
            engines.into_iter().filter(|&mesh| mesh != actor).chain([actor]).collect();
        for (index, first) in own.iter().enumerate() {
            assert!(own[..index].iter().all(|second| are_apart(first, second)));
        }
    }
}

#[test]
fn a_job_that_the_framework_cannot_run_is_refused_with_the_reason() {
    let offloaded = json!({"actor": {"config": "qwen3-8b", "offload": true}, "reward": "qwen3-8b"});
    let cases: [(Target, Value, &str); 4] = [
        (Target::Areal, json!({"algorithm": "dpo"}), "ppo, grpo"),
        (Target::Realhf, json!({"lag": 1}), "synchronous"),
        (Target::Realhf, json!({}), "models.reward"),
        (Target::Realhf, json!({"models": offloaded}), "models.actor.offload"),
    ];
    for (target, changes, expected) in cases {
        let message = search(changes, Some(target)).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
