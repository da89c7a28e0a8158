//! The software that trains a model: its framework, kernels and precision.

use super::constants::Trainer;
use super::{Constants, ContextStyle, Gpu, Model, Precision};
use crate::Result;
use crate::formats::spelling;

/// A training framework, as far as its costs differ.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Backend {
    /// PyTorch with few fused kernels: DeepSpeed, nanotron, llm-foundry, or one that is not named.
    Plain,
    /// The same with ZeRO's stage 2 or 3.
    PlainSharded,
    Megatron,
    /// Transformers' models under FSDP, as in NeMo AutoModel.
    Fsdp,
    Torchtitan,
}

/// Each name with its backend and the ZeRO stage that it usually runs.
const NAMES: [(&str, (Backend, u8)); 13] = [
    ("megatron", (Backend::Megatron, 1)),
    ("fsdp", (Backend::Fsdp, 3)),
    ("torchtitan", (Backend::Torchtitan, 3)),
    ("deepspeed", (Backend::Plain, 1)),
    ("nanotron", (Backend::Plain, 1)),
    ("llm-foundry", (Backend::Plain, 3)),
    ("megatron-lm", (Backend::Megatron, 1)),
    ("megatron-core", (Backend::Megatron, 1)),
    ("megatron-bridge", (Backend::Megatron, 1)),
    ("nemo", (Backend::Megatron, 1)),
    ("fsdp2", (Backend::Fsdp, 3)),
    ("automodel", (Backend::Fsdp, 3)),
    ("pytorch", (Backend::Plain, 1)),
];

impl Backend {
    pub(crate) fn named(name: &str) -> Result<(Self, u8)> {
        spelling::one_of(name, &NAMES)
    }

    pub(crate) fn at_stage(self, zero_stage: u8) -> Self {
        if self == Self::Plain && zero_stage >= 2 { Self::PlainSharded } else { self }
    }

    pub(crate) fn is_plain(self) -> bool {
        matches!(self, Self::Plain | Self::PlainSharded)
    }

    /// Megatron keeps 32-bit gradients beside its 16-bit weights. FSDP's 32-bit shards of both come
    /// to the same 16 bytes as mixed precision.
    pub(crate) fn gradient_bytes(self) -> f64 {
        if self == Self::Megatron { 4.0 } else { 2.0 }
    }

    /// Only Megatron's recipes train multi-token prediction.
    pub(crate) fn usual_mtp_depth(self, model: &Model) -> u32 {
        if self == Self::Megatron { model.mtp_depth } else { 0 }
    }

    pub(crate) fn usual_cp_style(self) -> ContextStyle {
        if self.is_plain() { ContextStyle::Ulysses } else { ContextStyle::Ring }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum AttentionKernel {
    /// What the framework picks.
    Usual,
    /// A version of FlashAttention: no scores are stored.
    Flash(u8),
    /// Scores are written out. The figures are the bytes kept and the bytes moved for each.
    Scores { kept: f64, moved: f64 },
}

impl AttentionKernel {
    /// Scores take 5 bytes with a fused softmax and dropout (Korthikanti et al.), and more with a
    /// softmax in 32 bits.
    pub(crate) fn named(name: &str) -> Result<Self> {
        let plain = Self::Scores { kept: 8.0, moved: 28.0 };
        let names = [
            ("flash", Self::Usual),
            ("flash1", Self::Flash(1)),
            ("flash2", Self::Flash(2)),
            ("flash3", Self::Flash(3)),
            ("flash4", Self::Flash(3)),
            ("cudnn", Self::Flash(3)),
            ("sdpa", Self::Flash(2)),
            ("fused", Self::Scores { kept: 5.0, moved: 13.0 }),
            ("torch", plain),
            ("eager", plain),
            ("flash_unversioned", Self::Usual),
            ("flash_attention_2", Self::Flash(2)),
        ];
        spelling::one_of(name, &names)
    }
}

/// Everything about a run's software that its cost depends on.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Software<'a> {
    pub(crate) constants: &'a Constants,
    pub(crate) backend: Backend,
    pub(crate) trainer: Trainer,
    pub(crate) precision: Precision,
    pub(crate) attention: AttentionKernel,
    pub(crate) fused_norm: bool,
    pub(crate) sequence_parallel: bool,
    /// 0 trains every weight.
    pub(crate) lora_rank: u32,
    /// How many further tokens are trained to be predicted.
    pub(crate) mtp_depth: u32,
    /// The bytes of a gradient as it is reduced among the replicas.
    pub(crate) reduced_bytes: f64,
    /// The tokens of the busiest expert-parallel GPU, over the mean.
    pub(crate) imbalance: f64,
    /// Whether a token goes once to each place that has its experts, as DeepEP sends it.
    pub(crate) merges_copies: bool,
}

impl<'a> Software<'a> {
    /// A backend as it is tuned for pretraining.
    pub(crate) fn new(constants: &'a Constants, backend: Backend) -> Self {
        Self {
            constants,
            backend,
            trainer: match backend {
                Backend::Plain => constants.plain,
                Backend::PlainSharded => constants.plain_sharded,
                Backend::Megatron => constants.megatron,
                Backend::Fsdp => constants.fsdp,
                Backend::Torchtitan => constants.torchtitan,
            },
            precision: Precision::Bf16,
            attention: AttentionKernel::Usual,
            fused_norm: true,
            sequence_parallel: !backend.is_plain(),
            lora_rank: 0,
            mtp_depth: 0,
            reduced_bytes: 2.0,
            imbalance: 1.0,
            merges_copies: !backend.is_plain(),
        }
    }

    /// A backend as RL frameworks run it: real routing, no CUDA graphs, and little overlap.
    pub(crate) fn in_rl(constants: &'a Constants, backend: Backend, gpu: &Gpu) -> Self {
        let (tuned, rl) = (Self::new(constants, backend), &constants.rl);
        let host = gpu.host_slowdown(constants);
        let trainer = Trainer {
            products: rl.products,
            passes: rl.passes,
            logit_traffic: rl.logit_traffic,
            launch_s: rl.launch_s * host,
            collective_launch_s: rl.collective_launch_s * host,
            routing_launch_s: rl.routing_launch_s * host,
            tp_exposed: 1.0,
            ep_exposed: 1.0,
            // Log-probabilities and entropy are taken in 32 bits, beside the 16-bit logits.
            logit_bytes: tuned.trainer.logit_bytes.max(10.0),
            ..tuned.trainer
        };
        Self { trainer, reduced_bytes: 4.0, imbalance: rl.imbalance, merges_copies: false, ..tuned }
    }

    /// The speed of its attention, beside the best kernel's.
    pub(crate) fn attention_speed(&self, gpu: &Gpu) -> f64 {
        match (self.attention, self.backend) {
            (AttentionKernel::Flash(1), _) => 0.5 * gpu.flash2_speed,
            (AttentionKernel::Flash(2), _) => gpu.flash2_speed,
            (AttentionKernel::Flash(_), _) => 1.0,
            (_, backend) if backend.is_plain() => self.trainer.attention * gpu.flash2_speed,
            _ => self.trainer.attention,
        }
    }
}
