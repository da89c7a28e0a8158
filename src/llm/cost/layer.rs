//! What one GPU's part of one layer, and of the output head, costs in a forward pass.

use super::shard::{ByKind, Slice};
use super::{Shard, VALUE_BYTES, roofline};
use crate::llm::model::{Attention, Layer, Mixer, Projections};
use crate::llm::{AttentionKernel, Backend, ContextStyle, Precision};

/// An RMS norm made of six PyTorch operations, four of them in 32 bits, moves 36 bytes for each
/// value and keeps 6 more, where a fused one moves 4.
const UNFUSED_NORM_BYTES: [f64; 2] = [32.0, 6.0];
/// Ring attention merges each step's output into a 32-bit sum.
const MERGE_BYTES: f64 = 10.0;

/// Seconds of one forward pass through one layer.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Pass {
    pub(super) products: f64,
    pub(super) attention: f64,
    pub(super) traffic: f64,
    pub(super) tensor_parallel: f64,
    pub(super) context_parallel: f64,
    pub(super) expert_parallel: f64,
    /// The host's time to launch it. The GPU waits if it is done sooner.
    pub(super) launch: f64,
}

impl Pass {
    pub(super) fn total(&self) -> f64 {
        self.products
            + self.attention
            + self.traffic
            + self.tensor_parallel
            + self.context_parallel
            + self.expert_parallel
    }
}

/// Values that a layer writes for one token on one GPU.
#[derive(Debug, Clone, Copy, Default)]
struct Activations {
    /// The input of each block, which its norm then writes again.
    residual: f64,
    /// Outputs of products.
    projected: f64,
    /// The part of those which MLA expands from its latents.
    expanded: f64,
    attended: f64,
    /// Outputs of activation functions.
    activated: f64,
    /// Copies of the token for its experts.
    dispatched: f64,
}

/// Bytes that a layer keeps of one token for its backward pass.
#[derive(Debug, Clone, Copy)]
pub(super) struct Kept {
    pub(super) all: f64,
    pub(super) selective: f64,
    pub(super) input: f64,
}

impl Shard<'_> {
    pub(super) fn local_heads(&self, attention: &Attention) -> f64 {
        attention.heads.div_ceil(self.parallelism.tp).into()
    }

    fn written(&self, layer: &Layer) -> Activations {
        let blocks = [layer.mixer != Mixer::None, layer.mlp > 0 || layer.experts.is_some()];
        let blocks = blocks.iter().filter(|&&is_there| is_there).count() as f64;
        let mut written = Activations {
            residual: blocks * self.hidden() * self.residual_share(),
            ..Activations::default()
        };
        match &layer.mixer {
            Mixer::None => {}
            Mixer::Attention(attention) => {
                let (heads, key) = (self.local_heads(attention), f64::from(attention.key_size));
                let entry = attention.entry_width(self.parallelism.tp);
                written.attended = heads * f64::from(attention.value_size);
                written.expanded = match attention.projections {
                    Projections::Grouped { .. } => 0.0,
                    Projections::Latent { .. } => 2.0 * heads * key + written.attended,
                    Projections::SharedEntry { .. } => heads * key,
                };
                written.projected = entry + written.expanded.max(heads * key);
                if let Projections::Grouped { output_gate: true, .. } = attention.projections {
                    written.projected += 2.0 * written.attended;
                }
            }
            Mixer::Recurrent(recurrent) => {
                // The input and its gate, the convolved input, the scan's output and its norm.
                let inner = recurrent.inner_width() / self.tp();
                let keys = 2.0 * f64::from(recurrent.groups * recurrent.state_size) / self.tp();
                (written.projected, written.attended) = (2.0 * inner + keys, inner);
                written.activated = 2.0 * inner + keys;
            }
        }
        let mut inner = f64::from(layer.mlp) / self.tp();
        if let Some(experts) = layer.experts {
            let copies = f64::from(experts.chosen) / self.tp() * self.imbalance();
            let slicers = f64::from(self.parallelism.expert_gpus() / self.parallelism.ep);
            inner += copies * f64::from(experts.width);
            written.dispatched = copies * slicers * experts.input_width(self.model.hidden);
        }
        written.projected += layer.up_matrices() * inner;
        written.activated += inner;
        written
    }

    fn imbalance(&self) -> f64 {
        if self.parallelism.ep > 1 { self.software.imbalance } else { 1.0 }
    }

    /// For each kind of layer, in sequences of this length.
    pub(super) fn kept(&self, length: f64) -> ByKind<Kept> {
        let software = &self.software;
        // Megatron keeps a product's input in the product's own type.
        let input_bytes = match software.backend {
            Backend::Megatron => software.precision.bytes(),
            _ => VALUE_BYTES,
        };
        let kept = |layer: &Layer| {
            let Activations { residual, projected, expanded, attended, activated, dispatched } =
                self.written(layer);
            let scores = match (software.attention, &layer.mixer) {
                (AttentionKernel::Scores { kept, .. }, Mixer::Attention(attention)) => {
                    kept * self.local_heads(attention) * length
                }
                _ => 0.0,
            };
            let norms = if software.fused_norm { 0.0 } else { UNFUSED_NORM_BYTES[1] * residual };
            let input = VALUE_BYTES * self.hidden() * self.residual_share();
            let all = VALUE_BYTES * (residual + projected + attended)
                + input_bytes * (residual + activated + dispatched);
            let selective = match software.backend {
                Backend::Megatron => {
                    // It can rerun the activation function of experts, but not of a dense MLP.
                    let rerun = residual + if layer.experts.is_some() { activated } else { 0.0 };
                    all - input_bytes * rerun - VALUE_BYTES * expanded
                }
                _ => VALUE_BYTES * (residual + projected / 2.0 + attended + dispatched),
            };
            let factor = software.trainer.kept;
            Kept { all: factor * all + norms + scores, selective: factor * selective, input }
        };
        self.model.kinds.iter().map(kept).collect()
    }

    /// The FLOP/s of a trainer's products.
    fn training_rate(&self, precision: Precision) -> f64 {
        let constants = self.software.constants;
        self.product_rate(precision)
            * self.hardware.gpu.sustained(constants, precision)
            * self.software.trainer.products
            * match precision {
                Precision::Bf16 => 1.0,
                Precision::Fp8 => constants.fp8_speed,
                Precision::Mxfp8 => constants.mxfp8_speed,
                Precision::Nvfp4 => constants.fp4_speed,
            }
    }

    /// For each kind of layer. `tokens` are this GPU's, in sequences of this length.
    pub(super) fn forward(&self, tokens: f64, length: f64, style: ContextStyle) -> ByKind<Pass> {
        let kinds = self.model.kinds.iter().zip(&self.slices);
        kinds
            .map(|(layer, slice)| self.layer_forward(layer, slice, tokens, length, style))
            .collect()
    }

    fn layer_forward(
        &self,
        layer: &Layer,
        slice: &Slice,
        tokens: f64,
        length: f64,
        style: ContextStyle,
    ) -> Pass {
        let (software, kernels) = (&self.software, self.hardware.gpu.kernels);
        let (constants, trainer, precision) =
            (software.constants, &software.trainer, software.precision);
        let (written, rate) = (self.written(layer), self.training_rate(precision));
        let blocks = written.residual / (self.hidden() * self.residual_share());

        let moved = precision.bytes() * (slice.weights + tokens * slice.inputs)
            + VALUE_BYTES * tokens * slice.outputs;
        let inner = written.projected + written.attended + written.activated;
        let mut values = trainer.passes * (inner + constants.residual_passes * written.residual)
            + constants.routing_passes * written.dispatched;
        if precision != Precision::Bf16 {
            values += constants.cast_passes * (slice.inputs + slice.outputs + written.dispatched);
        }
        if software.lora_rank > 0 {
            values += constants.adapter_passes * (slice.inputs + slice.outputs);
        }
        let norms =
            if software.fused_norm { 0.0 } else { UNFUSED_NORM_BYTES[0] * written.residual };
        let gather =
            self.links.gather_s(VALUE_BYTES * tokens * self.hidden(), self.parallelism.tp, 1);
        let collectives =
            f64::from(u8::from(self.parallelism.tp > 1) + u8::from(self.parallelism.cp > 1));
        let mut pass = Pass {
            products: roofline(2.0 * tokens * slice.multiplied / rate, self.traffic_s(moved))
                + slice.products * kernels.kernel_s,
            traffic: self.traffic_s(tokens * (VALUE_BYTES * values + norms)),
            tensor_parallel: 2.0 * blocks * gather * trainer.tp_exposed,
            launch: blocks / 2.0 * (trainer.launch_s + collectives * trainer.collective_launch_s),
            ..Pass::default()
        };
        self.add_mixer(&mut pass, layer, &written, tokens, length, style);

        if let Some(experts) = layer.experts {
            let (hidden, parallelism) = (self.model.hidden, self.parallelism);
            let sent = tokens / self.tp();
            let copies = sent * f64::from(experts.chosen) * self.imbalance();
            let group_tokens = sent * f64::from(parallelism.expert_gpus());
            let visited = Self::visited(experts.chosen, experts.count, group_tokens);
            let inner = (layer.up_matrices() + 1.0) * copies * f64::from(experts.width);
            let moved = precision.bytes() * visited * slice.expert_weights
                + VALUE_BYTES * (inner + 2.0 * tokens * written.dispatched);
            let flops = 2.0 * copies * layer.expert_parameters(hidden);
            let rate = rate * self.expert_speed() * constants.expert_speed;
            pass.products += roofline(flops / rate, self.traffic_s(moved)) + kernels.routing_s;
            pass.launch += trainer.routing_launch_s;

            let bytes = VALUE_BYTES * sent * experts.input_width(hidden) * self.imbalance();
            let stride = parallelism.expert_gpus() / parallelism.ep;
            let one_way = match software.merges_copies {
                true => self.links.all_to_all_s(bytes, experts.chosen, parallelism.ep, stride),
                false => self.links.all_to_all_s(
                    bytes * f64::from(experts.chosen),
                    1,
                    parallelism.ep,
                    stride,
                ),
            };
            pass.expert_parallel = 2.0 * one_way * trainer.ep_exposed;
            // With whole experts and no shared one, the block has nothing to gather among tp ranks.
            if stride == 1 && layer.mlp == 0 {
                pass.tensor_parallel *= (blocks - 1.0) / blocks;
            }
        }
        pass
    }

    fn add_mixer(
        &self,
        pass: &mut Pass,
        layer: &Layer,
        written: &Activations,
        tokens: f64,
        length: f64,
        style: ContextStyle,
    ) {
        let (software, gpu) = (&self.software, &self.hardware.gpu);
        let (tp, cp) = (self.parallelism.tp, self.parallelism.cp);
        let exchange =
            |width: f64| self.links.all_to_all_s(VALUE_BYTES * tokens * width, 1, cp, tp);
        let attention = match &layer.mixer {
            Mixer::None => return,
            Mixer::Attention(attention) => attention,
            Mixer::Recurrent(recurrent) => {
                let rate = self.peak_flops() * software.constants.scan_share;
                pass.attention = tokens * recurrent.flops() / self.tp() / rate;
                // A scan cannot go round a ring, so it is always split by heads.
                pass.context_parallel = 4.0 * exchange(written.attended);
                return;
            }
        };
        let heads = self.local_heads(attention);
        let flops = tokens * attention.flops(length) * heads / f64::from(attention.heads);
        pass.attention = match software.attention {
            // The masked half is computed too.
            AttentionKernel::Scores { moved, .. } => {
                2.0 * flops / self.training_rate(Precision::Bf16)
                    + self.traffic_s(moved * heads * tokens * length)
            }
            _ => {
                flops / (self.peak_flops() * gpu.kernels.attention * software.attention_speed(gpu))
            }
        };
        if cp == 1 {
            return;
        }
        let keys = match attention.projections {
            Projections::Latent { .. } => {
                heads * f64::from(attention.key_size + attention.value_size)
            }
            _ => attention.entry_width(tp),
        };
        pass.context_parallel = match style {
            ContextStyle::Ulysses => 2.0 * exchange(written.attended + keys / 2.0),
            ContextStyle::Ring => {
                let steps = f64::from(cp - 1);
                let sending = steps * self.links.send_s(VALUE_BYTES * tokens * keys, tp * cp);
                let merging = steps * self.traffic_s(MERGE_BYTES * tokens * written.attended);
                hidden_under(sending, pass.attention, software.constants.ring_exposed) + merging
            }
        };
    }

    /// The output head and its softmax.
    pub(super) fn head_forward_s(&self, tokens: f64) -> f64 {
        let weights = self.hidden() * self.output_width();
        let flops = 2.0 * tokens * weights;
        let logits = tokens * self.output_width() * self.software.trainer.logit_traffic;
        roofline(flops / self.training_rate(Precision::Bf16), self.traffic_s(VALUE_BYTES * weights))
            + self.traffic_s(logits)
    }

    /// Handing these tokens from one stage to the next; each tp rank sends a slice.
    pub(super) fn handover_s(&self, tokens: f64) -> f64 {
        let bytes = VALUE_BYTES * tokens * self.hidden() / self.tp();
        if self.parallelism.pp > 1 {
            self.links.send_s(bytes, self.parallelism.gpus())
        } else {
            0.0
        }
    }
}

/// The delay from a transfer that overlaps some work: its excess, and a share of the rest.
pub(super) fn hidden_under(transfer_s: f64, work_s: f64, exposed: f64) -> f64 {
    (transfer_s - work_s).max(0.0) + exposed * transfer_s.min(work_s)
}
