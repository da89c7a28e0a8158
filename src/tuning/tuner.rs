//! Ask and tell.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::failures::Failures;
use super::features::Column;
use super::journal::Journal;
use super::reading::Reading;
use super::{Space, choice};
use crate::Result;
use crate::base::error::ensure;

/// Which way the metric is better.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Goal {
    /// Higher, as with throughput.
    #[default]
    Max,
    /// Lower, as with latency.
    Min,
}

impl Goal {
    pub(super) fn sign(self) -> f64 {
        if self == Self::Max { 1.0 } else { -1.0 }
    }
}

/// How the next trial is chosen.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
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

/// The settings of a [`Tuner`].
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Options {
    /// Maximise by default.
    pub goal: Goal,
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
}

impl Options {
    /// Sets the goal.
    pub fn with_goal(self, goal: Goal) -> Self {
        Self { goal, ..self }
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
}

/// The result of one trial.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trial {
    /// Its configuration in the space.
    pub index: usize,
    /// The metric; `None` for a failure.
    pub value: Option<f64>,
    /// Why it failed, if that was told.
    pub error: Option<String>,
    /// The time from asking to telling; `None` if it was never asked for.
    pub seconds: Option<f64>,
    /// The unit in which a program printed the metric, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Untried,
    Pending,
    Told,
}

/// Learns from the trials so far, and chooses the next.
pub struct Tuner {
    space: Space,
    pub(super) options: Options,
    pub(super) estimates: Option<Column>,
    states: Vec<State>,
    /// The first untried configuration, or one past the last.
    pub(super) first_untried: usize,
    /// In the order of asking.
    pub(super) pending: Vec<usize>,
    asked_at: HashMap<usize, Instant>,
    trials: Vec<Trial>,
    /// A position in `trials`.
    best: Option<usize>,
    journal: Option<Journal>,
    pub(super) failed: Failures,
    /// The results of this run.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub(crate) told: usize,
}

impl Tuner {
    /// A tuner with no trials yet.
    pub fn new(space: &Space, options: &Options) -> Result<Self> {
        ensure!(options.max_trials != Some(0), "the limit on trials must be 1 or more");
        ensure!(options.early_stopping != Some(0), "early stopping must be 1 or more");
        let (mut options, count) = (options.clone(), space.count());
        let mut estimates = None;
        if let Some(mut prior) = options.prior.take() {
            let given = prior.len();
            ensure!(given == count, "prior: it has {given} estimates for {count} configurations");
            let learns = matches!(options.strategy, Strategy::Gaussian | Strategy::Trees);
            ensure!(learns, "prior: the grid and random strategies have no use for one");
            prior.iter_mut().for_each(|estimate| *estimate *= options.goal.sign());
            estimates = Column::of_ranks(&prior);
        }
        Ok(Self {
            space: space.clone(),
            options,
            estimates,
            states: vec![State::Untried; count],
            first_untried: 0,
            pending: Vec::new(),
            asked_at: HashMap::new(),
            trials: Vec::new(),
            best: None,
            journal: None,
            failed: Failures::default(),
            told: 0,
        })
    }

    /// A tuner that starts with the results in `journal`, if that exists, and appends each new one.
    /// `label` says what is measured; a journal with results under another label is refused. So is
    /// one whose goal is `Min`, unless the options say so too.
    ///
    /// Results of configurations that have moved in the space are kept. Failures that have a cause
    /// are asked for again, and each new result replaces the old.
    pub fn resume(
        space: &Space,
        options: &Options,
        journal: impl AsRef<Path>,
        label: &str,
    ) -> Result<Self> {
        let path = journal.as_ref();
        Self::resume_with(space, options, path, label, |stored, _| {
            // `Max` is the default, so it may be an oversight.
            ensure!(
                (stored, options.goal) != (Some(Goal::Min), Goal::Max),
                "{}: its goal is min; give that goal, or use another journal",
                path.display()
            );
            Ok(options.goal)
        })
    }

    /// As [`Self::resume`]; `goal` is told the journal's goal, if it holds one, and its results.
    pub(crate) fn resume_with(
        space: &Space,
        options: &Options,
        path: &Path,
        label: &str,
        goal: impl FnOnce(Option<Goal>, &[Trial]) -> Result<Goal>,
    ) -> Result<Self> {
        let (mut journal, trials) = Journal::open(path, label, space)?;
        let goal = goal(journal.goal, &trials)?;
        let mut tuner = Self::new(space, &options.clone().with_goal(goal))?;
        journal.begin(label, goal)?;
        tuner.failed = Failures::resume(&trials);
        trials.into_iter().for_each(|trial| tuner.record(trial));
        Ok(Self { journal: Some(journal), ..tuner })
    }

    /// The configuration to try next, which is then pending. `None` when all are spent, when a
    /// limit is reached, or when many have failed for one cause and none has succeeded.
    pub fn ask(&mut self) -> Option<usize> {
        if self.has_given_up() {
            return None;
        }
        let since_best = self.best.map_or(0, |best| self.trials.len() - 1 - best);
        let stalled = self.options.early_stopping.is_some_and(|limit| since_best >= limit);
        let has_room = !stalled && self.trials.len() + self.pending.len() < self.most_trials();
        let index = self.failed.next(has_room).or_else(|| has_room.then(|| choice::next(self)))?;
        self.set(index, State::Pending);
        Some(index)
    }

    /// Gives the result of a configuration, whether or not it was asked for. `None`, and a value
    /// that is not finite, is a failure.
    pub fn tell(&mut self, index: usize, value: Option<f64>) -> Result<()> {
        match value {
            Some(value) if !value.is_finite() => {
                self.finish(index, None, Some(format!("the metric is {value}")), None)
            }
            _ => self.finish(index, value, None, None),
        }
    }

    /// Tells a failure, with its cause.
    pub fn fail(&mut self, index: usize, cause: &str) -> Result<()> {
        self.finish(index, None, Some(cause.into()), Some(cause))
    }

    /// Takes back a pending trial that will give no result, so that it may be asked for again.
    pub fn release(&mut self, index: usize) -> Result<()> {
        ensure!(self.asked_at.contains_key(&index), "configuration {index} is not pending");
        if self.failed.is_stale(index) {
            self.failed.release(index);
            self.set(index, State::Told);
        } else {
            self.set(index, State::Untried);
        }
        Ok(())
    }

    /// The first trial with the best value; `None` until one succeeds.
    pub fn best(&self) -> Option<&Trial> {
        self.best.map(|position| &self.trials[position])
    }

    /// All results, in the order in which they were told.
    pub fn trials(&self) -> &[Trial] {
        &self.trials
    }

    /// The configurations.
    pub fn space(&self) -> &Space {
        &self.space
    }

    pub(crate) fn most_trials(&self) -> usize {
        self.options.max_trials.unwrap_or(usize::MAX).min(self.space.count())
    }

    pub(super) fn is_untried(&self, index: usize) -> bool {
        self.states[index] == State::Untried
    }

    pub(crate) fn has_given_up(&self) -> bool {
        self.best.is_none() && self.failed.are_all_alike(self.options.strategy)
    }

    /// The journal's results for configurations that the space no longer has.
    #[cfg(feature = "cli")]
    pub(crate) fn results_left_out(&self) -> usize {
        self.journal.as_ref().map_or(0, |journal| journal.left_out)
    }

    /// Tells what a program printed, in the unit of the first trial that had one.
    pub(super) fn tell_reading(&mut self, index: usize, reading: Reading) -> Result<()> {
        let first = self.trials.iter().find_map(|trial| trial.unit.as_deref());
        let Reading { value, unit } = reading.in_unit(first);
        if !value.is_finite() {
            return self.fail(index, &format!("the metric is {value}"));
        }
        self.add(Trial { index, value: Some(value), error: None, seconds: None, unit }, None)
    }

    fn finish(
        &mut self,
        index: usize,
        value: Option<f64>,
        error: Option<String>,
        cause: Option<&str>,
    ) -> Result<()> {
        self.add(Trial { index, value, error, seconds: None, unit: None }, cause)
    }

    /// `cause` is that of a failure, as the host told it.
    fn add(&mut self, mut trial: Trial, cause: Option<&str>) -> Result<()> {
        let index = trial.index;
        self.space.check(index)?;
        let is_open = self.states[index] != State::Told || self.failed.is_stale(index);
        ensure!(is_open, "configuration {index} already has a result");
        trial.seconds = self.asked_at.get(&index).map(|asked| asked.elapsed().as_secs_f64());
        if let Some(journal) = &mut self.journal {
            journal.append(&trial, &self.space)?;
        }
        if self.failed.note(&trial, cause)
            && let Some(old) = self.trials.iter().position(|old| old.index == index)
        {
            self.trials.remove(old);
            self.best = self.best.map(|best| best - usize::from(best > old));
        }
        self.told += 1;
        self.record(trial);
        Ok(())
    }

    fn record(&mut self, trial: Trial) {
        let (index, sign) = (trial.index, self.options.goal.sign());
        let merit = |trial: &Trial| trial.value.map(|value| sign * value);
        if merit(&trial) > self.best().and_then(merit) {
            self.best = Some(self.trials.len());
        }
        self.set(index, State::Told);
        self.trials.push(trial);
    }

    fn set(&mut self, index: usize, state: State) {
        if self.asked_at.remove(&index).is_some() {
            self.pending.retain(|&pending| pending != index);
        }
        if state == State::Pending {
            self.pending.push(index);
            self.asked_at.insert(index, Instant::now());
        }
        self.states[index] = state;
        let from = self.first_untried.min(if state == State::Untried { index } else { usize::MAX });
        let untried = (from..self.states.len()).find(|&index| self.is_untried(index));
        self.first_untried = untried.unwrap_or(self.states.len());
    }
}

impl fmt::Debug for Tuner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tuner({:?}, {} trials)", self.space, self.trials.len())
    }
}
