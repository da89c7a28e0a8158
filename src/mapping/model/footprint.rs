//! The words of a tensor that a box of iterations touches.

use crate::mapping::spec::divisors::gcd;
use crate::mapping::spec::names::{has, members};
use crate::mapping::spec::workload::{MAX_DIMENSIONS, MAX_WINDOWS, Tensor};

/// How many points a box spans in each dimension.
pub type Extents = [u64; MAX_DIMENSIONS];
/// A movement along each of a tensor's windows.
pub type Shift = [i64; MAX_WINDOWS];

/// A tensor's projection, without the dimensions of size 1.
#[derive(Clone, Debug)]
pub struct Footprint {
    /// The dimensions that index the tensor.
    pub relevant: u32,
    /// The dimensions that only appear in sums: tiles along them may overlap.
    pub sliding: u32,
    /// The dimension and step of each rank that has one term.
    pub single_term_ranks: Vec<(usize, u64)>,
    /// The ranks that sum several (dimension, step) terms.
    pub windows: Vec<Vec<(usize, u64)>>,
    /// How far one point of each dimension moves each window.
    pub steps: [Shift; MAX_DIMENSIONS],
    /// Whether each sliding dimension moves one window only, and forwards.
    pub is_simple: bool,
    pub is_output: bool,
}

impl Footprint {
    pub fn new(tensor: &Tensor, sizes: &[u64]) -> Self {
        let mut footprint = Self {
            relevant: 0,
            sliding: 0,
            single_term_ranks: Vec::new(),
            windows: Vec::new(),
            steps: Default::default(),
            is_simple: true,
            is_output: tensor.is_output,
        };
        let mut alone = 0;
        for rank in &tensor.ranks {
            let moving =
                || rank.iter().filter(|term| sizes[term.dimension] > 1 && term.coefficient != 0);
            let terms: Vec<_> =
                moving().map(|term| (term.dimension, term.coefficient.unsigned_abs())).collect();
            for term in moving() {
                footprint.is_simple &=
                    !has(footprint.relevant, term.dimension) && term.coefficient > 0;
                footprint.relevant |= 1 << term.dimension;
            }
            if let [(dimension, step)] = terms[..] {
                alone |= 1 << dimension;
                footprint.single_term_ranks.push((dimension, step));
            } else if !terms.is_empty() {
                for term in moving() {
                    footprint.steps[term.dimension][footprint.windows.len()] = term.coefficient;
                }
                footprint.windows.push(terms);
            }
        }
        footprint.sliding = footprint.relevant & !alone;
        footprint
    }

    /// The dimensions that index the tensor outside any sum: tiles along them never overlap.
    #[inline]
    pub fn non_sliding(&self) -> u32 {
        self.relevant & !self.sliding
    }

    #[inline]
    fn single_term_words(&self, extents: &Extents) -> u64 {
        self.single_term_ranks
            .iter()
            .map(|&(dimension, step)| step * (extents[dimension] - 1) + 1)
            .product()
    }

    #[inline]
    pub fn window_width(terms: &[(usize, u64)], extents: &Extents) -> u64 {
        terms.iter().map(|&(dimension, step)| step * (extents[dimension] - 1)).sum::<u64>() + 1
    }

    /// The words in the bounding box of a tile.
    #[inline]
    pub fn words(&self, extents: &Extents) -> u64 {
        self.windows.iter().fold(self.single_term_words(extents), |words, terms| {
            words * Self::window_width(terms, extents)
        })
    }

    /// The words that a tile shares with itself moved by `shift`.
    #[inline]
    pub fn overlap(&self, extents: &Extents, shift: &Shift) -> u64 {
        let shared = |(terms, by): (&Vec<_>, &i64)| {
            Self::window_width(terms, extents).saturating_sub(by.unsigned_abs())
        };
        self.single_term_words(extents)
            * self.windows.iter().zip(shift).map(shared).product::<u64>()
    }

    /// How far `points` points of a dimension move the windows.
    #[inline]
    pub fn shift(&self, dimension: usize, points: u64) -> Shift {
        self.steps[dimension].map(|step| step * points as i64)
    }

    /// A lower bound on the distinct words that a box touches, exact for sums of two terms.
    pub fn distinct_words(&self, extents: &Extents) -> u64 {
        let alone: u64 = members(self.non_sliding()).map(|dimension| extents[dimension]).product();
        let of_window = |terms: &Vec<(usize, u64)>| {
            let sliding = terms.iter().filter(|(dimension, _)| has(self.sliding, *dimension));
            let runs = sliding.map(|&(dimension, step)| (extents[dimension], step));
            let pairs = runs
                .clone()
                .enumerate()
                .flat_map(|(at, a)| runs.clone().take(at).map(move |b| distinct_sums(a, b)));
            pairs.chain(runs.clone().map(|(count, _)| count)).max().unwrap_or(1)
        };
        let windows = self.windows.iter().map(of_window);
        alone * if self.is_simple { windows.product() } else { windows.max().unwrap_or(1) }
    }
}

/// How many values `i × step_a + j × step_b` takes, for `i` and `j` below their counts.
#[inline]
pub fn distinct_sums((count_a, step_a): (u64, u64), (count_b, step_b): (u64, u64)) -> u64 {
    let common = gcd(step_a, step_b);
    count_a * count_b
        - count_a.saturating_sub(step_b / common) * count_b.saturating_sub(step_a / common)
}
