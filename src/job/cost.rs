//! What one call of a job costs with one setup, and what it costs to bring it new weights.

use super::algorithm::Algorithm;
use super::roles::FixedSettings;
use super::{Job, Target};
use crate::llm::cost::transfer::{self, Route, Transfer};
use crate::llm::cost::{Cost, Drain, Generation, Load, Part, Requests, Shard};
use crate::llm::{Backend, Breakdown, Engine, Precision, Setup, Software};
use crate::placement::Kind;

/// One way to run a call.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Offer {
    /// For generation, `micro_batch` is the sequences that run at once in a replica.
    pub(super) setup: Setup,
    pub(super) precision: Precision,
    pub(super) lora_rank: u32,
    pub(super) offload: bool,
    /// Micro-batches in a replica's step or, for generation, turns at its fullest.
    pub(super) pieces: u32,
    pub(super) cost: Cost,
    /// The time as the search sees it.
    pub(super) time_us: u64,
    pub(super) memory_bytes: u64,
    /// What stays on the GPU between runs.
    pub(super) resident_bytes: u64,
}

pub(super) fn microseconds(seconds: f64) -> u64 {
    (seconds * 1e6).ceil() as u64
}

/// What packing needs to know of a call's sequences, whatever its degrees.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sequences {
    /// Those that the replicas divide among them at one time.
    pub(super) count: u32,
    /// The length of the one in which the average token lies, and of the expected longest.
    length: f64,
    longest: f64,
    /// The share that fill more than half of the smallest micro-batch, and so get one each.
    lone_share: f64,
}

impl Job {
    pub(super) fn sequences(&self, call: usize) -> Sequences {
        let (call, batch) = (&self.calls[call], &self.batch);
        let count =
            call.sequences.div_ceil(if call.kind == Kind::Train { batch.minibatches } else { 1 });
        let (prompt, half) = (f64::from(batch.prompt_tokens), f64::from(batch.max_tokens()) / 2.0);
        let responses = &batch.responses;
        Sequences {
            count,
            length: responses.expect(|it| (prompt + it).powi(2))
                / responses.expect(|it| prompt + it),
            longest: prompt + responses.longest_of(count.into()),
            lone_share: responses.expect(|it| f64::from(u8::from(prompt + it > half))),
        }
    }

    /// Sequences are packed into micro-batches with room for `micro_batch` of the longest.
    pub(super) fn packed(&self, sequences: &Sequences, setup: &Setup) -> Load {
        let count = f64::from(sequences.count.div_ceil(setup.parallelism.dp));
        let longest = f64::from(self.batch.max_tokens());
        let tokens = (count * self.batch.mean_tokens()).max(sequences.longest);
        let room = f64::from(setup.micro_batch) * longest;
        let lone = if setup.micro_batch == 1 { count * sequences.lone_share } else { 0.0 };
        let micro_batches = ((tokens / room).max(lone) - 1e-6).ceil().clamp(1.0, count);
        let peak_tokens = room.min(count * longest).min(tokens + longest);
        Load {
            tokens: tokens / micro_batches,
            peak_tokens,
            micro_batches,
            length: sequences.length,
            longest,
        }
    }

    pub(super) fn shard(&self, call: usize, setup: &Setup, fixed: &FixedSettings) -> Shard<'_> {
        let (hardware, kind) = (&self.cluster.hardware, self.calls[call].kind);
        let backend = if setup.zero_stage >= 2 { Backend::Fsdp } else { Backend::Megatron };
        let software = match kind {
            Kind::Generate => {
                Software { sequence_parallel: false, ..Software::new(&self.constants, backend) }
            }
            _ => Software::in_rl(&self.constants, backend, &hardware.gpu),
        };
        let precision = fixed.precision(kind == Kind::Generate);
        let software = Software { precision, lora_rank: fixed.lora_rank.unwrap_or(0), ..software };
        Shard::new(&self.role_of(call).model, hardware, software, setup)
    }

    pub(super) fn generation<'a>(&'a self, call: usize, shard: &'a Shard) -> Generation<'a> {
        let (batch, engine) = (&self.batch, self.constants.rl.engine);
        let host = self.cluster.hardware.gpu.host_slowdown(&self.constants);
        let engine =
            Engine { step_s: host * engine.step_s, sequence_s: host * engine.sequence_s, ..engine };
        // AReaL turns SGLang's prefix cache off, and ReaLHF has none.
        let shares = !matches!(self.framework, Some(Target::Areal | Target::Realhf))
            && self.calls[call].name != "greedy_gen";
        let requests = Requests {
            sequences: self.calls[call].sequences.into(),
            samples_per_prompt: if shares { batch.samples_per_prompt.into() } else { 1.0 },
            prompt_tokens: batch.prompt_tokens.into(),
            max_prompt_tokens: batch.max_prompt_tokens.into(),
            responses: &batch.responses,
            drain: self.drain(),
            batches: if self.algorithm == Algorithm::Custom || self.drain() == Drain::Static {
                1.0
            } else {
                self.lag.max(1).into()
            },
            wait_s: batch.wait_s,
        };
        Generation::new(shard, engine, requests)
    }

    /// A pass or a training call, before it is settled where its weights wait.
    pub(super) fn pass(&self, call: usize, shard: &Shard, setup: &Setup, load: &Load) -> Offer {
        let stages = f64::from(setup.parallelism.pp);
        let (mut cost, repeats) = match self.calls[call].kind {
            Kind::Train => (
                shard.training(setup, load),
                f64::from(self.batch.minibatches) * f64::from(self.batch.epochs),
            ),
            // ReaLHF fills and drains its pipeline for each pp micro-batches.
            _ if self.framework == Some(Target::Realhf) && load.micro_batches > stages => (
                shard.inference(setup, &Load { micro_batches: stages, ..*load }),
                load.micro_batches / stages,
            ),
            _ => (shard.inference(setup, load), 1.0),
        };
        cost.time = cost.time.times(repeats * self.driver().slowdown);
        Offer::new(shard, *setup, load.micro_batches as u32, cost)
    }

    /// Settles where a call's weights wait, and corrects its time by the user's measurements.
    pub(super) fn settle(&self, call: &Standing, mut offer: Offer, offload: bool) -> Offer {
        let state = offer.cost.state_bytes;
        (offer.offload, offer.resident_bytes) = (offload, 0);
        // AReaL loads every engine before it offloads any.
        let stays = !offload || self.framework == Some(Target::Areal);
        if call.holds_weights && !call.is_refilled {
            // Gradients are dropped, and weights that never change need no trip back.
            let moved = (state - offer.cost.memory.get(Part::Gradients)).max(0.0);
            let trips = f64::from(u8::from(offload)) * if call.is_trained { 2.0 } else { 1.0 };
            offer.cost.time.add(
                Part::Offload,
                trips * transfer::offload_s(&self.cluster.hardware, &self.constants, moved),
            );
            offer.cost.host_bytes += if offload { moved } else { 0.0 };
            offer.resident_bytes = if stays { state as u64 } else { 0 };
        } else if !call.is_refilled && stays {
            offer.cost.memory.add(Part::Weights, -state);
        }
        offer.memory_bytes = offer.cost.memory.total() as u64;

        offer.cost.time = offer.cost.time.times(call.correction);
        offer.time_us = microseconds(offer.cost.time.total());
        let measured = call.measured.iter().find(|(at, _)| *at == offer.setup.parallelism);
        if let Some(&(_, time_s)) = measured {
            // The time holds for every setting; those that are estimated to be faster win the tie.
            offer.time_us =
                microseconds(time_s) + (100.0 * offer.cost.time.total() / time_s).min(1e3) as u64;
            offer.cost.time = *Breakdown::default().add(Part::Measured, time_s);
        }
        offer
    }

    pub(super) fn standing(&self, call: usize) -> Standing {
        let is_trained = self.trainer_of(call).is_some();
        let measured =
            self.measured.at_degrees.iter().filter(|((name, _), _)| *name == self.calls[call].name);
        Standing {
            holds_weights: self.holder_of(call) == call,
            is_trained,
            is_refilled: is_trained && self.calls[call].kind == Kind::Generate,
            correction: self.correction(call),
            measured: measured.map(|((_, at), &time_s)| (*at, time_s)).collect(),
        }
    }

    /// The time from the end of a trainer's step until another engine has its weights. `together`
    /// says that both are on the same GPUs.
    pub(super) fn transfer_s(
        &self,
        to_call: usize,
        from: &Offer,
        to: &Offer,
        together: bool,
    ) -> f64 {
        let hardware = &self.cluster.hardware;
        let gpus = [from, to].map(|offer| offer.setup.parallelism.gpus());
        let generates = self.calls[to_call].kind == Kind::Generate;
        let route = match self.framework {
            Some(Target::Areal) if together && generates => Route::Disk,
            Some(Target::Realhf) => Route::Direct,
            _ if generates => Route::Gathered,
            _ => Route::Direct,
        };
        let crosses_nodes = if together { gpus[0] } else { self.gpus() } > hardware.domain_gpus;
        let model = &self.role_of(to_call).model;
        let transfer =
            Transfer { model, hardware, constants: &self.constants, route, crosses_nodes };
        let mut seconds = transfer.time_s(gpus, transfer::pieces(&to.setup));
        // An engine sleeps and wakes between synchronous steps, and wherever it shares a GPU.
        let sleeps = self.lag == 0 || together || gpus[0] + gpus[1] > self.gpus();
        if generates && sleeps && route != Route::Direct {
            seconds += self.constants.rl.wake_s;
        }
        if route == Route::Disk && !from.offload {
            seconds += 2.0 * transfer::offload_s(hardware, &self.constants, from.cost.state_bytes);
        }
        if self.calls.iter().position(|call| call.kind == Kind::Generate) == Some(to_call) {
            seconds += self.driver().step_s + self.measured.correction.unexplained_s;
        }
        seconds.max(1e-3) * self.measured.correction.overall()
    }
}

/// What is true of a call whatever its setup.
pub(super) struct Standing {
    /// Whether it has its own copy of its weights.
    pub(super) holds_weights: bool,
    is_trained: bool,
    /// A generator gets new weights just before it runs, and drops them where others need the room.
    pub(super) is_refilled: bool,
    correction: f64,
    measured: Vec<(crate::llm::Parallelism, f64)>,
}

impl Offer {
    pub(super) fn new(shard: &Shard, setup: Setup, pieces: u32, cost: Cost) -> Self {
        Self {
            setup,
            precision: shard.software.precision,
            lora_rank: shard.software.lora_rank,
            offload: false,
            pieces,
            cost,
            time_us: microseconds(cost.time.total()),
            memory_bytes: cost.memory.total() as u64,
            resident_bytes: 0,
        }
    }
}
