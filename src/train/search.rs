//! Estimates every layout that the framework can run.

use serde::Deserialize;

use super::Job;
use super::solution::{Plan, Solution};
use crate::base::error::{check_limit, ensure};
use crate::base::monitor::Monitor;
use crate::formats::json;
use crate::llm::candidates::{self, Choices};
use crate::llm::cost::{Cost, Load, Shard};
use crate::llm::{FITTED, Parallelism, Setup, Software};
use crate::{Control, Progress, Result, Status, Summary};

const MAX_PLANS: usize = 1000;

/// What a search returns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Options {
    /// How many plans: the best for each set of degrees, the fastest first.
    pub plans: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { plans: 5 }
    }
}

impl Options {
    /// Reads a JSON object.
    pub fn parse(text: &str) -> Result<Self> {
        json::parse(text).map_err(|error| error.at("options"))
    }

    /// Sets [`Self::plans`].
    pub fn with_plans(self, plans: usize) -> Self {
        Self { plans }
    }
}

/// The layouts that were estimated.
#[derive(Default)]
pub(super) struct EstimatedLayouts {
    /// Those that fit, each with its step's seconds, the fastest first.
    pub(super) fitting: Vec<(f64, Setup)>,
    /// Of the others, the one with the fewest bytes too many.
    pub(super) nearest: Option<(f64, Setup)>,
    pub(super) count: u64,
    pub(super) is_complete: bool,
}

impl EstimatedLayouts {
    pub(super) fn status(&self) -> Status {
        match (self.fitting.is_empty(), self.is_complete) {
            (false, true) => Status::Optimal,
            (false, false) => Status::Feasible,
            (true, true) => Status::Infeasible,
            (true, false) => Status::Unknown,
        }
    }

    /// The fastest layout for each value of `key`.
    pub(super) fn best_by<K: Ord>(
        &self,
        key: impl Fn(&Setup) -> K,
    ) -> impl Iterator<Item = &Setup> {
        let mut seen = std::collections::BTreeSet::new();
        self.fitting.iter().map(|(_, setup)| setup).filter(move |setup| seen.insert(key(setup)))
    }
}

impl Job {
    /// Finds the fastest layouts that fit. `optimal` is by the estimates, among all candidates.
    pub fn search(&self, options: &Options, control: &Control) -> Result<Solution> {
        ensure!(options.plans > 0, "plans must be 1 or more");
        check_limit("plans", options.plans, MAX_PLANS)?;
        let estimates = self.estimate_all(&Monitor::start(control)?, 0);
        self.require_candidates(&estimates)?;
        let best = estimates.best_by(|setup| setup.parallelism).take(options.plans);
        let plans: Vec<Plan> = best.map(|setup| self.plan(setup)).collect();
        let objective = plans.first().map(|plan| plan.step_time_s);
        let bound = objective.filter(|_| estimates.is_complete);
        Ok(Solution {
            summary: Summary::new(estimates.status(), objective, bound, estimates.count),
            nearest_miss: estimates.nearest.filter(|_| plans.is_empty()).map(|it| self.plan(&it.1)),
            current: self.current_setup()?.map(|setup| self.plan(&setup)),
            model: self.model.sizes(self.seq_len)?,
            assumed: self.assumed.clone(),
            accuracy: self.accuracy().sentence(&self.cluster.hardware.gpu),
            gpus: self.cluster.gpus(),
            plans,
        })
    }

    pub(super) fn require_candidates(&self, estimates: &EstimatedLayouts) -> Result<()> {
        let is_fixed = self.fixed.degrees != [None; 5] || self.fixed.setup != Default::default();
        ensure!(
            estimates.count > 0 || !estimates.is_complete,
            "{} has no layout{} for this model on {} GPUs in which dp divides batch.global_batch, {}",
            self.framework.name,
            if is_fixed { " that keeps to `layout`" } else { "" },
            self.cluster.gpus(),
            self.global_batch
        );
        Ok(())
    }

    fn shard(&self, setup: &Setup) -> Shard<'_> {
        let usual = Software::new(&FITTED, self.framework.backend.at_stage(setup.zero_stage));
        let Self { precision, lora_rank, mtp_depth, .. } = *self;
        let software = Software { precision, lora_rank, mtp_depth, ..usual };
        Shard::new(&self.model, &self.cluster.hardware, software, setup)
    }

    pub(super) fn micro_batches(&self, setup: &Setup) -> u32 {
        self.global_batch / (setup.parallelism.dp * setup.micro_batch)
    }

    fn replica_load(&self, setup: &Setup) -> Load {
        Load::even(self.seq_len, setup.micro_batch, self.micro_batches(setup))
    }

    pub(super) fn cost(&self, setup: &Setup) -> Cost {
        self.shard(setup).training(setup, &self.replica_load(setup))
    }

    /// The bytes too many, on a GPU and in its share of the host.
    pub(super) fn excess_bytes(&self, cost: &Cost) -> f64 {
        (cost.memory.total() - self.cluster.hardware.usable_bytes()).max(0.0)
            + (cost.host_bytes - self.cluster.host_bytes_per_gpu()).max(0.0)
    }

    fn choices(&self) -> Choices<'_> {
        Choices {
            model: &self.model,
            hardware: &self.cluster.hardware,
            fixed: self.fixed.setup,
            mtp_depth: self.mtp_depth,
        }
    }

    /// The simplest come first, so that they win ties and a search that is cut short has seen them.
    fn degrees(&self) -> Vec<Parallelism> {
        let (model, gpus) = (&self.model, self.cluster.gpus());
        let mut all = candidates::for_training(model, &self.cluster.hardware, gpus, self.seq_len);
        // A user may fix degrees that are no candidates of ours.
        let given = self.fixed.parallelism(gpus, model).ok();
        all.extend(given.filter(|given| !all.contains(given)));
        all.retain(|&it| {
            self.fixed.allows(it)
                && self.global_batch.is_multiple_of(it.dp)
                && self.fixed.setup.check_with(it, model.depth()).is_ok()
        });
        all.sort_by_key(|it| it.complexity());
        all
    }

    /// `done` evaluations count against the limit already.
    pub(super) fn estimate_all(&self, monitor: &Monitor, done: u64) -> EstimatedLayouts {
        let (mut found, mut best) = (EstimatedLayouts::default(), None);
        found.is_complete = self.degrees().into_iter().all(|parallelism| {
            let progress =
                Progress { evaluations: done + found.count, best, ..Progress::default() };
            if found.count > 0 && !monitor.proceed(progress) {
                return false;
            }
            let first = found.fitting.len();
            let stages =
                self.fixed.setup.zero_stage.map_or(self.framework.zero_stages(), |it| it..=it);
            for layout in stages.flat_map(|stage| self.choices().layouts(parallelism, stage)) {
                self.estimate_layout(&layout, &mut found);
            }
            best = found.fitting[first..].iter().map(|it| it.0).chain(best).reduce(f64::min);
            true
        });
        found.fitting.sort_by(|a, b| a.0.total_cmp(&b.0));
        found
    }

    fn estimate_layout(&self, layout: &Setup, found: &mut EstimatedLayouts) {
        let (choices, shard) = (self.choices(), self.shard(layout));
        let sequences = self.global_batch / layout.parallelism.dp;
        let mut micro_batches = choices.micro_batches(sequences);
        micro_batches.retain(|&it| sequences.is_multiple_of(it));
        let savings = choices.savings();
        for cp_style in choices.cp_styles(layout.parallelism) {
            for (&micro_batch, &(recompute, optimizer_on_cpu)) in
                micro_batches.iter().flat_map(|size| savings.iter().map(move |it| (size, it)))
            {
                let setup = Setup { cp_style, micro_batch, recompute, optimizer_on_cpu, ..*layout };
                if !self.framework.allows(self, &setup) {
                    continue;
                }
                found.count += 1;
                let load = self.replica_load(&setup);
                let excess = self.excess_bytes(&shard.training_memory(&setup, &load));
                if excess == 0.0 {
                    found.fitting.push((shard.training_time(&setup, &load).total(), setup));
                } else if found.nearest.is_none_or(|(least, _)| excess < least) {
                    found.nearest = Some((excess, setup));
                }
            }
        }
    }

    /// The layout in use. What it leaves out is as plain as can be.
    pub(super) fn current_setup(&self) -> Result<Option<Setup>> {
        let Some(current) = &self.current else { return Ok(None) };
        let parallelism = current.parallelism(self.cluster.gpus(), &self.model)?;
        let plain = Setup {
            zero_stage: self.framework.usual_stage,
            cp_style: self.framework.backend.usual_cp_style(),
            ..Setup::plain(parallelism, self.model.depth())
        };
        let setup = current.setup.over(plain);
        ensure!(
            self.global_batch.is_multiple_of(parallelism.dp.saturating_mul(setup.micro_batch)),
            "dp {} · micro_batch {} does not divide batch.global_batch, {}",
            parallelism.dp,
            setup.micro_batch,
            self.global_batch
        );
        Ok(Some(setup))
    }
}
