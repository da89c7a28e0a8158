//! Fills one level's table, given the table above it. docs/internals.md derives the recurrence.

use smallvec::SmallVec;

use super::{Exponents, LevelTable, Lookup, PrimeAxis, power_in};
use crate::mapping::model::array::Served;
use crate::mapping::model::footprint::Extents;
use crate::mapping::model::nest::POINT;
use crate::mapping::search::exact::flow::{Flow, RemainingLoops, Words};
use crate::mapping::search::exact::setting::Route;
use crate::mapping::search::space::Space;
use crate::mapping::spec::names::{has, members};
use crate::mapping::spec::workload::MAX_DIMENSIONS;

/// A larger table takes longer to fill than most searches take.
const MOST_TILES: usize = 1 << 17;
/// The limit for a table that rests on another. Fewer settings share such a table.
const MOST_INNER_TILES: usize = 1 << 14;

pub struct Builder<'a> {
    pub axes: &'a [PrimeAxis],
    pub space: &'a Space,
    pub level: usize,
    pub keep: u32,
    /// The box of all the work of one instance.
    pub share: Extents,
    /// The routes that fill the level.
    pub routes: &'a [&'a Route],
    pub above: &'a Lookup,
}

/// A box of iterations, in both its forms.
#[derive(Clone, Copy)]
struct IterationBox {
    extents: Extents,
    exponents: Exponents,
    /// The dimensions that have loops outside it, and the product of those loops.
    open: u32,
    steps: f64,
}

/// For each route and entry of the table above: [`Builder::best_run`], or NaN until it is known.
type BestRuns = Vec<Vec<f64>>;

impl Builder<'_> {
    /// `is_built_on` says whether an inner level's table may rest on this one.
    pub fn build(&self, is_built_on: bool) -> Option<LevelTable> {
        let RemainingLoops { open, steps, .. } = RemainingLoops::new(POINT, self.share);
        let mut point = IterationBox { extents: POINT, exponents: 0, open, steps: steps as f64 };
        let (mut shape, mut tiles) = (SmallVec::new(), 1_usize);
        for axis in self.axes {
            let powers = self.room(axis, &mut point.extents) + 1;
            shape.push((powers, tiles));
            tiles = tiles.saturating_mul(powers);
        }
        let entries_above = self.above.table.as_ref().map(|table| table.excess.len());
        (tiles <= entries_above.map_or(MOST_TILES, |_| MOST_INNER_TILES)).then(|| {
            let excess = vec![f64::INFINITY; tiles];
            let tensors = if is_built_on { self.space.model.tensors.len() } else { 0 };
            let mut table = LevelTable {
                id: 0,
                shape,
                excess_if_stationary: vec![excess.clone(); tensors],
                excess,
            };
            let mut runs = vec![vec![f64::NAN; entries_above.unwrap_or(0)]; self.routes.len()];
            self.fill(&mut table, &mut runs, self.axes.len(), &mut point, 0);
            table
        })
    }

    /// The largest power along an axis by which a box can grow and still fit. The box is left as it was.
    fn room(&self, axis: &PrimeAxis, extents: &mut Extents) -> usize {
        let (most, before) =
            (power_in(self.share[axis.dimension], axis.prime), extents[axis.dimension]);
        let capacity = self.space.model.levels[self.level].capacity;
        let grows = |_: &usize| {
            extents[axis.dimension] *= axis.prime;
            self.space.least_occupied(self.level, self.keep, extents) <= capacity
        };
        let room = (0..most).take_while(grows).count();
        extents[axis.dimension] = before;
        room
    }

    /// Calls `visit` with the box grown by a power of an axis's prime, and then puts it back.
    #[inline]
    fn with_grown<T>(
        &self,
        tile: &mut IterationBox,
        axis: usize,
        power: usize,
        visit: impl FnOnce(&mut IterationBox) -> T,
    ) -> T {
        let PrimeAxis { dimension, prime } = self.axes[axis];
        let before = (tile.extents[dimension], tile.exponents, tile.open, tile.steps);
        let factor = prime.pow(power as u32);
        tile.extents[dimension] *= factor;
        tile.exponents += (power as Exponents) << (8 * axis);
        tile.open &= !(u32::from(tile.extents[dimension] == self.share[dimension]) << dimension);
        tile.steps /= factor as f64;
        let result = visit(tile);
        (tile.extents[dimension], tile.exponents, tile.open, tile.steps) = before;
        result
    }

    /// Fills the entries of the tiles that fit and differ from this one along the first `free` axes,
    /// each after all that contain it.
    fn fill(
        &self,
        table: &mut LevelTable,
        runs: &mut BestRuns,
        free: usize,
        tile: &mut IterationBox,
        index: usize,
    ) {
        let Some(axis) = free.checked_sub(1) else {
            return self.fill_entry(table, runs, tile, index);
        };
        for power in (0..=self.room(&self.axes[axis], &mut tile.extents)).rev() {
            let index = index + power * table.shape[axis].1;
            self.with_grown(tile, axis, power, |tile| self.fill(table, runs, axis, tile, index));
        }
    }

    fn fill_entry(
        &self,
        table: &mut LevelTable,
        runs: &mut BestRuns,
        tile: &mut IterationBox,
        index: usize,
    ) {
        let LevelTable { shape, excess, excess_if_stationary, .. } = table;
        let powers = tile.exponents.to_le_bytes();
        // The least entry among the boxes that are one prime larger in one of these dimensions.
        let least_larger = |entries: &[f64], dimensions: u32| {
            let grows = |&axis: &usize| {
                usize::from(powers[axis]) + 1 < shape[axis].0
                    && has(dimensions, self.axes[axis].dimension)
            };
            let larger = (0..shape.len()).filter(grows).map(|axis| entries[index + shape[axis].1]);
            larger.fold(f64::INFINITY, f64::min)
        };
        let (above, larger) = (self.above.excess(tile.exponents), least_larger(excess, u32::MAX));
        if above == f64::INFINITY || (above >= larger && excess_if_stationary.is_empty()) {
            excess[index] = larger;
            return;
        }
        let mut by_next = [0.0; MAX_DIMENSIONS];
        self.excess_by_next(runs, tile, above, &mut by_next);
        let least = |dimensions: u32, start: f64| {
            members(dimensions & tile.open).map(|each| by_next[each]).fold(start, f64::min)
        };
        excess[index] = if tile.open == 0 { above } else { least(u32::MAX, larger) };
        for (entries, tensor) in excess_if_stationary.iter_mut().zip(&self.space.model.tensors) {
            entries[index] = least(!tensor.relevant, least_larger(entries, !tensor.relevant));
        }
    }

    /// For each dimension that the next loop may have: the least excess of this level and those
    /// above, if the level holds exactly this tile. `above` is the entry of the table above.
    fn excess_by_next(
        &self,
        runs: &mut BestRuns,
        tile: &mut IterationBox,
        above: f64,
        by_next: &mut [f64; MAX_DIMENSIONS],
    ) {
        let mut outer = [above; MAX_DIMENSIONS];
        let table = self.above.table.as_ref();
        let entry = table
            .and_then(|table| Some((table, table.index(tile.exponents + self.above.spatial)?)));
        for (route, runs) in self.routes.iter().zip(runs) {
            let irrelevant = !self.space.model.tensors[route.tensor].relevant & tile.open;
            let mut stationary = 0.0;
            self.route_excess(route, tile, |dimensions, excess| {
                members(dimensions).for_each(|dimension| by_next[dimension] += excess);
                stationary = if dimensions & irrelevant != 0 { excess } else { stationary };
            });
            // `stationary` supposes that the tile stays through every loop that does not index it.
            // But those loops enlarge the tile above, or else they run on beyond it.
            if let Some((table, index)) = entry.filter(|_| irrelevant != 0) {
                let ends_within = self.best_run(route, table, runs, tile, index) - stationary;
                let least = ends_within.min(table.excess_if_stationary[route.tensor][index]);
                members(irrelevant).for_each(|each| outer[each] = least.max(outer[each]));
            }
        }
        members(tile.open).for_each(|dimension| by_next[dimension] += outer[dimension]);
    }

    /// The least excess of a route and of all the levels above, if its tensor stays stationary from
    /// this box to one that the tile above contains. `index` is the box's place in their table.
    fn best_run(
        &self,
        route: &Route,
        above: &LevelTable,
        known: &mut [f64],
        tile: &mut IterationBox,
        index: usize,
    ) -> f64 {
        if !known[index].is_nan() {
            return known[index];
        }
        let relevant = self.space.model.tensors[route.tensor].relevant;
        let mut moving = if relevant & tile.open == 0 { 0.0 } else { f64::INFINITY };
        self.route_excess(route, tile, |dimensions, excess| {
            moving = if dimensions & relevant != 0 { excess.min(moving) } else { moving };
        });
        let mut best = above.excess[index] + moving;
        let powers = (tile.exponents + self.above.spatial).to_le_bytes();
        for (at, (axis, &(most, stride))) in self.axes.iter().zip(&above.shape).enumerate() {
            let may_grow = !has(relevant, axis.dimension) && usize::from(powers[at]) + 1 < most;
            if may_grow && above.excess[index + stride] < best {
                let longer = |tile: &mut IterationBox| {
                    self.best_run(route, above, known, tile, index + stride)
                };
                best = best.min(self.with_grown(tile, at, 1, longer));
            }
        }
        known[index] = best;
        best
    }

    /// Gives `note` the least excess of one route, for each set of dimensions that the next loop may have.
    #[inline]
    fn route_excess(&self, route: &Route, tile: &IterationBox, mut note: impl FnMut(u32, f64)) {
        let tensor = &self.space.model.tensors[route.tensor];
        let mut note_words = |dimensions: u32, words: Words| {
            let excess = (words.needed - route.child_words) * route.fill_price
                + (words.sent - route.level_words) * route.least_onward_ratio * route.serve_price;
            note(dimensions & tile.open, excess.max(0.0));
        };
        if tensor.sliding == 0 {
            // What the general case below comes to without windows, at a fraction of its cost.
            let words = tensor.words(&tile.extents) as f64;
            let fetched = |times: f64| Words {
                needed: times * words,
                sent: times * words * route.least_ratio,
            };
            let steps_over =
                |dimension: usize| self.share[dimension] as f64 / tile.extents[dimension] as f64;
            note_words(tensor.relevant, fetched(tile.steps));
            return note_words(
                !tensor.relevant,
                fetched(members(tensor.relevant).map(steps_over).product()),
            );
        }
        let mut left = POINT;
        members(tile.open).for_each(|each| left[each] = self.share[each] / tile.extents[each]);
        let rest = RemainingLoops::new(tile.extents, left);
        let all = Served { children: route.children as u64, tiles: route.least_ratio as u64 };
        let smallest_prime = |dimension| self.space.smallest_prime(dimension, left[dimension]);
        let flow = Flow::open(route, tensor, &rest.extents, all, Default::default());
        flow.least_by_next_loop(route, tensor, &rest, smallest_prime, note_words);
    }
}
