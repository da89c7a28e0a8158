//! Nonzeros where a tensor really has them: the tiles of its mask are counted, once for each shape.
//!
//! This is the "actual data" model of Sparseloop.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;

use super::occupancy::Tile;
use crate::mapping::model::footprint::Extents;
use crate::mapping::spec::mask::Mask;
use crate::mapping::spec::workload::Tensor;

/// A cache starts afresh at this many shapes.
const MOST_SHAPES: usize = 1 << 14;

/// Each count of nonzeros that some tile has, from the least, with the share of the tiles that have it.
pub type Histogram = Arc<[(u64, f64)]>;

#[derive(Debug)]
struct ShapeCache<K, V>(Mutex<HashMap<K, V>>);

impl<K: Eq + Hash, V: Clone> ShapeCache<K, V> {
    fn new() -> Self {
        Self(Mutex::new(HashMap::new()))
    }

    /// The lock is not held during `work`, so two threads may both do it.
    fn get(&self, key: K, work: impl FnOnce() -> V) -> V {
        if let Some(known) = self.0.lock().get(&key) {
            return known.clone();
        }
        let value = work();
        let mut known = self.0.lock();
        if known.len() >= MOST_SHAPES {
            known.clear();
        }
        known.insert(key, value.clone());
        value
    }
}

#[derive(Clone, Copy, Debug)]
struct MaskRank {
    length: usize,
    /// The dimension that indexes it one for one, if it is no window and has no stride.
    dimension: Option<usize>,
}

/// Where the tiles of one shape lie along a rank.
#[derive(Clone, Copy)]
struct Positions {
    width: usize,
    step: usize,
    count: usize,
}

impl Positions {
    /// A tile that holds this coordinate.
    fn covering(self, coordinate: usize) -> usize {
        (coordinate / self.step).min(self.count - 1)
    }
}

#[derive(Debug)]
pub struct RealData {
    mask: Arc<Mask>,
    ranks: Vec<MaskRank>,
    histograms: ShapeCache<u64, Histogram>,
}

impl RealData {
    pub fn new(tensor: &Tensor, mask: Arc<Mask>, sizes: &Extents) -> Self {
        let ranks = tensor.ranks.iter().zip(tensor.lengths(sizes)).map(|(terms, length)| {
            let moving: Vec<_> = terms.iter().filter(|term| sizes[term.dimension] > 1).collect();
            let is_plain = moving.len() == 1 && moving[0].coefficient == 1;
            MaskRank { length: length as usize, dimension: is_plain.then(|| moving[0].dimension) }
        });
        Self { mask, ranks: ranks.collect(), histograms: ShapeCache::new() }
    }

    /// The number that stands for a tile's lengths: the words of the mask from its first to its last.
    pub fn shape(&self, lengths: impl Iterator<Item = u64>) -> u64 {
        let (mut shape, mut stride) = (1, 1);
        for (rank, length) in self.ranks.iter().zip(lengths) {
            shape += (length.min(rank.length as u64) - 1) * stride;
            stride *= rank.length as u64;
        }
        shape
    }

    /// Whether the tiles of a perfect mapping hold every word equally often.
    pub fn is_partitioned(&self) -> bool {
        self.ranks.iter().all(|rank| rank.dimension.is_some() || rank.length == 1)
    }

    /// Tiles lie side by side where they divide a plain rank. Elsewhere they may start at any word.
    fn positions(&self, tile: Tile) -> Vec<Positions> {
        let mut offset = tile.shape as usize - 1;
        let along = |rank: &MaskRank| {
            let width = offset % rank.length + 1;
            offset /= rank.length;
            let is_aligned = rank.dimension.is_some() && rank.length.is_multiple_of(width);
            let step = if is_aligned { width } else { 1 };
            Positions { width, step, count: (rank.length - width) / step + 1 }
        };
        self.ranks.iter().map(along).collect()
    }

    /// The nonzeros of each tile, summed one rank at a time. The first rank varies fastest.
    fn count_tiles(&self, positions: &[Positions]) -> Vec<u32> {
        let mut counts: Vec<u32> = self.mask.0.iter().map(|&flag| flag.into()).collect();
        let mut inner = 1;
        for (rank, &Positions { width, step, count }) in self.ranks.iter().zip(positions) {
            if width > 1 {
                let mut sums = Vec::with_capacity(counts.len() / rank.length * count);
                for slab in counts.chunks_mut(inner * rank.length) {
                    (inner..slab.len()).for_each(|at| slab[at] += slab[at - inner]);
                    for first in (0..count).map(|position| position * step * inner) {
                        let before = |at: usize| at.checked_sub(inner).map_or(0, |at| slab[at]);
                        let sum = |at: usize| slab[at + (width - 1) * inner] - before(at);
                        sums.extend((first..first + inner).map(sum));
                    }
                }
                counts = sums;
            }
            inner *= count;
        }
        counts
    }

    pub fn histogram(&self, tile: Tile) -> Histogram {
        self.histograms.get(tile.shape, || {
            let (counts, mut tally) = (self.count_tiles(&self.positions(tile)), BTreeMap::new());
            for run in counts.chunk_by(|a, b| a == b) {
                *tally.entry(u64::from(run[0])).or_insert(0) += run.len();
            }
            let share = |(held, tiles)| (held, tiles as f64 / counts.len() as f64);
            tally.into_iter().map(share).collect()
        })
    }

    /// For each point of the ranks in `shared`, the first varying fastest: the share of the tiles
    /// at that point that are not empty.
    fn profile(&self, tile: Tile, shared: &[usize]) -> Vec<f64> {
        let positions = self.positions(tile);
        let counts = self.count_tiles(&positions);
        let (mut strides, mut groups) = (vec![0; positions.len()], 1);
        for &rank in shared {
            strides[rank] = groups;
            groups *= positions[rank].count;
        }
        // Lists a sum of one term for each rank, over every choice of the terms.
        let extend = |sums: Vec<usize>, terms: Vec<usize>| -> Vec<usize> {
            terms.iter().flat_map(|term| sums.iter().map(move |sum| sum + term)).collect()
        };
        let terms = |rank: usize| (0..positions[rank].count).map(|at| at * strides[rank]).collect();
        let group_of_tile = (0..positions.len()).map(terms).fold(vec![0], extend);
        let mut filled = vec![0_u32; groups];
        for (&group, &count) in group_of_tile.iter().zip(&counts) {
            filled[group] += u32::from(count > 0);
        }
        let terms = |&rank: &usize| {
            let coordinates = 0..self.ranks[rank].length;
            coordinates.map(|at| positions[rank].covering(at) * strides[rank]).collect()
        };
        let group_of_point = shared.iter().map(terms).fold(vec![0], extend);
        let tiles = (counts.len() / groups) as f64;
        group_of_point.into_iter().map(|group| f64::from(filled[group]) / tiles).collect()
    }
}

/// Two operands with real data. Their zeros are not independent: a channel that is pruned in the
/// weights is often dead in the activations too.
#[derive(Debug)]
pub struct RealPair {
    operands: [Arc<RealData>; 2],
    /// Each operand's ranks for the dimensions that index both one for one.
    shared: [Vec<usize>; 2],
    chances: ShapeCache<[u64; 2], f64>,
}

impl RealPair {
    pub fn new(operands: [Arc<RealData>; 2]) -> Self {
        let rank_of = |operand: usize, dimension| {
            operands[operand].ranks.iter().position(|rank| rank.dimension == Some(dimension))
        };
        let mut dimensions: Vec<_> =
            operands[0].ranks.iter().filter_map(|rank| rank.dimension).collect();
        dimensions.sort_unstable();
        dimensions.dedup();
        let ranks =
            dimensions.into_iter().filter_map(|each| rank_of(0, each).zip(rank_of(1, each)));
        let (first, second) = ranks.unzip();
        Self { operands, shared: [first, second], chances: ShapeCache::new() }
    }

    /// The chance that neither of the two tiles that a compute uses is empty.
    pub fn both_filled(&self, tiles: [Tile; 2]) -> f64 {
        self.chances.get(tiles.map(|tile| tile.shape), || {
            let [a, b] = [0, 1].map(|at| self.operands[at].profile(tiles[at], &self.shared[at]));
            a.iter().zip(&b).map(|(a, b)| a * b).sum::<f64>() / a.len() as f64
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::base::monitor::generator;
    use crate::mapping::model::nest::POINT;
    use crate::mapping::spec::Workload;

    const SIZES: [u64; 4] = [4, 6, 3, 2];

    /// A[K, P + R] and B[M, K], over the dimensions M, K, P and R.
    fn operands(seed: u64) -> [Arc<RealData>; 2] {
        let (mut workload, mut sizes) = (Workload::new(), POINT);
        sizes[..4].copy_from_slice(&SIZES);
        for (name, size) in ["M", "K", "P", "R"].into_iter().zip(SIZES) {
            workload.add_dimension(name, size).unwrap();
        }
        let ranks: [(_, [&[_]; 2]); 2] =
            [("A", [&[("K", 1)], &[("P", 1), ("R", 1)]]), ("B", [&[("M", 1)], &[("K", 1)]])];
        for (tensor, ranks) in ranks {
            workload.add_tensor(tensor, false).unwrap();
            ranks.iter().for_each(|terms| workload.add_rank(tensor, terms).unwrap());
        }
        let mut random = generator(seed, 0);
        [0, 1].map(|tensor| {
            let mask = Mask((0..24).map(|_| random.random_bool(0.3)).collect());
            Arc::new(RealData::new(&workload.tensors[tensor], mask.into(), &sizes))
        })
    }

    fn tile(data: &RealData, lengths: [usize; 2]) -> Tile {
        let shape = data.shape(lengths.into_iter().map(|length| length as u64));
        Tile { words: (lengths[0] * lengths[1]) as u64, shape }
    }

    fn nonzeros(data: &RealData, corner: [usize; 2], lengths: [usize; 2]) -> u64 {
        let along = |rank: usize| corner[rank]..corner[rank] + lengths[rank];
        let words = along(0).flat_map(|x| along(1).map(move |y| x + y * data.ranks[0].length));
        words.filter(|&word| data.mask.0[word]).count() as u64
    }

    #[test]
    fn tiles_hold_what_counting_word_by_word_finds() {
        for seed in 0..20 {
            let [a, _] = operands(seed);
            for lengths in (1..=6).flat_map(|k| (1..=4).map(move |window| [k, window])) {
                let step = if 6 % lengths[0] == 0 { lengths[0] } else { 1 };
                let corners = (0..=6 - lengths[0]).step_by(step);
                let corners = corners.flat_map(|k| (0..=4 - lengths[1]).map(move |at| [k, at]));
                let mut held: Vec<_> = corners.map(|at| nonzeros(&a, at, lengths)).collect();
                held.sort_unstable();
                let runs = held.chunk_by(|a, b| a == b);
                let literal: Vec<_> =
                    runs.map(|run| (run[0], run.len() as f64 / held.len() as f64)).collect();
                assert_eq!(a.histogram(tile(&a, lengths))[..], literal, "{seed} {lengths:?}");
            }
        }
    }

    #[test]
    fn two_tiles_meet_as_often_as_walking_the_computes_finds() {
        for seed in 0..20 {
            let [a, b] = operands(seed);
            let pair = RealPair::new([a.clone(), b.clone()]);
            for (of_a, of_b) in [([1, 1], [1, 1]), ([2, 2], [1, 3]), ([3, 1], [2, 6])] {
                let (mut met, mut all) = (0.0, 0.0);
                for (m, k) in (0..4).flat_map(|m| (0..6).map(move |k| (m, k))) {
                    for window in 0..=4 - of_a[1] {
                        let in_a = nonzeros(&a, [k - k % of_a[0], window], of_a);
                        let in_b = nonzeros(&b, [m - m % of_b[0], k - k % of_b[1]], of_b);
                        met += f64::from(in_a > 0 && in_b > 0);
                        all += 1.0;
                    }
                }
                let fast = pair.both_filled([tile(&a, of_a), tile(&b, of_b)]);
                assert!((fast - met / all).abs() < 1e-12, "{seed} {of_a:?} {of_b:?}");
            }
        }
    }
}
