//! Prefill and decoding with continuous batching: the batch drains as its responses end, and
//! takes turns wherever its cache would not fit.

use super::shard::Stage;
use super::{Breakdown, Cost, Part, Shard, VALUE_BYTES, roofline};
use crate::llm::lengths::Stretch;
use crate::llm::model::{Layer, Mixer, Projections};
use crate::llm::{ContextStyle, Engine, Lengths, Precision};

/// Engines prefill about this many tokens at a time.
const PREFILL_TOKENS: f64 = 8192.0;
/// The state of linear attention and Mamba is 32-bit.
const STATE_BYTES: f64 = 4.0;
/// A decoded logit is written, scaled and sampled in 32 bits.
const SAMPLING_BYTES: f64 = 16.0;

/// When a batch is done.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Drain {
    /// When its longest response ends. The others leave the batch as they do.
    Continuous,
    /// Likewise, but every response keeps its place until then.
    Static,
    /// Never: new prompts take the place of finished ones, and no step waits for the longest.
    Partial,
}

/// What all replicas are asked for.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Requests<'a> {
    pub(crate) sequences: f64,
    /// So many share a prompt, and its cache.
    pub(crate) samples_per_prompt: f64,
    pub(crate) prompt_tokens: f64,
    pub(crate) max_prompt_tokens: f64,
    pub(crate) responses: &'a Lengths,
    pub(crate) drain: Drain,
    /// Batches in flight at once. The cost is that of one.
    pub(crate) batches: f64,
    /// What each response spends waiting for tools or rewards.
    pub(crate) wait_s: f64,
}

/// Some decoding steps on the slowest replica.
#[derive(Debug, Clone, Copy)]
struct DecodeSteps {
    /// The steps, times the chance that any response lasts this long.
    steps: f64,
    position: f64,
    active: f64,
    /// The cache of all that are active.
    bytes: f64,
}

pub(crate) struct Generation<'a> {
    shard: &'a Shard<'a>,
    engine: Engine,
    requests: Requests<'a>,
    /// The stage that holds the most.
    stage: &'a Stage,
    /// Sequences in flight on one replica.
    sequences: f64,
    spans: Vec<DecodeSteps>,
    /// The cache that lets every response run at once.
    pub(crate) full_cache_bytes: f64,
}

impl<'a> Generation<'a> {
    pub(crate) fn new(shard: &'a Shard<'a>, engine: Engine, requests: Requests<'a>) -> Self {
        let replicas = f64::from(shard.parallelism.dp);
        let all = requests.sequences * requests.batches;
        let fullest = shard.stages.iter().max_by(|a, b| a.parameters().total_cmp(&b.parameters()));
        let mut generation = Self {
            shard,
            engine,
            requests,
            stage: fullest.unwrap_or(&shard.stages[0]),
            sequences: (all / replicas).ceil(),
            spans: Vec::new(),
            full_cache_bytes: 0.0,
        };
        let (sequences, responses) = (generation.sequences, requests.responses);
        if requests.drain == Drain::Partial {
            // A long response is in flight for longer, so it is met more often.
            let position = responses.expect(|length| length * length) / (2.0 * responses.mean);
            let bytes = generation.batch_bytes(sequences, position);
            generation.spans.push(DecodeSteps {
                steps: responses.mean,
                position,
                active: sequences,
                bytes,
            });
            generation.full_cache_bytes = bytes;
        } else {
            // The slowest of the replicas lies about this many deviations above their mean.
            let deviations = libm::log(replicas).sqrt();
            for Stretch { start, steps, unfinished } in responses.stretches() {
                let mean = sequences * unfinished;
                let active = match requests.drain {
                    Drain::Static => sequences,
                    _ => (mean + deviations * (mean * (1.0 - unfinished)).sqrt())
                        .clamp(1.0, sequences),
                };
                let chance = 1.0 - libm::pow(1.0 - unfinished, all);
                let position = start + steps / 2.0;
                // A static batch sets its cache aside for the cap.
                let held = if requests.drain == Drain::Static { responses.cap } else { position };
                let bytes = generation.batch_bytes(active, held);
                generation.spans.push(DecodeSteps {
                    steps: steps * chance,
                    position,
                    active,
                    bytes,
                });
                let at_end = generation.batch_bytes(active, held.max(start + steps));
                generation.full_cache_bytes = generation.full_cache_bytes.max(at_end);
            }
        }
        generation.full_cache_bytes =
            generation.full_cache_bytes.max(generation.least_cache_bytes());
        generation
    }

    /// The cache and state of one sequence of this length.
    fn sequence_bytes(&self, tokens: f64) -> f64 {
        let shard = self.shard;
        self.stage.sum(&shard.model.kinds, |layer| match &layer.mixer {
            Mixer::None => 0.0,
            Mixer::Attention(it) => VALUE_BYTES * it.cache_values(tokens, shard.parallelism.tp),
            Mixer::Recurrent(it) => STATE_BYTES * it.state_values() / shard.tp(),
        })
    }

    /// The cache of so many responses at this position. Samples share their prompt's part.
    fn batch_bytes(&self, active: f64, position: f64) -> f64 {
        let prompts = self.prompts().min(active);
        active * self.sequence_bytes(position + self.requests.prompt_tokens * prompts / active)
    }

    fn prompts(&self) -> f64 {
        (self.sequences / self.requests.samples_per_prompt).ceil()
    }

    /// An engine does not start unless its cache holds the longest sequence.
    pub(crate) fn least_cache_bytes(&self) -> f64 {
        self.sequence_bytes(self.requests.max_prompt_tokens + self.requests.responses.cap)
    }

    /// All that it holds but the cache.
    pub(crate) fn fixed_memory(&self) -> Breakdown {
        let (shard, stage) = (self.shard, self.stage);
        let layer = shard.kept(0.0).iter().map(|kept| kept.all).fold(0.0, f64::max);
        let weights = shard.software.precision.bytes() * (stage.weights + stage.expert_weights)
            + VALUE_BYTES * stage.table_weights;
        let mut memory = Breakdown::default();
        memory.add(Part::Weights, weights).add(Part::Activations, self.chunk() * layer);
        memory.rounded()
    }

    fn chunk(&self) -> f64 {
        (self.prompts() * self.requests.prompt_tokens).clamp(1.0, PREFILL_TOKENS)
    }

    /// The turns that the batch takes at its fullest, and the sequences in one.
    pub(crate) fn waves(&self, cache_bytes: f64) -> (u32, u32) {
        let waves = (self.full_cache_bytes / cache_bytes.max(1.0)).max(1.0);
        (waves.ceil() as u32, (self.sequences / waves).ceil() as u32)
    }

    pub(crate) fn cost(&self, cache_bytes: f64) -> Cost {
        let shard = self.shard;
        let cache_bytes = cache_bytes.clamp(self.least_cache_bytes(), self.full_cache_bytes).ceil();
        let mut time = Breakdown::default();
        for span in &self.spans {
            let turns = (span.bytes / cache_bytes.max(1.0)).clamp(1.0, span.active);
            time.add_times(&self.step(span.active / turns, span.position), span.steps * turns);
        }
        let (chunk, prompt) = (self.chunk(), self.requests.prompt_tokens);
        let passes = shard.forward(chunk, prompt, ContextStyle::Ring);
        let chunk_s = self.stage.sum(&passes, |pass| pass.total()) + shard.handover_s(chunk);
        let chunks = self.prompts() * prompt / chunk + f64::from(shard.parallelism.pp - 1);
        time.add(Part::Prefill, chunk_s * chunks).add(Part::Tools, self.requests.wait_s);

        let mut memory = self.fixed_memory();
        let state_bytes = memory.get(Part::Weights);
        memory.add(Part::KvCache, cache_bytes);
        Cost { time: time.times(1.0 / self.requests.batches), memory, state_bytes, host_bytes: 0.0 }
    }

    /// The share of the time in which under a tenth of a replica's responses are still running.
    pub(crate) fn tail_share(&self, cache_bytes: f64) -> f64 {
        let timeline = self.timeline(cache_bytes);
        let is_tail = |point: &&[f64; 2]| point[1] < (0.1 * self.sequences).max(1.5);
        let starts = timeline.iter().position(|point| is_tail(&point));
        let end = timeline[timeline.len() - 1][0];
        starts.filter(|&at| at > 0).map_or(0.0, |at| 1.0 - timeline[at - 1][0] / end)
    }

    /// The unfinished responses of the slowest replica, at the end of each span of its decoding.
    pub(crate) fn timeline(&self, cache_bytes: f64) -> Vec<[f64; 2]> {
        let mut points = vec![[0.0, self.sequences]];
        for span in &self.spans {
            let turns = (span.bytes / cache_bytes.max(1.0)).clamp(1.0, span.active);
            let seconds =
                self.step(span.active / turns, span.position).total() * span.steps * turns;
            points.push([points[points.len() - 1][0] + seconds, span.active]);
        }
        points
    }

    /// One token for each of so many responses at this position.
    pub(crate) fn step(&self, active: f64, position: f64) -> Breakdown {
        let (shard, engine) = (self.shard, &self.engine);
        // The batch goes round a pipeline in as many groups as there are stages, each of which
        // reads the weights for itself.
        let stages = f64::from(shard.parallelism.pp);
        let group = (active / stages).max(1.0);
        let context = self.requests.prompt_tokens + position;
        let mut time = Breakdown::default();
        for (kind, count) in self.stage.layers.iter().enumerate().filter(|(_, count)| **count > 0.0)
        {
            self.add_layer(&mut time, kind, group, context, count * stages);
        }
        let head = shard.hidden() * shard.output_width();
        let head_s = roofline(
            2.0 * group * head / shard.product_rate(Precision::Bf16),
            shard.traffic_s(VALUE_BYTES * head),
        );
        let sampling_s = shard.traffic_s(SAMPLING_BYTES * group * shard.model.outputs());
        time.add(Part::Logits, head_s + sampling_s)
            .add(Part::PipelineTransfers, stages * shard.handover_s(group))
            .add(Part::Engine, engine.step_s * stages + engine.sequence_s * active);
        time
    }

    fn add_layer(&self, time: &mut Breakdown, kind: usize, tokens: f64, context: f64, times: f64) {
        let (shard, engine) = (self.shard, &self.engine);
        let (layer, slice) = (&shard.model.kinds[kind], &shard.slices[kind]);
        let (parallelism, precision) = (shard.parallelism, shard.software.precision);
        let (kernels, rate) = (shard.hardware.gpu.kernels, shard.product_rate(precision));
        // Reading the weights is the floor, and arithmetic counts as far as it adds to that.
        let mut add_product = |flops_s: f64, weights: f64| {
            let reading = shard.traffic_s(precision.bytes() * weights);
            time.add(Part::MemoryTraffic, times * reading)
                .add(Part::Compute, times * (roofline(flops_s, reading) - reading).max(0.0));
        };
        add_product(2.0 * tokens * slice.weights / rate, slice.weights);
        let mut reductions = f64::from(u8::from(layer.mixer != Mixer::None));
        let mut latency = slice.products * kernels.kernel_s + engine.layer_s;
        let mut exchange = 0.0;
        if let Some(experts) = layer.experts {
            // Replicas that share experts decode in step, and send each other their tokens.
            let sharing = parallelism.expert_gpus() / parallelism.tp;
            let visited =
                Shard::visited(experts.chosen, experts.count, tokens * f64::from(sharing));
            let met = f64::from(experts.chosen) * layer.expert_parameters(shard.model.hidden);
            let flops = 2.0 * tokens * met / shard.tp();
            add_product(flops / (rate * shard.expert_speed()), visited * slice.expert_weights);
            latency += kernels.routing_s;
            if sharing > 1 {
                let bytes = VALUE_BYTES * tokens * experts.input_width(shard.model.hidden);
                let (gpus, chosen) = (parallelism.expert_gpus(), experts.chosen);
                exchange = 2.0
                    * (shard.links.all_to_all_s(bytes / shard.tp(), chosen, gpus, 1)
                        + shard.links.small_all_reduce_s(0.0, gpus, engine.across_nodes_s));
            }
        }
        reductions += f64::from(u8::from(layer.mlp > 0 || layer.experts.is_some()));
        let bytes = VALUE_BYTES * tokens * shard.hidden();
        let reduction =
            shard.links.small_all_reduce_s(bytes, parallelism.tp, engine.across_nodes_s);
        time.add(Part::KvCacheReads, times * self.mixer_s(layer, tokens, context))
            .add(Part::TensorParallel, times * reductions * reduction)
            .add(Part::ExpertParallel, times * exchange)
            .add(Part::Launches, times * latency);
    }

    fn mixer_s(&self, layer: &Layer, tokens: f64, context: f64) -> f64 {
        let (shard, gpu) = (self.shard, &self.shard.hardware.gpu);
        let (bytes, flops) = match &layer.mixer {
            Mixer::None => return 0.0,
            Mixer::Recurrent(it) => (2.0 * STATE_BYTES * it.state_values() / shard.tp(), 0.0),
            Mixer::Attention(it) => {
                let (read, entry) = (it.reach.read(context), it.entry_width(shard.parallelism.tp));
                // MLA decodes on its latents, which are wider than its heads.
                let pair = match it.projections {
                    Projections::Latent { kv_rank, .. } => entry + f64::from(kv_rank),
                    _ => f64::from(it.key_size + it.value_size),
                };
                let index = it.indexer.map_or(0.0, |indexer| indexer.size.into());
                let values = read * entry + it.reach.indexed(context) * index;
                (VALUE_BYTES * values, 2.0 * read * shard.local_heads(it) * pair)
            }
        };
        let reading = bytes / (gpu.memory_rate * gpu.kernels.cache_reads * self.engine.cache_speed);
        let computing = flops / (shard.peak_flops() * gpu.kernels.attention);
        tokens * roofline(computing, reading) + gpu.kernels.decode_attention_s
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::llm::{Backend, FITTED, Gpu, Hardware, Model, Parallelism, Setup, Software};

    #[test]
    fn a_draining_batch_takes_what_its_steps_add_up_to_one_by_one() {
        let random = &mut rand_pcg::Pcg64Mcg::seed_from_u64(1);
        let hardware = Hardware::new(Gpu::preset("H100", "").unwrap(), 8, &FITTED);
        for name in ["qwen3-8b", "qwen3-30b-a3b", "gpt-oss-20b"].repeat(4) {
            let (model, cap) = (Model::load(name).unwrap(), random.random_range(500..4000));
            let setup =
                Setup::plain(Parallelism { dp: 1, tp: 2, pp: 1, cp: 1, ep: 1 }, model.depth());
            let shard =
                Shard::new(&model, &hardware, Software::new(&FITTED, Backend::Megatron), &setup);
            let length =
                |_| f64::from(cap).min(f64::from(cap) / random.random_range(0.7..12.0)).ceil();
            let lengths: Vec<f64> = (0..256).map(length).collect();
            let requests = Requests {
                sequences: 256.0,
                samples_per_prompt: 8.0,
                prompt_tokens: 200.0,
                max_prompt_tokens: 200.0,
                responses: &Lengths::from_samples(lengths.clone(), cap.into()),
                drain: Drain::Continuous,
                batches: 1.0,
                wait_s: 0.0,
            };
            let generation = Generation::new(&shard, FITTED.rl.engine, requests);
            let active =
                |position| lengths.iter().filter(|&&length| length > position).count() as f64;
            let steps = (0..cap).map(f64::from).filter(|&at| active(at) > 0.0);
            let literal: f64 = steps.map(|at| generation.step(active(at), at).total()).sum();
            let time = generation.cost(generation.full_cache_bytes).time;
            let decoding = time.total() - time.get(Part::Prefill);
            assert!((decoding / literal - 1.0).abs() < 0.04, "{name}: {decoding} for {literal}");
        }
    }
}
