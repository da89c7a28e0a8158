//! What a job's search found, with the estimate behind every figure.

use serde::Serialize;
use serde_json::{Value, json};

use super::advice::{Change, Limit};
use super::cost::Offer;
use super::current::parallelism;
use super::offers::ENGINE_SLACK_BYTES;
use super::search::Searched;
use super::space::without_variants;
use super::{Job, Target, targets};
use crate::llm::accuracy::Accuracy;
use crate::llm::cost::Part;
use crate::llm::{Breakdown, ContextStyle, Precision, Recompute, Sizes};
use crate::placement::{Kind, Overflow, Placement, Problem, RankedPlan, Score, Solution};
use crate::{Error, Report, Result};

/// Two releases of one framework differ by a median of this much on one run, so no estimate can
/// tell closer plans apart.
const TIED_WITHIN: f64 = 0.055;

/// The result of a job's search.
#[derive(Debug)]
#[non_exhaustive]
pub struct Answer {
    /// The search's result. `Optimal` is among the candidates enumerated, by their estimates.
    pub solution: Solution,
    /// The solution's plans in detail, best first; empty when none fits.
    pub allocations: Vec<Allocation>,
    /// When none fits, the one that came nearest.
    pub nearest_miss: Option<Allocation>,
    /// The best degrees with every call on all GPUs, if the job can run so.
    pub all_gpus: Option<Allocation>,
    /// The allocation in use, if the job gave it.
    pub current: Option<Allocation>,
    /// The best plan's timeline and the memory of each GPU.
    pub score: Option<Score>,
    /// With a target, its settings for the best plan: shell words, one on each line. For a job that
    /// was read from a run, only those that change.
    pub settings: Option<String>,
    /// What takes the time of the best plan's step, the largest first.
    pub limits: Vec<Limit>,
    /// The three changes to the job that would gain most.
    pub changes: Vec<Change>,
    /// Each model's name and sizes, with the cache of the longest sequence.
    pub models: Vec<(String, Sizes)>,
    /// What stood in for keys that the job left out.
    pub assumed: Vec<String>,
    /// How far off such estimates have been.
    pub accuracy: String,
    pub(super) job: Job,
    problem: Problem,
}

/// A plan in detail.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Allocation {
    /// The makespan over the number of iterations.
    pub step_time_s: f64,
    /// The range that held four measured steps in five.
    pub step_time_range_s: [f64; 2],
    /// The batch's tokens, prompts included, over that time.
    pub tokens_per_s: f64,
    /// What the fullest GPU needs.
    pub peak_memory_bytes: u64,
    /// Present when it does not fit.
    pub overflow: Option<Overflow>,
    /// In the order of the job's calls.
    pub calls: Vec<CallEstimate>,
}

/// How one call runs, and what it should take.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CallEstimate {
    /// The call's name.
    pub call: String,
    /// What it does.
    pub kind: Kind,
    /// Its GPUs and degrees.
    #[serde(serialize_with = "with_every_degree")]
    pub placement: Placement,
    /// How many of the longest sequences a micro-batch has room for; shorter ones are packed. For
    /// generation, the sequences that run at once in a replica.
    pub micro_batch: u32,
    /// A trainer's ZeRO stage. For inference, 3 if the replicas split the weights, and otherwise 0.
    pub zero_stage: u8,
    /// The replicas among which ZeRO splits.
    pub shard_gpus: u32,
    /// Pieces of the model in each pipeline stage.
    pub virtual_stages: u32,
    /// The layers of the first stage and of the last.
    pub end_stage_layers: [u32; 2],
    /// How context parallelism works, if cp is above 1.
    pub cp_style: ContextStyle,
    /// What the backward pass computes again.
    pub recompute: Recompute,
    /// How many layers' forward passes a stage runs again for each micro-batch.
    pub recomputed_layers: u32,
    /// Whether Adam runs on the host.
    pub optimizer_on_cpu: bool,
    /// Whether its model's state waits in the host's memory between calls.
    pub offload: bool,
    /// The type of its products.
    pub dtype: Precision,
    /// The rank of its LoRA adapters, or 0.
    pub lora_rank: u32,
    /// For generation, the share of a GPU's memory that its engine takes.
    pub memory_share: Option<f64>,
    /// How many turns generation takes where its cache does not hold the whole batch.
    pub waves: u32,
    /// The time of one run.
    pub time_s: f64,
    /// The time to bring it the trainer's new weights, with the framework's own work for a step.
    pub weight_transfer_s: f64,
    /// The peak on each of its GPUs, for itself alone.
    pub memory_bytes: u64,
    /// The part of that which stays between runs.
    pub static_memory_bytes: u64,
    /// The parts of the time.
    pub time_breakdown_s: Breakdown,
    /// The parts of the memory.
    pub memory_breakdown_bytes: Breakdown,
    /// Its settings in words.
    pub settings: String,
    #[serde(skip)]
    pub(super) offer: Offer,
}

fn with_every_degree<S: serde::Serializer>(
    placed: &Placement,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut keys = json!(placed);
    (keys["cp"], keys["ep"]) = (placed.cp.into(), placed.ep.into());
    keys.serialize(serializer)
}

impl CallEstimate {
    fn new(
        job: &Job,
        index: usize,
        placement: &Placement,
        offer: &Offer,
        transfer_us: u64,
    ) -> Self {
        let (setup, kind) = (&offer.setup, job.calls[index].kind);
        let longest_stage = setup.longest_stage(job.role_of(index).model.depth());
        let generates = kind == Kind::Generate;
        Self {
            call: job.calls[index].name.clone(),
            kind,
            placement: placement.clone(),
            micro_batch: setup.micro_batch,
            zero_stage: setup.zero_stage,
            shard_gpus: setup.shard_gpus,
            virtual_stages: setup.virtual_stages,
            end_stage_layers: setup.end_stage_layers,
            cp_style: setup.cp_style,
            recompute: setup.recompute,
            recomputed_layers: (setup.recompute.share() * f64::from(longest_stage)).ceil() as u32,
            optimizer_on_cpu: setup.optimizer_on_cpu,
            offload: offer.offload,
            dtype: offer.precision,
            lora_rank: offer.lora_rank,
            memory_share: generates.then(|| {
                (offer.memory_bytes as f64 + ENGINE_SLACK_BYTES)
                    / job.cluster.hardware.gpu.memory_bytes
            }),
            waves: if generates { offer.pieces } else { 1 },
            time_s: offer.cost.time.total(),
            weight_transfer_s: transfer_us as f64 / 1e6,
            memory_bytes: offer.memory_bytes,
            static_memory_bytes: offer.resident_bytes,
            time_breakdown_s: offer.cost.time,
            memory_breakdown_bytes: offer.cost.memory,
            settings: describe(job, index, offer),
            offer: *offer,
        }
    }
}

fn describe(job: &Job, index: usize, offer: &Offer) -> String {
    let (setup, kind) = (&offer.setup, job.calls[index].kind);
    let tokens = u64::from(setup.micro_batch) * u64::from(job.batch.max_tokens());
    let mut words = vec![match kind {
        Kind::Generate if offer.pieces > 1 => format!("{} at once, in turns", setup.micro_batch),
        Kind::Generate => format!("{} at once", setup.micro_batch),
        _ => format!("{tokens} tokens at once"),
    }];
    let holds_weights = job.holder_of(index) == index;
    match kind {
        Kind::Train => {
            words.push(format!("ZeRO-{}", setup.zero_stage));
            words.extend(setup.describe(job.role_of(index).model.depth()));
            words.extend((offer.lora_rank > 0).then(|| "LoRA".into()));
        }
        Kind::Inference if setup.zero_stage == 3 && holds_weights => {
            words.push("weights split".into())
        }
        _ => {}
    }
    words.extend((offer.precision != Precision::Bf16).then(|| offer.precision.name().into()));
    words.extend((offer.cost.time.get(Part::Offload) > 0.0).then(|| "offloaded".into()));
    words.join(", ")
}

impl Allocation {
    fn new(job: &Job, searched: &Searched, ranked: &RankedPlan) -> Self {
        let (problem, choices) = (&searched.problem, &ranked.choices);
        let estimate = |(index, (_, placement)): (usize, (&str, &Placement))| {
            let offer = searched.space.offers[index][choices[index].layout as usize];
            let steps = problem.steps.iter().flatten();
            let arriving = steps.filter(|step| step.reallocation.is_some() && step.to == index);
            let transfer_us =
                arriving.map(|step| problem.duration(step, choices[step.from], choices[index]));
            CallEstimate::new(job, index, placement, offer, transfer_us.sum())
        };
        let step_time_s = ranked.makespan_us as f64 / 1e6 / f64::from(job.iterations);
        Self {
            step_time_s,
            step_time_range_s: Accuracy::RL_STEP.range_s(step_time_s),
            tokens_per_s: f64::from(job.batch.sequences()) * job.batch.mean_tokens() / step_time_s,
            peak_memory_bytes: ranked.peak_memory_bytes,
            overflow: problem.overflow(choices),
            calls: ranked.plan.iter().enumerate().map(estimate).collect(),
        }
    }

    /// The best plan of a search, or else its nearest miss.
    pub(super) fn first_of(job: &Job, searched: &Searched) -> Option<Self> {
        let solution = &searched.solution;
        let ranked = solution.plans.first().or(solution.nearest_miss.as_ref());
        ranked.map(|ranked| Self::new(job, searched, ranked))
    }

    pub(super) fn call(&self, name: &str) -> Option<&CallEstimate> {
        self.calls.iter().find(|call| call.call == name)
    }

    /// The sets of GPUs that it uses, and the degrees and savings that its engines do.
    fn complexity(&self) -> usize {
        let is_first = |(at, call): &(usize, &CallEstimate)| {
            self.calls[..*at].iter().all(|earlier| earlier.placement.mesh != call.placement.mesh)
        };
        let of_call = |call: &CallEstimate| {
            let extras = [call.offload, call.optimizer_on_cpu, call.virtual_stages > 1];
            parallelism(&call.placement).complexity() + extras.iter().filter(|&&it| it).count()
        };
        self.calls.iter().enumerate().filter(is_first).count()
            + self.calls.iter().map(of_call).sum::<usize>()
    }
}

impl Answer {
    pub(super) fn new(
        job: &Job,
        target: Option<Target>,
        searched: Searched,
        all_gpus: Option<Allocation>,
        current: Option<Allocation>,
    ) -> Result<Self> {
        let detailed = |ranked| Allocation::new(job, &searched, ranked);
        let allocations: Vec<Allocation> = searched.solution.plans.iter().map(detailed).collect();
        let best = searched.solution.plans.first();
        let sizes =
            |role: &super::Role| Ok((role.name.clone(), role.model.sizes(job.batch.max_tokens())?));
        Ok(Self {
            nearest_miss: searched.solution.nearest_miss.as_ref().map(detailed),
            score: best.map(|best| searched.problem.score_choices(&best.choices)).transpose()?,
            settings: target
                .zip(allocations.first())
                .map(|(target, best)| targets::settings(target, job, best)),
            allocations,
            all_gpus,
            current,
            limits: Vec::new(),
            changes: Vec::new(),
            models: job.roles.iter().map(sizes).collect::<Result<_>>()?,
            assumed: job.assumed.clone(),
            accuracy: job.accuracy(),
            job: job.clone(),
            solution: searched.solution,
            problem: searched.problem,
        })
    }

    /// The enumerated candidates as a problem, in which the best plan has the same score. Each set of
    /// degrees appears once, and a framework's conditions across calls are left out.
    pub fn problem(&self) -> Result<Problem> {
        let known = self.solution.plans.first().or(self.solution.nearest_miss.as_ref());
        without_variants(
            &self.problem,
            &known.ok_or_else(|| Error::invalid("the search found no plan"))?.choices,
        )
    }

    /// How many times as fast the best plan is as another; `None` unless both fit.
    pub fn speedup_over(&self, other: &Allocation) -> Option<f64> {
        Some(
            other.step_time_s
                / self.allocations.first().filter(|_| other.overflow.is_none())?.step_time_s,
        )
    }

    /// The ranks of the plans that the estimates cannot tell from the best, the simplest first.
    pub fn tied(&self) -> Vec<usize> {
        let is_tied = |&rank: &usize| {
            self.speedup_over(&self.allocations[rank]).is_some_and(|gain| gain <= 1.0 + TIED_WITHIN)
        };
        let mut ranks: Vec<usize> = (0..self.allocations.len()).filter(is_tied).collect();
        ranks.sort_by_key(|&rank| self.allocations[rank].complexity());
        ranks
    }

    /// What `plansmith place JOB --json` prints.
    pub fn to_json(&self) -> String {
        self.to_value().to_string()
    }

    /// The same, to be read by JSON pointer.
    pub fn to_report(&self) -> Report {
        Report::of(&self.to_value())
    }

    fn to_value(&self) -> Value {
        let best = self.allocations.first();
        let speedup =
            |other: &Option<Allocation>| other.as_ref().and_then(|other| self.speedup_over(other));
        let models: serde_json::Map<_, _> =
            self.models.iter().map(|(name, sizes)| (name.clone(), json!(sizes))).collect();
        let mut result = self.solution.to_value();
        let Value::Object(job_keys) = json!({
            "iterations": self.job.iterations,
            "step_time_s": best.map(|best| best.step_time_s),
            "step_time_range_s": best.map(|best| best.step_time_range_s),
            "tokens_per_s": best.map(|best| best.tokens_per_s),
            "allocations": self.allocations,
            "tied": self.tied(),
            "all_gpus": self.all_gpus,
            "speedup_over_all_gpus": speedup(&self.all_gpus),
            "current": self.current,
            "speedup_over_current": speedup(&self.current),
            "settings": self.settings,
            "limits": self.limits,
            "changes": self.changes,
            "models": models,
            "assumed": self.assumed,
            "accuracy": self.accuracy,
        }) else {
            unreachable!("the literal is an object")
        };
        job_keys.into_iter().for_each(|(key, value)| result[key] = value);
        result
    }
}
