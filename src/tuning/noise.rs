//! Noisy metrics: how noisy they are, which configuration is best on average, and when a second
//! look at a leader is worth a trial.

use super::model::{Belief, Evidence, log_improvement};
use super::trial::Record;
use super::{Noise, Strategy, Trial, Tuner};
use crate::base::monitor::generator;

/// Unless noise is declared, the leader is first measured again once it has led for `STANDING`
/// results of at least `FIRST_CHECK`, and at the latest after twice that many.
const FIRST_CHECK: usize = 20;
const STANDING: usize = 8;
/// A run that is limited to fewer trials than this spends none on that check.
const SHORTEST_CHECKED_RUN: usize = 16;
/// Nor does a run without a limit on a space this small, which is meant to try each once.
const SMALL_SPACE: usize = 100;
/// The share of a limited run that is kept for its leaders at the end.
const CLOSING_SHARE: f64 = 0.15;
/// The share of trials that may be repeats before that, and in a run that may end at any time.
const EARLY_SHARE: f64 = 0.08;
const STEADY_SHARE: f64 = 0.2;
/// The best is known well enough once its standard error is this share of its value.
const PRECISION: f64 = 0.01;
/// A repeat must promise this share of the distance between the median result and the best.
const LEAST_GAIN: f64 = 0.002;
const MOST_CHECKS: usize = 3;
/// Of one configuration.
const MOST_RESULTS: usize = 10;

/// How far the results of one configuration lie apart, pooled over all that have several.
pub(super) struct Scatter {
    pub deviation: f64,
    /// The degrees of freedom.
    freedom: usize,
}

impl Scatter {
    /// `None` until a configuration has succeeded twice.
    pub fn of(records: &[Record]) -> Option<Self> {
        let repeated = || records.iter().filter(|record| record.values.len() > 1);
        let freedom: usize = repeated().map(|record| record.values.len() - 1).sum();
        let halves =
            repeated().flat_map(|it| it.values.iter().map(|value| value / 2.0 - it.means[0] / 2.0));
        let deviation = 2.0 * (halves.fold(0.0, f64::hypot) / (freedom as f64).sqrt());
        // Rounding, as in a sum whose order varies, is no noise.
        let least = 1e-9 * repeated().map(|record| record.means[0].abs()).fold(0.0, f64::max);
        let deviation = if deviation > least { deviation.min(f64::MAX) } else { 0.0 };
        (freedom > 0).then_some(Self { deviation, freedom })
    }

    /// The 97.5% point of Student's t distribution, within 1%.
    fn student(&self) -> f64 {
        let inverse = 1.0 / self.freedom as f64;
        let series = 1.96 + inverse * (2.372 + inverse * (2.823 + inverse * 2.556));
        [12.706, 4.303].get(self.freedom - 1).copied().unwrap_or(series)
    }
}

/// The best configuration by its estimated mean.
pub(super) struct Estimate {
    pub trial: Trial,
    /// `None` unless noise has shown.
    pub interval: Option<[f64; 2]>,
    pub deviation: Option<f64>,
    /// The configurations that count, with their estimated means; the best first.
    pub ranking: Vec<(usize, f64)>,
    /// Those that are worth another trial, the most first.
    doubtful: Vec<usize>,
}

impl Estimate {
    /// `None` if no configuration counts.
    pub fn of(tuner: &Tuner) -> Option<Self> {
        let (sign, records) = (tuner.options.goal.sign(), tuner.records());
        let scatter = Scatter::of(&records);
        let deviation = scatter.as_ref().map(|it| it.deviation);
        let Some(scatter) = scatter.filter(|it| it.deviation > 0.0) else {
            let mut counted: Vec<_> = records.iter().filter(|record| record.counts).collect();
            counted.sort_by(|a, b| (sign * b.means[0]).total_cmp(&(sign * a.means[0])));
            return Some(Self {
                trial: tuner.mean_trial(counted.first()?),
                interval: None,
                deviation,
                ranking: counted.iter().map(|record| (record.index, record.means[0])).collect(),
                doubtful: Vec::new(),
            });
        };
        let evidence = Evidence::of(tuner, &mut generator(tuner.options.seed, 0));
        let mut beliefs = evidence.beliefs();
        beliefs.retain(|(record, _)| record.counts);
        beliefs.sort_by(|a, b| b.1.merit.total_cmp(&a.1.merit));
        let (record, best) = beliefs.first()?;
        let (value, margin) = (sign * best.merit, scatter.student() * best.deviation);
        let mut trial = Trial { value: Some(value), ..tuner.mean_trial(record) };
        trial.metrics.entry(tuner.options.main_metric().into()).and_modify(|it| *it = value);
        Some(Self {
            trial,
            interval: Some([value - margin, value + margin].map(|it| it.clamp(f64::MIN, f64::MAX))),
            deviation,
            ranking: beliefs.iter().map(|(record, it)| (record.index, sign * it.merit)).collect(),
            doubtful: doubtful(&beliefs, &scatter, evidence.typical_gap()),
        })
    }
}

/// The leader while its mean is vague, then the others by their knowledge gradient: what one more
/// result is expected to add to the best mean (Frazier, Powell and Dayanik, 2008).
fn doubtful(beliefs: &[(&Record, Belief)], scatter: &Scatter, typical_gap: f64) -> Vec<usize> {
    // A few repeats may lie close together by chance.
    let caution = scatter.student() / 1.96;
    let gain = |(at, (record, belief)): (usize, &(&Record, Belief))| {
        let (results, deviation) = (record.values.len(), caution * belief.deviation);
        let is_vague = at == 0 && deviation > PRECISION * belief.merit.abs();
        let shift = deviation / (caution * scatter.deviation / deviation).hypot(1.0);
        let rival = beliefs.get(usize::from(at == 0)).map_or(f64::MIN, |rival| rival.1.merit);
        let gain = log_improvement(-(belief.merit - rival).abs(), shift).exp();
        let is_worth_it = results < MOST_RESULTS && (is_vague || gain > LEAST_GAIN * typical_gap);
        let is_urgent = is_vague && results < 4;
        (is_worth_it && !record.has_failed)
            .then_some((if is_urgent { f64::MAX } else { gain }, record.index))
    };
    let mut gains: Vec<_> = beliefs.iter().enumerate().filter_map(gain).collect();
    gains.sort_by(|a, b| b.0.total_cmp(&a.0));
    gains.into_iter().map(|gain| gain.1).collect()
}

/// The configuration to measure again, if that is the best use of the next trial.
pub(super) fn repeat(tuner: &Tuner, has_untried: bool) -> Option<usize> {
    let (options, done) = (&tuner.options, tuner.trials().len());
    let is_declared = options.noise == Noise::Present;
    let is_checked = options.noise == Noise::Auto
        && options.strategy == Strategy::Gaussian
        && options.objectives.len() < 2
        && match options.max_trials {
            Some(most) => most >= SHORTEST_CHECKED_RUN && done >= SHORTEST_CHECKED_RUN * 3 / 4,
            None => !(1..=SMALL_SPACE).contains(&tuner.space().count()),
        };
    if !is_declared && !is_checked {
        return None;
    }
    let kept = options.max_trials.map_or(0, |most| (CLOSING_SHARE * most as f64).ceil() as usize);
    let is_closing = tuner.trials_left().is_some_and(|left| left <= kept);
    let running = tuner.pending.iter().filter(|&&index| tuner.results_of(index) > 0).count();
    let repeats = tuner.repeats() + running;
    if repeats == 0 {
        let has_settled = done >= FIRST_CHECK && tuner.results_since_gain() >= STANDING;
        let is_due = match is_declared {
            true => done >= STANDING || !has_untried,
            false => {
                has_settled || done >= 2 * FIRST_CHECK || (!has_untried && done >= FIRST_CHECK)
            }
        };
        return tuner.best().map(|best| best.index).filter(|_| is_due || is_closing);
    }
    let share = if kept > 0 { EARLY_SHARE } else { STEADY_SHARE };
    let is_allowed = match has_untried {
        true => is_closing || (repeats as f64) < share * done as f64,
        false => is_declared || 2 * repeats < done - tuner.repeats(),
    };
    let estimate = is_allowed.then(|| tuner.estimate())??;
    // The check itself may have failed, and then shows nothing. Rounded results may agree by chance.
    let is_unsettled = estimate.deviation.is_none_or(|deviation| is_declared && deviation == 0.0);
    let leaders = estimate.ranking.iter().map(|it| it.0);
    let retest = leaders.filter(|&index| is_declared || tuner.results_of(index) == 1);
    let retest = retest.take(usize::from(is_unsettled && repeats < MOST_CHECKS && running == 0));
    estimate.doubtful.iter().copied().chain(retest).find(|&index| !tuner.is_pending(index))
}
