//! DeepSpeed's JSON config.

use serde_json::json;

use super::{Job, Launch};
use crate::llm::{Parallelism, Precision, Recompute, Setup};

/// Its pipelines, experts and Ulysses need a model that is written for them.
pub(super) fn allows(setup: &Setup) -> bool {
    let Parallelism { tp, pp, cp, ep, .. } = setup.parallelism;
    pp * cp * ep * setup.virtual_stages == 1
        && (tp == 1 || setup.zero_stage <= 2)
        && !setup.is_hybrid()
        && matches!(setup.recompute, Recompute::None | Recompute::Full)
        && (setup.zero_stage > 0 || !setup.optimizer_on_cpu)
}

pub(super) fn launch(job: &Job, setup: &Setup) -> Launch {
    let device = |is_on_cpu| json!({"device": if is_on_cpu { "cpu" } else { "none" }});
    let mut config = json!({
        "train_batch_size": job.global_batch,
        "train_micro_batch_size_per_gpu": setup.micro_batch,
        "gradient_accumulation_steps": job.micro_batches(setup),
        "bf16": {"enabled": true},
        "zero_optimization": {
            "stage": setup.zero_stage,
            "overlap_comm": true,
            "offload_optimizer": device(setup.optimizer_on_cpu),
            "offload_param": device(false),
        },
    });
    if setup.parallelism.tp > 1 {
        config["tensor_parallel"] = json!({"autotp_size": setup.parallelism.tp});
    }
    let switch = if setup.recompute == Recompute::Full { "on" } else { "off" };
    let requires = [
        Some(format!("turn the model's gradient checkpointing {switch}")),
        (job.precision != Precision::Bf16)
            .then(|| format!("convert the model's linear layers to {}", job.precision.name())),
        (job.lora_rank > 0).then(|| format!("wrap the model in LoRA of rank {}", job.lora_rank)),
    ];
    Launch { settings: format!("{config:#}"), requires: requires.into_iter().flatten().collect() }
}
