//! NeMo-RL 0.7's `run_grpo.py`.

use super::{ProposedCall, Writer, advantage_estimator, fp8_recipe, refuse_role};
use crate::Result;
use crate::job::algorithm::Algorithm::{self, Dapo, Grpo, Gspo, ReinforcePlusPlus, Rloo};
use crate::job::{CallEstimate, Job};
use crate::llm::{Precision, Recompute};
use crate::placement::Kind;

pub(super) const ALGORITHMS: &[Algorithm] = &[Grpo, Dapo, Gspo, Rloo, ReinforcePlusPlus];

pub(super) fn check(job: &Job) -> Result<()> {
    let actor = job.roles.iter().find(|role| role.name == "actor");
    refuse_role(job, ": settings for NeMo-RL are written for rewards from rules", |role| {
        role.name == "reward"
    })?;
    refuse_role(
        job,
        ": NeMo-RL's reference is the actor's first weights, so it has its shape",
        |role| {
            actor.is_some_and(|actor| {
                actor.model.kinds != role.model.kinds || actor.model.layers != role.model.layers
            })
        },
    )?;
    let cause = ".offload: NeMo-RL offloads the reference always, and the actor only beside its generator; leave it out";
    refuse_role(job, cause, |role| {
        role.fixed.offload.is_some_and(|it| it != (role.name == "ref" || job.lag == 0))
    })
}

pub(super) fn allows(it: &ProposedCall) -> bool {
    let setup = it.setup;
    let divides = it.share_of(it.job.calls[it.call].sequences).is_some();
    match it.kind() {
        // Only its asynchronous engine has a pipeline, or experts over several replicas' GPUs.
        Kind::Generate => {
            setup.parallelism.pp == 1 && (setup.parallelism.ep == 1 || it.job.lag == 0)
        }
        // Under DTensor, packed sequences have no context parallelism.
        _ if setup.zero_stage == 3 => divides && it.suits_fsdp() && setup.parallelism.cp == 1,
        _ => {
            divides
                && it.suits_megatron()
                && setup.virtual_stages == 1
                && setup.recompute != Recompute::Half
        }
    }
}

pub(super) fn write(w: &mut Writer) {
    let Some((actor, rollout)) = w.call("actor_train").zip(w.call("actor_gen")) else { return };
    let (job, batch, has_ref) = (w.job, &w.job.batch, w.call("ref_inf").is_some());
    w.state("grpo.num_prompts_per_step", batch.prompts);
    w.state("grpo.num_generations_per_prompt", batch.samples_per_prompt);
    w.state("policy.train_global_batch_size", batch.sequences() / batch.minibatches);
    w.state("policy.max_total_sequence_length", batch.max_tokens());
    w.state("policy.generation.max_new_tokens", batch.max_response_tokens());
    w.state("data.max_input_seq_length", batch.max_prompt_tokens);
    let estimator = if job.algorithm == Rloo { Grpo } else { job.algorithm };
    w.state("++grpo.adv_estimator.name", advantage_estimator(estimator));
    match job.algorithm {
        Rloo => w.state("grpo.use_leave_one_out_baseline", true),
        Gspo => {
            w.state("++loss_fn.sequence_level_importance_ratios", true);
            w.state("++loss_fn.token_level_loss", false);
        }
        _ => {}
    }
    w.state("++grpo.skip_reference_policy_logprobs_calculation", !has_ref);
    w.state("++loss_fn.force_on_policy_ratio", false);
    w.state("loss_fn.reference_policy_kl_penalty", if has_ref { 0.01 } else { 0.0 });
    if job.lag > 0 || rollout.dtype != Precision::Bf16 {
        w.set("loss_fn.use_importance_sampling_correction", true);
    }

    let is_apart = !w.is_with_actor(rollout);
    let gpus =
        actor.placement.mesh.gpus() + if is_apart { rollout.placement.mesh.gpus() } else { 0 };
    let node = job.cluster.hardware.gpus_per_node.min(gpus);
    w.set("cluster.num_nodes", gpus / node);
    w.set("cluster.gpus_per_node", node);

    w.set("policy.dynamic_batching.enabled", false);
    w.set("policy.sequence_packing.enabled", true);
    // Each sequence is padded to this, and so the longest may be longer than the cap.
    let placed = &actor.placement;
    let multiple = placed.tp * if placed.cp > 1 { 2 * placed.cp } else { 1 };
    let padded = u64::from(batch.max_tokens().next_multiple_of(multiple));
    let passes = [w.call("actor_inf"), w.call("ref_inf")].into_iter().flatten();
    let in_passes = passes.map(|call| call.micro_batch).min().unwrap_or(1);
    w.set("policy.make_sequence_length_divisible_by", multiple);
    w.set("policy.sequence_packing.train_mb_tokens", padded * u64::from(actor.micro_batch));
    w.set("policy.sequence_packing.logprob_mb_tokens", padded * u64::from(in_passes));
    w.set("policy.train_micro_batch_size", 1);
    w.set("policy.logprob_batch_size", 1);
    w.set("policy.dtensor_cfg.enabled", actor.zero_stage == 3);
    w.set("++policy.megatron_cfg.enabled", actor.zero_stage != 3);
    if actor.zero_stage == 3 {
        dtensor(w, actor);
    } else {
        megatron(w, actor);
    }
    generator(w, rollout, is_apart);
}

fn dtensor(w: &mut Writer, call: &CallEstimate) {
    let prefix = "++policy.dtensor_cfg";
    w.set(format_args!("{prefix}.tensor_parallel_size"), 1);
    w.set(format_args!("{prefix}.context_parallel_size"), 1);
    w.set(format_args!("{prefix}.sequence_parallel"), false);
    w.set(format_args!("{prefix}.dp_replicate_size"), call.placement.dp / call.shard_gpus);
    w.set(format_args!("{prefix}.cpu_offload"), false);
    w.set(format_args!("{prefix}.activation_checkpointing"), call.recompute != Recompute::None);
    adapters(w, &format!("{prefix}.lora_cfg"), call);
}

fn adapters(w: &mut Writer, prefix: &str, call: &CallEstimate) {
    w.set(format_args!("{prefix}.enabled"), call.lora_rank > 0);
    if call.lora_rank > 0 {
        w.set(format_args!("{prefix}.dim"), call.lora_rank);
    }
}

fn megatron(w: &mut Writer, call: &CallEstimate) {
    let (prefix, placed) = ("++policy.megatron_cfg", &call.placement);
    w.set(format_args!("{prefix}.tensor_model_parallel_size"), placed.tp);
    w.set(format_args!("{prefix}.pipeline_model_parallel_size"), placed.pp);
    w.set(format_args!("{prefix}.context_parallel_size"), placed.cp);
    w.set(format_args!("{prefix}.expert_model_parallel_size"), placed.ep);
    w.set(
        format_args!("{prefix}.expert_tensor_parallel_size"),
        if placed.ep > 1 { 1 } else { placed.tp },
    );
    w.set(format_args!("{prefix}.sequence_parallel"), placed.tp > 1);
    for (key, value) in w.end_stages(call) {
        w.set(format_args!("{prefix}.{key}"), value);
    }
    w.set(format_args!("{prefix}.activation_checkpointing"), call.recompute != Recompute::None);
    let [granularity, _, _, modules] = w.megatron_recomputation(call);
    if call.recompute != Recompute::None {
        w.set(format_args!("{prefix}.recompute_granularity"), granularity.1);
    }
    if call.recompute == Recompute::Selective {
        w.set(format_args!("{prefix}.recompute_modules"), modules.1);
    }
    w.set(format_args!("{prefix}.optimizer.use_distributed_optimizer"), true);
    w.set(format_args!("{prefix}.optimizer.optimizer_cpu_offload"), call.optimizer_on_cpu);
    w.set(
        format_args!("{prefix}.optimizer.optimizer_offload_fraction"),
        if call.optimizer_on_cpu { "1.0" } else { "0.0" },
    );
    w.state(format_args!("{prefix}.fp8_cfg.enabled"), call.dtype != Precision::Bf16);
    if call.dtype != Precision::Bf16 {
        for (key, value) in
            [("fp8", "e4m3"), ("fp8_recipe", fp8_recipe(call.dtype)), ("fp8_param", "false")]
        {
            w.state(format_args!("{prefix}.fp8_cfg.{key}"), value);
        }
    }
    adapters(w, &format!("{prefix}.peft"), call);
}

fn generator(w: &mut Writer, call: &CallEstimate, is_apart: bool) {
    let (prefix, placed, lag) = ("++policy.generation", &call.placement, w.job.lag);
    w.set(format_args!("{prefix}.backend"), "vllm");
    w.set(format_args!("{prefix}.vllm_cfg.tensor_parallel_size"), placed.tp);
    w.set(format_args!("{prefix}.vllm_cfg.pipeline_parallel_size"), 1);
    w.set(format_args!("{prefix}.vllm_cfg.expert_parallel_size"), placed.ep);
    w.set(format_args!("{prefix}.vllm_cfg.gpu_memory_utilization"), w.memory_share(call));
    w.set(format_args!("{prefix}.vllm_cfg.max_model_len"), w.job.batch.max_tokens());
    w.set(format_args!("{prefix}.vllm_cfg.enforce_eager"), false);
    w.set(format_args!("{prefix}.vllm_cfg.async_engine"), lag > 0);
    w.state(
        format_args!("{prefix}.vllm_cfg.precision"),
        if call.dtype == Precision::Fp8 { "fp8" } else { "bfloat16" },
    );
    w.state(format_args!("{prefix}.vllm_cfg.kv_cache_dtype"), "auto");
    w.set(format_args!("{prefix}.vllm_kwargs.max_num_seqs"), w.sequences_in_flight(call));
    w.set(format_args!("{prefix}.colocated.enabled"), !is_apart);
    w.set("++grpo.async_grpo.enabled", lag > 0);
    if is_apart {
        let (nodes, gpus) = w.pool(call);
        w.set(format_args!("{prefix}.colocated.resources.num_nodes"), nodes);
        w.set(format_args!("{prefix}.colocated.resources.gpus_per_node"), gpus);
        w.set("++grpo.async_grpo.max_trajectory_age_steps", lag);
        w.set("++grpo.async_grpo.in_flight_weight_updates", true);
    }
}
