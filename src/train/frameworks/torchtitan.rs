//! Lines for a torchtitan recipe, which is a Python function that returns `config`.

use super::{Job, Launch};
use crate::llm::{ContextStyle, Parallelism, Precision, Recompute, Setup};

pub(super) fn allows(job: &Job, setup: &Setup) -> bool {
    let Parallelism { tp, pp, cp, ep, .. } = setup.parallelism;
    setup.zero_stage == 3
        && setup.shard_gpus.is_multiple_of(cp)
        && (job.model.experts() <= 1
            || (ep.is_multiple_of(tp) && (setup.shard_gpus * tp).is_multiple_of(ep)))
        && (pp == 1
            || (!job.model.shares_head() && job.mtp_depth == 0 && job.micro_batches(setup) >= pp))
        && (setup.virtual_stages == 1 || pp > 1)
        && setup.pieces(job.model.depth()).all(|(_, layers)| layers > 0)
        && setup.recompute != Recompute::Half
        && !setup.optimizer_on_cpu
}

/// The modules of each piece of the pipeline.
fn pieces(job: &Job, setup: &Setup) -> String {
    let sizes: Vec<u32> = setup.pieces(job.model.depth()).map(|(_, layers)| layers).collect();
    format!(
        "layers = (f\"layers.{{layer}}\" for layer in range({}))\n\
         pieces = [[next(layers) for _ in range(size)] for size in {sizes:?}]\n\
         pieces[0].insert(0, \"tok_embeddings\")\n\
         pieces[-1] += [\"norm\", \"lm_head\"]",
        job.model.depth()
    )
}

pub(super) fn launch(job: &Job, setup: &Setup) -> Launch {
    let Parallelism { dp, tp, pp, cp, ep } = setup.parallelism;
    let tokens = |sequences: u32| u64::from(sequences) * u64::from(job.seq_len);
    let schedule = if setup.virtual_stages > 1 { "\"Interleaved1F1B\"" } else { "\"1F1B\"" };
    let remat = match setup.recompute {
        Recompute::None => "None",
        Recompute::Selective => "activation_remat.DefaultActivationRematConfig()",
        _ => "activation_remat.FullActivationRematConfig()",
    };
    let settings = [
        ("parallelism.data_parallel_replicate_degree", (dp * cp / setup.shard_gpus).to_string()),
        ("parallelism.data_parallel_shard_degree", (setup.shard_gpus / cp).to_string()),
        ("parallelism.tensor_parallel_degree", tp.to_string()),
        ("parallelism.enable_sequence_parallel", "True".into()),
        ("parallelism.context_parallel_degree", cp.to_string()),
        ("parallelism.expert_parallel_degree", ep.to_string()),
        ("parallelism.fsdp_reshard_after_forward", "\"default\"".into()),
        ("parallelism.pipeline_parallel_degree", pp.to_string()),
        ("parallelism.pipeline_parallel_schedule", schedule.into()),
        ("parallelism.pipeline_parallel_layers_per_stage", "None".into()),
        (
            "parallelism.pipeline_parallel_module_fqns_per_model_part",
            if pp > 1 { "pieces" } else { "None" }.into(),
        ),
        (
            "parallelism.num_pp_microbatches",
            if pp > 1 { job.micro_batches(setup) } else { 1 }.to_string(),
        ),
        ("training.max_context_length", job.seq_len.to_string()),
        ("training.num_tokens_per_microbatch_per_dp_rank", tokens(setup.micro_batch).to_string()),
        ("training.num_tokens_per_train_step", tokens(job.global_batch).to_string()),
        ("training.mixed_precision_param", "\"bfloat16\"".into()),
        ("training.enable_cpu_offload", "False".into()),
        ("activation_remat", remat.into()),
    ];
    let mut lines = vec!["from torchtitan.distributed import activation_remat".to_string()];
    lines.extend((pp > 1).then(|| pieces(job, setup)));
    lines.extend(settings.map(|(key, value)| format!("config.{key} = {value}")));

    // These are transforms of the model, and differ from one model to the next.
    let kernel = if setup.cp_style == ContextStyle::Ring { "all-gather" } else { "Ulysses" };
    let requires = [
        Some(format!("build the model with seq_len={} and this parallelism", job.seq_len)),
        (cp > 1).then(|| format!("apply ContextParallelTransform with the {kernel} attention")),
        (job.precision != Precision::Bf16)
            .then(|| format!("convert the model's linear layers to {}", job.precision.name())),
        (job.lora_rank > 0).then(|| format!("apply LoRATransform with rank {}", job.lora_rank)),
    ];
    Launch { settings: lines.join("\n"), requires: requires.into_iter().flatten().collect() }
}
