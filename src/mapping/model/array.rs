//! The children of one instance: which hold the same tile, and which can take it from a neighbour.

use super::footprint::{Footprint, Shift, distinct_sums};
use super::nest::Loop;
use crate::mapping::spec::names::has;
use crate::mapping::spec::workload::MAX_WINDOWS;

/// The children that a parent must serve in one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Served {
    pub children: u64,
    /// The different tiles among them.
    pub tiles: u64,
}

/// The sets of children that share a tile, for one size of set.
#[derive(Clone, Copy, Debug)]
pub struct Group {
    pub size: u64,
    pub count: u64,
    /// The links of a mesh that it takes to reach each set, added up.
    pub hops: f64,
}

/// Working space for the cases that have no closed form. It grows to the largest array seen.
#[derive(Clone, Debug, Default)]
pub struct Grid {
    /// One number for the position of each child's tile.
    positions: Vec<u64>,
    /// What a move of one word along each window adds to a position.
    weights: [u64; MAX_WINDOWS],
    /// An open-addressed set of positions; 0 marks an empty slot.
    seen: Vec<u64>,
    /// Each child's tile, column and row.
    places: Vec<(u64, u32, u32)>,
    groups: Vec<Group>,
}

/// One tensor under the spatial loops of one level.
pub struct Array<'a> {
    tensor: &'a Footprint,
    loops: &'a [Loop],
    /// The length of a row of neighbours.
    width: usize,
    multicasts: bool,
    grid: &'a mut Grid,
    is_laid_out: bool,
    /// How far apart two children's tiles can be along each window.
    spans: Shift,
}

impl<'a> Array<'a> {
    #[inline]
    pub fn new(
        tensor: &'a Footprint,
        loops: &'a [Loop],
        width: u64,
        multicasts: bool,
        grid: &'a mut Grid,
    ) -> Self {
        let mut spans = Shift::default();
        for each in loops
            .iter()
            .filter(|each| !tensor.windows.is_empty() && has(tensor.relevant, each.dimension))
        {
            for (span, by) in
                spans.iter_mut().zip(tensor.shift(each.dimension, each.stride * (each.count - 1)))
            {
                *span += by.abs();
            }
        }
        Self { tensor, loops, width: width as usize, multicasts, grid, is_laid_out: false, spans }
    }

    pub fn spans(&self) -> Shift {
        self.spans
    }

    /// Every child, when nothing is forwarded.
    #[inline]
    pub fn all(&mut self) -> Served {
        let children = self.loops.iter().map(|each| each.count).product();
        let tiles = if self.multicasts { self.tiles_in_closed_form() } else { Some(children) };
        tiles.map_or_else(|| self.count(|_, _| true), |tiles| Served { children, tiles })
    }

    #[inline]
    fn tiles_in_closed_form(&self) -> Option<u64> {
        let tensor = self.tensor;
        let mut tiles = 1;
        let mut sliding = 0;
        for each in self.loops.iter().filter(|each| has(tensor.relevant, each.dimension)) {
            tiles *= each.count;
            sliding += u32::from(has(tensor.sliding, each.dimension));
        }
        if sliding < 2 {
            return Some(tiles);
        }
        if !tensor.is_simple {
            return None;
        }
        for window in 0..tensor.windows.len() {
            let runs = self.loops.iter().map(|each| {
                (each.count, tensor.steps[each.dimension][window] as u64 * each.stride)
            });
            let mut runs = runs.filter(|&(_, step)| step != 0);
            match (runs.next(), runs.next(), runs.next()) {
                (Some(a), Some(b), None) => tiles = tiles / (a.0 * b.0) * distinct_sums(a, b),
                (_, None, _) => {}
                _ => return None,
            }
        }
        Some(tiles)
    }

    /// The children that no neighbour can serve once every tile has moved by `shift`, or `None`
    /// if forwarding would not save the parent an access.
    #[inline]
    pub fn after_forwarding(&mut self, shift: &Shift, all: Served) -> Option<Served> {
        if shift.iter().zip(&self.spans).any(|(by, span)| by.abs() > *span) {
            return None;
        }
        if *shift == Shift::default() && self.multicasts && all.tiles == all.children {
            return None;
        }
        self.lay_out();
        let moved = self.weigh(shift);
        let width = self.width;
        let left = self.count(|positions, (child, column)| {
            let wanted = positions[child].wrapping_add(moved);
            let holds = |neighbour: usize| positions.get(neighbour) == Some(&wanted);
            let in_row =
                (column > 0 && holds(child - 1)) || (column + 1 < width && holds(child + 1));
            !(in_row || holds(child.wrapping_sub(width)) || holds(child + width))
        });
        (left.tiles < all.tiles).then_some(left)
    }

    /// The children by the tiles that they share, in a mesh of so many rows. A word enters at the
    /// middle of the first column, runs to the last column that needs it, and branches in each.
    pub fn groups(&mut self, rows: u64) -> &[Group] {
        self.lay_out();
        let Grid { positions, places, groups, .. } = &mut *self.grid;
        let place = |(child, &position): (usize, &u64)| {
            let tile = if self.multicasts { position } else { child as u64 };
            (tile, (child % self.width) as u32, (child / self.width) as u32)
        };
        places.clear();
        places.extend(positions.iter().enumerate().map(place));
        places.sort_unstable();
        // With no spatial loop, the one child is reached without the mesh.
        let middle = if self.loops.is_empty() { 0.0 } else { (rows - 1) as f64 / 2.0 };
        let branch = |column: &[(u64, u32, u32)]| {
            let (first, last) = (f64::from(column[0].2), f64::from(column[column.len() - 1].2));
            (middle - first).max(0.0) + (last - middle).max(0.0)
        };
        groups.clear();
        for set in places.chunk_by(|a, b| a.0 == b.0) {
            let branches: f64 = set.chunk_by(|a, b| a.1 == b.1).map(branch).sum();
            let (size, hops) = (set.len() as u64, f64::from(set[set.len() - 1].1) + branches);
            match groups.iter_mut().find(|group| group.size == size) {
                Some(group) => (group.count, group.hops) = (group.count + 1, group.hops + hops),
                None => groups.push(Group { size, count: 1, hops }),
            }
        }
        groups
    }

    fn weigh(&self, shift: &Shift) -> u64 {
        let terms = shift
            .iter()
            .zip(self.grid.weights)
            .map(|(&by, weight)| (by as u64).wrapping_mul(weight));
        terms.fold(0, u64::wrapping_add)
    }

    /// Numbers the tiles' positions so that a shift within the spans adds a constant and never
    /// makes two different positions equal.
    fn lay_out(&mut self) {
        if std::mem::replace(&mut self.is_laid_out, true) {
            return;
        }
        let mut radix = 1_u64;
        for (weight, span) in self.grid.weights.iter_mut().zip(self.spans) {
            *weight = radix;
            radix *= 2 * span as u64 + 1;
        }
        self.grid.positions.clear();
        // The middle of the range keeps every position away from the empty mark.
        self.grid.positions.push(1 << 63);
        for each in self.loops {
            let mut step = self.weigh(&self.tensor.shift(each.dimension, each.stride));
            if has(self.tensor.relevant & !self.tensor.sliding, each.dimension) {
                step = radix;
                radix *= each.count;
            }
            let positions = &mut self.grid.positions;
            let inner = positions.len();
            positions.resize(inner * each.count as usize, 0);
            for child in inner..positions.len() {
                positions[child] = positions[child - inner].wrapping_add(step);
            }
        }
    }

    /// Counts the children for which `is_served(positions, (child, column))` holds.
    fn count(&mut self, is_served: impl Fn(&[u64], (usize, usize)) -> bool) -> Served {
        self.lay_out();
        let Grid { positions, seen, .. } = &mut *self.grid;
        let slots = (2 * positions.len()).next_power_of_two();
        seen.clear();
        seen.resize(slots, 0);
        let mut served = Served { children: 0, tiles: 0 };
        let mut column = 0;
        for (child, &position) in positions.iter().enumerate() {
            if is_served(positions, (child, column)) {
                served.children += 1;
                let mut slot = (position.wrapping_mul(0x9e37_79b9_7f4a_7c15)
                    >> (64 - slots.trailing_zeros())) as usize;
                while seen[slot] != 0 && seen[slot] != position {
                    slot = (slot + 1) & (slots - 1);
                }
                served.tiles += u64::from(seen[slot] == 0 || !self.multicasts);
                seen[slot] = position;
            }
            column = if column + 1 == self.width { 0 } else { column + 1 };
        }
        served
    }
}
