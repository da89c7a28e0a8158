//! The ways to run a call, each with its estimate.
//!
//! How much memory a call may spend on activations or its cache depends on what shares its GPUs. So
//! each set of degrees is offered at a few budgets, and the search chooses.

use std::collections::HashMap;

use super::{Job, Target, degrees};
use crate::Result;
use crate::estimate::{
    Breakdown, Cost, Degrees, Engine, Generation, Inference, Kernels, Recompute, Recomputer, Shard,
    Training,
};
use crate::placement::Kind;

const MAX_PIPELINE: u32 = 32;
/// A deeper pipeline gains generation nothing.
const MAX_GENERATION_PIPELINE: u32 = 8;
const MAX_MICRO_BATCH: u32 = 32;
/// Each budget leaves this share of the working memory of the offer before.
const SHRINK: f64 = 0.7;
const BUDGETS: usize = 5;
/// Working memory below this share of the GPU is not worth shrinking.
const SLIGHT: f64 = 0.1;
/// Of settings this close in time, the leanest is taken.
const NEAR: f64 = 1.01;

#[derive(Debug, Clone)]
pub(super) struct Offer {
    pub(super) degrees: Degrees,
    pub(super) zero_stage: u8,
    /// Sequences in a micro-batch or, for generation, at once in a replica.
    pub(super) micro_batch: u32,
    pub(super) recomputed_layers: u32,
    pub(super) waves: u32,
    pub(super) cost: Cost,
    pub(super) memory_bytes: f64,
    /// What stays on the GPU between runs.
    pub(super) resident_bytes: f64,
}

impl Offer {
    fn new(shard: &Shard, zero_stage: u8, micro_batch: u32, cost: Cost) -> Self {
        let resident_bytes = cost.state.total();
        Self {
            degrees: shard.degrees,
            zero_stage,
            micro_batch,
            recomputed_layers: 0,
            waves: 1,
            memory_bytes: cost.memory_bytes(),
            cost,
            resident_bytes,
        }
    }

    pub(super) fn time_s(&self) -> f64 {
        self.cost.time.total()
    }

    /// Whether the replicas split the weights, as FSDP does.
    pub(super) fn splits_weights(&self) -> bool {
        self.zero_stage == 3
    }
}

/// Offers do not depend on the number of nodes, so one enumerator serves a whole sweep.
pub(super) struct Enumerator<'a> {
    job: &'a Job,
    pub(super) target: Option<Target>,
    recomputer: Recomputer,
    /// By call and number of GPUs.
    known: HashMap<(usize, u32), Vec<Offer>>,
}

impl<'a> Enumerator<'a> {
    pub(super) fn new(job: &'a Job, target: Option<Target>) -> Result<Self> {
        target.map_or(Ok(()), |target| target.check(job))?;
        Ok(Self { job, target, recomputer: Recomputer::default(), known: HashMap::new() })
    }

    /// Every offer of a call on meshes of these sizes. Of those too large for a GPU, only the
    /// leanest on each size stays, to tell how far from fitting the job is.
    pub(super) fn offers(&mut self, call: usize, sizes: &[u32]) -> Result<Vec<Offer>> {
        let calibration = self.calibration(call)?;
        let capacity = self.job.usable_bytes();
        for &gpus in sizes {
            if self.known.contains_key(&(call, gpus)) {
                continue;
            }
            let mut offers = Vec::new();
            for degrees in self.degrees_on(call, gpus) {
                offers.extend(self.calibrated(call, degrees, calibration)?);
            }
            let leanest =
                offers.iter().map(|offer| offer.memory_bytes).fold(f64::INFINITY, f64::min);
            offers.retain(|offer| offer.memory_bytes <= capacity.max(leanest));
            self.known.insert((call, gpus), offers);
        }
        Ok(sizes.iter().flat_map(|&gpus| &self.known[&(call, gpus)]).cloned().collect())
    }

    /// The offers at degrees of the user's own, which need not be among those enumerated.
    pub(super) fn offers_at(&mut self, call: usize, degrees: Degrees) -> Result<Vec<Offer>> {
        let calibration = self.calibration(call)?;
        self.calibrated(call, degrees, calibration)
    }

    fn degrees_on(&self, call: usize, gpus: u32) -> Vec<Degrees> {
        let (job, kind) = (self.job, self.job.calls[call].kind);
        let model = &job.roles[job.calls[call].role].model;
        let node = job.hardware.gpus_per_node;
        let (widest, deepest) = if kind == Kind::Generate {
            (2 * node, MAX_GENERATION_PIPELINE)
        } else {
            (node, MAX_PIPELINE)
        };
        let splits_heads = |&tp: &u32| {
            model.heads.is_multiple_of(tp)
                && (model.kv_heads.is_multiple_of(tp)
                    || (kind == Kind::Generate && tp.is_multiple_of(model.kv_heads)))
                && (gpus <= node || node.is_multiple_of(tp) || tp.is_multiple_of(node))
        };
        let splits_layers = |&pp: &u32| {
            pp <= model.layers && (model.layers.is_multiple_of(pp) || pp.is_power_of_two())
        };
        let pairs = (1..=widest)
            .filter(splits_heads)
            .flat_map(|tp| (1..=deepest).filter(splits_layers).map(move |pp| (tp, pp)));
        pairs
            .filter(|(tp, pp)| gpus.is_multiple_of(tp * pp))
            .map(|(tp, pp)| Degrees { dp: gpus / (tp * pp), tp, pp })
            .filter(|degrees| degrees.dp <= self.step_sequences(call))
            .filter(|&degrees| self.target.is_none_or(|target| target.allows(job, call, degrees)))
            .collect()
    }

    /// The sequences that the replicas divide among them at one time.
    fn step_sequences(&self, call: usize) -> u32 {
        let call = &self.job.calls[call];
        call.sequences.div_ceil(if call.kind == Kind::Train {
            self.job.batch.minibatches
        } else {
            1
        })
    }

    /// The geometric mean of the user's times over the estimates for them.
    fn calibration(&mut self, call: usize) -> Result<f64> {
        let measured = &self.job.calls[call].measured;
        let mut sum = 0.0;
        for (&at, time_s) in measured {
            let fastest = self
                .estimated(call, degrees(at))?
                .iter()
                .map(Offer::time_s)
                .fold(f64::INFINITY, f64::min);
            sum += (time_s / fastest).ln();
        }
        Ok((sum / measured.len().max(1) as f64).exp())
    }

    fn calibrated(
        &mut self,
        call: usize,
        degrees: Degrees,
        calibration: f64,
    ) -> Result<Vec<Offer>> {
        let measured = self.job.calls[call].measured.get(&[degrees.dp, degrees.tp, degrees.pp]);
        let mut offers = self.estimated(call, degrees)?;
        for Offer { cost, .. } in &mut offers {
            cost.time = match measured {
                Some(&time_s) => Breakdown::default().with("measured", time_s),
                None => Breakdown::default().plus(&cost.time, calibration),
            };
        }
        Ok(offers)
    }

    fn estimated(&mut self, index: usize, degrees: Degrees) -> Result<Vec<Offer>> {
        let job = self.job;
        let (call, role) = (&job.calls[index], &job.roles[job.calls[index].role]);
        let shard =
            Shard { model: &role.model, hardware: &job.hardware, degrees, kernels: Kernels::USUAL };
        let sequences = self.step_sequences(index).div_ceil(degrees.dp);
        let mut offers = Vec::new();
        for zero_stage in self.zero_stages(index, degrees) {
            offers.extend(match call.kind {
                Kind::Generate => self.generation(shard, sequences),
                Kind::Inference => self.inference(shard, sequences, zero_stage),
                Kind::Train => self.training(shard, sequences, zero_stage)?,
            });
        }

        // A synchronous job's generator gets new weights just before it runs, and can drop them after.
        let is_refilled =
            call.kind == Kind::Generate && job.lag == 0 && job.trainer_of(index).is_some();
        for offer in &mut offers {
            if role.offload && !is_refilled {
                let trips = if job.trainer_of(index).is_some() { 2.0 } else { 1.0 };
                let seconds = trips * offer.resident_bytes / job.hardware.gpu.host_link;
                offer.cost.time = std::mem::take(&mut offer.cost.time).with("offload", seconds);
            }
            if role.offload || is_refilled {
                offer.resident_bytes = 0.0;
            }
        }
        Ok(offers)
    }

    /// 0 and 3 tell whether a call that does not train holds its weights whole or split.
    fn zero_stages(&self, index: usize, degrees: Degrees) -> Vec<u8> {
        let call = &self.job.calls[index];
        let may_split = degrees.tp == 1
            && degrees.pp == 1
            && self.target.is_none_or(|target| target.has_fsdp(call));
        match (call.kind, self.job.roles[call.role].zero_stage) {
            (Kind::Generate, _) => vec![0],
            (Kind::Inference, Some(stage)) => vec![if stage == 3 { 3 } else { 0 }],
            (Kind::Train, Some(stage)) => vec![stage],
            (kind, None) => {
                [u8::from(kind == Kind::Train)].into_iter().chain(may_split.then_some(3)).collect()
            }
        }
    }

    fn micro_batches(&self, sequences: u32) -> impl Iterator<Item = u32> {
        let sizes = (0..=MAX_MICRO_BATCH.min(sequences).ilog2()).map(|power| 1 << power);
        sizes.filter(move |&size| self.target.is_none() || sequences.is_multiple_of(size))
    }

    /// The best offer within each of some falling budgets, and then the leanest of all.
    fn ladder(&self, leanest: Offer, within: impl Fn(f64) -> Vec<Offer>) -> Vec<Offer> {
        let capacity = self.job.usable_bytes();
        let mut offers: Vec<Offer> = Vec::new();
        let mut budget = capacity;
        for _ in 0..BUDGETS {
            let mut fitting = within(budget);
            fitting.retain(|offer| offer.memory_bytes <= budget);
            let fastest = fitting.iter().map(Offer::time_s).fold(f64::INFINITY, f64::min);
            let near = fitting.into_iter().filter(|offer| offer.time_s() <= NEAR * fastest);
            let Some(offer) = near.min_by(|a, b| a.memory_bytes.total_cmp(&b.memory_bytes)) else {
                break;
            };
            let working = offer.cost.working.total();
            budget = offer.cost.state.total() + SHRINK * working;
            offers.push(offer);
            if working < SLIGHT * capacity {
                return offers;
            }
        }
        if offers.last().is_none_or(|last| leanest.memory_bytes < last.memory_bytes) {
            offers.push(leanest);
        }
        offers
    }

    fn generation(&self, shard: Shard, sequences: u32) -> Vec<Offer> {
        let batch = &self.job.batch;
        let generation = Generation {
            shard,
            engine: Engine::Python,
            sequences: sequences.into(),
            input_tokens: batch.prompt_tokens.into(),
            output_tokens: batch.response_tokens.into(),
        };
        let offer = |waves: f64| Offer {
            waves: waves as u32,
            ..Offer::new(&shard, 0, sequences.div_ceil(waves as u32), generation.cost(waves))
        };
        self.ladder(offer(sequences.into()), |budget| {
            generation.waves_within(budget).map(offer).into_iter().collect()
        })
    }

    fn inference(&self, shard: Shard, sequences: u32, zero_stage: u8) -> Vec<Offer> {
        let offer = |size: u32| {
            let inference = Inference {
                shard,
                sequence: self.job.batch.sequence_tokens().into(),
                micro_batch: size.into(),
                micro_batches: sequences.div_ceil(size).into(),
                splits_weights: zero_stage == 3,
            };
            Offer::new(&shard, zero_stage, size, inference.cost())
        };
        self.ladder(offer(1), |_| self.micro_batches(sequences).map(offer).collect())
    }

    fn training(&mut self, shard: Shard, sequences: u32, zero_stage: u8) -> Result<Vec<Offer>> {
        let batch = self.job.batch;
        let sequence = batch.sequence_tokens().into();
        let training = |size: u32, recompute: Recompute| Training {
            shard,
            sequence,
            micro_batch: size.into(),
            micro_batches: sequences.div_ceil(size).into(),
            zero_stage,
            virtual_stages: 1.0,
            recompute,
            balances_head: false,
        };
        let offer = |size: u32, recompute: Recompute| {
            let mut cost = training(size, recompute).cost();
            cost.time = Breakdown::default()
                .plus(&cost.time, f64::from(batch.minibatches) * f64::from(batch.epochs));
            Offer {
                recomputed_layers: recompute.layers as u32,
                ..Offer::new(&shard, zero_stage, size, cost)
            }
        };
        let (none, every_layer) =
            (Recompute::none(&shard, sequence), Recompute::every_layer(&shard, sequence));
        let leanest = offer(1, every_layer);
        // A framework's switch recomputes every layer or none.
        let is_solved =
            self.target.is_none() && leanest.cost.state.total() < self.job.usable_bytes();
        let solved =
            if is_solved { self.recomputer.choices(&shard, sequence)? } else { Vec::new() };

        Ok(self.ladder(leanest, |budget| {
            let mut offers = Vec::new();
            for size in self.micro_batches(sequences) {
                let fits =
                    |recompute: &Recompute| training(size, *recompute).memory_bytes() <= budget;
                if fits(&none) {
                    offers.push(offer(size, none));
                    continue;
                }
                let least = solved[..solved.partition_point(fits)].last();
                let recomputing = least.into_iter().chain([&every_layer]).copied().filter(fits);
                offers.extend(recomputing.map(|recompute| offer(size, recompute)));
            }
            offers
        }))
    }
}
