//! NeMo-RL's settings as a job. The defaults are those of its `grpo_math_1B.yaml`.

use serde_json::json;

use super::{RunReader, end_stages, fp8_dtype, recomputation};
use crate::Result;
use crate::base::error::ensure;

/// Its cap is on a prompt and its response together, and its log has no length of a prompt.
const USUAL_PROMPT_TOKENS: u32 = 128;

pub(super) fn read(r: &mut RunReader) -> Result<()> {
    let s = r.settings;
    ensure!(
        s.has_under("grpo.")
            || !["sft.", "dpo.", "ppo.", "rm.", "distillation."].iter().any(|it| s.has_under(it)),
        "of NeMo-RL's algorithms, only those of run_grpo.py are read"
    );
    ensure!(
        !s.has_under("env.reward_model."),
        "env.reward_model: NeMo-RL's reward models are not read"
    );
    r.job["algorithm"] = match () {
        () if s.is("grpo.adv_estimator.name", "reinforce_plus_plus")? => "reinforce++",
        () if s.switch("loss_fn.sequence_level_importance_ratios", false)? => "gspo",
        () => "grpo",
    }
    .into();

    let (prompts, samples) = (
        s.count("grpo.num_prompts_per_step", 32)?,
        s.count("grpo.num_generations_per_prompt", 16)?,
    );
    let minibatches =
        prompts.saturating_mul(samples).div_ceil(s.count("policy.train_global_batch_size", 512)?);
    let total = s.count("policy.max_total_sequence_length", 512)?;
    let mut caps = [
        s.count("data.max_input_seq_length", total)?,
        s.count("policy.generation.max_new_tokens", total)?,
    ];
    if caps[0].saturating_add(caps[1]) > total {
        let prompt = r.means[0].unwrap_or_else(|| {
            let mean = USUAL_PROMPT_TOKENS.min(total.div_ceil(4));
            r.assumed.push(format!(
                "batch.prompt_tokens, the mean, is {mean}, since NeMo-RL does not log it"
            ));
            mean
        });
        let response = caps[1].min(total.saturating_sub(prompt)).max(r.means[1].unwrap_or(1));
        (r.means[0], caps) = (Some(prompt), [total.saturating_sub(response).max(prompt), response]);
    }
    r.batch(prompts, samples, minibatches, caps);
    if s.switch("grpo.use_dynamic_sampling", false)? {
        r.job["batch"]["generated_prompts"] =
            ((f64::from(prompts) * s.number("grpo.batch_multiplier", 1.0)?) as u32).into();
    }

    let (nodes, node) = (s.count("cluster.num_nodes", 1)?, s.count("cluster.gpus_per_node", 1)?);
    r.cluster(nodes, node);
    let (all, resources) = (nodes.saturating_mul(node), "policy.generation.colocated.resources");
    let generating = match s.switch("policy.generation.colocated.enabled", true)? {
        true => 0,
        false => s
            .count(&format!("{resources}.num_nodes"), 1)?
            .saturating_mul(s.count(&format!("{resources}.gpus_per_node"), node)?),
    };
    let training = all.saturating_sub(generating);
    if s.switch("grpo.async_grpo.enabled", false)? {
        r.job["lag"] = s.count("grpo.async_grpo.max_trajectory_age_steps", 1)?.into();
    }
    let backend = s.text("policy.generation.backend")?.unwrap_or("vllm".into());
    ensure!(backend == "vllm", "policy.generation.backend: {backend} is not read; vllm is");
    let vllm = |key: &str| format!("policy.generation.vllm_cfg.{key}");
    let degree = |name: &str| s.count(&vllm(&format!("{name}_parallel_size")), 1);
    let (first_gpu, gpus) = if generating > 0 { (training, generating) } else { (0, all) };
    let generator = r.place(
        "actor_gen",
        first_gpu,
        gpus,
        [degree("tensor")?, degree("pipeline")?, 1, degree("expert")?],
    );
    generator["memory_share"] = s.number(&vllm("gpu_memory_utilization"), 0.6)?.into();

    r.model("actor", &["policy.model_name"]);
    r.job["models"]["actor"]["generation_dtype"] =
        if s.is(&vllm("precision"), "fp8")? { "fp8" } else { "bf16" }.into();
    trainer(r, training)?;
    r.place_like("actor_inf", "actor_train")["micro_batch"] =
        micro_batch(r, "logprob", "logprob_batch_size")?.into();
    r.job["models"]["ref"] = "none".into();
    if !s.switch("grpo.skip_reference_policy_logprobs_calculation", false)? {
        r.job["models"]["ref"] =
            json!({"config": null, "dtype": r.job["models"]["actor"]["dtype"]});
        r.job["current"]["ref_inf"] = r.job["current"]["actor_inf"].clone();
    }
    Ok(())
}

fn micro_batch(r: &RunReader, phase: &str, size_key: &str) -> Result<u64> {
    let s = r.settings;
    let sequences = u64::from(
        s.count(&format!("policy.{size_key}"), s.count("policy.train_micro_batch_size", 4)?)?,
    );
    let packs = [("dynamic_batching", false), ("sequence_packing", true)];
    for (way, default) in packs {
        if s.switch(&format!("policy.{way}.enabled"), default)? {
            let tokens = s.optional_count(&format!("policy.{way}.{phase}_mb_tokens"))?;
            return Ok(tokens.map_or(sequences, |tokens| r.micro_batch(tokens.into())));
        }
    }
    Ok(r.micro_batch(sequences * r.tokens("")))
}

fn trainer(r: &mut RunReader, gpus: u32) -> Result<()> {
    let (s, micro_batch) = (r.settings, micro_batch(r, "train", "train_micro_batch_size")?);
    let is_megatron = s.switch("policy.megatron_cfg.enabled", false)?;
    let prefix = if is_megatron { "policy.megatron_cfg" } else { "policy.dtensor_cfg" };
    let key = |name: &str| format!("{prefix}.{name}");
    let degree = |name: &str| s.count(&key(&format!("{name}_parallel_size")), 1);
    let recomputes = s.switch(&key("activation_checkpointing"), false)?;
    let entry;
    if is_megatron {
        entry = r.place(
            "actor_train",
            0,
            gpus,
            [
                degree("tensor_model")?,
                degree("pipeline_model")?,
                degree("context")?,
                degree("expert_model")?,
            ],
        );
        let granularity = s.text(&key("recompute_granularity"))?.or(Some("full".into()));
        entry["zero_stage"] =
            u8::from(s.switch(&key("optimizer.use_distributed_optimizer"), true)?).into();
        entry["end_stage_layers"] = end_stages(s, prefix)?;
        entry["recompute"] = recomputation(granularity.filter(|_| recomputes), None).into();
        entry["optimizer_on_cpu"] =
            s.switch(&key("optimizer.optimizer_cpu_offload"), false)?.into();
    } else {
        let (tp, cp) = (degree("tensor")?, degree("context")?);
        entry = r.place("actor_train", 0, gpus, [tp, 1, cp, degree("expert")?]);
        entry["zero_stage"] = 3.into();
        entry["shard_gpus"] = (gpus / tp / s.count(&key("dp_replicate_size"), 1)?).into();
        entry["recompute"] = recomputes.into();
        entry["optimizer_on_cpu"] = s.switch(&key("cpu_offload"), false)?.into();
    }
    entry["cp_style"] = "ring".into();
    entry["micro_batch"] = micro_batch.into();

    let adapters = key(if is_megatron { "peft" } else { "lora_cfg" });
    let has_adapters = s.switch(&format!("{adapters}.enabled"), false)?;
    let is_narrow = s.switch(&key("fp8_cfg.enabled"), false)?;
    let actor = &mut r.job["models"]["actor"];
    actor["lora_rank"] =
        if has_adapters { s.count(&format!("{adapters}.dim"), 8)? } else { 0 }.into();
    actor["dtype"] =
        if is_narrow { fp8_dtype(s.text(&key("fp8_cfg.fp8_recipe"))?) } else { "bf16" }.into();
    Ok(())
}
