//! ReaLHF's quickstart experiments.

use super::{ProposedCall, Writer, refuse_role};
use crate::Result;
use crate::base::error::{bail, ensure};
use crate::job::Job;
use crate::job::algorithm::Algorithm::{self, Dpo, Grpo, Ppo};
use crate::llm::{Precision, Recompute};
use crate::placement::{Kind, Mesh};

pub(super) const ALGORITHMS: &[Algorithm] = &[Ppo, Grpo, Dpo];

pub(super) fn check(job: &Job) -> Result<()> {
    ensure!(job.lag == 0, "ReaLHF is synchronous, so lag must be 0");
    refuse_role(job, ".offload: ReaLHF offloads only models that it does not train", |role| {
        role.fixed.offload == Some(true) && ["actor", "critic"].contains(&&*role.name)
    })?;
    refuse_role(
        job,
        ": settings for ReaLHF are written for 16-bit weights with no LoRA",
        |role| {
            role.fixed.precision(true).max(role.fixed.precision(false)) != Precision::Bf16
                || role.fixed.lora_rank.unwrap_or(0) > 0
        },
    )?;
    ensure!(
        job.algorithm != Dpo
            || (job.batch.samples_per_prompt.is_multiple_of(2) && job.batch.minibatches == 1),
        "batch: ReaLHF's DPO takes whole pairs, in one minibatch"
    );
    match job
        .algorithm
        .roles()
        .iter()
        .find(|(name, _)| job.roles.iter().all(|role| role.name != *name))
    {
        Some((role, _)) => bail!("ReaLHF needs models.{role}"),
        None => Ok(()),
    }
}

/// What it counts in a batch: under GRPO and DPO, a prompt's samples travel as one.
fn items(job: &Job) -> u32 {
    if job.algorithm == Ppo { job.batch.sequences() } else { job.batch.prompts }
}

/// It cuts each of a call's `n_mbs` pieces into so many micro-batches.
fn multiplier(kind: Kind, pp: u32) -> u32 {
    if kind == Kind::Train && pp > 1 { 2 * pp } else { pp }
}

pub(super) fn allows(it: &ProposedCall) -> bool {
    let (setup, parallelism) = (it.setup, it.setup.parallelism);
    let plain = crate::llm::Setup::plain(parallelism, it.role.model.depth());
    it.share_of(items(it.job)).is_some_and(|share| share >= multiplier(it.kind(), parallelism.pp))
        && parallelism.cp * parallelism.ep * setup.virtual_stages == 1
        && setup.end_stage_layers == plain.end_stage_layers
        && matches!(setup.recompute, Recompute::None | Recompute::Full)
        && !setup.optimizer_on_cpu
}

pub(super) fn write(w: &mut Writer) {
    let (job, batch) = (w.job, &w.job.batch);
    w.set("allocation_mode", "manual");
    w.set("n_nodes", job.cluster.nodes);
    w.set("n_gpus_per_node", job.cluster.hardware.gpus_per_node);
    w.set("nodelist", mesh_name(job, &Mesh::range(0, job.gpus())));
    w.state("dataset.train_bs_n_seqs", items(job));
    if job.algorithm == Dpo {
        w.state("dataset.max_seqlen", batch.max_tokens());
        w.state("dataset.max_pairs_per_prompt", batch.samples_per_prompt / 2);
    } else {
        w.state("dataset.max_prompt_len", batch.max_prompt_tokens);
        w.state("ppo.gen.max_new_tokens", batch.max_response_tokens());
        w.state("ppo.gen.min_new_tokens", 0);
        w.state("ppo.ppo_n_minibatches", batch.minibatches);
    }
    if job.algorithm == Grpo {
        w.state("group_size", batch.samples_per_prompt);
    }
    for (call, spec) in w.best.calls.iter().zip(&job.calls) {
        let (name, placed) = (call.call.replace("reward", "rew"), &call.placement);
        w.set(format_args!("{name}.device_mesh"), mesh_name(job, &placed.mesh));
        for (key, degree) in [("data", placed.dp), ("model", placed.tp), ("pipeline", placed.pp)] {
            w.set(format_args!("{name}.parallel.{key}_parallel_size"), degree);
        }
        let steps = if call.kind == Kind::Train { batch.minibatches } else { 1 };
        let (cut, share) = (multiplier(call.kind, placed.pp), items(job) / steps / placed.dp);
        // A generator's turns each fill its pipeline.
        let pieces =
            if call.kind == Kind::Generate { call.waves } else { call.offer.pieces.div_ceil(cut) };
        w.set(format_args!("{name}.n_mbs"), pieces.min(share / cut));
        let role = job.roles[spec.role].name.replace("reward", "rew");
        if call.kind == Kind::Train {
            w.set(format_args!("{name}.parallel.use_sequence_parallel"), placed.tp > 1);
            w.set(format_args!("{role}.backend"), "megatron");
            w.set(format_args!("{role}.gradient_checkpointing"), call.recompute != Recompute::None);
        }
    }
}

/// The inner quotes must get past the shell to Hydra.
fn mesh_name(job: &Job, mesh: &Mesh) -> String {
    let node = u64::from(job.cluster.hardware.gpus_per_node);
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
