//! What limits a plan's step, and which changes to the job would gain most.

use serde::Serialize;

use super::algorithm::Algorithm;
use super::current::parallelism;
use super::file::MAX_LAG;
use super::offers::Enumerator;
use super::roles::FixedSettings;
use super::{Allocation, Answer, CallEstimate, Job, Target};
use crate::base::monitor::Monitor;
use crate::llm::cost::{Drain, Generation, Part};
use crate::llm::{Cluster, Precision};
use crate::placement::{Kind, Options};
use crate::{Control, Result};

const CHANGES_SHOWN: usize = 3;
/// A smaller share of a step is not worth a line.
const LEAST_SHARE: f64 = 0.02;
/// A changed job keeps the plan's degrees, so a short search settles it.
const EVALUATIONS_FOR_A_CHANGE: u64 = 4096;

/// Time that a step loses to one cause.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Limit {
    /// `tail`, `cache`, `tools`, `bubbles`, `communication`, `recomputation`, `launches`, `offload`
    /// or `weights`.
    pub cause: &'static str,
    /// The same in words.
    pub description: &'static str,
    /// Its seconds in a step.
    pub time_s: f64,
}

/// A change to the job, and what it would save with the plan's degrees. A new search may save more.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// The keys of the job that change, such as `lag: 1`.
    pub change: String,
    /// The step's time after it.
    pub step_time_s: f64,
    /// The share of the step that it saves.
    pub saving: f64,
}

impl Job {
    /// Calls `read` with a generation call's model and the bytes of its cache.
    pub(super) fn with_rollout<T>(
        &self,
        call: &CallEstimate,
        read: impl FnOnce(&Generation, f64) -> T,
    ) -> Option<T> {
        let index = self.call_named(&call.call).filter(|_| call.kind == Kind::Generate)?;
        let fixed = FixedSettings { dtype: Some(call.dtype), ..FixedSettings::default() };
        let shard = self.shard(index, &call.offer.setup, &fixed);
        Some(read(&self.generation(index, &shard), call.memory_breakdown_bytes.get(Part::KvCache)))
    }

    /// With a lag, only the side that the step waits for counts.
    fn limits(&self, plan: &Allocation) -> Vec<Limit> {
        let side = |generates: bool| {
            plan.calls.iter().filter(move |call| (call.kind == Kind::Generate) == generates)
        };
        let [generating, training] =
            [true, false].map(|it| side(it).map(|call| call.time_s).sum::<f64>());
        let overlap = self.lag > 0 && generating + training > plan.step_time_s;
        let counts = |call: &&CallEstimate| {
            !overlap || (call.kind == Kind::Generate) == (generating > training)
        };
        let calls = || plan.calls.iter().filter(counts);
        let parts = |parts: &[Part]| -> f64 {
            calls()
                .map(|call| parts.iter().map(|&part| call.time_breakdown_s.get(part)).sum::<f64>())
                .sum()
        };
        let of_rollouts = |share: fn(&Generation, f64) -> f64| -> f64 {
            calls().filter_map(|call| Some(call.time_s * self.with_rollout(call, share)?)).sum()
        };
        let for_cache = |it: &Generation, cache: f64| {
            1.0 - it.cost(f64::INFINITY).time.total() / it.cost(cache).time.total()
        };
        let training_part = |part: Part| {
            calls()
                .filter(|call| call.kind != Kind::Generate)
                .map(|call| call.time_breakdown_s.get(part))
                .sum()
        };
        use Part::{
            ContextParallel, DataParallel, ExpertParallel, PipelineTransfers, TensorParallel,
        };
        let all = [
            (
                "tail",
                "the tail: under a tenth of the responses are still running",
                of_rollouts(|it, cache| it.tail_share(cache)),
            ),
            ("cache", "the cache: responses take turns for want of memory", of_rollouts(for_cache)),
            ("tools", "waiting for tools or rewards", parts(&[Part::Tools])),
            ("bubbles", "pipeline bubbles", parts(&[Part::PipelineBubble])),
            (
                "communication",
                "communication",
                parts(&[
                    TensorParallel,
                    ContextParallel,
                    ExpertParallel,
                    DataParallel,
                    PipelineTransfers,
                ]),
            ),
            ("recomputation", "recomputation", parts(&[Part::Recomputation])),
            (
                "launches",
                "trainers waiting for the host to launch kernels",
                training_part(Part::Launches),
            ),
            ("offload", "offload to the host", parts(&[Part::Offload])),
            (
                "weights",
                "the move of new weights",
                plan.calls.iter().map(|call| call.weight_transfer_s).sum(),
            ),
        ];
        let mut limits: Vec<Limit> = (all.into_iter())
            .map(|(cause, description, time_s)| Limit { cause, description, time_s })
            .filter(|limit| limit.time_s > LEAST_SHARE * plan.step_time_s)
            .collect();
        limits.sort_by(|a, b| b.time_s.total_cmp(&a.time_s));
        limits
    }

    /// Each job that differs from this one in one way that a user might accept.
    fn neighbours(&self) -> Vec<(String, Self)> {
        let changed = |change: &dyn Fn(&mut Self)| {
            let mut job = Self { current: None, ..self.clone() };
            change(&mut job);
            job
        };
        let mut all = Vec::new();
        let generator = self.calls.iter().find(|call| call.kind == Kind::Generate);
        if let Some(role) = generator.map(|call| call.role) {
            if self.algorithm != Algorithm::Custom
                && self.drain() != Drain::Static
                && self.lag < MAX_LAG
            {
                all.push((format!("lag: {}", self.lag + 1), changed(&|job| job.lag += 1)));
            }
            let is_wide = self.roles[role].fixed.precision(true) == Precision::Bf16;
            if is_wide && self.cluster.hardware.gpu.has(Precision::Fp8) {
                let job =
                    changed(&|job| job.roles[role].fixed.generation_dtype = Some(Precision::Fp8));
                all.push((format!("models.{}.generation_dtype: fp8", self.roles[role].name), job));
            }
            // No lower than the mean, which would cut most responses.
            let (responses, cap) = (&self.batch.responses, self.batch.max_response_tokens());
            let cuts =
                |cap: u32| responses.expect(|length| f64::from(u8::from(length > cap.into())));
            if let Some(cap) = [cap / 2, cap / 4 * 3].into_iter().find(|&cap| cuts(cap) <= 0.25) {
                let change = format!(
                    "batch.max_response_tokens: {cap}, which cuts {:.0}% of the responses",
                    100.0 * cuts(cap)
                );
                all.push((
                    change,
                    changed(&|job| job.batch.responses = responses.cut_at(cap.into())),
                ));
            }
        }
        if 2 * self.cluster.nodes <= Cluster::MAX_NODES {
            all.push((
                format!("cluster.nodes: {}", 2 * self.cluster.nodes),
                changed(&|job| job.cluster.nodes *= 2),
            ));
        }
        all
    }

    /// The best step of this job with the tp, pp, cp and ep of a plan.
    fn step_like(
        &self,
        plan: &Allocation,
        target: Option<Target>,
        monitor: &Monitor,
    ) -> Result<Option<f64>> {
        let job = self.under(self.framework)?;
        let mut enumerator = Enumerator::new(&job, target)?;
        enumerator.only =
            Some(plan.calls.iter().map(|call| parallelism(&call.placement)).collect());
        let offers = job.offers(&mut enumerator, monitor.threads)?;
        let control = Control { progress: None, ..monitor.control }.with_seconds(f64::INFINITY);
        let own = Monitor::start(&control.with_evaluations(EVALUATIONS_FOR_A_CHANGE))?;
        let answer = job.search_offers(offers, None, None, &Options::default(), &own)?;
        Ok(answer.allocations.first().map(|best| best.step_time_s))
    }
}

impl Answer {
    pub(super) fn advise(&mut self, target: Option<Target>, monitor: &Monitor) {
        let Some(best) = self.allocations.first() else { return };
        self.limits = self.job.limits(best);
        for (change, job) in
            self.job.neighbours().into_iter().take_while(|_| !monitor.is_cancelled())
        {
            // A change that the target cannot run, or that leaves no layout, is no advice.
            let Ok(Some(step_time_s)) = job.step_like(best, target, monitor) else { continue };
            let saving = 1.0 - step_time_s / best.step_time_s;
            self.changes.extend((saving > LEAST_SHARE).then_some(Change {
                change,
                step_time_s,
                saving,
            }));
        }
        self.changes.sort_by(|a, b| b.saving.total_cmp(&a.saving));
        self.changes.truncate(CHANGES_SHOWN);
    }
}
