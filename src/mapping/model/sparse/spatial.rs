//! Skipping across an array: children that would get only zeros are not used, or get other work.

use super::occupancy::Case;
use super::{SparseModel, keepers};
use crate::mapping::model::nest::{Loop, Nest};
use crate::mapping::model::{Model, Scratch};
use crate::mapping::spec::names::{has, members};

/// What a level's skipping does to one tensor on its way to the children.
#[derive(Clone, Copy, Debug, Default)]
pub struct Thinning {
    /// The share of its words that no child gets.
    pub left_out: f64,
    /// The share of the level's reads that are saved, since another tensor's nonzeros take fewer steps.
    pub unread: f64,
}

impl SparseModel {
    pub fn skips_spatially(&self) -> bool {
        !self.spatial.is_empty()
    }

    pub fn skips_at(&self, level: usize) -> bool {
        self.spatial.iter().any(|skip| skip.level == level)
    }

    /// How many times its children a level's spatial loops may span, at the most.
    pub fn widening(&self, level: usize) -> f64 {
        let leaders = members(self.leaders(level));
        leaders.map(|tensor| self.tensors[tensor].density.recip()).product()
    }

    /// The tensors on whose zeros a level skips every other, so that a child is not needed at all.
    fn leaders(&self, level: usize) -> u32 {
        let follows = |target: usize, leader: usize| {
            let mut skips =
                self.spatial.iter().filter(|skip| (skip.level, skip.target) == (level, target));
            skips.any(|skip| skip.conditions.iter().flatten().any(|&each| each == leader))
        };
        let all = 0..self.tensors.len();
        let leads =
            |&leader: &usize| all.clone().all(|other| other == leader || follows(other, leader));
        all.clone().filter(leads).fold(0, |set, leader| set | 1 << leader)
    }

    /// Whether a level can tell where a tensor's zeros are.
    fn sees_zeros(&self, model: &Model, nest: &Nest, level: usize, tensor: usize) -> bool {
        let source = keepers(nest, tensor).find(|&keeper| keeper >= level);
        source.is_some_and(|source| self.formats[model.cell(source, tensor)].is_some())
    }

    /// The chance that a child's tile of a tensor is not empty, as far as the level can tell.
    fn filled(&self, model: &Model, nest: &Nest, level: usize, tensor: usize) -> f64 {
        let occupancy = &self.tensors[tensor];
        let is_spread =
            nest.spatial_at(level).iter().any(|each| has(occupancy.indexes, each.dimension));
        match is_spread && self.sees_zeros(model, nest, level, tensor) {
            true => 1.0 - occupancy.empty(occupancy.tile(nest.child_extents(level))),
            false => 1.0,
        }
    }

    /// The children that a level needs along X and Y when its tiles are at their fullest.
    pub fn fanout(&self, model: &Model, nest: &Nest, level: usize) -> [u64; 2] {
        let leaders = members(self.leaders(level))
            .filter(|&tensor| self.sees_zeros(model, nest, level, tensor));
        let (mut extents, mut spanned, mut needed) = (*nest.child_extents(level), 1, [1, 1]);
        for &Loop { dimension, count, .. } in nest.spatial_at(level) {
            extents[dimension] *= count;
            spanned *= count;
            let occupancies = leaders.clone().map(|tensor| &self.tensors[tensor]);
            let fullest = occupancies
                .filter(|each| has(each.indexes, dimension))
                .map(|each| each.fullest(each.tile(&extents)).0);
            needed[usize::from(spanned > nest.tiers[level].fanout[0])] *=
                fullest.fold(count, u64::min);
        }
        needed
    }

    /// Sets each cell's thinning, and gives the mean share of the dense nest's compute units that work.
    pub(super) fn skip_spatially(&self, model: &Model, scratch: &mut Scratch) -> f64 {
        let Scratch { nest, sparse: work, .. } = scratch;
        work.cells.iter_mut().for_each(|cell| cell.thinning = Thinning::default());
        let mut busy = 1.0;
        for level in (0..self.levels.len()).filter(|&level| self.skips_at(level)) {
            busy *= members(self.leaders(level))
                .map(|leader| self.filled(model, nest, level, leader))
                .product::<f64>();
        }
        let both = |a: f64, b: f64| 1.0 - (1.0 - a) * (1.0 - b);
        for skip in &self.spatial {
            let (level, target) = (skip.level, skip.target);
            if let Some(conditions) = &skip.conditions {
                let others = conditions.iter().filter(|&&other| other != target);
                let needed: f64 =
                    others.map(|&other| self.filled(model, nest, level, other)).product();
                let left_out = &mut work.cells[model.cell(level, target)].thinning.left_out;
                *left_out = both(*left_out, 1.0 - needed);
            } else if self.sees_zeros(model, nest, level, target) {
                let (steps, lanes) = self.deal(nest, level, target, &mut work.cases);
                busy *= lanes;
                for other in self.operands.into_iter().filter(|&other| other != target) {
                    let thinning = &mut work.cells[model.cell(level, other)].thinning;
                    thinning.left_out = both(thinning.left_out, 1.0 - self.tensors[target].density);
                    thinning.unread = 1.0 - steps;
                }
            }
        }
        busy
    }

    /// When a tile's nonzeros are dealt out to the children: the mean share of the dense steps that
    /// it takes, and of the children that work in those.
    fn deal(&self, nest: &Nest, level: usize, tensor: usize, cases: &mut Vec<Case>) -> (f64, f64) {
        let occupancy = &self.tensors[tensor];
        let mut step = *nest.child_extents(level);
        nest.spatial_at(level).iter().for_each(|each| step[each.dimension] *= each.count);
        let (tile, lanes) =
            (occupancy.tile(&nest.tiers[level].extents), occupancy.tile(&step).words);
        occupancy.cases(tile, cases);
        let mean = |value: &dyn Fn(u64) -> f64| {
            cases
                .iter()
                .map(|&case| case.chance * occupancy.mean(tile, case, [], |held, []| value(held)))
                .sum::<f64>()
        };
        let steps = mean(&|held| held.div_ceil(lanes) as f64) / tile.words.div_ceil(lanes) as f64;
        let used = mean(&|held| held as f64 / held.next_multiple_of(lanes).max(1) as f64);
        (steps, used / mean(&|held| f64::from(held > 0)))
    }
}
