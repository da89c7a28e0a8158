//! Which parameters matter: how much a model's predictions for the tried configurations move when
//! one parameter is shuffled among them (Breiman's permutation importance, 2001).

use rand::seq::SliceRandom;

use super::Evidence;
use super::surrogate::Surrogate;
use crate::base::monitor::generator;
use crate::tuning::Tuner;
use crate::tuning::space::{Column, Flattener};

/// With fewer successes, the shares would be those of the model's priors.
const LEAST_SUCCESSES: usize = 8;
/// Predictions for each parameter, and for all together.
const PREDICTIONS: usize = 512;
const ALL_PREDICTIONS: usize = 20_000;

/// Each parameter that varied, with its share of the effect on the first objective; the largest first.
pub(in crate::tuning) fn importances(tuner: &Tuner) -> Vec<(String, f64)> {
    let mut random = generator(tuner.options.seed, 0);
    let evidence = Evidence::of(tuner, &mut random);
    let (records, _) = evidence.successes();
    let mut flattener = Flattener::default();
    let add =
        |record: &&super::Record| flattener.add(&tuner.catalog.value(record.index).to_string());
    if records.len() < LEAST_SUCCESSES || records.iter().try_for_each(add).is_err() {
        return Vec::new();
    }
    let named = flattener.into_named_columns();
    let columns: Vec<Column> = named.iter().flat_map(|(_, columns)| columns.clone()).collect();
    let merits = evidence.merits(0, tuner.options.goal.sign());
    let model = Surrogate::fit(columns.clone(), &merits, &[merits.gentle_warp()], false);

    let count = PREDICTIONS.min(ALL_PREDICTIONS / named.len().max(1)).max(8);
    let mut rows: Vec<usize> =
        (0..count.max(records.len())).map(|row| row % records.len()).collect();
    rows.shuffle(&mut random);
    let mut sample: Vec<Column> =
        columns.iter().map(|it| it.select(rows[..count].iter().copied())).collect();
    let plain = model.predict(&sample, count).means;
    rows.shuffle(&mut random);
    let (mut effects, mut first) = (Vec::new(), 0);
    for (name, own) in named {
        let mut shuffled: Vec<_> =
            own.iter().map(|it| it.select(rows[..count].iter().copied())).collect();
        sample[first..][..own.len()].swap_with_slice(&mut shuffled);
        let moved = model.predict(&sample, count).means;
        sample[first..][..own.len()].swap_with_slice(&mut shuffled);
        effects.push((name, plain.iter().zip(moved).map(|(a, b)| (a - b).powi(2)).sum::<f64>()));
        first += own.len();
    }
    let total: f64 = effects.iter().map(|effect| effect.1).sum();
    if total < 1e-6 {
        return Vec::new();
    }
    effects.iter_mut().for_each(|effect| effect.1 /= total);
    effects.sort_by(|a, b| b.1.total_cmp(&a.1));
    effects
}
