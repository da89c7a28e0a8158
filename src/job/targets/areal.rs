//! AReaL 1.0.4's `PPOTrainer`.

use super::{ProposedCall, Writer, fp8_recipe, refuse_role};
use crate::Result;
use crate::job::algorithm::Algorithm::{self, Dapo, Grpo, Gspo, Ppo, ReinforcePlusPlus, Rloo};
use crate::job::{CallEstimate, Job};
use crate::llm::cost::Shard;
use crate::llm::{GIB, Precision, Recompute, Setup};
use crate::placement::{Kind, Placement};

pub(super) const ALGORITHMS: &[Algorithm] = &[Ppo, Grpo, Dapo, Gspo, Rloo, ReinforcePlusPlus];
/// What each engine's process takes of a GPU before it loads anything.
const CONTEXT_BYTES: f64 = 0.6 * GIB;

pub(super) fn check(job: &Job) -> Result<()> {
    let cause = ": AReaL's SGLang has no setting for FP8; give generation_dtype: bf16";
    refuse_role(job, cause, |role| {
        role.name == "actor" && role.fixed.precision(true) != Precision::Bf16
    })
}

pub(super) fn allows(it: &ProposedCall) -> bool {
    let (setup, parallelism, model) = (it.setup, it.setup.parallelism, &it.role.model);
    // A prompt's samples travel as one item, so dp divides the prompts. Each minibatch is then cut
    // into at least twice as many micro-batches as a pipeline has stages.
    let divides = it.job.batch.prompts.is_multiple_of(parallelism.dp);
    let least = if parallelism.pp > 1 { 2 * parallelism.pp } else { 1 };
    let fills = it
        .share_of(it.job.calls[it.call].sequences)
        .is_some_and(|share| share >= least && share.is_multiple_of(parallelism.pp));
    match it.kind() {
        Kind::Generate => parallelism.ep == 1,
        _ if it.is_served() => it.is_plainly_served(),
        _ if setup.zero_stage == 3 => divides && fills && it.suits_fsdp() && !setup.is_hybrid(),
        _ => {
            // It splits a pipeline itself, by parameters, and LoRA needs FSDP beside SGLang.
            let head = Shard::head_in_layers(model, 0);
            let own = Setup::plain(parallelism, model.depth()).with_light_head(model.depth(), head);
            divides
                && fills
                && (setup.end_stage_layers == own.end_stage_layers || model.has_value_head)
                && (parallelism.cp == 1 || setup.cp_style == crate::llm::ContextStyle::Ring)
                && !setup.optimizer_on_cpu
                && it.role.fixed.lora_rank.unwrap_or(0) == 0
        }
    }
}

pub(super) fn write(w: &mut Writer) {
    let Some((actor, rollout)) = w.call("actor_train").zip(w.call("actor_gen")) else { return };
    let (job, batch) = (w.job, &w.job.batch);
    w.set("cluster.n_nodes", job.cluster.nodes);
    w.set("cluster.n_gpus_per_node", job.cluster.hardware.gpus_per_node);
    w.state("++train_dataset.batch_size", batch.prompts);
    w.state("++train_dataset.max_length", batch.max_prompt_tokens);
    w.state("++gconfig.n_samples", batch.samples_per_prompt);
    w.state("++gconfig.max_new_tokens", batch.max_response_tokens());
    w.state("++gconfig.max_tokens", batch.max_tokens());
    w.state("++actor.recompute_logprob", true);
    w.state("++actor.prox_logp_method", "recompute");
    // The reference exists only if this is above 0.
    w.state("++actor.kl_ctl", if w.call("ref_inf").is_some() { 0.001 } else { 0.0 });
    if job.algorithm == Gspo {
        w.state("++actor.importance_sampling_level", "sequence");
    }

    let is_colocated = w.is_with_actor(rollout);
    let mut offloads = is_colocated;
    for (name, call) in [("actor", "actor_train"), ("critic", "critic_train"), ("ref", "ref_inf")] {
        let Some(call) = w.call(call) else { continue };
        engine(w, name, call);
        offloads |= call.offload;
    }
    w.set("++enable_offload", offloads);
    w.set(
        "++actor.weight_update_mode",
        if is_colocated || actor.lora_rank > 0 { "disk" } else { "xccl" },
    );

    let Placement { dp, tp, pp, .. } = rollout.placement;
    w.set("rollout.backend", format_args!("sglang:d{dp}t{tp}p{pp}"));
    strategy(w, "rollout", rollout);
    w.state("++rollout.max_head_offpolicyness", job.lag);
    w.state("++rollout.consumer_batch_size", batch.prompts);
    w.set(
        "++rollout.max_concurrent_rollouts",
        batch.generated_prompts.saturating_mul(job.lag.max(1)),
    );
    w.set("++sglang.max_running_requests", w.sequences_in_flight(rollout));
    w.set("++sglang.context_length", batch.max_tokens() + 1);
    w.set("++sglang.enable_memory_saver", is_colocated);
    w.set("++sglang.disable_cuda_graph", false);
    // SGLang's share is of what is free when it starts, after the other engines have loaded.
    let neighbours =
        w.best.calls.iter().filter(|call| call.placement.mesh == rollout.placement.mesh);
    let loaded = neighbours.filter(|call| call.static_memory_bytes > 0);
    let taken: f64 = loaded.map(|call| call.static_memory_bytes as f64 + CONTEXT_BYTES).sum();
    let free = job.cluster.hardware.gpu.memory_bytes - CONTEXT_BYTES - taken;
    w.set("++sglang.mem_fraction_static", w.share_of(rollout, free));
    w.state("++rollout.use_lora", actor.lora_rank > 0);
    if actor.lora_rank > 0 {
        w.state("++sglang.enable_lora", true);
        w.state("++sglang.max_lora_rank", actor.lora_rank);
    }
}

fn strategy(w: &mut Writer, name: &str, call: &CallEstimate) {
    let is_colocated = w.is_with_actor(call);
    w.set(
        format_args!("++{name}.scheduling_strategy.type"),
        if is_colocated { "colocation" } else { "separation" },
    );
    w.set(
        format_args!("++{name}.scheduling_strategy.target"),
        if is_colocated { "actor" } else { "null" },
    );
}

fn engine(w: &mut Writer, name: &str, call: &CallEstimate) {
    let Placement { dp, tp, pp, cp, ep, .. } = call.placement;
    let backend = match (call.zero_stage, ep) {
        (3, _) => format!("fsdp:d{dp}c{cp}"),
        (_, 1) => format!("megatron:d{dp}t{tp}p{pp}c{cp}"),
        // The inner quotes must get past the shell to Hydra.
        _ => format!(
            "\"'megatron:(attn:d{dp}t{tp}p{pp}c{cp}|ffn:d{}t1p{pp}e{ep})'\"",
            dp * tp * cp / ep
        ),
    };
    w.set(format_args!("++{name}.backend"), backend);
    if name != "actor" {
        strategy(w, name, call);
    }
    w.set(format_args!("++{name}.offload"), call.offload);
    w.set(format_args!("++{name}.mb_spec.max_tokens_per_mb"), w.tokens(call));
    w.set(format_args!("++{name}.mb_spec.n_mbs"), 1);
    if call.zero_stage != 3 {
        w.set(
            format_args!("++{name}.megatron.virtual_pipeline_parallel_size"),
            call.virtual_stages,
        );
        if call.dtype != Precision::Bf16 {
            w.state(format_args!("++{name}.megatron.fp8_config.mode"), "e4m3");
            w.state(format_args!("++{name}.megatron.fp8_config.recipe"), fp8_recipe(call.dtype));
        }
    }
    if call.kind != Kind::Train {
        return;
    }
    w.state(format_args!("++{name}.ppo_n_minibatches"), w.job.batch.minibatches);
    w.state(format_args!("++{name}.use_lora"), call.lora_rank > 0);
    if call.lora_rank > 0 {
        w.state(format_args!("++{name}.lora_rank"), call.lora_rank);
    }
    w.set(format_args!("++{name}.gradient_checkpointing"), call.recompute != Recompute::None);
    if call.zero_stage != 3 && call.recompute != Recompute::None {
        for (key, value) in w.megatron_recomputation(call) {
            w.set(format_args!("++{name}.megatron.recompute_{key}"), value);
        }
    }
}
