//! The distribution of responses' lengths.

use crate::Result;
use crate::base::error::ensure;

/// Lengths are held at evenly spaced normal scores, which reach far into the tail.
const POINTS: usize = 31;
const LOWEST_SCORE: f64 = -3.0;
const SCORE_STEP: f64 = 0.25;
/// No stretch of decoding is longer than this share of the longest response.
const LONGEST_STRETCH: f64 = 1.0 / 8.0;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Lengths {
    /// Ascending.
    points: [f64; POINTS],
    /// The share of the lengths that each point stands for.
    weights: [f64; POINTS],
    pub(crate) mean: f64,
    pub(crate) cap: f64,
}

/// Some decoding steps, and the share of responses that are still unfinished during them.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stretch {
    pub(crate) start: f64,
    pub(crate) steps: f64,
    pub(crate) unfinished: f64,
}

fn score(point: usize) -> f64 {
    LOWEST_SCORE + SCORE_STEP * point as f64
}

/// The chance that a normal variable is above this score.
fn above(score: f64) -> f64 {
    0.5 * libm::erfc(score / std::f64::consts::SQRT_2)
}

/// The argument in `range` at which a rising function reaches 0.
fn bisect([mut low, mut high]: [f64; 2], rising: impl Fn(f64) -> f64) -> f64 {
    for _ in 0..60 {
        let middle = low.midpoint(high);
        *(if rising(middle) < 0.0 { &mut low } else { &mut high }) = middle;
    }
    low.midpoint(high)
}

impl Lengths {
    fn new(cap: f64, at_score: impl Fn(f64) -> f64) -> Self {
        let points = std::array::from_fn(|point| at_score(score(point)).min(cap));
        let beyond = |point: usize| match point {
            0 => 1.0,
            POINTS => 0.0,
            _ => above(score(point) - SCORE_STEP / 2.0),
        };
        let weights = std::array::from_fn(|point| beyond(point) - beyond(point + 1));
        let lengths = Self { points, weights, mean: 0.0, cap };
        Self { mean: lengths.expect(|length| length), ..lengths }
    }

    pub(crate) fn fixed(length: f64) -> Self {
        Self { mean: length, ..Self::new(length, |_| length) }
    }

    /// A log-normal distribution that is cut at the cap, and then has this mean.
    pub(crate) fn long_tailed(mean: f64, cap: f64, spread: f64) -> Self {
        if mean >= cap {
            return Self::fixed(cap);
        }
        let with = |median: f64| Self::new(cap, |score| libm::exp(median + spread * score));
        Self { mean, ..with(bisect([-20.0, 40.0], |median| with(median).mean - mean)) }
    }

    /// From pairs of a share and the length below which that share lies. Outside them it is
    /// log-normal.
    pub(crate) fn from_quantiles(pairs: &[(f64, f64)], cap: f64, spread: f64) -> Result<Self> {
        ensure!(!pairs.is_empty(), "there is no quantile");
        ensure!(
            pairs.windows(2).all(|pair| pair[0].0 < pair[1].0 && pair[0].1 <= pair[1].1),
            "a higher quantile is shorter than a lower one, or is given twice"
        );
        let knot = |&(share, length): &(f64, f64)| {
            (bisect([-4.5, 4.5], |score| 1.0 - above(score) - share), libm::log(length))
        };
        let knots: Vec<(f64, f64)> = pairs.iter().map(knot).collect();
        Ok(Self::new(cap, |score| {
            let next = knots.partition_point(|knot| knot.0 < score);
            let (from, to) = (knots[next.saturating_sub(1)], knots[next.min(knots.len() - 1)]);
            let slope = if to.0 > from.0 { (to.1 - from.1) / (to.0 - from.0) } else { spread };
            libm::exp(from.1 + slope * (score - from.0))
        }))
    }

    /// From real lengths, of which there is at least one.
    pub(crate) fn from_samples(mut samples: Vec<f64>, cap: f64) -> Self {
        samples.sort_by(f64::total_cmp);
        let count = samples.len() as f64;
        let at = |score| samples[(((1.0 - above(score)) * count) as usize).min(samples.len() - 1)];
        let mean = samples.iter().map(|length| length.min(cap)).sum::<f64>() / count;
        Self { mean, ..Self::new(cap, at) }
    }

    /// The same responses, cut at a lower cap.
    pub(crate) fn cut_at(&self, cap: f64) -> Self {
        let cut = Self { points: self.points.map(|length| length.min(cap)), cap, ..*self };
        let shrinks = cut.expect(|length| length) / self.expect(|length| length);
        Self { mean: self.mean * shrinks, ..cut }
    }

    /// The mean of a function of the length.
    pub(crate) fn expect(&self, of: impl Fn(f64) -> f64) -> f64 {
        self.points.iter().zip(self.weights).map(|(&length, weight)| of(length) * weight).sum()
    }

    /// The expected length of the longest of so many.
    pub(crate) fn longest_of(&self, count: f64) -> f64 {
        let lasts = |stretch: &Stretch| 1.0 - libm::pow(1.0 - stretch.unfinished, count);
        self.stretches().iter().map(|stretch| stretch.steps * lasts(stretch)).sum()
    }

    /// Decoding from the first token to the cap.
    pub(crate) fn stretches(&self) -> Vec<Stretch> {
        let mut stretches = Vec::new();
        let mut start = 0.0;
        for (point, &end) in self.points.iter().enumerate() {
            let unfinished = if point == 0 { 1.0 } else { above(score(point) - SCORE_STEP / 2.0) };
            let pieces = ((end - start) / (LONGEST_STRETCH * self.cap)).ceil();
            let steps = (end - start) / pieces;
            let starts = (0..pieces as u32).map(|piece| start + steps * f64::from(piece));
            stretches.extend(starts.map(|start| Stretch { start, steps, unfinished }));
            start = end;
        }
        stretches
    }
}
