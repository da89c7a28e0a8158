//! A mapping as a flat row of numbers: what evaluators and searches work on.

use super::{Axis, Workload};

/// The two groups of loops at a level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Temporal,
    Spatial,
}

impl Kind {
    pub const BOTH: [Kind; 2] = [Kind::Temporal, Kind::Spatial];

    pub fn name(self) -> &'static str {
        match self {
            Kind::Temporal => "temporal",
            Kind::Spatial => "spatial",
        }
    }
}

/// Where each part of a mapping stands in its row.
///
/// For each level, innermost first: temporal factors, temporal order, spatial factors, spatial
/// order (one number for each dimension in all four), the split, and the set of kept tensors.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub levels: usize,
    pub dimensions: usize,
}

impl Layout {
    #[inline]
    fn level_start(self, level: usize) -> usize {
        level * (4 * self.dimensions + 2)
    }

    #[inline]
    pub fn row_len(self) -> usize {
        self.level_start(self.levels)
    }

    #[inline]
    pub fn factor(self, level: usize, kind: Kind, dimension: usize) -> usize {
        self.level_start(level) + 2 * self.dimensions * kind as usize + dimension
    }

    #[inline]
    pub fn factors(self, level: usize, kind: Kind) -> std::ops::Range<usize> {
        self.factor(level, kind, 0)..self.factor(level, kind, self.dimensions)
    }

    /// The dimensions from the innermost loop to the outermost.
    #[inline]
    pub fn order(self, level: usize, kind: Kind) -> std::ops::Range<usize> {
        self.factor(level, kind, self.dimensions)..self.factor(level, kind, 2 * self.dimensions)
    }

    /// How many of the spatial order's dimensions lie along X.
    #[inline]
    pub fn split(self, level: usize) -> usize {
        self.level_start(level) + 4 * self.dimensions
    }

    #[inline]
    pub fn keep(self, level: usize) -> usize {
        self.split(level) + 1
    }

    /// Where a dimension's factors stand, from its outermost loop inwards.
    pub fn digits(self, dimension: usize) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.levels)
            .rev()
            .flat_map(move |level| Kind::BOTH.map(|kind| self.factor(level, kind, dimension)))
    }

    /// The row with each factor replaced by its iterations in the dimension's last tile.
    pub fn lasts(self, row: &[u32], sizes: &[u64]) -> Vec<u32> {
        let mut lasts = row.to_vec();
        for (dimension, size) in sizes.iter().enumerate() {
            let mut last_index = size - 1;
            for cell in self.digits(dimension).rev() {
                let factor = u64::from(row[cell].max(1));
                lasts[cell] = (last_index % factor) as u32 + 1;
                last_index /= factor;
            }
        }
        lasts
    }

    pub fn axis(self, row: &[u32], level: usize, kind: Kind, position: usize) -> Axis {
        match kind {
            Kind::Temporal => Axis::Time,
            Kind::Spatial if position < row[self.split(level)] as usize => Axis::X,
            Kind::Spatial => Axis::Y,
        }
    }

    /// Every factor 1, every tensor kept.
    pub fn blank(self, workload: &Workload) -> Vec<u32> {
        let mut row = vec![1; self.row_len()];
        for level in 0..self.levels {
            for kind in Kind::BOTH {
                self.set_order(&mut row, level, kind, []);
            }
            row[self.split(level)] = self.dimensions as u32;
            row[self.keep(level)] = workload.all_tensors();
        }
        row
    }

    /// Makes each order a permutation: a dense evaluation never reads that of a group with no loops.
    pub fn tidy(self, row: &mut [u32]) {
        for level in 0..self.levels {
            for kind in Kind::BOTH {
                let order = &row[self.order(level, kind)];
                if !(0..self.dimensions as u32).all(|dimension| order.contains(&dimension)) {
                    self.set_order(row, level, kind, []);
                }
            }
        }
    }

    /// Writes an order that starts with `first` and ends with the other dimensions.
    pub fn set_order(
        self,
        row: &mut [u32],
        level: usize,
        kind: Kind,
        first: impl IntoIterator<Item = usize>,
    ) {
        let mut seen = 0_u32;
        let fresh = first.into_iter().chain(0..self.dimensions).filter(|dimension| {
            let before = seen;
            seen |= 1 << dimension;
            seen != before
        });
        for (cell, dimension) in row[self.order(level, kind)].iter_mut().zip(fresh) {
            *cell = dimension as u32;
        }
    }

    /// The position, dimension and factor of each loop with a factor above 1, innermost first.
    pub fn loops(
        self,
        row: &[u32],
        level: usize,
        kind: Kind,
    ) -> impl DoubleEndedIterator<Item = (usize, usize, u64)> + Clone {
        let factors = &row[self.factors(level, kind)];
        let order = row[self.order(level, kind)].iter().enumerate();
        order
            .map(|(at, &dimension)| {
                (at, dimension as usize, u64::from(factors[dimension as usize]))
            })
            .filter(|&(_, _, factor)| factor > 1)
    }
}

/// Reuse that a level forgoes. Each field is a set of tensors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reuse {
    /// The level is emptied between tiles.
    pub no_temporal: u32,
    /// Each child is served alone, with no multicast and no reduction.
    pub no_multicast: u32,
    /// The children do not forward to their neighbours.
    pub no_forwarding: u32,
    /// The first update of an output reads it too.
    pub reads_first_update: u32,
    /// Every access goes on to the parent.
    pub no_coalescing: u32,
}

impl Reuse {
    /// The type of directive and the key for each field, in the order of `sets`.
    pub const KEYS: [(&str, &str); 5] = [
        ("temporal", "no_reuse"),
        ("spatial", "no_reuse"),
        ("spatial", "no_link_transfer"),
        ("temporal", "rmw_first_update"),
        ("bypass", "no_coalesce"),
    ];

    pub fn sets(self) -> [u32; 5] {
        [
            self.no_temporal,
            self.no_multicast,
            self.no_forwarding,
            self.reads_first_update,
            self.no_coalescing,
        ]
    }

    pub fn from_sets(
        [no_temporal, no_multicast, no_forwarding, reads_first_update, no_coalescing]: [u32; 5],
    ) -> Self {
        Self { no_temporal, no_multicast, no_forwarding, reads_first_update, no_coalescing }
    }

    pub fn union(self, other: Self) -> Self {
        Self::from_sets(std::array::from_fn(|field| self.sets()[field] | other.sets()[field]))
    }
}
