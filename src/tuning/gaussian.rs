//! Regression by a Gaussian process.
//!
//! The covariance of two configurations is a Matérn 5/2 term with a length for each column, a
//! linear term, a term for the share of columns in which they agree, and a constant. Trials are
//! few, so the hyperparameters have firm log-normal priors, and are fitted to their mode.

use fearless_simd::{Level, dispatch};
use nalgebra::{DMatrix, DVector};

use super::features::Column;

/// Candidates that are predicted together, so that their covariances stay in cache.
const BATCH: usize = 256;
const CONSTANT: f64 = 2.0;
/// What two equal categories add to the linear term: as much as two equal extreme numbers.
const CATEGORY_PRODUCT: f32 = 0.25;
const JITTER: f64 = 1e-5;

/// The logarithms of the hyperparameters that are expected with six columns.
pub(super) struct Prior {
    /// Of an inverse squared length.
    pub(super) relevance: f64,
    pub(super) matern: f64,
    pub(super) linear: f64,
    pub(super) noise: f64,
}

/// After the relevances come these.
const MATERN: usize = 0;
const LINEAR: usize = 1;
const AGREEMENT: usize = 2;
const NOISE: usize = 3;

impl Prior {
    /// The mean and the deviation of each logarithm.
    fn moments(&self, columns: &[Column]) -> Vec<(f64, f64)> {
        // More columns share the same total variation.
        let crowding = (columns.len().max(1) as f64 / 6.0).ln();
        let relevance = |c: &Column| (self.relevance - crowding - f64::from(c.categorical), 1.0);
        let rest =
            [(self.matern, 1.0), (self.linear - crowding, 1.0), (-2.5, 1.0), (self.noise, 1.5)];
        columns.iter().map(relevance).chain(rest).collect()
    }
}

/// What the covariance needs of each pair of trials, in the order of a lower triangle.
struct Pairs {
    /// For each pair, the squared distance in each column.
    distances: DMatrix<f64>,
    products: Vec<f64>,
    agreements: Vec<f64>,
}

fn lower_triangle(count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count).flat_map(move |column| (column..count).map(move |row| (row, column)))
}

impl Pairs {
    fn new(trials: &[Column], count: usize) -> Self {
        let pairs: Vec<_> = lower_triangle(count).collect();
        let mut distances = DMatrix::zeros(pairs.len(), trials.len());
        let (mut products, mut agreements) = (vec![0.0; pairs.len()], vec![0.0; pairs.len()]);
        for (index, column) in trials.iter().enumerate() {
            for (pair, &(one, other)) in pairs.iter().enumerate() {
                let (one, other) = (column.values[one], column.values[other]);
                let same = f32::from(one == other);
                let product = if column.categorical {
                    f64::from(CATEGORY_PRODUCT * same)
                } else {
                    f64::from(one) * f64::from(other)
                };
                distances[(pair, index)] = (one - other).powi(2).min(1.0).into();
                products[pair] += product;
                agreements[pair] += f64::from(same) / trials.len() as f64;
            }
        }
        Self { distances, products, agreements }
    }
}

/// The trials' covariance matrix, factored.
struct Factored {
    /// The inverse of its Cholesky factor.
    whitener: DMatrix<f64>,
    /// The targets divided by it.
    weights: DVector<f64>,
    /// For each pair: the Matérn term, and its derivative by the squared distance.
    matern: Vec<(f64, f64)>,
}

impl Factored {
    fn new(pairs: &Pairs, parameters: &[f64], targets: &[f64]) -> Self {
        let (relevances, scales) = parameters.split_at(pairs.distances.ncols());
        let count = targets.len();
        let distances = &pairs.distances * DVector::from_column_slice(relevances);
        let matern = distances.iter().map(|squared| {
            let distance = (5.0 * squared).sqrt();
            let decay = scales[MATERN] * (-distance).exp();
            ((1.0 + distance + 5.0 * squared / 3.0) * decay, -5.0 / 6.0 * (1.0 + distance) * decay)
        });
        let matern: Vec<_> = matern.collect();
        let mut covariance = DMatrix::zeros(count, count);
        for (pair, at) in lower_triangle(count).enumerate() {
            covariance[at] = matern[pair].0
                + scales[LINEAR] * pairs.products[pair]
                + scales[AGREEMENT] * pairs.agreements[pair]
                + CONSTANT
                + if at.0 == at.1 { scales[NOISE] + JITTER } else { 0.0 };
        }
        let cholesky = covariance.cholesky().expect("a kernel plus noise is positive definite");
        let mut whitener = DMatrix::identity(count, count);
        // A column of the inverse is zero above the diagonal, so it needs only the factor's corner.
        for column in 0..count {
            let corner = cholesky.l_dirty().view_range(column.., column..);
            corner.solve_lower_triangular_mut(&mut whitener.view_range_mut(column.., column));
        }
        Self { whitener, weights: cholesky.solve(&DVector::from_column_slice(targets)), matern }
    }

    /// The derivatives of the log likelihood by the logarithms of the parameters.
    fn gradient(&self, pairs: &Pairs, parameters: &[f64]) -> Vec<f64> {
        let inverse = self.whitener.transpose() * &self.whitener;
        let (mut by_distance, mut by_scale) = (DVector::zeros(self.matern.len()), [0.0; 4]);
        for (pair, at @ (row, column)) in lower_triangle(self.weights.len()).enumerate() {
            let mut pull = self.weights[row] * self.weights[column] - inverse[at];
            if row == column {
                pull /= 2.0;
                by_scale[NOISE] += pull;
            }
            by_distance[pair] = pull * self.matern[pair].1;
            by_scale[MATERN] += pull * self.matern[pair].0;
            by_scale[LINEAR] += pull * pairs.products[pair];
            by_scale[AGREEMENT] += pull * pairs.agreements[pair];
        }
        let relevances = pairs.distances.tr_mul(&by_distance);
        by_scale[MATERN] /= parameters[relevances.len() + MATERN];
        let derivatives = relevances.iter().chain(&by_scale);
        derivatives.zip(parameters).map(|(derivative, parameter)| derivative * parameter).collect()
    }
}

pub(super) struct Process {
    trials: Vec<Column>,
    parameters: Vec<f64>,
    factored: Factored,
}

/// The mean and the variance at each candidate, without the noise.
pub(super) struct Prediction {
    pub(super) means: Vec<f32>,
    pub(super) variances: Vec<f32>,
}

impl Process {
    /// Fits `targets`, which have a spread of about 1, at the configurations of `trials`.
    pub(super) fn fit(trials: Vec<Column>, targets: &[f64], prior: &Prior) -> Self {
        let (pairs, moments) = (Pairs::new(&trials, targets.len()), prior.moments(&trials));
        let mut parameters: Vec<_> = moments.iter().map(|(mean, _)| mean.exp()).collect();
        // Each step goes by the gradient's sign, so a few suffice, and none can run away.
        let mut steps = vec![(0.5, 0.0); parameters.len()];
        for _ in 0..if targets.len() <= 64 { 8 } else { 3 } {
            let gradient =
                Factored::new(&pairs, &parameters, targets).gradient(&pairs, &parameters);
            for (index, (step, previous)) in steps.iter_mut().enumerate() {
                let (mean, deviation) = moments[index];
                let slope = gradient[index] - (parameters[index].ln() - mean) / deviation.powi(2);
                *step *= if slope * *previous < 0.0 {
                    0.5
                } else if *previous == 0.0 {
                    1.0
                } else {
                    1.2
                };
                parameters[index] *= f64::copysign(f64::min(*step, 1.0), slope).exp();
                *previous = slope;
            }
        }
        Self { factored: Factored::new(&pairs, &parameters, targets), trials, parameters }
    }

    /// The same hyperparameters, given other trials.
    pub(super) fn given(self, trials: Vec<Column>, targets: &[f64]) -> Self {
        let factored =
            Factored::new(&Pairs::new(&trials, targets.len()), &self.parameters, targets);
        Self { trials, factored, ..self }
    }

    fn scale(&self, which: usize) -> f32 {
        self.parameters[self.trials.len() + which] as f32
    }

    pub(super) fn noise(&self) -> f32 {
        self.scale(NOISE)
    }

    /// At the `count` configurations of `candidates`.
    pub(super) fn predict(&self, candidates: &[Column], count: usize) -> Prediction {
        let whitener = self.factored.whitener.transpose().cast::<f32>();
        let weights = self.factored.weights.clone().cast::<f32>();
        let own = self.scale(MATERN) + CONSTANT as f32;
        let (mut means, mut variances) = (Vec::with_capacity(count), vec![own; count]);
        for column in candidates {
            let agreement = self.scale(AGREEMENT) / candidates.len() as f32;
            for (variance, value) in variances.iter_mut().zip(&column.values) {
                let product = if column.categorical { CATEGORY_PRODUCT } else { value * value };
                *variance += agreement + self.scale(LINEAR) * product;
            }
        }
        let level = Level::new();
        for (batch, variances) in variances.chunks_mut(BATCH).enumerate() {
            let mut covariances = DMatrix::zeros(variances.len(), weights.len());
            dispatch!(level, _ => {
                for (trial, out) in covariances.as_mut_slice().chunks_mut(variances.len()).enumerate() {
                    self.covariances(candidates, batch * BATCH, trial, out);
                }
            });
            means.extend((&covariances * &weights).iter());
            for explained in (covariances * &whitener).as_slice().chunks(variances.len()) {
                variances.iter_mut().zip(explained).for_each(|(left, part)| *left -= part * part);
            }
        }
        Prediction { means, variances }
    }

    /// Adds to `out` the covariances of one trial with the candidates from `start` on.
    #[inline(always)]
    fn covariances(&self, candidates: &[Column], start: usize, trial: usize, out: &mut [f32]) {
        let mut distances = [0.0f32; BATCH];
        let (linear, agreement) =
            (self.scale(LINEAR), self.scale(AGREEMENT) / self.trials.len() as f32);
        for ((column, trials), relevance) in
            candidates.iter().zip(&self.trials).zip(&self.parameters)
        {
            let (at, relevance) = (trials.values[trial], 5.0 * *relevance as f32);
            let (slope, if_same) = match column.categorical {
                true => (0.0, agreement + linear * CATEGORY_PRODUCT),
                false => (linear * at, agreement),
            };
            for ((out, distance), &value) in
                out.iter_mut().zip(&mut distances).zip(&column.values[start..])
            {
                let squared = (value - at) * (value - at);
                *distance += relevance * if squared < 1.0 { squared } else { 1.0 };
                *out += slope * value + if value == at { if_same } else { 0.0 };
            }
        }
        let matern = self.scale(MATERN);
        for (out, squared) in out.iter_mut().zip(&distances) {
            let distance = squared.sqrt();
            *out += matern * (1.0 + distance + squared * (1.0 / 3.0)) * decay(distance)
                + CONSTANT as f32;
        }
    }
}

/// `exp(-x)` for `x >= 0`, to single precision, in a form that vectorises.
#[inline(always)]
fn decay(x: f32) -> f32 {
    // Adding this rounds to a whole number, and leaves that in the low bits.
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
    let power = -std::f32::consts::LOG2_E * if x < 40.0 { x } else { 40.0 };
    let rounded = power + ROUNDER;
    let rest = (power - (rounded - ROUNDER)) * std::f32::consts::LN_2;
    let mut series = 1.0;
    for inverse in [1.0 / 6.0, 0.2, 0.25, 1.0 / 3.0, 0.5, 1.0] {
        series = 1.0 + series * rest * inverse;
    }
    series * f32::from_bits(rounded.to_bits().wrapping_add(127) << 23)
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;

    const PRIOR: Prior = Prior { relevance: 0.5, matern: 0.0, linear: 0.0, noise: -3.0 };

    fn sample(seed: u64, count: usize) -> (Vec<Column>, Vec<f64>) {
        let mut random = crate::base::monitor::generator(seed, 0);
        let mut column = |categorical| {
            let level =
                |level: u8| if categorical { level.into() } else { f32::from(level) / 4.0 - 0.5 };
            Column {
                values: (0..count).map(|_| level(random.random_range(0..5))).collect(),
                categorical,
            }
        };
        let columns = vec![column(false), column(true), column(false)];
        (columns, (0..count).map(|_| random.random_range(-1.5..1.5)).collect())
    }

    /// The covariance as the module's heading states it.
    fn literal(
        parameters: &[f64],
        (ones, one): (&[Column], usize),
        (others, other): (&[Column], usize),
    ) -> f64 {
        let (mut squared, mut total) = (0.0, CONSTANT);
        for (index, (ones, others)) in ones.iter().zip(others).enumerate() {
            let (a, b) = (f64::from(ones.values[one]), f64::from(others.values[other]));
            let same = f64::from(a == b);
            squared +=
                parameters[index] * if ones.categorical { 1.0 - same } else { (a - b).powi(2) };
            total += parameters[3 + LINEAR] * if ones.categorical { same / 4.0 } else { a * b };
            total += parameters[3 + AGREEMENT] * same / 3.0;
        }
        let distance = (5.0 * squared).sqrt();
        total
            + parameters[3 + MATERN] * (1.0 + distance + distance.powi(2) / 3.0) * (-distance).exp()
    }

    fn literal_matrix(parameters: &[f64], trials: &[Column]) -> DMatrix<f64> {
        let count = trials[0].values.len();
        DMatrix::from_fn(count, count, |i, j| literal(parameters, (trials, i), (trials, j)))
            + DMatrix::identity(count, count) * (parameters[3 + NOISE] + JITTER)
    }

    #[test]
    fn predictions_equal_the_textbook_formulas() {
        for seed in 0..5 {
            let ((trials, targets), (candidates, _)) = (sample(seed, 25), sample(seed + 9, 300));
            let process = Process::fit(trials.clone(), &targets, &PRIOR);
            let (found, parameters) = (process.predict(&candidates, 300), &process.parameters);
            let inverse = literal_matrix(parameters, &trials).try_inverse().unwrap();
            for index in 0..300 {
                let at = (&candidates[..], index);
                let across =
                    DVector::from_fn(25, |trial, _| literal(parameters, at, (&trials, trial)));
                let mean = across.dot(&(&inverse * DVector::from_column_slice(&targets)));
                let variance = literal(parameters, at, at) - across.dot(&(&inverse * &across));
                assert!((f64::from(found.means[index]) - mean).abs() < 1e-3);
                assert!((f64::from(found.variances[index]) - variance).abs() < 1e-3);
            }
        }
    }

    #[test]
    fn the_gradient_equals_differences_of_the_likelihood() {
        let (trials, targets) = sample(3, 20);
        let likelihood = |parameters: &[f64]| {
            let (matrix, y) =
                (literal_matrix(parameters, &trials), DVector::from_column_slice(&targets));
            -(matrix.determinant().ln() + y.dot(&(matrix.try_inverse().unwrap() * &y))) / 2.0
        };
        let (pairs, parameters) = (Pairs::new(&trials, 20), [2.0, 0.5, 1.0, 0.7, 1.3, 0.2, 0.1]);
        let gradient = Factored::new(&pairs, &parameters, &targets).gradient(&pairs, &parameters);
        for (index, derivative) in gradient.iter().enumerate() {
            let mut nudged = parameters;
            nudged[index] *= 1e-6f64.exp();
            assert!(
                ((likelihood(&nudged) - likelihood(&parameters)) / 1e-6 - derivative).abs() < 1e-3
            );
        }
    }
}
