//! A plan as each framework's command-line overrides. They hold only numbers and our own words.

use std::fmt::Display;

use super::algorithm::Algorithm;
use super::{Allocation, CallEstimate, Job, Target};
use crate::placement::{Kind, Mesh, Placement};

struct Writer<'a> {
    job: &'a Job,
    best: &'a Allocation,
    lines: Vec<String>,
}

pub(super) fn settings(target: Target, job: &Job, best: &Allocation) -> String {
    let mut writer = Writer { job, best, lines: Vec::new() };
    match target {
        Target::Areal => writer.areal(),
        Target::Verl => writer.verl(),
        Target::Realhf => writer.realhf(),
    }
    writer.lines.join(" \\\n")
}

impl<'a> Writer<'a> {
    fn set(&mut self, key: impl Display, value: impl Display) {
        self.lines.push(format!("{key}={value}"));
    }

    fn call(&self, name: &str) -> Option<&'a CallEstimate> {
        self.best.calls.iter().find(|call| call.call == name)
    }

    fn offloads(&self, call: &CallEstimate) -> bool {
        self.job
            .call_named(&call.call)
            .is_some_and(|index| self.job.roles[self.job.calls[index].role].offload)
    }

    fn is_with_actor(&self, call: &CallEstimate) -> bool {
        self.call("actor_train").is_some_and(|actor| actor.placement.mesh == call.placement.mesh)
    }

    /// The share of a GPU that a serving engine may take.
    fn memory_share(&self, call: &CallEstimate) -> String {
        let share = call.memory_bytes as f64 / self.job.hardware.gpu.memory_bytes;
        format!("{:.2}", ((share * 100.0).ceil() / 100.0).min(0.95))
    }

    fn pool(&mut self, prefix: &str, mesh: &Mesh) {
        let node = self.job.hardware.gpus_per_node.min(mesh.gpus());
        self.set(format_args!("{prefix}.nnodes"), mesh.gpus() / node);
        self.set(format_args!("{prefix}.n_gpus_per_node"), node);
    }

    fn areal(&mut self) {
        self.set("cluster.n_nodes", self.job.nodes);
        self.set("cluster.n_gpus_per_node", self.job.hardware.gpus_per_node);
        let engines = [
            ("actor", "actor_train"),
            ("rollout", "actor_gen"),
            ("critic", "critic_train"),
            ("ref", "ref_inf"),
        ];
        let mut offloads = false;
        for (engine, call) in engines {
            let Some(call) = self.call(call) else { continue };
            let Placement { dp, tp, pp, .. } = call.placement;
            let backend = match call.kind {
                Kind::Generate => format!("sglang:d{dp}t{tp}p{pp}"),
                _ if call.zero_stage == 3 => format!("fsdp:d{dp}"),
                _ => format!("megatron:d{dp}t{tp}p{pp}"),
            };
            self.set(format_args!("{engine}.backend"), backend);
            if engine != "actor" {
                let is_colocated = self.is_with_actor(call);
                // `++` sets a key whether or not the user's file has it.
                self.set(
                    format_args!("++{engine}.scheduling_strategy.type"),
                    if is_colocated { "colocation" } else { "separation" },
                );
                if is_colocated {
                    self.set(format_args!("++{engine}.scheduling_strategy.target"), "actor");
                }
            }
            if call.kind == Kind::Generate {
                self.set("++rollout.max_head_offpolicyness", self.job.lag);
                self.set("++sglang.mem_fraction_static", self.memory_share(call));
                self.set("++sglang.max_running_requests", call.micro_batch);
                if self.is_with_actor(call) {
                    offloads = true;
                    self.set("++actor.weight_update_mode", "disk");
                }
                continue;
            }
            offloads |= self.offloads(call);
            let tokens = u64::from(call.micro_batch) * u64::from(self.job.batch.sequence_tokens());
            self.set(format_args!("++{engine}.mb_spec.max_tokens_per_mb"), tokens);
            if call.kind == Kind::Train {
                self.set(
                    format_args!("++{engine}.gradient_checkpointing"),
                    call.recomputed_layers > 0,
                );
            }
            if self.offloads(call) {
                self.set(format_args!("++{engine}.offload"), true);
            }
        }
        if offloads {
            self.set("++enable_offload", true);
        }
    }

    fn verl(&mut self) {
        let Some((actor, rollout)) = self.call("actor_train").zip(self.call("actor_gen")) else {
            return;
        };
        let batch = self.job.batch;
        if actor.zero_stage != 3 {
            self.set("model_engine", "megatron");
        }
        let estimator = match self.job.algorithm {
            Algorithm::Grpo => "grpo",
            Algorithm::Remax => "remax",
            _ => "gae",
        };
        self.set("algorithm.adv_estimator", estimator);
        self.pool("trainer", &actor.placement.mesh);
        self.set("data.train_batch_size", batch.prompts);
        self.set("data.max_prompt_length", batch.prompt_tokens);
        self.set("data.max_response_length", batch.response_tokens);
        self.verl_trainer("actor_rollout_ref.actor", "actor_rollout_ref.model", actor);
        if let Some(reference) = self.call("ref_inf") {
            self.verl_engine("actor_rollout_ref.ref", reference);
            self.set(
                "actor_rollout_ref.ref.log_prob_micro_batch_size_per_gpu",
                reference.micro_batch,
            );
        }
        if let Some((critic, values)) = self.call("critic_train").zip(self.call("critic_inf")) {
            self.verl_trainer("critic", "critic.model", critic);
            if critic.zero_stage == 3 {
                self.set("critic.forward_micro_batch_size_per_gpu", values.micro_batch);
            }
        }

        self.verl_server("actor_rollout_ref.rollout", rollout);
        self.set("actor_rollout_ref.rollout.max_num_seqs", rollout.micro_batch);
        self.set("actor_rollout_ref.rollout.n", batch.samples_per_prompt);
        self.set("actor_rollout_ref.rollout.log_prob_micro_batch_size_per_gpu", actor.micro_batch);
        if !self.is_with_actor(rollout) {
            self.set("trainer.v1.trainer_mode", "separate_async");
            self.set("trainer.v1.separate_async.parameter_sync_step", batch.minibatches);
            self.set("actor_rollout_ref.rollout.checkpoint_engine.backend", "nccl");
            self.pool("actor_rollout_ref.rollout", &rollout.placement.mesh);
        }
        if let Some(reward) = self.call("reward_inf") {
            self.set("reward.reward_model.enable", true);
            self.verl_server("reward.reward_model.rollout", reward);
            if !self.is_with_actor(reward) {
                self.set("reward.reward_model.enable_resource_pool", true);
                self.pool("reward.reward_model", &reward.placement.mesh);
            }
        }
    }

    fn verl_server(&mut self, prefix: &str, call: &CallEstimate) {
        self.set(format_args!("{prefix}.tensor_model_parallel_size"), call.placement.tp);
        self.set(format_args!("{prefix}.gpu_memory_utilization"), self.memory_share(call));
    }

    fn verl_engine(&mut self, prefix: &str, call: &CallEstimate) {
        let engine = match (call.zero_stage, prefix) {
            (3, "critic") => "critic.fsdp".into(),
            (3, _) => format!("{prefix}.fsdp_config"),
            _ => format!("{prefix}.megatron"),
        };
        if call.zero_stage == 3 {
            self.set(format_args!("{engine}.fsdp_size"), call.placement.dp);
        } else {
            self.set(format_args!("{engine}.tensor_model_parallel_size"), call.placement.tp);
            self.set(format_args!("{engine}.pipeline_model_parallel_size"), call.placement.pp);
        }
        self.set(format_args!("{engine}.param_offload"), self.offloads(call));
        if call.kind == Kind::Train {
            self.set(format_args!("{engine}.optimizer_offload"), self.offloads(call));
        }
    }

    fn verl_trainer(&mut self, prefix: &str, model: &str, call: &CallEstimate) {
        let batch = self.job.batch;
        self.verl_engine(prefix, call);
        self.set(format_args!("{prefix}.ppo_mini_batch_size"), batch.prompts / batch.minibatches);
        self.set(format_args!("{prefix}.ppo_epochs"), batch.epochs);
        self.set(format_args!("{prefix}.ppo_micro_batch_size_per_gpu"), call.micro_batch);
        let recomputes = call.recomputed_layers > 0;
        if call.zero_stage == 3 {
            self.set(format_args!("{model}.enable_gradient_checkpointing"), recomputes);
        } else if recomputes {
            for (key, value) in
                [("granularity", "full"), ("method", "uniform"), ("num_layers", "1")]
            {
                self.set(
                    format_args!("{prefix}.megatron.override_transformer_config.recompute_{key}"),
                    value,
                );
            }
        }
    }

    fn realhf(&mut self) {
        self.set("allocation_mode", "manual");
        self.set("n_nodes", self.job.nodes);
        self.set("n_gpus_per_node", self.job.hardware.gpus_per_node);
        self.set("nodelist", self.realhf_mesh(&Mesh::range(0, self.job.gpus())));
        for (call, spec) in self.best.calls.iter().zip(&self.job.calls) {
            let name = call.call.replace("reward", "rew");
            let placed = &call.placement;
            self.set(format_args!("{name}.device_mesh"), self.realhf_mesh(&placed.mesh));
            for (key, degree) in
                [("data", placed.dp), ("model", placed.tp), ("pipeline", placed.pp)]
            {
                self.set(format_args!("{name}.parallel.{key}_parallel_size"), degree);
            }
            let steps = if call.kind == Kind::Train { self.job.batch.minibatches } else { 1 };
            let pieces = (spec.sequences / steps / placed.dp).div_ceil(call.micro_batch);
            self.set(format_args!("{name}.n_mbs"), pieces);
            let role = self.job.roles[spec.role].name.replace("reward", "rew");
            if call.kind == Kind::Train {
                self.set(format_args!("{name}.parallel.use_sequence_parallel"), placed.tp > 1);
                self.set(format_args!("{role}.gradient_checkpointing"), call.recomputed_layers > 0);
            }
        }
    }

    /// The inner quotes must get past the shell to Hydra.
    fn realhf_mesh(&self, mesh: &Mesh) -> String {
        let node = u64::from(self.job.hardware.gpus_per_node);
        let span = mesh.span();
        let (first, last) = (span.start / node + 1, (span.end - 1) / node + 1);
        let name = if first < last {
            format!("NODE[{first:02}-{last:02}]")
        } else if span.end - span.start == node {
            format!("NODE{first:02}")
        } else {
            format!(
                "NODE{first:02}:{}",
                span.map(|gpu| (gpu % node).to_string()).collect::<Vec<_>>().join(",")
            )
        };
        format!("\"'{name}'\"")
    }
}
