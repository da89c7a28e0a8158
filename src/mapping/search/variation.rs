//! Mutation, crossover and repair of rows. Every result obeys the constraints.

use rand::prelude::*;
use smallvec::SmallVec;

use super::obstacle;
use super::space::Space;
use crate::base::monitor::Generator;
use crate::mapping::model::Fault;
use crate::mapping::model::sparse::FormatFault;
use crate::mapping::spec::constraints::LoopRules;
use crate::mapping::spec::names::{has, members};
use crate::mapping::spec::row::Kind;
use crate::mapping::spec::workload::MAX_DIMENSIONS;

type LoopOrder = SmallVec<[usize; MAX_DIMENSIONS]>;

/// A place where a dimension's factor is not fixed.
#[derive(Clone, Copy, PartialEq)]
struct Gene {
    level: usize,
    kind: Kind,
    cell: usize,
    least: u64,
    most: u64,
}

pub struct Variation<'a> {
    space: &'a Space,
    /// For each dimension, innermost first.
    genes: Vec<Vec<Gene>>,
    /// The dimensions whose factors can move.
    movable: Vec<usize>,
    /// The (level, tensor) pairs that may be kept or not.
    optional: Vec<(usize, usize)>,
    /// The smallest tiles that the constraints allow.
    smallest: Vec<u32>,
    imperfect: bool,
}

impl<'a> Variation<'a> {
    pub fn new(space: &'a Space, imperfect: bool) -> Self {
        let layout = space.layout;
        let mut smallest = space.blank.clone();
        let mut genes = vec![Vec::new(); layout.dimensions];
        for (dimension, genes) in genes.iter_mut().enumerate() {
            let mut inner = 1;
            for ((level, kind), products) in space.slots().zip(obstacle::products(space, dimension))
            {
                let (rules, cell) =
                    (space.rules.loops(level, kind), layout.factor(level, kind, dimension));
                let (least, most) = rules.bounds[dimension];
                let next = products.into_iter().find(|product| {
                    product.is_multiple_of(inner) && rules.allows(dimension, product / inner)
                });
                smallest[cell] = next.map_or(least, |product| product / inner) as u32;
                inner = next.unwrap_or(inner);
                genes.extend((least < most).then_some(Gene { level, kind, cell, least, most }));
            }
        }
        let mut optional = Vec::new();
        for (level, rules) in space.rules.levels.iter().enumerate() {
            smallest[layout.keep(level)] &= !rules.bypass;
            optional.extend(
                members(smallest[layout.keep(level)] & !rules.keep).map(|tensor| (level, tensor)),
            );
        }
        let movable = (0..layout.dimensions)
            .filter(|&dimension| genes[dimension].len() > 1 && space.model.sizes[dimension] > 1)
            .collect();
        Self { space, genes, movable, optional, smallest, imperfect }
    }

    /// A row from the smallest tiles, shaken `mutations` times.
    pub fn fresh(&self, row: &mut [u32], mutations: usize, random: &mut Generator) {
        row.copy_from_slice(&self.smallest);
        for (level, kind) in self.space.slots() {
            row[self.space.layout.order(level, kind)].shuffle(random);
        }
        for &(level, tensor) in &self.optional {
            row[self.space.layout.keep(level)] ^=
                u32::from(random.random_bool(if mutations == 0 { 1.0 } else { 0.3 })) << tensor;
        }
        for _ in 0..mutations {
            self.move_factor(row, random, |_| true, |_| true);
            self.move_factor(
                row,
                random,
                |from| from.kind == Kind::Temporal,
                |to| to.kind == Kind::Spatial,
            );
        }
    }

    /// Takes some dimensions' tiles, and some levels' orders and bypass, from another row.
    pub fn cross(&self, row: &mut [u32], other: &[u32], random: &mut Generator) {
        let (layout, coins): (_, u32) = (self.space.layout, random.random());
        for dimension in (0..layout.dimensions).filter(|&dimension| has(coins, dimension)) {
            layout.digits(dimension).for_each(|cell| row[cell] = other[cell]);
        }
        for level in (0..layout.levels).filter(|_| random.random_bool(0.3)) {
            let order = layout.order(level, Kind::Temporal);
            row[order.clone()].copy_from_slice(&other[order]);
            row[layout.keep(level)] = other[layout.keep(level)];
        }
    }

    pub fn mutate(&self, row: &mut [u32], random: &mut Generator) {
        let layout = self.space.layout;
        match random.random_range(0..if self.imperfect { 22 } else { 20 }) {
            0..7 => drop(self.move_factor(row, random, |_| true, |_| true)),
            // One dimension makes room for another, in a tile or across the array.
            choice @ 7..13 => {
                let is_spatial = choice >= 10;
                if let Some(left) = self.move_factor(
                    row,
                    random,
                    |from| (from.kind == Kind::Spatial) == is_spatial,
                    |_| true,
                ) {
                    self.move_factor(
                        row,
                        random,
                        |_| true,
                        |to| (to.level, to.kind) == (left.level, left.kind),
                    );
                }
            }
            choice @ 13..18 => {
                let kind = if choice == 17 { Kind::Spatial } else { Kind::Temporal };
                let busy = (0..layout.levels)
                    .filter(|&level| layout.loops(row, level, kind).nth(1).is_some());
                let Some(level) = busy.choose(random) else { return };
                let from = layout.loops(row, level, kind).choose(random).map_or(0, |each| each.0);
                let to =
                    if random.random() { 0 } else { random.random_range(0..layout.dimensions) };
                let order = &mut row[layout.order(level, kind)];
                if to < from {
                    order[to..=from].rotate_right(1)
                } else {
                    order[from..=to].rotate_left(1)
                }
            }
            18..20 => {
                if let Some(&(level, tensor)) = self.optional.choose(random) {
                    row[layout.keep(level)] ^= 1 << tensor;
                }
            }
            _ => self.stretch(row, random),
        }
    }

    /// A random prime of a factor.
    fn prime(&self, dimension: usize, factor: u64, random: &mut Generator) -> u64 {
        let known = self.space.primes[dimension].iter().chain(if self.imperfect {
            &[2, 3, 5, 7][..]
        } else {
            &[]
        });
        known
            .copied()
            .filter(|&prime| factor.is_multiple_of(prime))
            .choose(random)
            .unwrap_or(factor)
    }

    /// Moves part of some factor between two places, and says where it came from.
    fn move_factor(
        &self,
        row: &mut [u32],
        random: &mut Generator,
        may_give: impl Fn(&Gene) -> bool,
        may_take: impl Fn(&Gene) -> bool,
    ) -> Option<Gene> {
        let first = random.random_range(0..self.movable.len().max(1));
        self.movable.iter().cycle().skip(first).take(self.movable.len()).find_map(|&dimension| {
            let genes = &self.genes[dimension];
            let from = *genes
                .iter()
                .filter(|gene| u64::from(row[gene.cell]) >= 2 * gene.least && may_give(gene))
                .choose(random)?;
            let factor = u64::from(row[from.cell]);
            let part = if random.random_ratio(1, 6) {
                factor
            } else {
                self.prime(dimension, factor, random)
            };
            let has_room = |gene: &&Gene| {
                **gene != from
                    && u64::from(row[gene.cell]) * part <= gene.most.min(u32::MAX.into())
                    && may_take(gene)
            };
            let to = genes
                .iter()
                .filter(has_room)
                .choose(random)
                .filter(|_| factor / part >= from.least)?;
            row[from.cell] /= part as u32;
            row[to.cell] *= part as u32;
            Some(from)
        })
    }

    /// Widens a spatial loop to fill its array, whether or not that divides the dimension.
    fn stretch(&self, row: &mut [u32], random: &mut Generator) {
        let Some(&dimension) = self.movable.choose(random) else { return };
        let Some(gene) =
            self.genes[dimension].iter().filter(|gene| gene.kind == Kind::Spatial).choose(random)
        else {
            return;
        };
        let [x, y] = self.space.spans[gene.level];
        let others = self
            .space
            .layout
            .loops(row, gene.level, Kind::Spatial)
            .filter(|each| each.1 != dimension)
            .fold(1_u64, |all, each| all.saturating_mul(each.2));
        let size = self.space.model.sizes[dimension];
        let room = (x * y / others).min(size).min(gene.most).max(gene.least);
        let factor = if random.random() { room } else { random.random_range(gene.least..=room) };
        row[gene.cell] = size.div_ceil(size.div_ceil(factor)).max(gene.least) as u32;
    }

    /// Sets the outer factors of each dimension so that its loops just cover it.
    fn cover(&self, row: &mut [u32]) -> Option<()> {
        for (dimension, genes) in self.genes.iter().enumerate() {
            let size = self.space.model.sizes[dimension];
            for gene in genes.iter().rev() {
                let others = self
                    .space
                    .layout
                    .digits(dimension)
                    .filter(|&cell| cell != gene.cell)
                    .fold(1_u64, |all, cell| all.saturating_mul(row[cell].into()));
                let factor = size.div_ceil(others).clamp(gene.least, gene.most);
                row[gene.cell] = factor.try_into().ok()?;
                if factor > 1 && others.saturating_mul(factor) >= size {
                    break;
                }
            }
        }
        Some(())
    }

    /// Moves a factor out of a level's tile, sparing the spatial loops if it can.
    fn shrink(&self, row: &mut [u32], level: usize, random: &mut Generator) -> Option<Gene> {
        let is_temporal = |gene: &Gene| gene.kind == Kind::Temporal;
        let moved = self.move_factor(
            row,
            random,
            |from| from.level <= level && is_temporal(from),
            |to| to.level > level && is_temporal(to),
        );
        moved.or_else(|| {
            self.move_factor(row, random, |from| from.level <= level, |to| to.level > level)
        })
    }

    /// Frees a rank of a tensor's format: one loop inside its tile joins another of that dimension.
    fn merge(
        &self,
        row: &mut [u32],
        level: usize,
        tensor: usize,
        random: &mut Generator,
    ) -> Option<()> {
        let row_now = &*row;
        let pairs = members(self.space.model.tensors[tensor].relevant).flat_map(|dimension| {
            let genes = &self.genes[dimension];
            genes.iter().flat_map(move |from| genes.iter().map(move |to| (from, to)))
        });
        let frees_a_rank = |(from, to): &(&Gene, &Gene)| {
            let [given, held] = [from, to].map(|gene| u64::from(row_now[gene.cell]));
            from != to
                && from.level <= level
                && (from.least, given > 1) == (1, true)
                && (held > 1 || to.level > level)
                && to.kind == Kind::Temporal
                && given * held <= to.most.min(u32::MAX.into())
        };
        let (from, to) = pairs.filter(frees_a_rank).choose(random)?;
        row[to.cell] *= std::mem::replace(&mut row[from.cell], 1);
        Some(())
    }

    /// Sorts each order as its permutation demands, and lays each level's spatial loops on its mesh.
    pub fn arrange(&self, row: &mut [u32], random: &mut Generator) -> Result<(), Fault> {
        let (space, layout) = (self.space, self.space.layout);
        if self.imperfect {
            self.cover(row).ok_or(Fault::Overflow)?;
        }
        for (level, kind) in space.slots() {
            let rules = space.rules.loops(level, kind);
            if !rules.inner.is_empty() || !rules.outer.is_empty() {
                row[layout.order(level, kind)]
                    .sort_by_key(|&dimension| rules.rank(dimension as usize));
            }
        }
        for level in (0..layout.levels).filter(|&level| space.spans[level] != [1, 1]) {
            loop {
                let mut order: LoopOrder =
                    layout.loops(row, level, Kind::Spatial).map(|each| each.1).collect();
                let factor = |dimension: usize| {
                    u64::from(row[layout.factor(level, Kind::Spatial, dimension)])
                };
                let split = space.split(level, factor, &order).or_else(|| {
                    let along_x = space.axes(
                        level,
                        factor,
                        order.iter().fold(0, |set, dimension| set | 1 << dimension),
                    )?;
                    order.sort_by_key(|&dimension| !has(along_x, dimension));
                    Some(along_x.count_ones() as usize)
                });
                if let Some(split) = split {
                    layout.set_order(row, level, Kind::Spatial, order);
                    row[layout.split(level)] = split as u32;
                    let LoopRules { inner, outer, split, .. } =
                        space.rules.loops(level, Kind::Spatial);
                    let is_ordered = !inner.is_empty() || !outer.is_empty() || split.is_some();
                    if is_ordered && !space.model.is_dense() {
                        space.place_unit_loops_at(row, level, Kind::Spatial);
                    }
                    break;
                }
                let (needed, [x, y]) = (
                    order
                        .iter()
                        .fold(1_u64, |all, &dimension| all.saturating_mul(factor(dimension))),
                    space.spans[level],
                );
                let spatial = |gene: &Gene| (gene.level, gene.kind) == (level, Kind::Spatial);
                self.move_factor(row, random, spatial, |gene| gene.kind == Kind::Temporal)
                    .ok_or(Fault::Fanout { level, axis: 0, needed, available: x * y })?;
                row[layout.order(level, Kind::Spatial)].sort_by_key(|&dimension| {
                    space.rules.loops(level, Kind::Spatial).rank(dimension as usize)
                });
            }
        }
        Ok(())
    }

    /// Takes one step towards a valid row, or says that it knows none.
    pub fn repair(&self, row: &mut [u32], fault: Fault, random: &mut Generator) -> bool {
        let keep = |level: usize| self.space.layout.keep(level);
        match fault {
            Fault::Capacity { level, .. } | Fault::Metadata { level, .. } => {
                // No tiling shrinks a tensor that stays on chip, so it may move to a level above.
                let is_resident = |tensor: usize| {
                    (level..self.space.layout.levels).rfind(|&at| has(row[keep(at)], tensor))
                        == Some(level)
                };
                let above =
                    self.optional.iter().filter(|&&(at, tensor)| at > level && is_resident(tensor));
                if let Some(&(backing_level, tensor)) =
                    above.choose(random).filter(|_| random.random())
                {
                    row[keep(backing_level)] |= 1 << tensor;
                    return true;
                }
                self.shrink(row, level, random).is_some() || {
                    let kept = self
                        .optional
                        .iter()
                        .filter(|&&(at, tensor)| at == level && has(row[keep(level)], tensor))
                        .choose(random);
                    kept.map(|&(_, tensor)| row[keep(level)] &= !(1 << tensor)).is_some()
                }
            }
            Fault::Underused { level, .. } => self
                .move_factor(row, random, |from| from.level > level, |to| to.level <= level)
                .is_some(),
            Fault::Format { level, tensor, cause: FormatFault::TooFewRanks { .. } } => {
                self.merge(row, level, tensor, random).is_some()
            }
            // What is left comes from which levels keep the tensor.
            Fault::Format { tensor, .. } => {
                let other = self.optional.iter().filter(|each| each.1 == tensor).choose(random);
                other.map(|&(level, _)| row[keep(level)] ^= 1 << tensor).is_some()
            }
            Fault::BypassedEverywhere { tensor } => {
                let outermost = self.optional.iter().rfind(|each| each.1 == tensor);
                outermost.map(|&(level, _)| row[keep(level)] |= 1 << tensor).is_some()
            }
            _ => false,
        }
    }
}
