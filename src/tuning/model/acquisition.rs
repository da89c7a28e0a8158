//! The default strategy: expected improvement (Jones, Schonlau and Welch, 1998), times the chances
//! that a trial succeeds and keeps each limit (Gelbart, Snoek and Adams, 2014). Scores are
//! logarithms, which keep their order far from the best (Ament and others, 2023).

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use rand::Rng;

use super::Evidence;
use super::gaussian::{Data, Prediction, Process};
use super::surrogate::{self, Merits, Surrogate, Warp};
use crate::base::monitor::Generator;
use crate::tuning::Goal;
use crate::tuning::objectives::pareto_front;
use crate::tuning::space::Column;

/// Directions in which a front of several objectives is probed.
const RAYS: usize = 24;
/// Candidates whose chances are worked out together.
const BATCH: usize = 256;
/// The power of the chance of success in a score. The best often lies next to failures.
const FEAR_OF_FAILURE: f64 = 0.65;
/// The share of the model's deviation that counts along ranges, where it is otherwise spent on corners.
const CURIOSITY_IN_RANGES: f64 = 0.7;

pub(in crate::tuning) struct Acquisition {
    /// One for each objective; none until a result keeps the limits.
    objectives: Vec<Surrogate>,
    rays: Vec<Ray>,
    /// Each with its bound as a target, and the sign of the allowed side.
    limits: Vec<(Surrogate, f64, f64)>,
    success: Option<Process>,
    has_estimates: bool,
}

/// A direction, and the point at which it leaves what the results dominate. The gain in hypervolume
/// is an integral over such rays (Zhang and Golovin, 2020). One objective has one, from its best.
struct Ray {
    start: Vec<f64>,
    log_direction: Vec<f64>,
    log_weight: f64,
}

impl Acquisition {
    pub fn fit(evidence: &Evidence, random: &mut Generator) -> Self {
        let Evidence { options, records, pending, pending_count, has_estimates, .. } = evidence;
        let (successes, columns) = evidence.successes();
        // Along a range there is always an untried point next to a failure. Unless failures are
        // believed too, the model stays curious about that region for ever.
        let has_ranges = surrogate::share_of_ranges(&columns) > 0.0;
        let rows = (0..records.len()).filter(|&row| has_ranges && records[row].means.is_empty());
        let failures: Vec<_> = evidence.columns.iter().map(|it| it.select(rows.clone())).collect();
        let (failed, mut objectives) = (rows.count(), Vec::new());
        for (at, goal) in
            options.goals().iter().enumerate().filter(|_| records.iter().any(|it| it.counts))
        {
            let merits = evidence.merits(at, goal.sign());
            let model = Surrogate::fit(
                columns.clone(),
                &merits,
                &warps(&merits, &columns),
                *has_estimates && at == 0,
            );
            objectives.push(model.awaiting(pending, *pending_count).awaiting(&failures, failed));
        }
        let means: Vec<_> = objectives.iter().map(|model| model.denoised().means).collect();
        let mut limits = Vec::new();
        for (at, limit) in options.limits.iter().enumerate().filter(|_| !successes.is_empty()) {
            let merits = evidence.merits(options.goals().len() + at, -1.0);
            let logarithm = (merits.are_costs() && limit.bound > 0.0)
                .then_some(Warp { offset: -merits.best, power: 0.0 });
            let warps: Vec<_> = logarithm.into_iter().chain([Warp::NONE]).collect();
            let model = Surrogate::fit(columns.clone(), &merits, &warps, false);
            let (bound, side) =
                (model.target(-limit.bound), if limit.side == Goal::Min { 1.0 } else { -1.0 });
            limits.push((model.awaiting(pending, *pending_count), bound, side));
        }
        let believed: Vec<_> = limits.iter().map(|(model, ..)| model.denoised().means).collect();
        let counts = |&row: &usize| match successes.get(row) {
            Some(record) => record.counts,
            None => limits
                .iter()
                .zip(&believed)
                .all(|((_, bound, side), means)| side * (means[row] - bound) >= 0.0),
        };
        let rows = (0..means.first().map_or(0, |all| all.len() - failed)).filter(counts);
        let results: Vec<Vec<f64>> =
            rows.map(|row| means.iter().map(|of| of[row]).collect()).collect();
        Self {
            rays: rays(&results, random),
            objectives,
            limits,
            success: success(evidence),
            has_estimates: *has_estimates,
        }
    }

    /// A score for each of `count` candidates; the highest is the most worth trying. Of more than
    /// [`BATCH`], only the highest is sure to be exact.
    pub fn scores(&self, candidates: &[Column], count: usize) -> Vec<f64> {
        let predictions: Vec<_> =
            self.objectives.iter().map(|it| it.predict(candidates, count)).collect();
        let curiosity =
            if surrogate::share_of_ranges(candidates) > 0.0 { CURIOSITY_IN_RANGES } else { 1.0 };
        let mut scores: Vec<f64> = match candidates.last().filter(|_| self.has_estimates) {
            _ if !predictions.is_empty() => {
                (0..count).map(|row| self.gain(&predictions, row, curiosity)).collect()
            }
            Some(ranks) => ranks.values.iter().map(|&rank| f64::from(rank).ln_1p()).collect(),
            None => vec![0.0; count],
        };
        if count <= BATCH || (self.limits.is_empty() && self.success.is_none()) {
            self.add_chances(candidates, &mut scores);
            return scores;
        }
        // Chances only lower a score, so one that is behind the best already needs none.
        let (mut order, mut best): (Vec<usize>, _) = ((0..count).collect(), f64::MIN);
        order.sort_unstable_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        for rows in order.chunks(BATCH) {
            if scores[rows[0]] < best {
                break;
            }
            let columns: Vec<_> =
                candidates.iter().map(|it| it.select(rows.iter().copied())).collect();
            let mut batch: Vec<f64> = rows.iter().map(|&row| scores[row]).collect();
            self.add_chances(&columns, &mut batch);
            for (&row, score) in rows.iter().zip(batch) {
                (scores[row], best) = (score, best.max(score));
            }
        }
        scores
    }

    fn add_chances(&self, candidates: &[Column], scores: &mut [f64]) {
        let count = scores.len();
        let mut weigh =
            |Prediction { means, variances }, nugget: f64, bound: f64, side: f64, power: f64| {
                for ((score, mean), variance) in scores.iter_mut().zip(means).zip(variances) {
                    let deviation = f64::sqrt(variance + nugget);
                    *score += power * log_normal_below(side * (mean - bound) / deviation);
                }
            };
        for (model, bound, side) in &self.limits {
            weigh(model.predict(candidates, count), model.nugget(), *bound, *side, 1.0);
        }
        if let Some(process) = &self.success {
            weigh(process.predict(candidates, count), process.nugget(), 0.0, 1.0, FEAR_OF_FAILURE);
        }
    }

    /// Along a ray, the objective that improves least sets the gain.
    fn gain(&self, predictions: &[Prediction], row: usize, curiosity: f64) -> f64 {
        let along = |ray: &Ray| {
            let each = predictions.iter().zip(&ray.start).zip(&ray.log_direction);
            let gains = each.map(|((of, start), direction)| {
                log_improvement(of.means[row] - start, curiosity * of.variances[row].sqrt())
                    - direction
            });
            ray.log_weight + gains.fold(f64::MAX, f64::min)
        };
        let log_sum = |a: f64, b: f64| a.max(b) + (-(a - b).abs()).exp().ln_1p();
        self.rays.iter().map(along).reduce(log_sum).unwrap_or(0.0)
    }
}

/// The warps among which the model of an objective chooses.
fn warps(merits: &Merits, columns: &[Column]) -> Vec<Warp> {
    if surrogate::share_of_ranges(columns) > 0.0 {
        return vec![Warp::NONE, merits.gentle_warp(), merits.warp(merits.typical_gap(0.15), 0.0)];
    }
    // Results are too rough to choose one. A time becomes about a rate, and a rate bends a little.
    let (share, power) = if merits.are_costs() { (1.0, -1.5) } else { (0.35, 0.0) };
    vec![merits.warp((share * merits.best.abs()).max(0.25 * merits.typical_gap(0.5)), power)]
}

fn success(evidence: &Evidence) -> Option<Process> {
    let outcomes = evidence.records.iter().map(|it| if it.values.is_empty() { -1.0 } else { 1.0 });
    let targets: Vec<f64> = outcomes.collect();
    targets.contains(&-1.0).then(|| {
        let data =
            Data { columns: evidence.columns.clone(), noises: vec![0.0; targets.len()], targets };
        surrogate::awaiting(
            surrogate::fit_outcomes(data),
            &evidence.pending,
            evidence.pending_count,
        )
    })
}

/// `results` has the targets of each result that counts.
fn rays(results: &[Vec<f64>], random: &mut Generator) -> Vec<Ray> {
    let front: Vec<_> = pareto_front(results).into_iter().map(|at| &results[at]).collect();
    let Some(&first) = front.first() else { return Vec::new() };
    if first.len() == 1 {
        return vec![Ray { start: first.clone(), log_direction: vec![0.0], log_weight: 0.0 }];
    }
    // The rays start a little below the front's worst, so that its ends are worth extending.
    let extent = |at: usize| {
        let (low, high) = front
            .iter()
            .fold((f64::MAX, f64::MIN), |(low, high), it| (low.min(it[at]), high.max(it[at])));
        let margin = 0.2 * (high - low) + 0.2;
        (low - margin, high - low + margin)
    };
    let (origin, widths): (Vec<f64>, Vec<f64>) = (0..first.len()).map(extent).unzip();
    let ray = |_| {
        // Uniform on the simplex.
        let mut direction: Vec<f64> =
            widths.iter().map(|_| 1e-3 - (1.0 - random.random::<f64>()).ln()).collect();
        let total: f64 = direction.iter().sum();
        direction.iter_mut().zip(&widths).for_each(|(part, width)| *part *= width / total);
        let reach = |result: &&Vec<f64>| {
            let each = result.iter().zip(&origin).zip(&direction);
            each.map(|((target, origin), part)| (target - origin) / part).fold(f64::MAX, f64::min)
        };
        let length = front.iter().map(reach).fold(0.0, f64::max);
        Ray {
            start: origin
                .iter()
                .zip(&direction)
                .map(|(origin, part)| origin + length * part)
                .collect(),
            log_direction: direction.iter().map(|part| part.ln()).collect(),
            log_weight: (first.len() - 1) as f64 * length.ln(),
        }
    };
    (0..RAYS).map(ray).collect()
}

/// The logarithm of the mean positive part of a normal variable.
pub(in crate::tuning) fn log_improvement(mean: f64, deviation: f64) -> f64 {
    let lead = mean / deviation;
    let log_density = -lead * lead / 2.0 - TAU.ln() / 2.0;
    // Far out in the tail the formula cancels to nothing, and its asymptote takes over.
    match lead < -6.0 {
        true => log_density + (deviation / (lead * lead + 2.8)).ln(),
        false => (deviation * (lead * normal_below(lead) + log_density.exp())).ln(),
    }
}

fn normal_below(deviations: f64) -> f64 {
    libm::erfc(-deviations * FRAC_1_SQRT_2) / 2.0
}

fn log_normal_below(deviations: f64) -> f64 {
    match deviations < -30.0 {
        true => -deviations.max(-1e100).powi(2) / 2.0 - (-deviations.max(-1e100) * TAU.sqrt()).ln(),
        false => normal_below(deviations).ln(),
    }
}
