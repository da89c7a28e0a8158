//! One optimizer step, with a one-forward-one-backward pipeline; and one forward pass.

use super::layer::{Kept, Pass, hidden_under};
use super::shard::{ByKind, Stage};
use super::{Breakdown, Cost, Part, Shard, VALUE_BYTES};
use crate::llm::{Backend, Precision, Recompute, Setup};

/// Adam keeps a 32-bit copy of each weight, and two 32-bit moments.
const OPTIMIZER_BYTES: f64 = 12.0;
/// Parameters that a GPU's share of the host's cores updates in a second. It is not fitted.
const CPU_ADAM_RATE: f64 = 0.5e9;
/// A logit is held in 16 bits, and in 32 for the softmax.
const FORWARD_LOGIT_BYTES: f64 = 6.0;

/// One replica's work for a step.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Load {
    /// The tokens of a micro-batch, on average and at most.
    pub(crate) tokens: f64,
    pub(crate) peak_tokens: f64,
    pub(crate) micro_batches: f64,
    /// The length of the sequence in which the average token lies, and of the longest.
    pub(crate) length: f64,
    pub(crate) longest: f64,
}

impl Load {
    /// Sequences of one length.
    pub(crate) fn even(length: u32, micro_batch: u32, micro_batches: u32) -> Self {
        let (length, micro_batches) = (f64::from(length), micro_batches.into());
        let tokens = length * f64::from(micro_batch);
        Self { tokens, peak_tokens: tokens, micro_batches, length, longest: length }
    }
}

/// The GPU's time under a host that launches its kernels: a little over the larger of the two.
fn with_launches(busy_s: f64, launches_s: f64) -> f64 {
    (busy_s.powi(4) + launches_s.powi(4)).sqrt().sqrt()
}

impl Shard<'_> {
    pub(crate) fn training(&self, setup: &Setup, load: &Load) -> Cost {
        Cost { time: self.training_time(setup, load), ..self.training_memory(setup, load) }
    }

    pub(crate) fn training_time(&self, setup: &Setup, load: &Load) -> Breakdown {
        self.step_time(setup, load, true)
    }

    /// Log-probabilities, values or rewards. ZeRO's stage 3 splits the weights among the replicas.
    pub(crate) fn inference(&self, setup: &Setup, load: &Load) -> Cost {
        let tokens = load.peak_tokens / f64::from(self.parallelism.cp);
        let layer = self.kept(load.longest).iter().map(|kept| kept.all).fold(0.0, f64::max);
        let held = |stage: &Stage| VALUE_BYTES * self.split(setup, 3, stage.parameters(), stage);
        let state_bytes = self.stages.iter().map(held).fold(0.0, f64::max).floor();
        let mut memory = Breakdown::default();
        memory
            .add(Part::Weights, state_bytes)
            .add(Part::Activations, tokens * layer)
            .add(Part::Logits, tokens * self.output_width() * FORWARD_LOGIT_BYTES)
            .add(Part::GatheredWeights, 2.0 * VALUE_BYTES * self.gathered_layer(setup));
        let time = self.step_time(setup, load, false);
        Cost { time, memory: memory.rounded(), state_bytes, host_bytes: 0.0 }
    }

    /// The replicas among which ZeRO splits the dense parameters, and the experts.
    fn sharers(&self, setup: &Setup) -> [u32; 2] {
        let gpus = setup.shard_gpus * self.parallelism.tp;
        [setup.shard_gpus, (gpus / self.parallelism.expert_gpus()).max(1)]
    }

    /// A GPU's part of a stage's parameters, or of its adapters, if ZeRO splits from stage `from` on.
    fn split(&self, setup: &Setup, from: u8, parameters: f64, stage: &Stage) -> f64 {
        if setup.zero_stage < from {
            return parameters;
        }
        let [dense, sparse] = self.sharers(setup).map(f64::from);
        let experts = if parameters == stage.parameters() { stage.expert_weights } else { 0.0 };
        (parameters - experts) / dense + experts / sparse
    }

    fn trained(&self, stage: &Stage) -> f64 {
        if self.software.lora_rank > 0 { stage.adapters } else { stage.parameters() }
    }

    /// The parameters of the largest layer that ZeRO-3 has to gather.
    fn gathered_layer(&self, setup: &Setup) -> f64 {
        let [dense, sparse] = self.sharers(setup).map(|gpus| f64::from(u8::from(gpus > 1)));
        let layers = self.slices.iter().map(|it| dense * it.weights + sparse * it.expert_weights);
        if setup.zero_stage == 3 { layers.fold(0.0, f64::max) } else { 0.0 }
    }

    /// Gathering or reducing so many of a stage's parameters among the replicas that split them.
    fn replicas_s(&self, setup: &Setup, stage: &Stage, parameters: f64, bytes: f64) -> f64 {
        let [dense, sparse] = self.sharers(setup);
        let experts = if parameters == stage.parameters() { stage.expert_weights } else { 0.0 };
        self.links.gather_s(bytes * (parameters - experts), dense, self.parallelism.tp)
            + self.links.gather_s(bytes * experts, sparse, self.parallelism.expert_gpus())
    }

    /// What one micro-batch takes in each kind of layer, with the backward pass if it `trains`.
    fn layer_times(&self, setup: &Setup, load: &Load, trains: bool) -> ByKind<(Pass, f64)> {
        let (software, trainer) = (&self.software, &self.software.trainer);
        let tokens = load.tokens / f64::from(self.parallelism.cp);
        let passes = self.forward(tokens, load.length, setup.cp_style);
        let both_ways = |(forward, slice): (&Pass, &super::shard::Slice)| {
            if !trains {
                return (*forward, 0.0);
            }
            let again = match (setup.recompute, software.backend) {
                (Recompute::Selective, Backend::Megatron) => 0.3 * forward.traffic,
                (Recompute::Selective, _) => forward.traffic + 0.4 * forward.products,
                (whole, _) => whole.share() * forward.total(),
            };
            // Backward does each product twice, but once for frozen weights; attention rebuilds
            // its scores.
            let is_frozen = software.lora_rank > 0;
            let updated = if is_frozen { 0.0 } else { slice.weights + slice.expert_weights };
            let pass = Pass {
                products: forward.products * if is_frozen { 2.0 } else { 3.0 },
                attention: 3.5 * forward.attention,
                traffic: 3.0 * forward.traffic
                    + self.traffic_s(trainer.accumulation_bytes * updated),
                tensor_parallel: 2.0 * forward.tensor_parallel,
                context_parallel: 2.5 * forward.context_parallel,
                expert_parallel: 2.0 * forward.expert_parallel,
                launch: (3.0 + setup.recompute.share()) * forward.launch,
            };
            (pass, again)
        };
        passes.iter().zip(&self.slices).map(both_ways).collect()
    }

    fn step_time(&self, setup: &Setup, load: &Load, trains: bool) -> Breakdown {
        let (software, trainer) = (&self.software, &self.software.trainer);
        let layers = self.layer_times(setup, load, trains);
        let tokens = load.tokens / f64::from(self.parallelism.cp);
        let (head_passes, directions, pieces) = match (trains, software.lora_rank) {
            (false, _) => (1.0, 1.0, 1.0),
            (true, 0) => (3.0, 2.0, f64::from(setup.virtual_stages)),
            (true, _) => (2.0, 2.0, f64::from(setup.virtual_stages)),
        };
        let head = head_passes * self.head_forward_s(tokens);
        // An interleaved stage has another piece to work on while it sends.
        let exposed = if pieces > 1.0 { software.constants.interleaved_exposed } else { 1.0 };
        let handover = match self.parallelism.pp {
            1 => 0.0,
            _ => directions * pieces * (exposed * self.handover_s(tokens) + trainer.handover_s),
        };
        let busy = |stage: &Stage| stage.sum(&layers, |(pass, again)| pass.total() + again);
        let running =
            |stage: &Stage| with_launches(busy(stage), stage.sum(&layers, |it| it.0.launch));
        let (mut slowest, mut slowest_s, mut all_s) = (&self.stages[0], 0.0, 0.0);
        for stage in &self.stages {
            let seconds = running(stage) + stage.heads * head + handover;
            all_s += seconds;
            if seconds > slowest_s {
                (slowest, slowest_s) = (stage, seconds);
            }
        }

        let heaviest = self.stages.iter().max_by(|a, b| a.parameters().total_cmp(&b.parameters()));
        let heaviest = heaviest.unwrap_or(slowest);
        let [each_micro_batch, each_step] = self.replica_transfers(setup, heaviest, trains);
        let part = |figure: fn(&(Pass, f64)) -> f64| slowest.sum(&layers, figure);
        let mut time = Breakdown::default();
        time.add(Part::Compute, part(|it| it.0.products))
            .add(Part::Attention, part(|it| it.0.attention))
            .add(Part::MemoryTraffic, part(|it| it.0.traffic))
            .add(Part::TensorParallel, part(|it| it.0.tensor_parallel))
            .add(Part::ContextParallel, part(|it| it.0.context_parallel))
            .add(Part::ExpertParallel, part(|it| it.0.expert_parallel))
            .add(Part::Recomputation, part(|it| it.1))
            .add(Part::Logits, slowest.heads * head)
            .add(Part::Launches, (running(slowest) - busy(slowest)).max(0.0))
            .add(Part::PipelineTransfers, handover)
            .add(Part::DataParallel, hidden_under(each_micro_batch, slowest_s, trainer.dp_exposed));
        time = time.times(load.micro_batches);
        // Interleaving shortens the bubble only while there are micro-batches to fill the stages.
        let filled = pieces.min((pieces * load.micro_batches / self.stages.len() as f64).max(1.0));
        time.add(Part::PipelineBubble, (all_s - slowest_s) / filled);
        let last_micro_batch = trainer.step_overlap * slowest_s;
        time.add(Part::DataParallel, hidden_under(each_step, last_micro_batch, trainer.dp_exposed));
        if trains {
            time.add(Part::Optimizer, self.optimizer_s(setup) + trainer.step_s);
        }
        time
    }

    /// The transfers among replicas for each micro-batch, and for each step.
    fn replica_transfers(&self, setup: &Setup, stage: &Stage, trains: bool) -> [f64; 2] {
        let software = &self.software;
        let is_narrow = software.precision != Precision::Bf16 && !software.backend.is_plain();
        let weight_bytes = if is_narrow { 1.0 } else { VALUE_BYTES };
        let gather_all = self.replicas_s(setup, stage, stage.parameters(), weight_bytes);
        if !trains {
            return [if setup.zero_stage == 3 { gather_all } else { 0.0 }, 0.0];
        }
        let trained = self.trained(stage);
        let gather = self.replicas_s(setup, stage, trained, weight_bytes);
        let reduce = self.replicas_s(setup, stage, trained, software.reduced_bytes);
        // Hybrid sharding also sums each shard among the groups.
        let groups = self.parallelism.dp * self.parallelism.cp / setup.shard_gpus;
        let shard = software.reduced_bytes * self.split(setup, 0, trained, stage);
        let among =
            2.0 * self.links.gather_s(shard, groups, setup.shard_gpus * self.parallelism.tp);
        // In a pipeline, FSDP keeps a stage gathered through the step.
        match (setup.zero_stage, self.parallelism.pp) {
            (0, _) => [0.0, 2.0 * reduce + among],
            (2, 1) => [reduce, gather + among],
            (3, 1) => [2.0 * gather_all + reduce, among],
            (3, _) => [0.0, gather_all + reduce + among],
            _ => [0.0, gather + reduce + among],
        }
    }

    fn optimizer_s(&self, setup: &Setup) -> f64 {
        let updated = self.stages.iter().map(|it| self.split(setup, 1, self.trained(it), it));
        let updated = updated.fold(0.0, f64::max);
        let outside = self.software.backend.gradient_bytes() + VALUE_BYTES;
        match setup.optimizer_on_cpu {
            true => updated * (outside / self.hardware.gpu.host_link + 1.0 / CPU_ADAM_RATE),
            false => self.traffic_s(updated * 2.0 * (OPTIMIZER_BYTES + outside)),
        }
    }

    /// The memory of the fullest stage, with no time.
    pub(crate) fn training_memory(&self, setup: &Setup, load: &Load) -> Cost {
        let kept = self.kept(load.longest);
        let (mut cost, mut fullest) = (Cost::default(), [0.0; 7]);
        for (index, stage) in self.stages.iter().enumerate() {
            let optimizer = OPTIMIZER_BYTES * self.split(setup, 1, self.trained(stage), stage);
            let parts = self.stage_memory(setup, load, &kept, index, optimizer);
            if parts.iter().sum::<f64>() > fullest.iter().sum() {
                fullest = parts;
            }
            cost.state_bytes = cost.state_bytes.max(parts[..3].iter().sum::<f64>().floor());
            cost.host_bytes = cost.host_bytes.max(optimizer - parts[2]);
        }
        use Part::{Activations, GatheredWeights, Gradients, Logits, Optimizer, Overhead, Weights};
        let names = [Weights, Gradients, Optimizer, Activations, Logits, GatheredWeights, Overhead];
        for (part, bytes) in names.into_iter().zip(fullest) {
            cost.memory.add(part, bytes.floor());
        }
        cost.state_bytes = cost.state_bytes.min(cost.memory.total());
        cost
    }

    fn stage_memory(
        &self,
        setup: &Setup,
        load: &Load,
        kept: &[Kept],
        index: usize,
        optimizer: f64,
    ) -> [f64; 7] {
        let (stage, trainer) = (&self.stages[index], &self.software.trainer);
        let (parameters, trained) = (stage.parameters(), self.trained(stage));
        let tokens = load.peak_tokens / f64::from(self.parallelism.cp);
        let (stages, pieces) = (self.stages.len() as f64, f64::from(setup.virtual_stages));
        let later = stages - 1.0 - index as f64;
        // Interleaving starts further pieces before the first comes back.
        let started = match setup.virtual_stages {
            1 => later + 1.0,
            _ => (2.0 * later + (pieces - 1.0) * stages + 1.0) / pieces,
        };
        let share = setup.recompute.share();
        let held = stage.sum(kept, |kept| match setup.recompute {
            Recompute::Selective => kept.selective,
            _ => share * kept.input + (1.0 - share) * kept.all,
        });
        // The layer whose backward pass is running has its gradients, and may be kept twice.
        let present = kept.iter().zip(&stage.layers).filter(|(_, count)| **count > 0.0);
        let layer = present.map(|(kept, _)| kept.all).fold(0.0, f64::max);
        let running = layer * if setup.recompute == Recompute::None { 0.5 } else { 1.5 };
        let is_gathered = self.parallelism.tp > 1 && !self.software.sequence_parallel;
        let whole =
            if is_gathered { self.model.outputs() * trainer.gathered_logit_bytes } else { 0.0 };
        let logits = stage.heads * (self.output_width() * trainer.logit_bytes + whole);

        // ZeRO-3 holds the layer in use and the next, each with its gradient; in a pipeline, the
        // whole stage with 32-bit gradients.
        let gathered = match (self.gathered_layer(setup), self.parallelism.pp) {
            (layer, 1) | (layer @ 0.0, _) => 4.0 * VALUE_BYTES * layer,
            _ => {
                let own = if self.sharers(setup)[1] == 1 { stage.expert_weights } else { 0.0 };
                VALUE_BYTES * (parameters - own) + 4.0 * (trained - own).max(0.0)
            }
        };
        let gradients = self.split(setup, 2, trained, stage);
        let held_whole =
            if setup.zero_stage < 2 || self.parallelism.pp > 1 { trained } else { 0.0 };
        let optimizer = if setup.optimizer_on_cpu { 0.0 } else { optimizer };
        [
            VALUE_BYTES * self.split(setup, 3, parameters, stage),
            self.software.backend.gradient_bytes() * gradients,
            optimizer,
            tokens * (started.min(load.micro_batches) * held + running),
            tokens * logits,
            gathered,
            trainer.buffer_bytes * held_whole + trainer.update_bytes * optimizer / OPTIMIZER_BYTES,
        ]
    }
}
