//! verl's settings as a job. The defaults are those of its `ppo_trainer`.

use serde_json::json;

use super::{RunReader, end_stages, fp8_dtype, recomputation};
use crate::Result;
use crate::base::error::{bail, ensure};

const ACTOR: &str = "actor_rollout_ref.actor";
const MODEL: &str = "actor_rollout_ref.model";
const ROLLOUT: &str = "actor_rollout_ref.rollout";

pub(super) fn read(r: &mut RunReader) -> Result<()> {
    let s = r.settings;
    let estimator = s.text("algorithm.adv_estimator")?.unwrap_or("gae".into());
    let has_critic = s.switch("critic.enable", estimator == "gae")?;
    r.job["algorithm"] = match &*estimator {
        _ if has_critic => "ppo",
        "remax" => "remax",
        "rloo" | "rloo_vectorized" => "rloo",
        "reinforce_plus_plus" | "reinforce_plus_plus_baseline" => "reinforce++",
        _ if s.is(&format!("{ACTOR}.policy_loss.loss_mode"), "gspo")? => "gspo",
        // Every other estimator has GRPO's calls.
        _ => "grpo",
    }
    .into();
    let is_megatron = match s.text("model_engine")?.as_deref() {
        None => s.has_under(&format!("{ACTOR}.megatron.")),
        Some("dp") => false,
        Some("megatron") => true,
        Some(other) => bail!("model_engine: {other} is not modelled; dp and megatron are"),
    };

    let prompts = s.count("data.train_batch_size", 1024)?;
    let minibatches = prompts.div_ceil(s.count(&format!("{ACTOR}.ppo_mini_batch_size"), 256)?);
    let caps = [s.count("data.max_prompt_length", 512)?, s.count("data.max_response_length", 512)?];
    r.batch(prompts, s.count(&format!("{ROLLOUT}.n"), 1)?, minibatches, caps);
    r.job["batch"]["epochs"] = s.count(&format!("{ACTOR}.ppo_epochs"), 1)?.into();

    let (nodes, node) = (s.count("trainer.nnodes", 1)?, s.count("trainer.n_gpus_per_node", 8)?);
    let pool = nodes.saturating_mul(node);
    let own_pool = |prefix: &str| {
        let nodes = s.count(&format!("{prefix}.nnodes"), 0)?;
        Ok::<_, crate::Error>(
            nodes.saturating_mul(s.count(&format!("{prefix}.n_gpus_per_node"), node)?),
        )
    };
    let mode = s.text("trainer.v1.trainer_mode")?.unwrap_or("sync".into());
    ensure!(
        ["sync", "separate_async"].contains(&&*mode),
        "trainer.v1.trainer_mode: {mode} is not modelled"
    );
    let generating = if mode == "sync" { 0 } else { own_pool(ROLLOUT)? };
    if generating > 0 {
        r.job["lag"] = s.count("trainer.v1.separate_async.num_warmup_batches", 1)?.into();
    }
    server(r, "actor_gen", ROLLOUT, if generating > 0 { [pool, generating] } else { [0, pool] })?;
    r.job["current"]["actor_gen"]["memory_share"] =
        s.number(&format!("{ROLLOUT}.gpu_memory_utilization"), 0.5)?.into();

    r.model("actor", &[&format!("{MODEL}.path")]);
    trainer(r, "actor", [ACTOR, MODEL], pool, is_megatron)?;
    r.job["models"]["actor"]["generation_dtype"] =
        if s.is(&format!("{ROLLOUT}.quantization"), "fp8")? { "fp8" } else { "bf16" }.into();
    pass(r, "actor_inf", "actor_train", &format!("{ROLLOUT}.log_prob_"))?;
    r.job["models"]["ref"] = "none".into();
    if s.switch(&format!("{ACTOR}.use_kl_loss"), false)?
        || s.switch("algorithm.use_kl_in_reward", false)?
    {
        r.job["models"]["ref"] =
            json!({"config": null, "dtype": r.job["models"]["actor"]["dtype"]});
        pass(r, "ref_inf", "actor_train", "actor_rollout_ref.ref.log_prob_")?;
        let engine = if is_megatron { "megatron" } else { "fsdp_config" };
        r.job["current"]["ref_inf"]["offload"] =
            s.switch(&format!("actor_rollout_ref.ref.{engine}.param_offload"), false)?.into();
    }
    if has_critic {
        r.model("critic", &["critic.model.path"]);
        trainer(r, "critic", ["critic", "critic.model"], pool, is_megatron)?;
        // Its engine has one limit for both passes.
        let micro_batch = r.job["current"]["critic_train"]["micro_batch"].clone();
        r.place_like("critic_inf", "critic_train")["micro_batch"] = micro_batch;
    }
    let mut gpus = pool.saturating_add(generating);
    if s.switch("reward.reward_model.enable", false)? || s.switch("reward_model.enable", false)? {
        r.model("reward", &["reward.reward_model.model_path", "reward_model.model.path"]);
        let is_apart = s.switch("reward.reward_model.enable_resource_pool", false)?;
        let judging = if is_apart { own_pool("reward.reward_model")? } else { 0 };
        server(
            r,
            "reward_inf",
            "reward.reward_model.rollout",
            if is_apart { [gpus, judging] } else { [0, pool] },
        )?;
        gpus = gpus.saturating_add(judging);
    }
    // Pools that share one node give their own parts of it.
    let node = if gpus <= 8 { gpus } else { node };
    r.cluster(gpus.div_ceil(node), node);
    Ok(())
}

fn server(r: &mut RunReader, call: &str, prefix: &str, [first_gpu, gpus]: [u32; 2]) -> Result<()> {
    let degree =
        |name: &str, default| r.settings.count(&format!("{prefix}.{name}_parallel_size"), default);
    let degrees =
        [degree("tensor_model", 2)?, degree("pipeline_model", 1)?, 1, degree("expert", 1)?];
    r.place(call, first_gpu, gpus, degrees);
    Ok(())
}

/// The room of a micro-batch: a number of tokens on each GPU, or a number of sequences.
fn micro_batch(r: &RunReader, prefix: &str, is_dynamic: bool, cp: u64) -> Result<u64> {
    let s = r.settings;
    let usual = s.count(&format!("{ACTOR}.ppo_max_token_len_per_gpu"), 16384)?;
    let tokens = match is_dynamic {
        true => u64::from(s.count(&format!("{prefix}max_token_len_per_gpu"), usual)?) * cp,
        false => {
            u64::from(s.count(&format!("{prefix}micro_batch_size_per_gpu"), 1)?) * r.tokens("")
        }
    };
    Ok(r.micro_batch(tokens))
}

/// A pass in a trainer's engine.
fn pass(r: &mut RunReader, call: &str, trainer: &str, prefix: &str) -> Result<()> {
    let usual = r.settings.switch(&format!("{ACTOR}.use_dynamic_bsz"), false)?;
    let is_dynamic = r.settings.switch(&format!("{prefix}use_dynamic_bsz"), usual)?;
    let cp = r.job["current"][trainer]["cp"].as_u64().unwrap_or(1);
    let micro_batch = micro_batch(r, prefix, is_dynamic, cp)?;
    r.place_like(call, trainer)["micro_batch"] = micro_batch.into();
    Ok(())
}

fn trainer(
    r: &mut RunReader,
    role: &str,
    [prefix, model]: [&str; 2],
    gpus: u32,
    is_megatron: bool,
) -> Result<()> {
    let (s, call) = (r.settings, format!("{role}_train"));
    let engine = match (is_megatron, role) {
        (true, _) => format!("{prefix}.megatron"),
        (false, "critic") => "critic.fsdp".into(),
        (false, _) => format!("{prefix}.fsdp_config"),
    };
    let degree = |name: &str| s.count(&format!("{engine}.{name}_parallel_size"), 1);
    let overrides = format!("{engine}.override_transformer_config");
    if is_megatron {
        let degrees = [
            degree("tensor_model")?,
            degree("pipeline_model")?,
            degree("context")?,
            degree("expert_model")?,
        ];
        let granularity = s.text(&format!("{overrides}.recompute_granularity"))?;
        let entry = r.place(&call, 0, gpus, degrees);
        entry["zero_stage"] =
            u8::from(s.switch(&format!("{engine}.use_distributed_optimizer"), true)?).into();
        entry["virtual_stages"] = degree("virtual_pipeline_model")?.into();
        entry["end_stage_layers"] = end_stages(s, &overrides)?;
        entry["recompute"] =
            recomputation(granularity, s.text(&format!("{overrides}.recompute_method"))?).into();
        entry["optimizer_on_cpu"] = s
            .switch(
                &format!("{prefix}.optim.override_optimizer_config.optimizer_cpu_offload"),
                false,
            )?
            .into();
        entry["cp_style"] = "ring".into();
    } else {
        let cp = s
            .count(&format!("{prefix}.ulysses_sequence_parallel_size"), 1)?
            .max(degree("ulysses_sequence")?);
        let entry = r.place(&call, 0, gpus, [1, 1, cp, 1]);
        entry["zero_stage"] = 3.into();
        entry["shard_gpus"] = s.count(&format!("{engine}.fsdp_size"), gpus)?.min(gpus).into();
        entry["recompute"] =
            s.switch(&format!("{model}.enable_gradient_checkpointing"), true)?.into();
        entry["optimizer_on_cpu"] = s.switch(&format!("{engine}.offload_policy"), false)?.into();
        entry["cp_style"] = "ulysses".into();
    }
    let usual = s.switch(&format!("{ACTOR}.use_dynamic_bsz"), false)?;
    let is_dynamic = s.switch(&format!("{prefix}.use_dynamic_bsz"), usual)?;
    let cp = r.job["current"][&call]["cp"].as_u64().unwrap_or(1);
    r.job["current"][&call]["micro_batch"] =
        micro_batch(r, &format!("{prefix}.ppo_"), is_dynamic, cp)?.into();
    r.job["current"][&call]["offload"] =
        s.switch(&format!("{engine}.param_offload"), false)?.into();

    let is_narrow = s.text(&format!("{overrides}.fp8"))?.is_some();
    let dtype =
        if is_narrow { fp8_dtype(s.text(&format!("{overrides}.fp8_recipe"))?) } else { "bf16" };
    let rank =
        s.count(&format!("{model}.lora_rank"), 0)?.max(s.count(&format!("{model}.lora.rank"), 0)?);
    r.job["models"][role]["dtype"] = dtype.into();
    r.job["models"][role]["lora_rank"] = rank.into();
    Ok(())
}
