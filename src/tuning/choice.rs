//! Choosing the next trial. A choice depends only on the seed and the trials so far, so a resumed
//! run goes on as the first would have.

use rand::Rng;
use rand::seq::SliceRandom;

use super::features::Column;
use super::{Goal, Strategy, Trial, Tuner, acquisition, trees};
use crate::base::monitor::{Generator, generator};

/// DeepSpeed's share of random trials.
const EXPLORATION: f64 = 0.2;
/// A model sees at most this many results, half of them the best, and this many pending trials.
const MODELLED: usize = 256;
const MODELLED_PENDING: usize = 128;
/// A model scores at most this many configurations drawn at random, and those that are nearest to
/// a few of the best results.
const SAMPLED: usize = 20_000;
const LEADERS: usize = 4;
const NEIGHBOURS: usize = 1000;

/// What a model may learn from.
pub(super) struct Evidence<'a> {
    columns: &'a [Column],
    /// The ranks of the prior estimates, rising with merit.
    pub(super) estimates: Option<&'a Column>,
    /// Each trial's configuration and merit, the best first.
    pub(super) trials: Vec<(usize, Option<f64>)>,
    pub(super) pending: &'a [usize],
}

impl Evidence<'_> {
    pub(super) fn select(&self, rows: &[usize]) -> Vec<Column> {
        self.columns.iter().chain(self.estimates).map(|c| c.select(rows.iter().copied())).collect()
    }
}

/// A configuration that is neither tried nor pending; there must be one.
pub(super) fn next(tuner: &Tuner) -> usize {
    let begun = tuner.trials().len() + tuner.pending.len();
    let mut random = generator(tuner.options.seed, begun as u64);
    let model = match tuner.options.strategy {
        Strategy::Grid => return tuner.first_untried,
        Strategy::Random => return any_untried(tuner, &mut random),
        Strategy::Trees if begun > 0 && random.random_bool(EXPLORATION) => {
            return any_untried(tuner, &mut random);
        }
        Strategy::Trees => trees::scores,
        Strategy::Gaussian => acquisition::scores,
    };
    if tuner.trials().is_empty() {
        let by_estimate = tuner.estimates.as_ref().and_then(|estimates| {
            untried(tuner).min_by(|&a, &b| estimates.values[b].total_cmp(&estimates.values[a]))
        });
        return by_estimate.unwrap_or_else(|| any_untried(tuner, &mut random));
    }
    let evidence = Evidence {
        columns: tuner.space().columns(),
        estimates: tuner.estimates.as_ref(),
        trials: modelled(tuner.trials(), tuner.options.goal, &mut random),
        pending: &tuner.pending[tuner.pending.len().saturating_sub(MODELLED_PENDING)..],
    };
    let mut candidates = candidates(tuner, &evidence, &mut random);
    // So that the order of the list does not settle ties.
    candidates.shuffle(&mut random);
    let scores = model(&evidence, &candidates);
    let best = candidates.iter().zip(scores).max_by(|a, b| a.1.total_cmp(&b.1));
    *best.expect("a configuration is untried").0
}

fn untried(tuner: &Tuner) -> impl Iterator<Item = usize> {
    (tuner.first_untried..tuner.space().count()).filter(|&index| tuner.is_untried(index))
}

fn any_untried(tuner: &Tuner, random: &mut Generator) -> usize {
    let draws = std::iter::repeat_with(|| random.random_range(0..tuner.space().count() as u32));
    draws.map(|index| index as usize).find(|&index| tuner.is_untried(index)).expect("it is endless")
}

/// Merits are free of the metric's unit, and rise with the goal.
fn modelled(trials: &[Trial], goal: Goal, random: &mut Generator) -> Vec<(usize, Option<f64>)> {
    let values = || trials.iter().filter_map(|trial| trial.value);
    let (least, largest) =
        (values().fold(f64::MAX, f64::min), values().map(f64::abs).fold(0.0, f64::max));
    let merit = |value: f64| match goal {
        // A time becomes a rate, in which the very slow trials no longer dwarf the rest.
        Goal::Min if least > 0.0 => least / value,
        _ => goal.sign() * value / largest.max(f64::MIN_POSITIVE),
    };
    let mut merits: Vec<_> =
        trials.iter().map(|trial| (trial.index, trial.value.map(merit))).collect();
    merits.sort_by(|a, b| b.1.partial_cmp(&a.1).expect("values are finite"));
    if merits.len() > MODELLED {
        merits[MODELLED / 2..].shuffle(random);
        merits.truncate(MODELLED);
    }
    merits
}

fn candidates(tuner: &Tuner, evidence: &Evidence, random: &mut Generator) -> Vec<usize> {
    let mut all: Vec<_> = untried(tuner).collect();
    if all.len() <= SAMPLED + LEADERS * NEIGHBOURS {
        return all;
    }
    let mut chosen = Vec::new();
    for &(leader, _) in evidence.trials.iter().take(LEADERS) {
        // Each change counts, so that one long move comes before many short ones.
        let mut distances = vec![0.0f32; tuner.space().count()];
        for column in evidence.columns {
            let own = column.values[leader];
            for (distance, &value) in distances.iter_mut().zip(&column.values) {
                *distance += f32::from(value != own) + (value - own).abs().min(1.0);
            }
        }
        all.select_nth_unstable_by_key(NEIGHBOURS, |&index| (distances[index].to_bits(), index));
        chosen.extend(&all[..NEIGHBOURS]);
    }
    if let Some(estimates) = evidence.estimates {
        let order = |&a: &usize, &b: &usize| estimates.values[b].total_cmp(&estimates.values[a]);
        all.select_nth_unstable_by(NEIGHBOURS, order);
        chosen.extend(&all[..NEIGHBOURS]);
    }
    chosen.extend(&*all.partial_shuffle(random, SAMPLED).0);
    chosen
}
