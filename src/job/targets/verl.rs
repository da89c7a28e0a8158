//! verl 0.9.1's `ppo_trainer`.

use super::{ProposedCall, Writer, advantage_estimator, fp8_recipe, refuse_role};
use crate::Result;
use crate::base::error::ensure;
use crate::job::algorithm::Algorithm::{
    self, Dapo, Grpo, Gspo, Ppo, ReinforcePlusPlus, Remax, Rloo,
};
use crate::job::{CallEstimate, Job};
use crate::llm::{Precision, Recompute};
use crate::placement::Kind;

pub(super) const ALGORITHMS: &[Algorithm] =
    &[Ppo, Grpo, Dapo, Gspo, Rloo, ReinforcePlusPlus, Remax];

pub(super) fn check(job: &Job) -> Result<()> {
    ensure!(
        job.algorithm != Remax || job.lag == 0,
        "lag: only verl's older trainer has ReMax, and that one is synchronous"
    );
    let actor = job.roles.iter().find(|role| role.name == "actor").map(|role| role.fixed);
    let stages = job
        .roles
        .iter()
        .filter(|role| role.name != "reward")
        .filter_map(|role| role.fixed.setup.zero_stage);
    ensure!(
        stages.clone().min() == stages.max(),
        "models: verl runs actor, ref and critic all on FSDP or all on Megatron, so their zero_stage must agree"
    );
    let has_adapters = actor.is_some_and(|actor| actor.lora_rank.is_some_and(|rank| rank > 0));
    refuse_role(job, ": under LoRA, verl's reference is the actor without its adapters", |role| {
        has_adapters && role.name == "ref" && role.adapter_of.is_none()
    })
}

pub(super) fn allows(it: &ProposedCall) -> bool {
    let (setup, sequences) = (it.setup, it.job.calls[it.call].sequences);
    match it.kind() {
        Kind::Generate => setup.parallelism.pp == 1,
        _ if it.is_served() => it.is_plainly_served(),
        _ if setup.zero_stage == 3 => it.suits_fsdp() && it.share_of(sequences).is_some(),
        // An interleaved pipeline takes its micro-batches in whole rounds.
        _ => {
            let round = if setup.virtual_stages > 1 { setup.parallelism.pp } else { 1 };
            it.suits_megatron()
                && it.share_of(sequences).is_some_and(|share| share.is_multiple_of(round))
        }
    }
}

pub(super) fn write(w: &mut Writer) {
    let Some((actor, rollout)) = w.call("actor_train").zip(w.call("actor_gen")) else { return };
    let (job, batch) = (w.job, &w.job.batch);
    w.set("model_engine", if actor.zero_stage == 3 { "dp" } else { "megatron" });
    w.state("algorithm.adv_estimator", advantage_estimator(job.algorithm));
    if job.algorithm == Gspo {
        w.state("actor_rollout_ref.actor.policy_loss.loss_mode", "gspo");
    }
    // The reference exists only if one of these is on, and the old log-probabilities unless bypassed.
    let (has_ref, in_loss) =
        (w.call("ref_inf").is_some(), matches!(job.algorithm, Grpo | Dapo | Gspo));
    w.state("actor_rollout_ref.actor.use_kl_loss", has_ref && in_loss);
    w.state("algorithm.use_kl_in_reward", has_ref && !in_loss);
    w.state("algorithm.rollout_correction.bypass_mode", false);
    w.state("critic.enable", job.algorithm == Ppo);
    w.state("trainer.use_v1", job.algorithm != Remax);
    w.state("data.train_batch_size", batch.prompts);
    w.state("data.max_prompt_length", batch.max_prompt_tokens);
    w.state("data.max_response_length", batch.max_response_tokens());
    w.state("actor_rollout_ref.rollout.n", batch.samples_per_prompt);
    pool(w, "trainer", actor);

    trainer(w, "actor_rollout_ref.actor", "actor_rollout_ref.model", actor);
    w.set("actor_rollout_ref.actor.ppo_max_token_len_per_gpu", tokens_per_gpu(w, actor));
    for (name, prefix) in
        [("actor_inf", "actor_rollout_ref.rollout"), ("ref_inf", "actor_rollout_ref.ref")]
    {
        let Some(pass) = w.call(name) else { continue };
        w.set(format_args!("{prefix}.log_prob_use_dynamic_bsz"), true);
        w.set(format_args!("{prefix}.log_prob_max_token_len_per_gpu"), tokens_per_gpu(w, pass));
        if name == "ref_inf" {
            engine(w, prefix, pass);
        }
    }
    if let Some(critic) = w.call("critic_train") {
        trainer(w, "critic", "critic.model", critic);
        // Its engine takes this one limit for both passes.
        for key in ["critic.ppo_max_token_len_per_gpu", "++critic.ppo_infer_max_token_len_per_gpu"]
        {
            w.set(key, tokens_per_gpu(w, critic));
        }
    }
    generator(w, rollout);
    w.state("reward.reward_model.enable", w.call("reward_inf").is_some());
    if let Some(reward) = w.call("reward_inf") {
        server(w, "reward.reward_model.rollout", reward);
        w.set("reward.reward_model.rollout.max_num_batched_tokens", w.tokens(reward));
        w.set("reward.reward_model.enable_resource_pool", !w.is_with_actor(reward));
        if !w.is_with_actor(reward) {
            pool(w, "reward.reward_model", reward);
        }
    }
}

fn tokens_per_gpu(w: &Writer, call: &CallEstimate) -> u64 {
    w.tokens(call).div_ceil(call.placement.cp.into())
}

fn pool(w: &mut Writer, prefix: &str, call: &CallEstimate) {
    let (nodes, gpus) = w.pool(call);
    w.set(format_args!("{prefix}.nnodes"), nodes);
    w.set(format_args!("{prefix}.n_gpus_per_node"), gpus);
}

fn server(w: &mut Writer, prefix: &str, call: &CallEstimate) {
    let placed = &call.placement;
    w.set(format_args!("{prefix}.tensor_model_parallel_size"), placed.tp);
    // Its data parallelism is that inside one expert-parallel group.
    w.set(format_args!("{prefix}.data_parallel_size"), placed.ep.div_ceil(placed.tp));
    w.set(format_args!("{prefix}.expert_parallel_size"), placed.ep);
    w.set(format_args!("{prefix}.gpu_memory_utilization"), w.memory_share(call));
    w.set(format_args!("{prefix}.free_cache_engine"), true);
}

fn generator(w: &mut Writer, rollout: &CallEstimate) {
    let prefix = "actor_rollout_ref.rollout";
    // SGLang reads the share of memory in another way.
    w.set(format_args!("{prefix}.name"), "vllm");
    server(w, prefix, rollout);
    w.set(format_args!("{prefix}.pipeline_model_parallel_size"), 1);
    w.set(format_args!("{prefix}.max_num_seqs"), w.sequences_in_flight(rollout));
    w.set(
        format_args!("{prefix}.max_num_batched_tokens"),
        w.sequences_in_flight(rollout).max(8192),
    );
    w.set(format_args!("{prefix}.max_model_len"), w.job.batch.max_tokens());
    w.set(format_args!("{prefix}.enable_chunked_prefill"), true);
    w.set(format_args!("{prefix}.enable_prefix_caching"), true);
    w.set(format_args!("{prefix}.enforce_eager"), false);
    w.state(
        format_args!("{prefix}.quantization"),
        if rollout.dtype == Precision::Fp8 { "fp8" } else { "null" },
    );

    let is_apart = !w.is_with_actor(rollout);
    w.set("trainer.v1.trainer_mode", if is_apart { "separate_async" } else { "sync" });
    w.set("actor_rollout_ref.hybrid_engine", !is_apart);
    w.set(
        format_args!("{prefix}.checkpoint_engine.backend"),
        if is_apart { "nccl" } else { "naive" },
    );
    if is_apart {
        w.set("trainer.v1.separate_async.num_warmup_batches", w.job.lag);
        w.set("trainer.v1.separate_async.parameter_sync_step", w.job.batch.minibatches);
        // A long response outlasts the lag, and is dropped if it passes this.
        w.set("trainer.v1.sampler.max_off_policy_threshold", (2 * w.job.lag).max(8));
        pool(w, prefix, rollout);
    }
}

fn engine(w: &mut Writer, prefix: &str, call: &CallEstimate) {
    let placed = &call.placement;
    let engine = match (call.zero_stage, prefix) {
        (3, "critic") => "critic.fsdp".into(),
        (3, _) => format!("{prefix}.fsdp_config"),
        _ => format!("{prefix}.megatron"),
    };
    w.set(format_args!("{engine}.param_offload"), call.offload);
    if call.kind == Kind::Train {
        w.set(format_args!("{engine}.optimizer_offload"), call.offload);
    }
    if call.zero_stage == 3 {
        w.set(format_args!("{engine}.fsdp_size"), call.shard_gpus);
        w.set(format_args!("{engine}.offload_policy"), false);
        w.set(format_args!("{engine}.reshard_after_forward"), true);
        for owner in [prefix, &engine] {
            w.set(format_args!("{owner}.ulysses_sequence_parallel_size"), placed.cp);
        }
        return;
    }
    let pieces =
        if call.virtual_stages > 1 { call.virtual_stages.to_string() } else { "null".into() };
    w.set(format_args!("{engine}.tensor_model_parallel_size"), placed.tp);
    w.set(format_args!("{engine}.pipeline_model_parallel_size"), placed.pp);
    w.set(format_args!("{engine}.virtual_pipeline_model_parallel_size"), pieces);
    w.set(format_args!("{engine}.context_parallel_size"), placed.cp);
    w.set(format_args!("{engine}.expert_model_parallel_size"), placed.ep);
    w.set(
        format_args!("{engine}.expert_tensor_parallel_size"),
        if placed.ep > 1 { 1 } else { placed.tp },
    );
    w.set(format_args!("{engine}.sequence_parallel"), placed.tp > 1);
    // The reference inherits the actor's overrides of the transformer's configuration.
    if call.kind != Kind::Train {
        return;
    }
    w.set(format_args!("{engine}.use_distributed_optimizer"), true);
    let overrides = format!("++{engine}.override_transformer_config");
    for (key, value) in w.megatron_recomputation(call) {
        w.set(format_args!("{overrides}.recompute_{key}"), value);
    }
    for (key, value) in w.end_stages(call) {
        w.set(format_args!("{overrides}.{key}"), value);
    }
    for end in ["embedding", "loss"] {
        w.set(format_args!("{overrides}.account_for_{end}_in_pipeline_split"), false);
    }
    w.state(
        format_args!("{overrides}.fp8"),
        if call.dtype == Precision::Bf16 { "null" } else { "e4m3" },
    );
    if call.dtype != Precision::Bf16 {
        w.state(format_args!("{overrides}.fp8_recipe"), fp8_recipe(call.dtype));
    }
    let optimizer = format!("++{prefix}.optim.override_optimizer_config");
    w.set(format_args!("{optimizer}.optimizer_cpu_offload"), call.optimizer_on_cpu);
    if call.optimizer_on_cpu {
        w.set(format_args!("{optimizer}.optimizer_offload_fraction"), 1);
        w.set(format_args!("{optimizer}.use_precision_aware_optimizer"), true);
    }
}

fn trainer(w: &mut Writer, prefix: &str, model: &str, call: &CallEstimate) {
    let batch = &w.job.batch;
    engine(w, prefix, call);
    w.state(format_args!("{prefix}.ppo_mini_batch_size"), batch.prompts / batch.minibatches);
    w.state(format_args!("{prefix}.ppo_epochs"), batch.epochs);
    w.set(format_args!("{prefix}.use_dynamic_bsz"), true);
    w.set(format_args!("{model}.use_remove_padding"), true);
    w.set(format_args!("{model}.enable_gradient_checkpointing"), call.recompute != Recompute::None);
    let [on_fsdp, on_megatron] =
        if call.zero_stage == 3 { [call.lora_rank, 0] } else { [0, call.lora_rank] };
    w.set(format_args!("{model}.lora_rank"), on_fsdp);
    w.set(format_args!("{model}.lora.rank"), on_megatron);
}
