//! What a job's search found, with the estimate behind every figure.

use serde::Serialize;
use serde_json::{Value, json};

use super::search::Searched;
use super::space::without_variants;
use super::{Job, Target, export};
use crate::estimate::{ACCURACY, Breakdown};
use crate::placement::{Kind, Overflow, Placement, Problem, RankedPlan, Score, Solution};
use crate::{Error, Result};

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
    /// With a target, its settings for the best plan: shell words, one on each line.
    pub settings: Option<String>,
    /// What stood in for keys that the job left out.
    pub assumed: Vec<String>,
    pub(super) job: Job,
    problem: Problem,
}

/// A plan in detail.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Allocation {
    /// The makespan over the number of iterations.
    pub step_time_s: f64,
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
    pub placement: Placement,
    /// Sequences in a micro-batch or, for generation, at once in a replica.
    pub micro_batch: u32,
    /// A trainer's ZeRO stage. For inference, 3 if the replicas split the weights, and otherwise 0.
    pub zero_stage: u8,
    /// How many layers' forward passes a stage runs again for each micro-batch.
    pub recomputed_layers: u32,
    /// How many turns generation takes because its cache does not hold the whole batch.
    pub waves: u32,
    /// The time of one run.
    pub time_s: f64,
    /// The time to bring it the trainer's new weights.
    pub weight_transfer_s: f64,
    /// The peak on each of its GPUs, for itself alone.
    pub memory_bytes: u64,
    /// The part of that which stays between runs.
    pub static_memory_bytes: u64,
    /// The parts of the time.
    pub time_breakdown_s: Breakdown,
    /// The parts of the memory.
    pub memory_breakdown_bytes: Breakdown,
}

impl CallEstimate {
    /// Its settings in words.
    pub(crate) fn describe(&self) -> String {
        let Self { micro_batch, zero_stage, recomputed_layers, waves, .. } = *self;
        match self.kind {
            Kind::Generate if waves > 1 => format!("{waves} waves of {micro_batch}"),
            Kind::Generate => format!("{micro_batch} at once"),
            Kind::Inference if zero_stage == 3 => {
                format!("micro-batch {micro_batch}, weights split")
            }
            Kind::Inference => format!("micro-batch {micro_batch}"),
            Kind::Train if recomputed_layers == 0 => {
                format!("micro-batch {micro_batch}, ZeRO-{zero_stage}")
            }
            Kind::Train => format!(
                "micro-batch {micro_batch}, ZeRO-{zero_stage}, {recomputed_layers} recomputed"
            ),
        }
    }
}

impl Allocation {
    fn new(job: &Job, searched: &Searched, ranked: &RankedPlan) -> Self {
        let (problem, choices) = (&searched.problem, &ranked.choices);
        let estimate = |(index, (call, placement)): (usize, (&str, &Placement))| {
            let offer = searched.space.offers[index][choices[index].layout as usize];
            let arriving = problem
                .steps
                .iter()
                .flatten()
                .filter(|step| step.reallocation.is_some() && step.to == index);
            let transfer_us: u64 = arriving
                .map(|step| problem.duration(step, choices[step.from], choices[index]))
                .sum();
            CallEstimate {
                call: call.into(),
                kind: job.calls[index].kind,
                placement: placement.clone(),
                micro_batch: offer.micro_batch,
                zero_stage: offer.zero_stage,
                recomputed_layers: offer.recomputed_layers,
                waves: offer.waves,
                time_s: offer.time_s(),
                weight_transfer_s: transfer_us as f64 / 1e6,
                memory_bytes: offer.memory_bytes as u64,
                static_memory_bytes: offer.resident_bytes as u64,
                time_breakdown_s: offer.cost.time.clone(),
                memory_breakdown_bytes: offer.cost.memory(),
            }
        };
        let step_time_s = ranked.makespan_us as f64 / 1e6 / f64::from(job.iterations);
        Self {
            step_time_s,
            tokens_per_s: f64::from(job.batch.sequences()) * f64::from(job.batch.sequence_tokens())
                / step_time_s,
            peak_memory_bytes: ranked.peak_memory_bytes,
            overflow: problem.overflow(choices),
            calls: ranked.plan.iter().enumerate().map(estimate).collect(),
        }
    }

    /// The best plan of a search, or else its nearest miss.
    pub(super) fn first_of(job: &Job, searched: &Searched) -> Option<Self> {
        let solution = &searched.solution;
        solution
            .plans
            .first()
            .or(solution.nearest_miss.as_ref())
            .map(|ranked| Self::new(job, searched, ranked))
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
        Ok(Self {
            nearest_miss: searched.solution.nearest_miss.as_ref().map(detailed),
            score: best.map(|best| searched.problem.score_choices(&best.choices)).transpose()?,
            settings: target
                .zip(allocations.first())
                .map(|(target, best)| export::settings(target, job, best)),
            allocations,
            all_gpus,
            current,
            assumed: job.assumed.clone(),
            job: job.clone(),
            solution: searched.solution,
            problem: searched.problem,
        })
    }

    /// The enumerated candidates as a problem, in which the best plan has the same score. Each set of
    /// degrees appears once, and a target's conditions across calls are left out.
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

    /// What `plansmith place JOB --json` prints.
    pub fn to_json(&self) -> String {
        let best = self.allocations.first();
        let speedup =
            |other: &Option<Allocation>| other.as_ref().and_then(|other| self.speedup_over(other));
        let mut result = self.solution.to_value();
        let Value::Object(job_keys) = json!({
            "iterations": self.job.iterations,
            "step_time_s": best.map(|best| best.step_time_s),
            "tokens_per_s": best.map(|best| best.tokens_per_s),
            "allocations": self.allocations,
            "all_gpus": self.all_gpus,
            "speedup_over_all_gpus": speedup(&self.all_gpus),
            "current": self.current,
            "speedup_over_current": speedup(&self.current),
            "settings": self.settings,
            "assumed": self.assumed,
            "accuracy": ACCURACY,
        }) else {
            unreachable!("the literal is an object")
        };
        job_keys.into_iter().for_each(|(key, value)| result[key] = value);
        result.to_string()
    }
}
