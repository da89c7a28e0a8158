//! One optimizer step, with a one-forward-one-backward pipeline.

use super::constants::{ACCUMULATION_BYTES, FRAGMENTATION, HANDOVER_S, OVERLAP_LOSS, STEP_S};
use super::hardware::RUNTIME_BYTES;
use super::layer::{Pass, TRAINING_LOGIT_BYTES, VALUE_BYTES};
use super::{Breakdown, Cost, Recompute, Shard};

/// Adam keeps a 32-bit copy of each weight, and two 32-bit moments.
const OPTIMIZER_BYTES: f64 = 12.0;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Training<'a> {
    pub(crate) shard: Shard<'a>,
    pub(crate) sequence: f64,
    /// Sequences in a micro-batch, and micro-batches that each replica runs in a step.
    pub(crate) micro_batch: f64,
    pub(crate) micro_batches: f64,
    pub(crate) zero_stage: u8,
    /// How many pieces of the model each stage holds; above 1, the pipeline is interleaved.
    pub(crate) virtual_stages: f64,
    pub(crate) recompute: Recompute,
    /// Whether the last stage has fewer layers, to make up for its output head.
    pub(crate) balances_head: bool,
}

impl Training<'_> {
    pub(crate) fn cost(&self) -> Cost {
        Cost { time: self.time(), ..self.fullest_stage() }
    }

    pub(crate) fn memory_bytes(&self) -> f64 {
        self.fullest_stage().memory_bytes()
    }

    fn fullest_stage(&self) -> Cost {
        let [first, last] = [0, 1].map(|stage| self.memory(stage));
        if first.memory_bytes() >= last.memory_bytes() { first } else { last }
    }

    fn tokens(&self) -> f64 {
        self.micro_batch * self.sequence
    }

    /// The replicas among which ZeRO splits what it splits from `stage` on.
    fn sharers(&self, stage: u8) -> f64 {
        if self.zero_stage >= stage { self.shard.degrees.dp.into() } else { 1.0 }
    }

    fn time(&self) -> Breakdown {
        let shard = &self.shard;
        let (layers, stages) = (f64::from(shard.stage_layers()), f64::from(shard.degrees.pp));
        let forward = shard.forward(self.tokens(), self.sequence / 2.0);
        // The backward pass does each product twice, and flash attention rebuilds its scores.
        let both_ways = Pass {
            matmuls: 3.0 * forward.matmuls,
            attention: 3.5 * forward.attention,
            traffic: 3.0 * forward.traffic
                + shard.traffic_s(ACCUMULATION_BYTES * shard.whole_layer_parameters()),
            collectives: 2.0 * forward.collectives,
        };
        let busy = layers * both_ways.total() + self.recompute.layers * forward.total();
        let launches = (3.0 * layers + self.recompute.layers) * shard.launch_s();
        let whole_head = 3.0 * shard.head_forward_s(self.tokens());
        // What the head adds to the slowest stage.
        let head = if self.balances_head {
            let of_layers = busy.max(launches);
            let all = of_layers * f64::from(shard.model.layers) / layers + whole_head;
            ((all / stages).max(whole_head) - of_layers).max(0.0)
        } else {
            whole_head
        };

        // ZeRO-3 gathers weights for both passes, and from ZeRO-2 on, gradients are reduced at once.
        let [first, last] = shard.stage_parameters();
        let parameters = first.max(last);
        let gather = shard.replicas_gather_s(parameters);
        let (each_micro_batch, each_step) = match self.zero_stage {
            0 | 1 => (0.0, 2.0 * gather),
            2 => (gather, gather),
            _ => (3.0 * gather, 0.0),
        };
        let exposed = |transfer: f64, work: f64| {
            (transfer - work).max(0.0) + OVERLAP_LOSS * transfer.min(work)
        };
        let micro_batch = Breakdown::default()
            .plus(&both_ways.parts(), layers)
            .with("recomputation", self.recompute.layers * forward.total())
            .with("logits", head)
            .with("launches", (launches - busy).max(0.0))
            .with(
                "pipeline_transfers",
                2.0 * self.virtual_stages
                    * (shard.handover_s(self.tokens())
                        + if stages > 1.0 { HANDOVER_S } else { 0.0 }),
            )
            .with("data_parallel", exposed(each_micro_batch, busy));

        let bubble = (stages - 1.0) * (micro_batch.total() - head) / self.virtual_stages
            + (whole_head - head);
        let updated = parameters / self.sharers(1);
        Breakdown::default()
            .plus(&micro_batch, self.micro_batches)
            .with("pipeline_bubble", bubble)
            .with("data_parallel", each_step)
            .with(
                "optimizer",
                shard.traffic_s(updated * 2.0 * (OPTIMIZER_BYTES + 2.0 * VALUE_BYTES)) + STEP_S,
            )
    }

    /// The memory of the first stage (0) or the last (1), with no time.
    fn memory(&self, stage: usize) -> Cost {
        let shard = &self.shard;
        let parameters = shard.stage_parameters()[stage];
        let state = Breakdown::default()
            .with("weights", VALUE_BYTES * parameters / self.sharers(3))
            .with("gradients", VALUE_BYTES * parameters / self.sharers(2))
            .with("optimizer", OPTIMIZER_BYTES * parameters / self.sharers(1));

        let stages = f64::from(shard.degrees.pp);
        let started = if stage == 0 { stages } else { 1.0 };
        // Interleaving starts further pieces before the first comes back.
        let interleaved =
            if self.virtual_stages > 1.0 { (stages - 1.0) / self.virtual_stages } else { 0.0 };
        let in_flight = (started + interleaved).min(self.micro_batches);
        let activations =
            self.tokens() * (in_flight * self.recompute.held + self.recompute.transient);
        let logits = if stage == 1 {
            self.tokens() * shard.output_width() * TRAINING_LOGIT_BYTES
        } else {
            0.0
        };
        // The layer in use and the next, each with its gradient.
        let gathered = if self.sharers(3) > 1.0 {
            4.0 * VALUE_BYTES * shard.whole_layer_parameters()
        } else {
            0.0
        };
        let working = Breakdown::default()
            .with("activations", activations)
            .with("logits", logits)
            .with("gathered_weights", gathered)
            .with("overhead", RUNTIME_BYTES + FRAGMENTATION * (activations + logits));
        Cost { time: Breakdown::default(), state, working }
    }
}
