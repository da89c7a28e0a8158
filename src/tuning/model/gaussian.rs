//! Regression by a Gaussian process (Rasmussen and Williams, 2006, algorithm 2.1 and section 5.4).
//! Trials are few, so the hyperparameters have log-normal priors, and are fitted to their mode.

use fearless_simd::{Level, dispatch};
use nalgebra::{DMatrix, DVector};

use super::kernel::{self, Kernel, LANES, Lanes, MAIN_EFFECTS, NUGGET, SCALES};
use crate::tuning::space::{Column, Kind};

/// Keeps the covariance matrix positive definite in spite of rounding, as a share of its diagonal.
const JITTER: f64 = 1e-11;
/// Two categories lie as far apart as the ends of a range, so their relevance is expected to be lower.
const CATEGORY_DISCOUNT: f64 = 1.5;

/// The mean and the deviation of each hyperparameter's logarithm, as expected with six columns.
#[derive(Clone, Copy)]
pub(super) struct Prior {
    pub relevance: (f64, f64),
    /// The Matérn and smooth terms; the linear, quadratic, bump and equality parts; the nugget.
    pub scales: [(f64, f64); SCALES],
}

impl Prior {
    /// This share of the way to `other`.
    pub fn towards(&self, other: &Self, share: f64) -> Self {
        let mix =
            |a: (f64, f64), b: (f64, f64)| (a.0 + share * (b.0 - a.0), a.1 + share * (b.1 - a.1));
        let scales = std::array::from_fn(|at| mix(self.scales[at], other.scales[at]));
        Self { relevance: mix(self.relevance, other.relevance), scales }
    }

    fn moments(&self, columns: &[Column]) -> Vec<(f64, f64)> {
        // More columns share the same total variation.
        let crowding = (columns.len().max(1) as f64 / 6.0).ln();
        let (mean, deviation) = self.relevance;
        let relevance = |column: &Column| {
            (
                mean - crowding - CATEGORY_DISCOUNT * f64::from(column.kind == Kind::Category),
                deviation,
            )
        };
        let mut scales = self.scales;
        scales[MAIN_EFFECTS..NUGGET].iter_mut().for_each(|main| main.0 -= crowding);
        columns.iter().map(relevance).chain(scales).collect()
    }
}

/// What a process learns from.
#[derive(Clone)]
pub(super) struct Data {
    pub columns: Vec<Column>,
    /// With a spread of about 1.
    pub targets: Vec<f64>,
    /// The variance of each target's noise, as far as repeated trials have shown it.
    pub noises: Vec<f64>,
}

impl Data {
    /// At most `most` rows, evenly spread.
    pub fn thinned(&self, most: usize) -> Self {
        let count = self.targets.len();
        let rows = (0..count.min(most)).map(|at| at * count / count.min(most));
        Self {
            columns: self.columns.iter().map(|column| column.select(rows.clone())).collect(),
            targets: rows.clone().map(|row| self.targets[row]).collect(),
            noises: rows.map(|row| self.noises[row]).collect(),
        }
    }
}

pub(super) struct Process {
    pub data: Data,
    kernel: Kernel,
    /// The transposed Cholesky factor of the covariance matrix, so that a row of the factor is contiguous.
    upper: DMatrix<f64>,
    /// The targets divided by the covariance matrix.
    weights: DVector<f64>,
}

/// The mean and the variance at each candidate, without the nugget.
pub(super) struct Prediction {
    pub means: Vec<f64>,
    pub variances: Vec<f64>,
}

/// A search for the hyperparameters by Rprop (Riedmiller and Braun, 1993). Each step goes by the
/// gradient's sign, so a few suffice, and none can run away.
pub(super) struct Fit {
    pub process: Process,
    moments: Vec<(f64, f64)>,
    /// For each parameter, the length of its last step and its last slope.
    steps: Vec<(f64, f64)>,
}

impl Fit {
    pub fn start(data: Data, prior: &Prior) -> Self {
        let moments = prior.moments(&data.columns);
        let parameters = moments.iter().map(|(mean, _)| mean.exp()).collect();
        let steps = moments.iter().map(|_| (0.5, 0.0)).collect();
        Self { process: Process::new(data, parameters), moments, steps }
    }

    pub fn advance(mut self, count: usize) -> Self {
        for _ in 0..count {
            let gradient = self.process.gradient();
            let mut parameters = self.process.kernel.parameters;
            for (index, (step, previous)) in self.steps.iter_mut().enumerate() {
                let (mean, deviation) = self.moments[index];
                let slope = gradient[index] - (parameters[index].ln() - mean) / deviation.powi(2);
                if slope * *previous < 0.0 {
                    *step *= 0.5;
                } else if *previous != 0.0 {
                    *step = (*step * 1.2).min(deviation);
                }
                parameters[index] *= step.copysign(slope).exp();
                *previous = slope;
            }
            self.process = Process::new(self.process.data, parameters);
        }
        self
    }

    /// Up to a constant.
    pub fn log_posterior(&self) -> f64 {
        let strain = |(parameter, (mean, deviation)): (&f64, &(f64, f64))| {
            ((parameter.ln() - mean) / deviation).powi(2) / 2.0
        };
        let strains = self.process.kernel.parameters.iter().zip(&self.moments).map(strain);
        self.process.log_likelihood() - strains.sum::<f64>()
    }
}

impl Process {
    fn new(data: Data, parameters: Vec<f64>) -> Self {
        let (kernel, count) = (Kernel::new(&data.columns, parameters), data.targets.len());
        let (mut covariance, mut block) = (DMatrix::zeros(count, count), Vec::new());
        for start in (0..count).step_by(LANES) {
            kernel::load(&data.columns, start, &mut block);
            let end = count.min(start + LANES);
            dispatch!(Level::new(), _ => {
                for trial in 0..end {
                    let lanes = kernel.covariances(&block, #[inline(always)] |column| [data.columns[column].values[trial].into(); LANES]);
                    covariance.as_mut_slice()[trial * count..][start..end].copy_from_slice(&lanes[..end - start]);
                }
            });
        }
        let nugget = kernel.scales()[NUGGET];
        let factor = |jitter: f64| {
            let mut matrix = covariance.clone();
            for (row, noise) in data.noises.iter().enumerate() {
                matrix[(row, row)] += jitter * matrix[(row, row)] + nugget + noise;
            }
            matrix.cholesky()
        };
        let mut jitters = (0..8).map(|power| JITTER * 100f64.powi(power));
        let cholesky = jitters.find_map(factor).expect("a heavy diagonal is positive definite");
        let weights = cholesky.solve(&DVector::from_column_slice(&data.targets));
        Self { upper: cholesky.unpack().transpose(), weights, kernel, data }
    }

    /// The same hyperparameters, given other data.
    pub fn given(self, data: Data) -> Self {
        Self::new(data, self.kernel.parameters)
    }

    pub fn nugget(&self) -> f64 {
        self.kernel.scales()[NUGGET]
    }

    fn log_likelihood(&self) -> f64 {
        let misfit: f64 = self.weights.iter().zip(&self.data.targets).map(|(a, b)| a * b).sum();
        -misfit / 2.0 - self.upper.diagonal().iter().map(|pivot| pivot.ln()).sum::<f64>()
    }

    /// Divides each lane of `rows` by the Cholesky factor. Rows before `first` are zero.
    #[inline(always)]
    fn whiten(&self, rows: &mut [Lanes], first: usize) {
        for at in first..rows.len() {
            let factor = &self.upper.as_slice()[at * rows.len()..][..=at];
            let mut rest = rows[at];
            for (row, weight) in rows[first..at].iter().zip(&factor[first..]) {
                for lane in 0..LANES {
                    rest[lane] -= weight * row[lane];
                }
            }
            let inverse = 1.0 / factor[at];
            for lane in 0..LANES {
                rows[at][lane] = rest[lane] * inverse;
            }
        }
    }

    /// The columns of the inverse covariance matrix from `start` on, one in each lane.
    #[inline(always)]
    fn inverse(&self, start: usize) -> Vec<Lanes> {
        let count = self.weights.len();
        let mut rows = vec![[0.0; LANES]; count];
        rows[start..].iter_mut().take(LANES).enumerate().for_each(|(lane, row)| row[lane] = 1.0);
        self.whiten(&mut rows, start);
        for at in (0..count).rev() {
            let mut rest = rows[at];
            for (later, row) in rows.iter().enumerate().skip(at + 1) {
                let weight = self.upper.as_slice()[later * count + at];
                for lane in 0..LANES {
                    rest[lane] -= weight * row[lane];
                }
            }
            let inverse = 1.0 / self.upper[(at, at)];
            for lane in 0..LANES {
                rows[at][lane] = rest[lane] * inverse;
            }
        }
        rows
    }

    /// The derivatives of the log likelihood by the logarithms of the parameters.
    fn gradient(&self) -> Vec<f64> {
        let (count, columns) = (self.weights.len(), &self.data.columns);
        let (mut sums, mut block) = (vec![[0.0; LANES]; self.kernel.parameters.len()], Vec::new());
        for start in (0..count).step_by(LANES) {
            kernel::load(columns, start, &mut block);
            let (end, mut weights) = (count.min(start + LANES), [0.0; LANES]);
            weights[..end - start].copy_from_slice(&self.weights.as_slice()[start..end]);
            dispatch!(Level::new(), _ => {
                for (trial, inverse) in self.inverse(start).iter().enumerate().take(end) {
                    // A pair within the block is met twice.
                    let (share, weight) = (if trial < start { 1.0 } else { 0.5 }, self.weights[trial]);
                    let mut pull = [0.0; LANES];
                    for lane in 0..LANES {
                        pull[lane] = share * (weight * weights[lane] - inverse[lane]);
                    }
                    if trial >= start {
                        sums[columns.len() + NUGGET][0] += pull[trial - start] * self.nugget();
                    }
                    let other = |column: usize| columns[column].values[trial].into();
                    self.kernel.add_derivatives(&block, other, &pull, &mut sums);
                }
            });
        }
        sums.iter().map(|lanes| lanes.iter().sum()).collect()
    }

    /// At the `count` configurations of `candidates`.
    pub fn predict(&self, candidates: &[Column], count: usize) -> Prediction {
        let (mut means, mut variances) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let (mut rows, mut block) = (vec![[0.0; LANES]; self.weights.len()], Vec::new());
        for start in (0..count).step_by(LANES) {
            kernel::load(candidates, start, &mut block);
            dispatch!(Level::new(), _ => {
                let mut mean = [0.0; LANES];
                for (trial, (row, weight)) in rows.iter_mut().zip(self.weights.as_slice()).enumerate() {
                    *row = self.kernel.covariances(&block, #[inline(always)] |column| [self.data.columns[column].values[trial].into(); LANES]);
                    for lane in 0..LANES {
                        mean[lane] += weight * row[lane];
                    }
                }
                self.whiten(&mut rows, 0);
                let mut variance = self.kernel.covariances(&block, #[inline(always)] |column| block[column]);
                for row in &rows {
                    for lane in 0..LANES {
                        variance[lane] -= row[lane] * row[lane];
                    }
                }
                means.extend(mean.iter().take(count - start));
                variances.extend(variance.iter().take(count - start).map(|left| left.max(1e-14)));
            });
        }
        Prediction { means, variances }
    }

    /// What each trial would give without its noise. The nugget is a part of that.
    pub fn denoised(&self) -> Prediction {
        let Data { targets, noises, .. } = &self.data;
        let (mut means, mut variances) = (Vec::new(), Vec::new());
        for start in (0..targets.len()).step_by(LANES) {
            let inverse = dispatch!(Level::new(), _ => self.inverse(start));
            for at in start..targets.len().min(start + LANES) {
                means.push(targets[at] - noises[at] * self.weights[at]);
                variances
                    .push((noises[at] - noises[at].powi(2) * inverse[at][at - start]).max(0.0));
            }
        }
        Prediction { means, variances }
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;
    use crate::tuning::model::kernel::{CATEGORY_PRODUCT, CONSTANT};

    const PRIOR: Prior = Prior { relevance: (0.5, 1.0), scales: [(-1.0, 1.0); SCALES] };

    fn sample(seed: u64, count: usize) -> Data {
        let mut random = crate::base::monitor::generator(seed, 0);
        let columns = [Kind::Levels, Kind::Category, Kind::Continuum].map(|kind| {
            let value = |_| match kind {
                Kind::Category => random.random_range(0..3u8).into(),
                Kind::Levels => f32::from(random.random_range(0..5u8)) / 4.0 - 0.5,
                Kind::Continuum => random.random_range(-0.5..0.5),
            };
            Column { values: (0..count).map(value).collect(), kind }
        });
        let mut numbers = |low| (0..count).map(|_| random.random_range(low..1.5)).collect();
        Data { columns: columns.into(), targets: numbers(-1.5), noises: numbers(0.0) }
    }

    /// The covariance as the kernel's heading states it.
    fn literal(parameters: &[f64], one: (&Data, usize), other: (&Data, usize)) -> f64 {
        let [matern, smooth, linear, quadratic, bump, equality, _] = parameters[3..] else {
            panic!()
        };
        let (mut squared, mut total) = (0.0, CONSTANT);
        for (at, (ones, others)) in one.0.columns.iter().zip(&other.0.columns).enumerate() {
            let (a, b) = (f64::from(ones.values[one.1]), f64::from(others.values[other.1]));
            let (same, apart) = (f64::from(a == b), (a - b).abs());
            let shape = linear * a * b
                + quadratic * (4.0 * a * a - 1.0 / 3.0) * (4.0 * b * b - 1.0 / 3.0)
                + bump * (1.0 - apart).powi(4) * (1.0 + 4.0 * apart);
            let (distance, effect) = match ones.kind {
                Kind::Category => (1.0 - same, same * (linear * CATEGORY_PRODUCT + equality)),
                Kind::Levels => (apart * apart, shape + equality * same),
                Kind::Continuum => (apart * apart, shape),
            };
            squared += parameters[at] * distance;
            total += parameters[at] * effect;
        }
        let distance = (5.0 * squared).sqrt();
        total
            + matern * (1.0 + distance + distance.powi(2) / 3.0) * (-distance).exp()
            + smooth * (-squared / 2.0).exp()
    }

    /// Of the values without their noise, and with it.
    fn literal_matrices(parameters: &[f64], data: &Data) -> [DMatrix<f64>; 2] {
        let count = data.targets.len();
        let quiet =
            DMatrix::from_fn(count, count, |i, j| literal(parameters, (data, i), (data, j)))
                + DMatrix::identity(count, count) * parameters[3 + NUGGET];
        [quiet.clone(), quiet + DMatrix::from_diagonal(&data.noises.clone().into())]
    }

    #[test]
    fn predictions_equal_the_textbook_formulas() {
        for (seed, count) in [(0, 1), (1, 25), (2, 32), (3, 70)] {
            let (data, candidates) = (sample(seed, count), sample(seed + 9, 50));
            let process = Fit::start(data.clone(), &PRIOR).advance(5).process;
            let parameters = &process.kernel.parameters;
            let [quiet, noisy] = literal_matrices(parameters, &data);
            let (inverse, targets) =
                (noisy.try_inverse().unwrap(), DVector::from(data.targets.clone()));
            let check = |found: &Prediction, at: usize, own: f64, across: DVector<f64>| {
                assert!((found.means[at] - across.dot(&(&inverse * &targets))).abs() < 1e-7);
                assert!(
                    (found.variances[at] - own + across.dot(&(&inverse * &across))).abs() < 1e-7
                );
            };
            let (predicted, denoised) =
                (process.predict(&candidates.columns, 50), process.denoised());
            for at in (0..50).map(|row| (&candidates, row)) {
                let across =
                    DVector::from_fn(count, |row, _| literal(parameters, at, (&data, row)));
                check(&predicted, at.1, literal(parameters, at, at), across);
            }
            (0..count)
                .for_each(|at| check(&denoised, at, quiet[(at, at)], quiet.column(at).into()));
        }
    }

    #[test]
    fn the_likelihood_and_its_gradient_equal_the_textbook_formula_and_its_differences() {
        let (data, parameters) =
            (sample(3, 45), [2.0, 0.5, 1.0, 0.7, 1.3, 0.2, 0.1, 0.4, 0.3, 0.05]);
        let likelihood = |parameters: &[f64]| {
            let ([_, matrix], y) =
                (literal_matrices(parameters, &data), DVector::from(data.targets.clone()));
            -(matrix.determinant().ln() + y.dot(&(matrix.try_inverse().unwrap() * &y))) / 2.0
        };
        let process = Process::new(data.clone(), parameters.into());
        assert!((process.log_likelihood() - likelihood(&parameters)).abs() < 1e-6);
        for (index, derivative) in process.gradient().iter().enumerate() {
            let mut nudged = parameters;
            nudged[index] *= 1e-6f64.exp();
            assert!(
                ((likelihood(&nudged) - likelihood(&parameters)) / 1e-6 - derivative).abs() < 1e-4
            );
        }
    }
}
