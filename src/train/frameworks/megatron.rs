//! Megatron-LM's command-line flags.

use super::{Job, Launch};
use crate::llm::{ContextStyle, Parallelism, Precision, Recompute, Setup};

pub(super) fn allows(job: &Job, setup: &Setup) -> bool {
    let layers = job.model.depth();
    // Megatron recomputes the same number of layers in every piece.
    let has_halves = setup.is_even(layers)
        && (layers / setup.parallelism.pp).is_multiple_of(2 * setup.virtual_stages);
    setup.zero_stage <= 1
        && !setup.is_hybrid()
        && (setup.zero_stage == 1 || !setup.optimizer_on_cpu)
        && (setup.recompute != Recompute::Half || has_halves)
        && (job.mtp_depth == 0 || setup.recompute != Recompute::Half)
        && (setup.virtual_stages == 1 || setup.parallelism.pp > 1)
        && setup.pieces(layers).all(|(_, layers)| layers > 0)
}

pub(super) fn launch(job: &Job, setup: &Setup) -> Launch {
    let Parallelism { tp, pp, cp, ep, .. } = setup.parallelism;
    let layers = job.model.depth();
    let mut flags = vec![
        format!("--seq-length {}", job.seq_len),
        format!("--global-batch-size {}", job.global_batch),
        format!("--micro-batch-size {}", setup.micro_batch),
        format!("--tensor-model-parallel-size {tp}"),
        format!("--pipeline-model-parallel-size {pp}"),
        format!("--context-parallel-size {cp}"),
        format!("--expert-model-parallel-size {ep}"),
    ];
    let mut requires = Vec::new();
    if tp > 1 {
        flags.push("--sequence-parallel --tp-comm-overlap".into());
    }
    if cp > 1 {
        let style = if setup.cp_style == ContextStyle::Ring { "p2p" } else { "a2a" };
        flags.push(format!("--cp-comm-type {style}"));
    }
    if job.model.experts() > 1 {
        let slices = setup.parallelism.expert_gpus() / ep;
        flags.push(format!(
            "--expert-tensor-parallel-size {slices} --moe-grouped-gemm --moe-permute-fusion"
        ));
    }
    if ep > 1 {
        let hardware = &job.cluster.hardware;
        let library =
            if hardware.domain_gpus > hardware.gpus_per_node { "hybridep" } else { "deepep" };
        flags.push(format!("--moe-token-dispatcher-type flex --moe-flex-dispatcher-backend {library} --moe-router-dtype fp32"));
        requires.push("install DeepEP, which sends the tokens to the experts".into());
    }
    if !layers.is_multiple_of(pp * setup.virtual_stages) || !setup.is_even(layers) {
        let pieces: Vec<String> =
            setup.pieces(layers).map(|(_, layers)| format!("t*{layers}")).collect();
        let extra = "m".repeat(job.mtp_depth as usize);
        flags.push(format!("--pipeline-model-parallel-layout 'E{}{extra}L'", pieces.join("|")));
    } else if setup.virtual_stages > 1 {
        flags.push(format!("--num-virtual-stages-per-pipeline-rank {}", setup.virtual_stages));
    }
    if job.mtp_depth > 0 {
        flags.push(format!("--mtp-num-layers {}", job.mtp_depth));
    }
    let whole = |method, layers| {
        format!(
            "--recompute-granularity full --recompute-method {method} --recompute-num-layers {layers}"
        )
    };
    flags.extend(match setup.recompute {
        Recompute::None => None,
        Recompute::Selective => Some(format!(
            "--recompute-granularity selective --recompute-modules {}",
            job.model.selective_modules().join(" ")
        )),
        Recompute::Half => Some(whole("block", layers / (2 * pp * setup.virtual_stages))),
        Recompute::Full => Some(whole("uniform", 1)),
    });
    flags.push("--bf16 --cross-entropy-loss-fusion --overlap-grad-reduce".into());
    if setup.zero_stage == 1 {
        flags.push("--use-distributed-optimizer --overlap-param-gather".into());
    }
    if setup.optimizer_on_cpu {
        flags.push("--optimizer-cpu-offload --optimizer-offload-fraction 1.0 --use-precision-aware-optimizer".into());
    }
    flags.extend(match job.precision {
        Precision::Bf16 => None,
        Precision::Fp8 => Some("--fp8-format hybrid --fp8-recipe tensorwise".into()),
        Precision::Mxfp8 => Some("--fp8-format e4m3 --fp8-recipe mxfp8".into()),
        Precision::Nvfp4 => Some("--fp4-format e2m1 --fp4-recipe nvfp4".into()),
    });
    if setup.zero_stage == 1 && !setup.optimizer_on_cpu {
        flags.extend(match job.precision {
            Precision::Fp8 => Some("--fp8-param-gather".into()),
            Precision::Mxfp8 => {
                Some("--fp8-param-gather --reuse-grad-buf-for-mxfp8-param-ag".into())
            }
            _ => None,
        });
    }
    if job.lora_rank > 0 {
        requires.push(format!(
            "set LoRA of rank {} in Megatron Bridge; Megatron-LM has no flag for it",
            job.lora_rank
        ));
    }
    Launch { settings: flags.join(" \\\n"), requires }
}
