//! Ask and tell.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Instant;

use serde_json::Value;

use super::catalog::Catalog;
use super::choice::{self, Choice};
use super::failures::Failures;
use super::journal::Journal;
use super::noise::Estimate;
use super::objectives::pareto_front;
use super::options::Settings;
use super::space::{Column, SCORED_WHOLE};
use super::trial::{Record, records};
use super::{Goal, Noise, Options, Space, Strategy, Trial};
use crate::Result;
use crate::base::error::ensure;
use crate::formats::json;

/// Learns from the trials so far, and chooses the next.
///
/// [`suggest`](Self::suggest) and [`observe`](Self::observe) know a trial by its configuration.
/// [`ask`](Self::ask) and [`tell`](Self::tell) do the same by that configuration's number.
pub struct Tuner {
    pub(super) catalog: Catalog,
    pub(crate) options: Options,
    /// The ranks of the prior estimates, rising with merit.
    pub(super) prior: Option<Column>,
    /// How many results each configuration has.
    results: HashMap<usize, usize>,
    /// The first untried index of a counted space, or one past the last.
    pub(super) first_untried: usize,
    /// In the order of asking.
    pub(super) pending: Vec<usize>,
    asked_at: HashMap<usize, Instant>,
    trials: Vec<Trial>,
    /// The position in `trials` of the best single result.
    best: Option<usize>,
    /// The position of the last result that raised the best, or joined the front.
    last_gain: Option<usize>,
    /// The best, once configurations have several results; worked out when it is wanted.
    estimate: OnceLock<Option<Estimate>>,
    journal: Option<Journal>,
    pub(super) failed: Failures,
    /// The results of this run.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub(crate) told: usize,
}

impl Tuner {
    /// A tuner with no trials yet.
    pub fn new(space: &Space, options: &Options) -> Result<Self> {
        let (mut options, count) = (options.settled(space)?, space.count());
        let mut ranks = None;
        if let Some(mut prior) = options.prior.take() {
            space.check_listable().map_err(|error| error.at("prior"))?;
            let given = prior.len();
            ensure!(given == count, "prior: it has {given} estimates for {count} configurations");
            let learns = matches!(options.strategy, Strategy::Gaussian | Strategy::Trees);
            ensure!(learns, "prior: the grid and random strategies have no use for one");
            prior.iter_mut().for_each(|estimate| *estimate *= options.goal.sign());
            ranks = Column::of_ranks(&prior);
        }
        Ok(Self {
            catalog: Catalog::new(space),
            options,
            prior: ranks,
            results: HashMap::new(),
            first_untried: 0,
            pending: Vec::new(),
            asked_at: HashMap::new(),
            trials: Vec::new(),
            best: None,
            last_gain: None,
            estimate: OnceLock::new(),
            journal: None,
            failed: Failures::default(),
            told: 0,
        })
    }

    /// A tuner whose options are a JSON object, such as `{"objectives": {"time": "min"}, "limits":
    /// ["memory <= 80GB"]}`. Its keys are the fields of [`Options`], and `journal` and `label`.
    pub fn with_json_options(space: &Space, options: &str) -> Result<Self> {
        let settings: Settings = json::parse(options)?;
        let (options, label) = (settings.options()?, settings.label.unwrap_or_default());
        match settings.journal {
            Some(journal) => Self::resume(space, &options, journal, &label),
            None => Self::new(space, &options),
        }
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
        let goal = options.settled(space)?.goal;
        Self::resume_with(space, options, path, label, |stored, _| {
            // `Max` is the default, so it may be an oversight.
            ensure!(
                (stored, goal) != (Some(Goal::Min), Goal::Max) || !options.objectives.is_empty(),
                "{}: its goal is min; give that goal, or use another journal",
                path.display()
            );
            Ok(goal)
        })
    }

    /// As [`Self::resume`]. `goal` is told the journal's goal, if it holds one, and each success with
    /// its configuration, and gives the goal of the first objective.
    pub(crate) fn resume_with(
        space: &Space,
        options: &Options,
        path: &Path,
        label: &str,
        goal: impl FnOnce(Option<Goal>, &mut dyn Iterator<Item = (Value, f64)>) -> Result<Goal>,
    ) -> Result<Self> {
        let mut catalog = Catalog::new(space);
        let (mut journal, trials) = Journal::open(path, label, &mut catalog, options)?;
        let success = |trial: &Trial| Some((catalog.value(trial.index), trial.value?));
        let goal = goal(journal.goal, &mut trials.iter().filter_map(success))?;
        let mut options = options.clone().with_goal(goal);
        options.objectives.iter_mut().take(1).for_each(|first| first.goal = goal);
        let mut tuner = Self { catalog, ..Self::new(space, &options)? };
        journal.begin(label, goal)?;
        tuner.failed = Failures::resume(&trials);
        trials.into_iter().for_each(|trial| tuner.record(trial));
        Ok(Self { journal: Some(journal), ..tuner })
    }

    /// The configuration to try next, as JSON; see [`Self::ask`].
    pub fn suggest(&mut self) -> Option<String> {
        self.ask().and_then(|index| self.config(index).ok())
    }

    /// Gives a result of a configuration, whether or not it was suggested, or has one already. Both
    /// are JSON. The result is a number, an object of named metrics, the cause of a failure as a
    /// string, or null for a failure.
    pub fn observe(&mut self, config: &str, result: &str) -> Result<()> {
        let index = self.index_of(config)?;
        self.add_json(index, result)
    }

    /// The number of the configuration to try next, which is then pending. It may have a result
    /// already, if that is [noisy](Noise). `None` when all are spent, when a limit is reached, or
    /// when many have failed for one cause and none has succeeded.
    pub fn ask(&mut self) -> Option<usize> {
        if self.has_given_up() {
            return None;
        }
        let stalled = self.options.early_stopping.is_some_and(|it| self.results_since_gain() >= it);
        let has_room = !stalled && self.trials_left() != Some(0);
        let index = match self.failed.next(has_room && self.has_untried()) {
            Some(retried) => retried,
            None => match has_room.then(|| choice::next(self))?? {
                Choice::Index(index) => index,
                Choice::Point(point) => self.catalog.number(point, None),
            },
        };
        self.set_pending(index, true);
        Some(index)
    }

    /// Gives the result of a configuration, whether or not it was asked for. `None`, and a value
    /// that is not finite, is a failure.
    pub fn tell(&mut self, index: usize, value: Option<f64>) -> Result<()> {
        self.check_open(index)?;
        let error = value.filter(|it| !it.is_finite()).map(|it| format!("the metric is {it}"));
        let value = value.filter(|value| value.is_finite());
        self.add(Trial { index, value, error, ..Trial::default() }, None)
    }

    /// As [`Self::tell`], with a result as [`Self::observe`] takes it.
    pub fn tell_json(&mut self, index: usize, result: &str) -> Result<()> {
        self.check_open(index)?;
        self.add_json(index, result)
    }

    /// Tells a failure, with its cause.
    pub fn fail(&mut self, index: usize, cause: &str) -> Result<()> {
        self.check_open(index)?;
        self.add(Trial { index, error: Some(cause.into()), ..Trial::default() }, Some(cause))
    }

    /// Makes a configuration pending, as if it had been asked for: another process is running it.
    pub fn claim(&mut self, index: usize) -> Result<()> {
        self.catalog.check(index)?;
        ensure!(!self.is_pending(index), "configuration {index} is pending already");
        self.failed.claim(index);
        self.set_pending(index, true);
        Ok(())
    }

    /// Takes back a pending trial that will give no result, so that it may be asked for again.
    pub fn release(&mut self, index: usize) -> Result<()> {
        ensure!(self.is_pending(index), "configuration {index} is not pending");
        if self.failed.is_stale(index) {
            self.failed.release(index);
        }
        self.set_pending(index, false);
        Ok(())
    }

    /// The configuration with this number, as JSON.
    pub fn config(&self, index: usize) -> Result<String> {
        self.catalog.text(index)
    }

    /// The number of a configuration that is given as JSON, or why the space does not hold it.
    pub fn index_of(&mut self, config: &str) -> Result<usize> {
        let in_config = |error: crate::Error| error.at("the configuration");
        self.catalog
            .find(&json::parse(config).map_err(in_config)?, &self.pending)
            .map_err(in_config)
    }

    /// The first trial with the best value, among those that keep the limits. Once noise has shown,
    /// it is a trial of the configuration with the best estimated mean, and has that as its value.
    pub fn best(&self) -> Option<&Trial> {
        match self.repeats() {
            0 => self.best.map(|position| &self.trials[position]),
            _ => self.estimate().map(|estimate| &estimate.trial),
        }
    }

    /// The interval that holds the best's mean about nine times in ten; `None` unless noise has shown.
    pub fn interval(&self) -> Option<[f64; 2]> {
        self.estimate()?.interval
    }

    /// The Pareto front: a trial of each configuration that keeps the limits, and that no other
    /// such beats in every objective. Its metrics are the configuration's means.
    pub fn front(&self) -> Vec<Trial> {
        if self.options.objectives.len() < 2 {
            return self.best().cloned().into_iter().collect();
        }
        let records: Vec<_> = self.records().into_iter().filter(|it| it.counts).collect();
        let merits: Vec<_> = records.iter().map(|record| self.merits(&record.means)).collect();
        pareto_front(&merits).into_iter().map(|at| self.mean_trial(&records[at])).collect()
    }

    /// All results, in the order in which they were told.
    pub fn trials(&self) -> &[Trial] {
        &self.trials
    }

    /// The configurations.
    pub fn space(&self) -> &Space {
        &self.catalog.space
    }

    pub(super) fn estimate(&self) -> Option<&Estimate> {
        (self.repeats() > 0).then(|| self.estimate.get_or_init(|| Estimate::of(self)).as_ref())?
    }

    pub(super) fn records(&self) -> Vec<Record> {
        records(&self.trials, &self.options)
    }

    /// The first success of a configuration, with the means of all in place of its figures.
    pub(super) fn mean_trial(&self, record: &Record) -> Trial {
        let mut trial =
            Trial { value: record.means.first().copied(), ..self.trials[record.first].clone() };
        for (name, mean) in self.options.metrics().zip(&record.means) {
            trial.metrics.entry(name.into()).and_modify(|figure| *figure = *mean);
        }
        trial
    }

    /// The objectives among a trial's figures, each with the sign that makes higher better.
    pub(super) fn merits(&self, figures: &[f64]) -> Vec<f64> {
        self.options
            .goals()
            .iter()
            .zip(figures)
            .map(|(goal, figure)| goal.sign() * figure)
            .collect()
    }

    /// How many results are of a configuration that had one already.
    pub(crate) fn repeats(&self) -> usize {
        self.trials.len() - self.results.len()
    }

    pub(super) fn results_since_gain(&self) -> usize {
        self.last_gain.map_or(0, |last| self.trials.len() - 1 - last)
    }

    /// Whether the models choose from the list of all configurations, and do not search.
    pub(super) fn is_listed(&self) -> bool {
        let is_small = (1..=SCORED_WHOLE).contains(&self.space().count());
        is_small || self.space().parameters().is_none() || self.prior.is_some()
    }

    /// The untried configurations of a listed space.
    pub(super) fn untried(&self) -> Vec<usize> {
        let mut is_untried = vec![true; self.space().count()];
        self.results.keys().chain(&self.pending).for_each(|&index| is_untried[index] = false);
        (self.first_untried..is_untried.len()).filter(|&index| is_untried[index]).collect()
    }

    /// What the models see of these configurations.
    pub(super) fn columns(&self, indices: &[usize]) -> Vec<Column> {
        match self.space().parameters().filter(|_| !self.is_listed()) {
            Some(parameters) => parameters
                .columns(&indices.iter().map(|&it| self.catalog.point(it)).collect::<Vec<_>>()),
            None => {
                let all = self.space().columns().iter().chain(&self.prior);
                all.map(|column| column.select(indices.iter().copied())).collect()
            }
        }
    }

    pub(super) fn results_of(&self, index: usize) -> usize {
        self.results.get(&index).copied().unwrap_or(0)
    }

    /// As far as can be told now.
    #[cfg(feature = "cli")]
    pub(crate) fn most_trials(&self) -> usize {
        let all = Some(self.space().count())
            .filter(|&count| count > 0)
            .map(|count| count + self.repeats());
        all.into_iter().chain(self.options.max_trials).min().unwrap_or(usize::MAX)
    }

    pub(super) fn trials_left(&self) -> Option<usize> {
        Some(self.options.max_trials?.saturating_sub(self.trials.len() + self.pending.len()))
    }

    pub(super) fn is_pending(&self, index: usize) -> bool {
        self.asked_at.contains_key(&index)
    }

    pub(super) fn is_untried(&self, index: usize) -> bool {
        !self.results.contains_key(&index) && !self.is_pending(index)
    }

    pub(super) fn has_untried(&self) -> bool {
        self.space().count() == 0 || self.first_untried < self.space().count()
    }

    pub(crate) fn has_given_up(&self) -> bool {
        self.failed.are_all_alike(self.options.strategy)
            && self.trials.iter().all(|it| it.value.is_none())
    }

    /// The journal's results for configurations that the space no longer has.
    #[cfg(feature = "cli")]
    pub(crate) fn results_left_out(&self) -> usize {
        self.journal.as_ref().map_or(0, |journal| journal.left_out)
    }

    /// A second result that was not asked for is more often a slip than a measurement.
    fn check_open(&self, index: usize) -> Result<()> {
        self.catalog.check(index)?;
        let is_open = self.results_of(index) == 0
            || self.is_pending(index)
            || self.failed.is_stale(index)
            || self.options.noise == Noise::Present;
        ensure!(is_open, "configuration {index} already has a result");
        Ok(())
    }

    fn add_json(&mut self, index: usize, result: &str) -> Result<()> {
        let trial = Trial::of_json(index, &json::parse(result).map_err(|e| e.at("the result"))?)?;
        let cause = trial.error.clone();
        self.add(trial, cause.as_deref())
    }

    /// `cause` is that of a failure, as the host told it.
    pub(super) fn add(&mut self, mut trial: Trial, cause: Option<&str>) -> Result<()> {
        let index = trial.index;
        trial.complete(&self.options)?;
        trial.seconds = self.asked_at.get(&index).map(|asked| asked.elapsed().as_secs_f64());
        trial.repeat = self.next_repeat(index);
        if let Some(journal) = &mut self.journal {
            journal.append(&trial, self.catalog.value(index))?;
        }
        if self.failed.note(&trial, cause)
            && let Some(old) = self.trials.iter().position(|old| old.index == index)
        {
            self.trials.remove(old);
            self.results.remove(&index);
            for position in [&mut self.best, &mut self.last_gain].into_iter().flatten() {
                *position -= usize::from(*position > old);
            }
        }
        self.told += 1;
        self.record(trial);
        Ok(())
    }

    /// The `repeat` of the configuration's next result. One that replaces a failure is a first.
    pub(super) fn next_repeat(&self, index: usize) -> usize {
        if self.failed.is_stale(index) { 0 } else { self.results_of(index) }
    }

    fn record(&mut self, trial: Trial) {
        let merits = |trial: &Trial| {
            let figures = trial.figures(&self.options).filter(|it| self.options.allows(it))?;
            Some(self.merits(&figures))
        };
        if let Some(new) = merits(&trial) {
            let is_best =
                self.best.and_then(|at| merits(&self.trials[at])).is_none_or(|old| new > old);
            let covers = |old: Vec<f64>| old.iter().zip(&new).all(|(old, new)| old >= new);
            let joins_front = || !self.trials.iter().rev().filter_map(merits).any(covers);
            if is_best || (new.len() > 1 && self.options.early_stopping.is_some() && joins_front())
            {
                self.last_gain = Some(self.trials.len());
            }
            if is_best {
                self.best = Some(self.trials.len());
            }
        }
        *self.results.entry(trial.index).or_default() += 1;
        self.set_pending(trial.index, false);
        self.trials.push(trial);
        self.estimate.take();
    }

    fn set_pending(&mut self, index: usize, is_pending: bool) {
        if self.asked_at.remove(&index).is_some() {
            self.pending.retain(|&pending| pending != index);
        }
        if is_pending {
            self.pending.push(index);
            self.asked_at.insert(index, Instant::now());
        }
        let (count, is_free) = (self.space().count(), self.is_untried(index));
        let from = self.first_untried.min(if is_free { index } else { count });
        self.first_untried = (from..count).find(|&index| self.is_untried(index)).unwrap_or(count);
    }
}

impl fmt::Debug for Tuner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tuner({:?}, {} trials)", self.space(), self.trials.len())
    }
}
