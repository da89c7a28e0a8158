//! The default strategy: expected improvement under one Gaussian process, times the chance of
//! success under another.

use std::f32::consts::{FRAC_1_SQRT_2, TAU};

use super::choice::Evidence;
use super::features::Column;
use super::gaussian::{Prediction, Prior, Process};

const QUALITY: Prior = Prior { relevance: 0.5, matern: -0.3, linear: 0.0, noise: -5.0 };
const SUCCESS: Prior = Prior { relevance: 0.5, matern: -0.5, linear: 0.5, noise: -2.5 };
/// Before any evidence, this many deviations lie between the worst estimate and the best.
const TRUST_IN_ESTIMATES: f32 = 2.0;

/// A score for each of `candidates`; the highest is the most worth trying.
pub(super) fn scores(evidence: &Evidence, candidates: &[usize]) -> Vec<f32> {
    let columns = evidence.select(candidates);
    let mut scores = expected_improvements(evidence, candidates, &columns);
    if evidence.trials.iter().any(|(_, merit)| merit.is_none()) {
        let outcome = |&(index, merit): &(usize, Option<f64>)| (index, merit.map_or(-1.0, |_| 1.0));
        let (rows, outcomes): (Vec<_>, Vec<_>) = evidence.trials.iter().map(outcome).unzip();
        let process = Process::fit(evidence.select(&rows), &outcomes, &SUCCESS);
        let (process, _) = awaiting(evidence, process, rows, outcomes);
        let Prediction { means, variances } = process.predict(&columns, candidates.len());
        for ((score, mean), variance) in scores.iter_mut().zip(means).zip(variances) {
            *score *= normal_below(mean / (variance.max(0.0) + process.noise()).sqrt());
        }
    }
    scores
}

fn expected_improvements(
    evidence: &Evidence,
    candidates: &[usize],
    columns: &[Column],
) -> Vec<f32> {
    let successes = evidence.trials.iter().filter_map(|&(index, merit)| Some((index, merit?)));
    let (rows, merits): (Vec<_>, Vec<_>) = successes.unzip();
    let estimate = |index: usize| evidence.estimates.map_or(0.0, |column| column.values[index]);
    if rows.is_empty() {
        return candidates.iter().map(|&index| 1.0 + estimate(index)).collect();
    }
    // The process learns what the estimates leave unexplained.
    let centre = rows.iter().map(|&row| estimate(row)).sum::<f32>() / rows.len() as f32;
    let expected = |index| TRUST_IN_ESTIMATES * (estimate(index) - centre);
    let mut targets = standardised(merits);
    targets.iter_mut().zip(&rows).for_each(|(target, &row)| *target -= f64::from(expected(row)));
    let process = Process::fit(evidence.select(&rows), &targets, &QUALITY);
    let (process, believed) = awaiting(evidence, process, rows, targets);
    let best = believed.iter().map(|&(row, target)| target as f32 + expected(row));
    let best = best.fold(f32::MIN, f32::max);

    let Prediction { means, variances } = process.predict(columns, candidates.len());
    let improvement = |((&index, mean), variance): ((&usize, f32), f32)| {
        let deviation = variance.max(1e-6).sqrt();
        let lead = (mean + expected(index) - best) / deviation;
        // Far out in the tail the formula cancels to nothing, so only the order is kept.
        let gain = match lead < -5.0 {
            true => 1e-6 / (lead * lead),
            false => lead * normal_below(lead) + (-lead * lead / 2.0).exp() / TAU.sqrt(),
        };
        deviation * gain
    };
    candidates.iter().zip(means).zip(variances).map(improvement).collect()
}

/// The process as if each pending trial had given what it predicts, so that a batch spreads out;
/// and all its targets.
fn awaiting(
    evidence: &Evidence,
    mut process: Process,
    mut rows: Vec<usize>,
    mut targets: Vec<f64>,
) -> (Process, Vec<(usize, f64)>) {
    if !evidence.pending.is_empty() {
        let predicted = process.predict(&evidence.select(evidence.pending), evidence.pending.len());
        rows.extend(evidence.pending);
        targets.extend(predicted.means.into_iter().map(f64::from));
        process = process.given(evidence.select(&rows), &targets);
    }
    (process, rows.into_iter().zip(targets).collect())
}

fn standardised(mut merits: Vec<f64>) -> Vec<f64> {
    let count = merits.len() as f64;
    let mean = merits.iter().sum::<f64>() / count;
    let spread = (merits.iter().map(|merit| (merit - mean).powi(2)).sum::<f64>() / count).sqrt();
    merits.iter_mut().for_each(|merit| *merit = (*merit - mean) / spread.max(1e-12));
    merits
}

fn normal_below(deviations: f32) -> f32 {
    libm::erfcf(-deviations * FRAC_1_SQRT_2) / 2.0
}
