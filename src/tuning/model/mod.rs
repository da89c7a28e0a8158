//! What the tuner learns from its results.

mod acquisition;
mod gaussian;
mod importance;
mod kernel;
mod surrogate;
mod trees;

use rand::seq::SliceRandom;

pub(super) use acquisition::{Acquisition, log_improvement};
pub(super) use importance::importances;
use surrogate::{Merits, Surrogate};
pub(super) use trees::Forest;

use super::noise::Scatter;
use super::objectives::pareto_front;
use super::space::Column;
use super::trial::Record;
use super::{Options, Tuner};
use crate::base::monitor::Generator;

/// A model sees at most this many configurations, half of them the best, and this many pending trials.
const MODELLED: usize = 256;
const MODELLED_PENDING: usize = 128;

/// What a model may learn from.
pub(super) struct Evidence<'a> {
    options: &'a Options,
    /// The best first, then those past a limit, then the failures.
    pub records: Vec<Record>,
    /// Their configurations.
    pub columns: Vec<Column>,
    pub pending: Vec<Column>,
    pub pending_count: usize,
    /// Whether the last column is the ranks of the prior estimates.
    has_estimates: bool,
    /// The deviation of one measurement of the first objective; 0 unless repeats have shown it.
    noise: f64,
}

/// What a configuration is thought to give on average, with the sign that makes higher better.
pub(super) struct Belief {
    pub merit: f64,
    pub deviation: f64,
}

impl<'a> Evidence<'a> {
    pub fn of(tuner: &'a Tuner, random: &mut Generator) -> Self {
        let (options, mut records) = (&tuner.options, tuner.records());
        let noise = Scatter::of(&records).map_or(0.0, |scatter| scatter.deviation);
        let standing =
            |it: &Record| (it.counts, it.means.first().map(|mean| options.goal.sign() * mean));
        records.sort_by(|a, b| standing(b).partial_cmp(&standing(a)).expect("values are finite"));
        if options.objectives.len() > 1 {
            let counted = records.iter().take_while(|record| record.counts);
            let mut front =
                pareto_front(&counted.map(|it| tuner.merits(&it.means)).collect::<Vec<_>>());
            front.sort_unstable();
            front.iter().enumerate().for_each(|(to, &from)| records.swap(to, from));
            records[..front.len()].shuffle(random);
        }
        if records.len() > MODELLED {
            records[MODELLED / 2..].shuffle(random);
            records.truncate(MODELLED);
        }
        let indices: Vec<_> = records.iter().map(|record| record.index).collect();
        let pending = &tuner.pending[tuner.pending.len().saturating_sub(MODELLED_PENDING)..];
        Self {
            columns: tuner.columns(&indices),
            pending: tuner.columns(pending),
            pending_count: pending.len(),
            has_estimates: tuner.prior.is_some(),
            options,
            records,
            noise,
        }
    }

    /// Those that have a value, and their configurations.
    fn successes(&self) -> (Vec<&Record>, Vec<Column>) {
        let rows = (0..self.records.len()).filter(|&row| !self.records[row].means.is_empty());
        let columns = self.columns.iter().map(|column| column.select(rows.clone())).collect();
        (rows.map(|row| &self.records[row]).collect(), columns)
    }

    /// The successes' figures of one of [`Options::metrics`], times `sign`.
    fn merits(&self, metric: usize, sign: f64) -> Merits {
        let noise = if metric == 0 { self.noise } else { 0.0 };
        Merits::new(self.records.iter().filter_map(move |record| {
            Some((sign * record.means.get(metric)?, noise / (record.values.len() as f64).sqrt()))
        }))
    }

    /// How far the median success lies behind the best. There must be one.
    pub fn typical_gap(&self) -> f64 {
        let merits = self.merits(0, self.options.goal.sign());
        merits.typical_gap(0.5) * merits.unit
    }

    /// For each success. A lucky result is drawn towards what its neighbours suggest.
    pub fn beliefs(&self) -> Vec<(&Record, Belief)> {
        let ((records, columns), merits) =
            (self.successes(), self.merits(0, self.options.goal.sign()));
        let model = Surrogate::fit(columns, &merits, &[merits.gentle_warp()], self.has_estimates);
        let denoised = model.denoised();
        let belief = |(&mean, variance): (&f64, &f64)| {
            let [low, high] = [-0.5, 0.5].map(|side| model.merit(mean + side * variance.sqrt()));
            Belief { merit: model.merit(mean), deviation: high - low }
        };
        records
            .into_iter()
            .zip(denoised.means.iter().zip(&denoised.variances).map(belief))
            .collect()
    }
}
