//! A model of one metric: a Gaussian process over its warped values.

use super::gaussian::{Data, Fit, Prediction, Prior, Process};
use crate::tuning::space::{Column, Kind};

/// The hyperparameters are fitted to at most this many results.
const FITTED: usize = 96;
/// Before any evidence, this many deviations lie between the worst estimate and the best.
const TRUST_IN_ESTIMATES: f64 = 2.0;

/// For parameters with a few values each, whose effects are rough. Chosen on the measured tables.
const LEVELS: Prior = Prior {
    relevance: (0.5, 0.9),
    scales: [
        (-0.4, 1.1),
        (-8.0, 1.1),
        (0.7, 1.1),
        (-8.0, 1.1),
        (-1.5, 1.1),
        (-5.5, 1.1),
        (-5.0, 1.6),
    ],
};
/// For ranges, where results can show a metric to be very smooth. Chosen on the development problems.
const RANGES: Prior = Prior {
    relevance: (1.0, 1.3),
    scales: [
        (-1.0, 2.0),
        (-0.5, 2.0),
        (-1.5, 2.0),
        (-2.0, 2.0),
        (-3.0, 2.0),
        (-4.0, 2.0),
        (-10.0, 3.0),
    ],
};
/// For whether a trial succeeds.
const SUCCESS: Prior = Prior {
    relevance: (0.5, 0.8),
    scales: [
        (0.0, 0.7),
        (-8.0, 0.7),
        (0.5, 0.7),
        (-2.0, 0.7),
        (-2.5, 0.7),
        (-6.0, 0.7),
        (-5.0, 1.0),
    ],
};
/// Steps of the fit: under a firm prior; and with ranges, for each warp and then for the likeliest.
const FEW_STEPS: usize = 5;
const STEPS_WITH_RANGES: (usize, usize) = (7, 11);

/// The share of the columns that are ranges with many values.
pub(super) fn share_of_ranges(columns: &[Column]) -> f64 {
    columns.iter().filter(|it| it.kind == Kind::Continuum).count() as f64
        / columns.len().max(1) as f64
}

/// A model of targets that are 1 for a success and -1 for a failure.
pub(super) fn fit_outcomes(data: Data) -> Process {
    let process = Fit::start(data.thinned(FITTED), &SUCCESS).advance(FEW_STEPS).process;
    if data.targets.len() > FITTED { process.given(data) } else { process }
}

/// The Box-Cox transform of `offset` plus a merit's distance below the best. It keeps the order, and
/// stops very bad results from dwarfing the differences between good ones.
#[derive(Clone, Copy)]
pub(super) struct Warp {
    pub offset: f64,
    /// 1 changes nothing, 0 takes the logarithm, and -1 makes a rate of a time.
    pub power: f64,
}

impl Warp {
    pub const NONE: Self = Self { offset: 0.0, power: 1.0 };

    fn apply(self, gap: f64) -> f64 {
        let shifted = self.offset + gap;
        if self.power == 0.0 { -shifted.ln() } else { -shifted.powf(self.power) / self.power }
    }

    fn gap(self, warped: f64) -> f64 {
        let power = self.power;
        (if power == 0.0 { (-warped).exp() } else { (-warped * power).powf(1.0 / power) })
            - self.offset
    }

    fn slope(self, gap: f64) -> f64 {
        (self.offset + gap).powf(self.power - 1.0)
    }
}

/// The values of a metric, with the sign that makes higher better.
pub(super) struct Merits {
    /// The largest magnitude. All else is in this unit, so that nothing overflows.
    pub unit: f64,
    pub best: f64,
    /// How far each lies below the best.
    gaps: Vec<f64>,
    /// The deviation of each one's noise.
    noises: Vec<f64>,
}

impl Merits {
    /// From each merit and the deviation of its noise. There is at least one.
    pub fn new(merits: impl Iterator<Item = (f64, f64)> + Clone) -> Self {
        let unit = merits.clone().map(|it| it.0.abs().max(it.1)).fold(f64::MIN_POSITIVE, f64::max);
        let best = merits.clone().map(|it| it.0 / unit).fold(f64::MIN, f64::max);
        let (gaps, noises) =
            merits.map(|(merit, noise)| (best - merit / unit, noise / unit)).unzip();
        Self { unit, best, gaps, noises }
    }

    /// The gap that this share of the merits below the best do not pass.
    pub fn typical_gap(&self, share: f64) -> f64 {
        let mut gaps: Vec<f64> = self.gaps.iter().copied().filter(|&gap| gap > 0.0).collect();
        gaps.sort_unstable_by(f64::total_cmp);
        gaps.get((share * gaps.len() as f64) as usize).map_or(1.0, |gap| gap.max(1e-100))
    }

    /// One that is nearly straight over `offset`, and over the noise.
    pub fn warp(&self, offset: f64, power: f64) -> Warp {
        Warp {
            offset: self.noises.iter().fold(offset, |most, noise| most.max(10.0 * noise)),
            power,
        }
    }

    /// A logarithm that is nearly straight over the better half of the merits.
    pub fn gentle_warp(&self) -> Warp {
        self.warp(self.typical_gap(0.5), 0.0)
    }

    /// Whether the metric is above zero, and better when lower.
    pub fn are_costs(&self) -> bool {
        self.best < -1e-100
    }
}

/// From merits to the targets of a process, which have a mean of 0 and a deviation of 1.
#[derive(Clone, Copy)]
struct Scale {
    unit: f64,
    best: f64,
    warp: Warp,
    mean: f64,
    spread: f64,
}

impl Scale {
    fn new(merits: &Merits, warp: Warp) -> Self {
        let (warped, count) =
            (merits.gaps.iter().map(|&gap| warp.apply(gap)), merits.gaps.len() as f64);
        let mean = warped.clone().sum::<f64>() / count;
        let spread = (warped.map(|it| (it - mean).powi(2)).sum::<f64>() / count).sqrt();
        let noise = merits.noises.iter().fold(0.0, |most, it| it.max(most)) * warp.slope(0.0);
        let rounding = 1e-12 * merits.best.abs().max(warp.offset).max(1e-100);
        let spread = spread.max(noise).max(rounding * warp.slope(0.0));
        Self { unit: merits.unit, best: merits.best, warp, mean, spread }
    }

    fn target(&self, gap: f64) -> f64 {
        (self.warp.apply(gap) - self.mean) / self.spread
    }

    fn slope(&self, gap: f64) -> f64 {
        self.warp.slope(gap) / self.spread
    }
}

pub(super) struct Surrogate {
    process: Process,
    scale: Scale,
    /// Where the last column ranks prior estimates: its mean over the results. The process learns
    /// what the estimates leave unexplained.
    centre: Option<f64>,
}

impl Surrogate {
    /// Of `warps`, it takes the one under which the merits are most probable, as in Snelson and
    /// others' "Warped Gaussian processes" (2003).
    pub fn fit(columns: Vec<Column>, merits: &Merits, warps: &[Warp], has_estimates: bool) -> Self {
        let count = merits.gaps.len();
        let estimates = columns.last().filter(|_| has_estimates);
        let centre = estimates.map(|it| f64::from(it.values.iter().sum::<f32>()) / count as f64);
        let ranges = share_of_ranges(&columns);
        let prior = &LEVELS.towards(&RANGES, (2.0 * ranges).min(1.0));
        let (first, rest) = if ranges > 0.0 { STEPS_WITH_RANGES } else { (FEW_STEPS, 0) };
        let attempt = |&warp: &Warp| {
            let scale = Scale::new(merits, warp);
            let target = |(row, &gap)| scale.target(gap) - expected(centre, &columns, row);
            let noise = |(&gap, noise): (&f64, &f64)| (noise * scale.slope(gap)).powi(2);
            let data = Data {
                columns: columns.clone(),
                targets: merits.gaps.iter().enumerate().map(target).collect(),
                noises: merits.gaps.iter().zip(&merits.noises).map(noise).collect(),
            };
            let fit = Fit::start(data.thinned(FITTED), prior).advance(first);
            let stretch: f64 = merits.gaps.iter().map(|&gap| scale.slope(gap).ln()).sum();
            let fitted_share = count.min(FITTED) as f64 / count as f64;
            (fit.log_posterior() + stretch * fitted_share, fit, data, scale)
        };
        let likeliest = warps.iter().map(attempt).max_by(|a, b| a.0.total_cmp(&b.0));
        let (_, fit, data, scale) = likeliest.expect("there is a warp");
        let process = fit.advance(rest).process;
        Self { process: if count > FITTED { process.given(data) } else { process }, scale, centre }
    }

    /// The target that stands for a merit.
    pub fn target(&self, merit: f64) -> f64 {
        self.scale.target(self.scale.best - merit / self.scale.unit)
    }

    /// The inverse of [`Self::target`].
    pub fn merit(&self, target: f64) -> f64 {
        let Scale { unit, best, warp, mean, spread } = self.scale;
        ((best - warp.gap(mean + target * spread)) * unit).clamp(f64::MIN, f64::MAX)
    }

    pub fn nugget(&self) -> f64 {
        self.process.nugget()
    }

    pub fn predict(&self, candidates: &[Column], count: usize) -> Prediction {
        self.with_estimates(self.process.predict(candidates, count), candidates)
    }

    /// What each result would be without its noise.
    pub fn denoised(&self) -> Prediction {
        let data = &self.process.data;
        let exact = || Prediction { means: data.targets.clone(), variances: data.noises.clone() };
        let is_noisy = data.noises.iter().any(|&noise| noise > 0.0);
        self.with_estimates(if is_noisy { self.process.denoised() } else { exact() }, &data.columns)
    }

    pub fn awaiting(self, pending: &[Column], count: usize) -> Self {
        Self { process: awaiting(self.process, pending, count), ..self }
    }

    fn with_estimates(&self, mut prediction: Prediction, columns: &[Column]) -> Prediction {
        let means = prediction.means.iter_mut().enumerate();
        means.for_each(|(row, mean)| *mean += expected(self.centre, columns, row));
        prediction
    }
}

fn expected(centre: Option<f64>, columns: &[Column], row: usize) -> f64 {
    let lead = |(centre, ranks): (f64, &Column)| f64::from(ranks.values[row]) - centre;
    TRUST_IN_ESTIMATES * centre.zip(columns.last()).map_or(0.0, lead)
}

/// The process as if each of `count` pending trials had given what it predicts, so that a batch
/// spreads out: the kriging believer (Ginsbourger, Le Riche and Carraro, 2010).
pub(super) fn awaiting(process: Process, pending: &[Column], count: usize) -> Process {
    if count == 0 {
        return process;
    }
    let mut data = process.data.clone();
    data.targets.extend(process.predict(pending, count).means);
    data.noises.resize(data.targets.len(), 0.0);
    data.columns.iter_mut().zip(pending).for_each(|(all, more)| all.values.extend(&more.values));
    process.given(data)
}
