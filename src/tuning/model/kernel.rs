//! The covariance of two configurations.
//!
//! It is the sum of a constant, of a Matérn 5/2 term and a squared exponential term that share a
//! length for each column, and of each column's main effect. A main effect has a linear part, a
//! quadratic part, a bump, and a part for equal values, all weighted by the column's relevance.

use crate::tuning::space::{Column, Kind};

/// Configurations that are worked on together, in vector registers.
pub(super) const LANES: usize = 32;
pub(super) type Lanes = [f64; LANES];

pub(super) const CONSTANT: f64 = 3.0;
/// What two equal categories add to the linear part: as much as two equal extreme numbers.
pub(super) const CATEGORY_PRODUCT: f64 = 0.25;

/// The hyperparameters are each column's relevance, which is an inverse squared length, and then
/// these scales.
pub(super) const MATERN: usize = 0;
pub(super) const SMOOTH: usize = 1;
/// The first of the four parts of a main effect.
pub(super) const MAIN_EFFECTS: usize = 2;
/// What the model cannot explain, whether it is noise or not.
pub(super) const NUGGET: usize = 6;
pub(super) const SCALES: usize = 7;

pub(super) struct Kernel {
    kinds: Vec<Kind>,
    pub parameters: Vec<f64>,
}

/// The values of up to [`LANES`] configurations from `start` on, column by column.
pub(super) fn load(columns: &[Column], start: usize, block: &mut Vec<Lanes>) {
    block.clear();
    block.extend(columns.iter().map(|column| {
        let mut lanes = [0.0; LANES];
        lanes.iter_mut().zip(&column.values[start..]).for_each(|(to, &from)| *to = from.into());
        lanes
    }));
}

/// The squared distance of two values, and the parts of their main effect from [`MAIN_EFFECTS`] on.
#[inline(always)]
fn compare(kind: Kind, one: f64, other: f64) -> (f64, [f64; 4]) {
    let (apart, same) = ((one - other).abs(), if one == other { 1.0 } else { 0.0 });
    if kind == Kind::Category {
        return (1.0 - same, [CATEGORY_PRODUCT * same, 0.0, 0.0, same]);
    }
    let bowl = |value: f64| 4.0 * value * value - 1.0 / 3.0;
    // Wendland's function, which needs no exponential. Two numbers lie at most 1 apart.
    let rest = 1.0 - apart;
    let bump = (rest * rest) * (rest * rest) * (1.0 + 4.0 * apart);
    let same = if kind == Kind::Levels { same } else { 0.0 };
    (apart * apart, [one * other, bowl(one) * bowl(other), bump, same])
}

/// The two terms that fall with the weighted squared distance, and their derivatives by it.
#[inline(always)]
fn stationary(squared: f64) -> ([f64; 2], [f64; 2]) {
    let distance = (5.0 * squared).sqrt();
    let (rough, smooth) = (decay(distance), decay(0.5 * squared));
    let matern = (1.0 + distance + squared * (5.0 / 3.0)) * rough;
    ([matern, smooth], [-5.0 / 6.0 * (1.0 + distance) * rough, -0.5 * smooth])
}

impl Kernel {
    pub fn new(columns: &[Column], parameters: Vec<f64>) -> Self {
        Self { kinds: columns.iter().map(|column| column.kind).collect(), parameters }
    }

    pub fn scales(&self) -> [f64; SCALES] {
        std::array::from_fn(|which| self.parameters[self.kinds.len() + which])
    }

    /// Lane by lane, between `block` and the values that `other` gives for each column.
    #[inline(always)]
    pub fn covariances(&self, block: &[Lanes], other: impl Fn(usize) -> Lanes) -> Lanes {
        let scales = self.scales();
        let (mut squared, mut total) = ([0.0; LANES], [CONSTANT; LANES]);
        for (column, (values, &kind)) in block.iter().zip(&self.kinds).enumerate() {
            let (others, relevance) = (other(column), self.parameters[column]);
            let shares: [f64; 4] = std::array::from_fn(|at| scales[MAIN_EFFECTS + at] * relevance);
            // A loop for each kind, since the compiler would otherwise work out all three.
            macro_rules! add {
                ($kind:expr) => {
                    for lane in 0..LANES {
                        let (apart, parts) = compare($kind, values[lane], others[lane]);
                        squared[lane] += relevance * apart;
                        total[lane] += match $kind {
                            Kind::Category => parts[3] * (CATEGORY_PRODUCT * shares[0] + shares[3]),
                            _ => dot(parts, shares),
                        };
                    }
                };
            }
            match kind {
                Kind::Category => add!(Kind::Category),
                Kind::Levels => add!(Kind::Levels),
                Kind::Continuum => add!(Kind::Continuum),
            }
        }
        for lane in 0..LANES {
            let ([matern, smooth], _) = stationary(squared[lane]);
            total[lane] += scales[MATERN] * matern + scales[SMOOTH] * smooth;
        }
        total
    }

    /// Adds to `sums` the derivatives of those covariances by each parameter's logarithm, times `pull`.
    #[inline(always)]
    pub fn add_derivatives(
        &self,
        block: &[Lanes],
        other: impl Fn(usize) -> f64,
        pull: &Lanes,
        sums: &mut [Lanes],
    ) {
        let (scales, (by_column, by_scale)) = (self.scales(), sums.split_at_mut(block.len()));
        let (mut squared, mut slopes) = ([0.0; LANES], [0.0; LANES]);
        for (column, (values, &kind)) in block.iter().zip(&self.kinds).enumerate() {
            let (other, relevance) = (other(column), self.parameters[column]);
            for lane in 0..LANES {
                squared[lane] += relevance * compare(kind, values[lane], other).0;
            }
        }
        let by_scale: &mut [Lanes; SCALES] = by_scale.try_into().expect("there is a sum for each");
        for lane in 0..LANES {
            let (terms, derivatives) = stationary(squared[lane]);
            by_scale[MATERN][lane] += pull[lane] * scales[MATERN] * terms[0];
            by_scale[SMOOTH][lane] += pull[lane] * scales[SMOOTH] * terms[1];
            slopes[lane] = scales[MATERN] * derivatives[0] + scales[SMOOTH] * derivatives[1];
        }
        for (column, ((values, &kind), sum)) in
            block.iter().zip(&self.kinds).zip(by_column).enumerate()
        {
            let (other, relevance) = (other(column), self.parameters[column]);
            let shares: [f64; 4] = std::array::from_fn(|at| scales[MAIN_EFFECTS + at] * relevance);
            for lane in 0..LANES {
                let (apart, parts) = compare(kind, values[lane], other);
                sum[lane] += pull[lane] * (slopes[lane] * relevance * apart + dot(parts, shares));
                for at in 0..4 {
                    by_scale[MAIN_EFFECTS + at][lane] += pull[lane] * parts[at] * shares[at];
                }
            }
        }
    }
}

#[inline(always)]
fn dot(one: [f64; 4], other: [f64; 4]) -> f64 {
    (one[0] * other[0] + one[1] * other[1]) + (one[2] * other[2] + one[3] * other[3])
}

/// `exp(-x)` for `x >= 0`, to 14 digits, in a form that vectorises.
#[inline(always)]
fn decay(x: f64) -> f64 {
    // Adding this rounds to a whole number, and leaves that in the low bits.
    const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
    let power = -std::f64::consts::LOG2_E * if x < 60.0 { x } else { 60.0 };
    let rounded = power + ROUNDER;
    let rest = (power - (rounded - ROUNDER)) * std::f64::consts::LN_2;
    const INVERSE_FACTORIALS: [f64; 12] = {
        let (mut all, mut at) = ([1.0; 12], 1);
        while at < 12 {
            all[at] = all[at - 1] / at as f64;
            at += 1;
        }
        all
    };
    let term = |at: usize| INVERSE_FACTORIALS[at] + rest * INVERSE_FACTORIALS[at + 1];
    let square = rest * rest;
    let four = |at: usize| term(at) + square * term(at + 2);
    let series = four(0) + square * square * (four(4) + square * square * four(8));
    series * f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52)
}
