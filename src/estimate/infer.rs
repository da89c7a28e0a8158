//! One forward pass over a batch, for log-probabilities, values or rewards.

use super::hardware::RUNTIME_BYTES;
use super::layer::VALUE_BYTES;
use super::{Breakdown, Cost, Shard};

/// A logit is held in 16 bits, and in 32 for the softmax.
const LOGIT_BYTES: f64 = 6.0;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Inference<'a> {
    pub(crate) shard: Shard<'a>,
    pub(crate) sequence: f64,
    /// Sequences in a micro-batch, and micro-batches that each replica runs.
    pub(crate) micro_batch: f64,
    pub(crate) micro_batches: f64,
    /// Whether the replicas split the weights, as in ZeRO-3.
    pub(crate) splits_weights: bool,
}

impl Inference<'_> {
    pub(crate) fn cost(&self) -> Cost {
        let shard = &self.shard;
        let (layers, tokens) = (f64::from(shard.stage_layers()), self.micro_batch * self.sequence);
        let [first, last] = shard.stage_parameters();
        let parameters = first.max(last);
        let forward = shard.forward(tokens, self.sequence / 2.0);
        let head = shard.head_forward_s(tokens);
        let gather = if self.splits_weights { shard.replicas_gather_s(parameters) } else { 0.0 };
        let micro_batch = Breakdown::default()
            .plus(&forward.parts(), layers)
            .with("logits", head)
            .with("launches", layers * (shard.launch_s() - forward.total()).max(0.0))
            .with("pipeline_transfers", shard.handover_s(tokens))
            .with("data_parallel", (gather - layers * forward.total()).max(0.0));
        let bubble = f64::from(shard.degrees.pp - 1) * (micro_batch.total() - head);

        let (sharers, gathered) = match self.splits_weights {
            true => (shard.degrees.dp.into(), 2.0 * VALUE_BYTES * shard.whole_layer_parameters()),
            false => (1.0, 0.0),
        };
        Cost {
            time: Breakdown::default()
                .plus(&micro_batch, self.micro_batches)
                .with("pipeline_bubble", bubble),
            state: Breakdown::default().with("weights", VALUE_BYTES * parameters / sharers),
            working: Breakdown::default()
                .with("activations", tokens * shard.kept_bytes(self.sequence))
                .with("logits", tokens * shard.output_width() * LOGIT_BYTES)
                .with("gathered_weights", gathered)
                .with("overhead", RUNTIME_BYTES),
        }
    }
}
