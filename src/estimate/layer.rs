//! What one GPU's part of one layer, and of the output head, costs in a forward pass.

use super::constants::{
    COLLECTIVE_LAUNCH_S, FP8_GAIN, LAUNCH_S, LAYER_LATENCY_S, MEMORY_SHARE, PASSES_PER_RESIDUAL,
    PASSES_PER_VALUE,
};
use super::{Breakdown, Hardware, Model};

/// Weights, gradients and activations are 16-bit.
pub(super) const VALUE_BYTES: f64 = 2.0;
/// A logit is held in 16 bits, in 32 for the softmax, and in 32 again as its gradient.
pub(super) const TRAINING_LOGIT_BYTES: f64 = 10.0;
/// An RMS norm made of six PyTorch operations, four of them in 32 bits, moves 36 bytes for each
/// value, and a fused one 4. A layer has two norms.
const UNFUSED_NORM_PASSES: f64 = 2.0 * (36.0 - 4.0) / VALUE_BYTES;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Degrees {
    pub(crate) dp: u32,
    pub(crate) tp: u32,
    pub(crate) pp: u32,
}

impl Degrees {
    pub(crate) fn gpus(self) -> u32 {
        self.dp * self.tp * self.pp
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Attention {
    /// No scores are stored. The figure is its speed beside FlashAttention-2.
    Flash(f64),
    /// Scores are written out. The figures are the bytes kept and the bytes moved for each.
    Scores { kept: f64, moved: f64 },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Kernels {
    pub(super) attention: Attention,
    pub(super) fused_norm: bool,
    pub(super) sequence_parallel: bool,
    pub(super) fp8: bool,
}

impl Kernels {
    /// What today's RLHF frameworks use.
    pub(crate) const USUAL: Self = Self {
        attention: Attention::Flash(1.0),
        fused_norm: true,
        sequence_parallel: true,
        fp8: false,
    };
}

/// A model as it is split over GPUs.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Shard<'a> {
    pub(crate) model: &'a Model,
    pub(crate) hardware: &'a Hardware,
    pub(crate) degrees: Degrees,
    pub(crate) kernels: Kernels,
}

/// Seconds of one forward pass through one layer.
#[derive(Debug, Clone, Copy)]
pub(super) struct Pass {
    pub(super) matmuls: f64,
    pub(super) attention: f64,
    pub(super) traffic: f64,
    pub(super) collectives: f64,
}

impl Pass {
    pub(super) fn total(&self) -> f64 {
        self.matmuls + self.attention + self.traffic + self.collectives
    }

    pub(super) fn parts(&self) -> Breakdown {
        Breakdown::default()
            .with("compute", self.matmuls)
            .with("attention", self.attention)
            .with("memory_traffic", self.traffic)
            .with("tensor_parallel", self.collectives)
    }
}

impl Shard<'_> {
    fn tp(&self) -> f64 {
        self.degrees.tp.into()
    }

    pub(super) fn hidden(&self) -> f64 {
        self.model.hidden.into()
    }

    /// Layers of the longest stage.
    pub(crate) fn stage_layers(&self) -> u32 {
        self.model.layers.div_ceil(self.degrees.pp)
    }

    fn heads(&self) -> f64 {
        self.model.heads.div_ceil(self.degrees.tp).into()
    }

    fn query_width(&self) -> f64 {
        self.heads() * f64::from(self.model.head_size)
    }

    /// Of keys and values together. With more ranks than key heads, each rank holds a copy of one.
    pub(super) fn cache_width(&self) -> f64 {
        2.0 * f64::from(self.model.kv_heads.div_ceil(self.degrees.tp))
            * f64::from(self.model.head_size)
    }

    fn mlp_width(&self, experts: f64) -> f64 {
        (experts * f64::from(self.model.ffn) + f64::from(self.model.shared_ffn)) / self.tp()
    }

    /// The width of the values between the blocks, which only sequence parallelism splits.
    pub(super) fn residual_width(&self) -> f64 {
        self.hidden() / if self.kernels.sequence_parallel { self.tp() } else { 1.0 }
    }

    fn layer_parameters(&self, experts: f64) -> f64 {
        self.hidden()
            * (2.0 * self.query_width()
                + self.cache_width()
                + self.model.mlp_matrices() * self.mlp_width(experts))
    }

    pub(super) fn whole_layer_parameters(&self) -> f64 {
        self.layer_parameters(self.model.experts.into())
    }

    pub(super) fn output_width(&self) -> f64 {
        (self.model.outputs() / self.tp()).ceil()
    }

    /// Parameters on a GPU of the first stage and of the last.
    pub(super) fn stage_parameters(&self) -> [f64; 2] {
        let layers = f64::from(self.stage_layers()) * self.whole_layer_parameters();
        let embedding = self.hidden() * f64::from(self.model.vocab) / self.tp();
        let head = self.hidden() * self.output_width();
        match (self.degrees.pp, self.model.tied_embeddings) {
            (1, true) => [layers + embedding; 2],
            (1, false) => [layers + embedding + head; 2],
            _ => [layers + embedding, layers + head],
        }
    }

    pub(super) fn traffic_s(&self, bytes: f64) -> f64 {
        bytes / (self.hardware.gpu.memory_rate * MEMORY_SHARE)
    }

    fn matmul_s(&self, flops: f64) -> f64 {
        flops / (self.hardware.gpu.peak_flops * self.hardware.gpu.matmul_share)
    }

    /// The 16-bit values that a layer writes for one token, other than attention scores.
    fn values_written(&self) -> f64 {
        // Two norms' inputs and outputs. An unfused norm adds two 32-bit intermediates.
        let norms = self.residual_width() * if self.kernels.fused_norm { 4.0 } else { 10.0 };
        let attention = 2.0 * self.query_width() + self.cache_width();
        let mlp = self.mlp_width(self.model.experts_per_token.into())
            * if self.model.gated_mlp { 4.0 } else { 2.0 };
        let routed = if self.model.experts > 1 {
            2.0 * f64::from(self.model.experts_per_token) * self.residual_width()
        } else {
            0.0
        };
        norms + attention + mlp + routed
    }

    /// Bytes that a layer keeps for its backward pass, for one token of a sequence this long.
    pub(super) fn kept_bytes(&self, sequence: f64) -> f64 {
        let scores = match self.kernels.attention {
            Attention::Flash(_) => 0.0,
            Attention::Scores { kept, .. } => kept * self.heads() * sequence,
        };
        VALUE_BYTES * self.values_written() + scores
    }

    /// One layer, for tokens that each attend to `context` others on average.
    pub(super) fn forward(&self, tokens: f64, context: f64) -> Pass {
        let (model, gpu) = (self.model, &self.hardware.gpu);
        let (experts, chosen) = (f64::from(model.experts), f64::from(model.experts_per_token));
        let visited = experts * (1.0 - (1.0 - chosen / experts).powf(tokens));
        let fp8_gain = if self.kernels.fp8 { FP8_GAIN } else { 1.0 };

        let attention_flops = 4.0 * tokens * context * self.query_width();
        let attention = match self.kernels.attention {
            Attention::Flash(speed) => {
                attention_flops / (gpu.peak_flops * gpu.attention_share * speed)
            }
            // The masked half is computed too.
            Attention::Scores { moved, .. } => {
                self.matmul_s(2.0 * attention_flops)
                    + self.traffic_s(moved * self.heads() * tokens * 2.0 * context)
            }
        };
        let norm_passes = if self.kernels.fused_norm { 0.0 } else { UNFUSED_NORM_PASSES };
        let between_blocks = self.residual_width() * (PASSES_PER_RESIDUAL + norm_passes);
        let values = self.layer_parameters(visited)
            + tokens * (PASSES_PER_VALUE * self.values_written() + between_blocks);
        let exchanged = VALUE_BYTES * tokens * self.hidden();
        Pass {
            matmuls: self.matmul_s(2.0 * tokens * self.layer_parameters(chosen)) / fp8_gain,
            attention,
            traffic: self.traffic_s(VALUE_BYTES * values) + LAYER_LATENCY_S,
            collectives: 4.0 * self.hardware.gather_s(exchanged, self.degrees.tp, 1),
        }
    }

    /// The output head and its softmax.
    pub(super) fn head_forward_s(&self, tokens: f64) -> f64 {
        let weights = self.hidden() * self.output_width();
        let logits = tokens * self.output_width() * TRAINING_LOGIT_BYTES * 2.0;
        self.matmul_s(2.0 * tokens * weights) + self.traffic_s(VALUE_BYTES * weights + logits)
    }

    /// Handing these tokens from one stage to the next; each tp rank sends a slice.
    pub(super) fn handover_s(&self, tokens: f64) -> f64 {
        let bytes = VALUE_BYTES * tokens * self.hidden() / self.tp();
        if self.degrees.pp > 1 { self.hardware.send_s(bytes, self.degrees.gpus()) } else { 0.0 }
    }

    /// Gathering or reducing the 16-bit values of so many parameters among the replicas.
    pub(super) fn replicas_gather_s(&self, parameters: f64) -> f64 {
        self.hardware.gather_s(VALUE_BYTES * parameters, self.degrees.dp, self.degrees.tp)
    }

    /// The host's time to launch one layer's forward pass. The GPU waits if it is done sooner.
    pub(super) fn launch_s(&self) -> f64 {
        LAUNCH_S + if self.degrees.tp > 1 { COLLECTIVE_LAUNCH_S } else { 0.0 }
    }
}
