//! The settings of a tuner.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Goal, Limit, Objective, Space};
use crate::Result;
use crate::base::error::{check_limit, ensure};
use crate::formats::json;

/// The name of an objective that was given none.
const UNNAMED: &str = "value";
const MAX_METRICS: usize = 16;

/// How the next trial is chosen.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Strategy {
    /// Expected improvement times the chance of success, under Gaussian processes.
    #[default]
    Gaussian,
    /// DeepSpeed's: boosted trees with a pairwise rank loss, and 20% random trials.
    Trees,
    /// Uniformly, without repeats.
    Random,
    /// In the order of the space.
    Grid,
}

/// Whether a configuration may give another result when it is measured again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Noise {
    /// A long run of the default strategy finds out, by measuring its leader twice.
    #[default]
    Auto,
    /// It does not, so no configuration is asked for twice.
    None,
    /// It does, so the leaders are measured again even in a short run.
    Present,
}

/// The settings of a [`Tuner`](super::Tuner).
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Options {
    /// Maximise by default, unless the space's file says otherwise.
    pub goal: Goal,
    /// Whether `Max` was asked for, and is not just the default.
    pub(crate) insists_on_goal: bool,
    /// Gaussian processes by default.
    pub strategy: Strategy,
    /// Seeds every random choice.
    pub seed: u64,
    /// The most trials, pending ones included.
    pub max_trials: Option<usize>,
    /// Stop once this many results have followed the best without beating it.
    pub early_stopping: Option<usize>,
    /// An estimate of the metric for each configuration, NaN where there is none. Only their order
    /// counts. It guides `Gaussian` and `Trees`.
    pub prior: Option<Vec<f64>>,
    /// Found out by default.
    pub noise: Noise,
    /// Named metrics to optimise, in place of one value and `goal`. Several have a Pareto front.
    pub objectives: Vec<Objective>,
    /// Bounds that the best configuration must keep.
    pub limits: Vec<Limit>,
}

impl Options {
    /// Sets the goal.
    pub fn with_goal(self, goal: Goal) -> Self {
        Self { goal, insists_on_goal: true, ..self }
    }

    /// Sets the strategy.
    pub fn with_strategy(self, strategy: Strategy) -> Self {
        Self { strategy, ..self }
    }

    /// Sets the seed.
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets the limit on trials.
    pub fn with_max_trials(self, trials: usize) -> Self {
        Self { max_trials: Some(trials), ..self }
    }

    /// Sets early stopping.
    pub fn with_early_stopping(self, results: usize) -> Self {
        Self { early_stopping: Some(results), ..self }
    }

    /// Sets the prior estimates.
    pub fn with_prior(self, estimates: Vec<f64>) -> Self {
        Self { prior: Some(estimates), ..self }
    }

    /// Sets what is known of the noise.
    pub fn with_noise(self, noise: Noise) -> Self {
        Self { noise, ..self }
    }

    /// Adds an objective.
    pub fn with_objective(mut self, metric: &str, goal: Goal) -> Self {
        self.objectives.push(Objective { metric: metric.into(), goal });
        self
    }

    /// Adds a limit.
    pub fn with_limit(mut self, limit: Limit) -> Self {
        self.limits.push(limit);
        self
    }

    /// Whether the goal is the caller's choice.
    pub(crate) fn has_goal(&self) -> bool {
        self.insists_on_goal || self.goal != Goal::Max || !self.objectives.is_empty()
    }

    /// Checked, with `goal` as that of the first objective, and with what the space's file presets.
    pub(crate) fn settled(&self, space: &Space) -> Result<Self> {
        let (mut options, presets) = (self.clone(), space.presets());
        ensure!(self.max_trials != Some(0), "the limit on trials must be 1 or more");
        ensure!(self.early_stopping != Some(0), "early stopping must be 1 or more");
        check_limit("objectives", self.objectives.len(), MAX_METRICS)?;
        check_limit("limits", self.limits.len(), MAX_METRICS)?;
        for (at, Objective { metric, .. }) in self.objectives.iter().enumerate() {
            ensure!(!metric.is_empty(), "the metric's name is empty");
            let is_new = self.objectives[..at].iter().all(|other| other.metric != *metric);
            ensure!(is_new, "the objective {metric} is given twice");
        }
        ensure!(
            self.strategy != Strategy::Grid || space.count() > 0,
            "the grid strategy needs a space that is counted; give each range a step, or use random"
        );
        ensure!(
            self.strategy != Strategy::Trees || self.objectives.len() < 2,
            "the trees strategy takes one objective"
        );
        ensure!(
            self.noise != Noise::Present || self.objectives.len() < 2,
            "noise: configurations are measured again only where there is one objective"
        );
        let preset = presets.goal.filter(|_| !self.has_goal());
        options.goal = self.objectives.first().map(|it| it.goal).or(preset).unwrap_or(self.goal);
        options.max_trials = self.max_trials.or(presets.trials);
        Ok(options)
    }

    /// The goal of each objective, of which there is at least one.
    pub(super) fn goals(&self) -> Vec<Goal> {
        let others = self.objectives.iter().skip(1).map(|objective| objective.goal);
        [self.goal].into_iter().chain(others).collect()
    }

    /// The name of the first objective.
    pub(crate) fn main_metric(&self) -> &str {
        self.objectives.first().map_or(UNNAMED, |objective| &objective.metric)
    }

    /// The metrics that a trial must report: those of the objectives, then those of the limits.
    pub(crate) fn metrics(&self) -> impl Iterator<Item = &str> {
        let others = self.objectives.iter().skip(1).map(|objective| objective.metric.as_str());
        let limited = self.limits.iter().map(|limit| limit.metric.as_str());
        [self.main_metric()].into_iter().chain(others).chain(limited)
    }

    /// Whether figures in the order of [`Self::metrics`] keep the limits.
    pub(super) fn allows(&self, figures: &[f64]) -> bool {
        self.limits.iter().rev().zip(figures.iter().rev()).all(|(limit, &it)| limit.allows(it))
    }
}

/// The options as one JSON object.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Settings {
    goal: Option<Goal>,
    strategy: Option<Strategy>,
    seed: Option<u64>,
    max_trials: Option<usize>,
    early_stopping: Option<usize>,
    prior: Option<Vec<Option<f64>>>,
    noise: Option<Noise>,
    objectives: Option<Map<String, Value>>,
    limits: Option<Vec<String>>,
    pub journal: Option<String>,
    pub label: Option<String>,
}

impl Settings {
    pub fn options(&self) -> Result<Options> {
        let objective = |(metric, goal): (&String, &Value)| {
            let goal = json::from_value(goal).map_err(|error| error.at(metric).at("objectives"))?;
            Ok(Objective { metric: metric.clone(), goal })
        };
        let objectives: Vec<_> =
            self.objectives.iter().flatten().map(objective).collect::<Result<_>>()?;
        ensure!(
            self.goal.is_none() || objectives.is_empty(),
            "give a goal or objectives, not both"
        );
        let estimates =
            |all: &Vec<Option<f64>>| all.iter().map(|it| it.unwrap_or(f64::NAN)).collect();
        Ok(Options {
            goal: self.goal.unwrap_or_default(),
            insists_on_goal: self.goal.is_some(),
            strategy: self.strategy.unwrap_or_default(),
            seed: self.seed.unwrap_or(0),
            max_trials: self.max_trials,
            early_stopping: self.early_stopping,
            prior: self.prior.as_ref().map(estimates),
            noise: self.noise.unwrap_or_default(),
            objectives,
            limits: self
                .limits
                .iter()
                .flatten()
                .map(|text| Limit::parse(text))
                .collect::<Result<_>>()?,
        })
    }
}
