//! AReaL's settings as a job. The defaults are those of its configuration classes.

use super::{RunReader, fp8_dtype, recomputation};
use crate::base::error::ensure;
use crate::{Error, Result};

pub(super) fn read(r: &mut RunReader) -> Result<()> {
    let s = r.settings;
    let has_critic = s.has_under("critic.");
    let is_gspo = s.is("actor.importance_sampling_level", "sequence")?;
    r.job["algorithm"] = if has_critic {
        "ppo"
    } else if is_gspo {
        "gspo"
    } else {
        "grpo"
    }
    .into();
    r.job["lag"] = s.count("rollout.max_head_offpolicyness", 0)?.into();
    r.cluster(s.count("cluster.n_nodes", 32)?, s.count("cluster.n_gpus_per_node", 8)?);
    let responses = s.count("gconfig.max_new_tokens", 16384)?;
    let rest = s.count("gconfig.max_tokens", 32768)?.saturating_sub(responses).max(1);
    let caps = [s.count("train_dataset.max_length", rest)?, responses];
    let (prompts, samples) =
        (s.count("train_dataset.batch_size", 1)?, s.count("gconfig.n_samples", 1)?);
    r.batch(prompts, samples, s.count("actor.ppo_n_minibatches", 4)?, caps);

    let mut taken = 0;
    r.model("actor", &["actor.path"]);
    engine(r, "actor", "actor_train", &mut taken)?;
    r.place_like("actor_inf", "actor_train")["micro_batch"] =
        r.job["current"]["actor_train"]["micro_batch"].clone();
    r.job["models"]["actor"]["generation_dtype"] = "bf16".into();
    place(r, "rollout", "actor_gen", &mut taken)?;
    r.job["models"]["ref"] = "none".into();
    if s.number("actor.kl_ctl", 0.1)? > 0.0 && s.has_under("ref.") {
        r.model("ref", &["ref.path"]);
        engine(r, "ref", "ref_inf", &mut taken)?;
    }
    if has_critic {
        r.model("critic", &["critic.path"]);
        engine(r, "critic", "critic_train", &mut taken)?;
    }
    Ok(())
}

/// Places an engine by its backend, such as `megatron:d2t4`, and says whether that is FSDP.
fn place(r: &mut RunReader, name: &str, call: &str, taken: &mut u32) -> Result<bool> {
    let key = format!("{name}.backend");
    let backend =
        r.settings.text(&key)?.ok_or_else(|| Error::invalid(format!("{key} is not set")))?;
    let (kind, degrees) = backend.split_once(':').unwrap_or((&backend, ""));
    ensure!(
        ["fsdp", "megatron", "sglang", "vllm"].contains(&kind),
        "{key}: {kind} is not modelled"
    );
    // A mixture of experts gives the degrees of its attention, and then those of its experts.
    let (attention, experts) = degrees.split_once("|ffn:").unwrap_or((degrees, degrees));
    let degree = |part: &str, letter: char| {
        let after = part.rsplit_once(':').map_or(part, |it| it.1).split_once(letter).map(|it| it.1);
        after
            .and_then(|after| after.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok())
            .unwrap_or(1u32)
    };
    let [dp, tp, pp, cp] = ['d', 't', 'p', 'c'].map(|letter| degree(attention, letter));
    let gpus = [tp, pp, cp].iter().fold(dp, |all, &degree| all.saturating_mul(degree));
    let is_colocated = r.settings.is(&format!("{name}.scheduling_strategy.type"), "colocation")?;
    r.place(call, if is_colocated { 0 } else { *taken }, gpus, [tp, pp, cp, degree(experts, 'e')]);
    *taken = taken.saturating_add(if is_colocated { 0 } else { gpus });
    Ok(kind == "fsdp")
}

fn engine(r: &mut RunReader, name: &str, call: &str, taken: &mut u32) -> Result<()> {
    let (s, is_fsdp) = (r.settings, place(r, name, call, taken)?);
    let key = |key: &str| format!("{name}.{key}");
    let micro_batch =
        s.optional_count(&key("mb_spec.max_tokens_per_mb"))?.map(|it| r.micro_batch(it.into()));
    let entry = &mut r.job["current"][call];
    entry["zero_stage"] = if is_fsdp { 3 } else { 1 }.into();
    entry["cp_style"] = if is_fsdp { "ulysses" } else { "ring" }.into();
    entry["micro_batch"] = micro_batch.into();
    entry["offload"] = s.switch(&key("offload"), false)?.into();
    entry["optimizer_on_cpu"] = false.into();
    if name != "ref" {
        let granularity = s
            .text(&key("megatron.recompute_granularity"))?
            .filter(|_| !is_fsdp)
            .or(Some("full".into()));
        let granularity = granularity
            .filter(|_| s.switch(&key("gradient_checkpointing"), false).unwrap_or(false));
        let method = s.text(&key("megatron.recompute_method"))?.filter(|_| !is_fsdp);
        entry["recompute"] = recomputation(granularity, method).into();
        entry["virtual_stages"] =
            s.count(&key("megatron.virtual_pipeline_parallel_size"), 1)?.into();
        let rank =
            if s.switch(&key("use_lora"), false)? { s.count(&key("lora_rank"), 32)? } else { 0 };
        r.job["models"][name]["lora_rank"] = rank.into();
    }
    if s.has_under(&key("megatron.fp8_config.")) {
        r.job["models"][name]["dtype"] =
            fp8_dtype(s.text(&key("megatron.fp8_config.recipe"))?).into();
    }
    Ok(())
}
