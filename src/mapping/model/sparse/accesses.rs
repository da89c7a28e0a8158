//! From a dense mapping's accesses to those that remain after compression, gating and skipping.

use super::computes::Operand;
use super::conditions::Usage;
use super::occupancy::Tile;
use super::rounding::{ceil, floor};
use super::{FormatFault, SparseModel, keepers};
use crate::mapping::model::{Fault, Model, Scratch};
use crate::mapping::spec::names::has;
use crate::mapping::spec::sparse::Choice;

/// Reads, fills and updates.
pub type ByAccess = [f64; 3];
pub const READ: usize = 0;
pub const FILL: usize = 1;
pub const UPDATE: usize = 2;

/// One instance's accesses, or their prices, by what becomes of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct ActionBreakdown {
    pub actual: ByAccess,
    pub gated: ByAccess,
    pub skipped: ByAccess,
}

/// The gating or skipping of one tensor at one level.
#[derive(Clone, Copy, Debug)]
pub struct Elimination {
    /// The share of the dense accesses that it and the levels above leave out together.
    chance: f64,
    /// That share among the accesses to nonzeros, which differs only with real data.
    chance_for_nonzeros: f64,
    skips: bool,
}

impl ActionBreakdown {
    /// Adds `count` accesses of `weight` each, of which an elimination takes `removed`.
    #[inline]
    fn add(&mut self, kind: usize, count: f64, removed: f64, skips: bool, weight: f64) {
        self.actual[kind] += (count - removed) * weight;
        let eliminated = if skips { &mut self.skipped } else { &mut self.gated };
        eliminated[kind] += removed.max(0.0) * weight;
    }
}

#[inline]
fn thin(count: f64, chance: f64) -> f64 {
    count - floor(count * chance)
}

impl SparseModel {
    /// Lets each unit make its choice. Of several eliminations to one tile, the deepest stands.
    pub(super) fn choose_eliminations(
        &self,
        model: &Model,
        scratch: &mut Scratch,
    ) -> Result<(), Fault> {
        scratch.sparse.cells.iter_mut().for_each(|cell| cell.elimination = None);
        for action in &self.actions {
            let mut best = (f64::NEG_INFINITY, 0, [0.0; 2]);
            for choice in &action.choices {
                let weighed = self.weigh(model, scratch, action.level, choice)?;
                best = if weighed.0 >= best.0 { weighed } else { best };
            }
            let (_, at, [chance, chance_for_nonzeros]) = best;
            let elimination = &mut scratch.sparse.cells[at].elimination;
            if elimination.is_none_or(|known| known.chance < chance) {
                *elimination =
                    Some(Elimination { chance, chance_for_nonzeros, skips: action.skips });
            }
        }
        Ok(())
    }

    /// What a choice saves on one tile, the cell that it acts on, and its two chances.
    fn weigh(
        &self,
        model: &Model,
        scratch: &Scratch,
        level: usize,
        choice: &Choice,
    ) -> Result<(f64, usize, [f64; 2]), Fault> {
        let (Scratch { nest, sparse: work, .. }, tensor) = (scratch, choice.target);
        let source = keepers(nest, tensor).find(|&keeper| keeper >= level);
        let level = source.ok_or(Fault::Format { level, tensor, cause: FormatFault::NoSource })?;
        let (at, hardware) = (model.cell(level, tensor), &model.levels[level]);
        let (child, block) = (work.cells[at].child, hardware.block_size);
        let usage = Usage::new(
            &self.tensors[tensor],
            work.steps.between(child, level),
            child.map(|child| &nest.tiers[child].extents),
        );
        let chances @ [chance, _] =
            self.chances(choice, |other| usage.leader_tile(&self.tensors[other], block));
        let sent = &work.cells[model.cell(child.unwrap_or(level), tensor)].stored_ranks;
        let units: f64 =
            sent.iter().map(|stored_rank| stored_rank.units[0] + stored_rank.units[1]).sum();
        let words = work.cells[at].nonzeros + units * self.levels[level].words_in_a_unit;
        Ok((hardware.access_energy[READ] / block as f64 * words * chance, at, chances))
    }

    /// The chances of an [`Elimination`], given the tile of each condition that decides it.
    #[inline]
    fn chances(&self, choice: &Choice, leader: impl Fn(usize) -> Option<Tile>) -> [f64; 2] {
        let filled = |&other: &usize| {
            leader(other).map_or(1.0, |tile| 1.0 - self.tensors[other].empty(tile))
        };
        let Some(pair) = &self.real_pair else {
            return [1.0 - choice.conditions.iter().map(filled).product::<f64>(); 2];
        };
        let outputs = choice.conditions.iter().filter(|other| !self.operands.contains(other));
        let by_outputs: f64 = outputs.map(filled).product();
        let tiles =
            self.operands.map(|each| leader(each).filter(|_| choice.conditions.contains(&each)));
        let useful = match tiles {
            [Some(first), Some(second)] => pair.both_filled([first, second]),
            _ => choice
                .conditions
                .iter()
                .filter(|other| self.operands.contains(other))
                .map(filled)
                .product(),
        };
        let target = self.operands.iter().position(|&operand| operand == choice.target);
        let for_nonzeros = target.filter(|&at| tiles[1 - at].is_some()).map_or(useful, |at| {
            let mut tiles = tiles.map(|tile| tile.unwrap_or(Tile::WORD));
            tiles[at] = Tile::WORD;
            (pair.both_filled(tiles) / self.tensors[choice.target].density).min(1.0)
        });
        [useful, for_nonzeros].map(|useful| 1.0 - useful * by_outputs)
    }

    /// Counts a tensor's accesses from its outermost level inwards, and says how it reaches the computes.
    pub(super) fn count(&self, model: &Model, scratch: &mut Scratch, tensor: usize) -> Operand {
        let Scratch { nest, accesses, sparse: work, .. } = scratch;
        let ranks = |level: usize| {
            self.formats[model.cell(level, tensor)].as_ref().map_or(0, |format| format.ranks.len())
        };
        let mut operand = Operand { density: self.tensors[tensor].density, ..Operand::default() };
        // The nearest level above that gates or skips; its chance is `operand.left_out`.
        let mut eliminator = None;
        // The share that skipping across the arrays above has left out.
        let mut spread = 0.0;
        // As `operand.left_out`, among the nonzeros.
        let mut nonzeros_left_out = 0.0_f64;
        for level in (0..nest.tiers.len()).rev() {
            let at = model.cell(level, tensor);
            let (cell, hides_zeros) = (&mut work.cells[at], ranks(level) > 0);
            let above = if hides_zeros { nonzeros_left_out } else { operand.left_out };
            if cell.thinning.left_out > 0.0 {
                spread = cell.thinning.left_out.max(spread);
                operand.left_out = operand.left_out.max(spread);
                nonzeros_left_out = nonzeros_left_out.max(spread);
            }
            if !has(nest.tiers[level].keep, tensor) {
                continue;
            }
            let dense = [accesses[at].reads, accesses[at].fills, accesses[at].updates];
            let dense = dense.map(|count| count as f64);
            let skips = cell.elimination.is_some_and(|elimination| elimination.skips);
            let chance = |elimination: Elimination| {
                if hides_zeros { elimination.chance_for_nonzeros } else { elimination.chance }
            };
            let own = match cell.elimination.map(chance) {
                Some(chance) if eliminator.is_none() && above == 0.0 => chance,
                Some(chance) if above < 1.0 => 1.0 - (1.0 - chance) / (1.0 - above),
                _ => 0.0,
            };

            operand.hides_zeros = hides_zeros;
            let words = cell.tile.words as f64;
            let zeros = if operand.hides_zeros { 1.0 - cell.nonzeros / words } else { 0.0 };
            let mut left = dense.map(|count| thin(thin(count, zeros), above));
            left[READ] = thin(left[READ], cell.thinning.unread);
            let round = if model.tensors[tensor].is_output { ceil } else { floor };
            let removed = [round(left[READ] * own), 0.0, floor(left[UPDATE] * own)];
            (cell.words, cell.metadata) = Default::default();
            (0..3).for_each(|kind| cell.words.add(kind, left[kind], removed[kind], skips, 1.0));

            // Timeloop's rules: an elimination above thins only the lowest rank, and only from a format of
            // one rank; and an elimination below another reads as much metadata as it updates.
            let thins_lowest = eliminator.is_some_and(|eliminator| ranks(eliminator) == 1);
            let reads_as_updates = eliminator.is_some() && cell.elimination.is_some();
            let (tiles, sent_ranks) =
                (dense.map(|count| count / words), ranks(cell.child.unwrap_or(level)));
            for stored_rank in &cell.stored_ranks {
                let own = if stored_rank.rank < sent_ranks { own } else { 0.0 };
                let parts = stored_rank.units.into_iter().zip(stored_rank.bits);
                for (units, bits) in parts.filter(|(units, _)| *units > 0.0) {
                    let [mut reads, mut fills, updates] = tiles.map(|tiles| ceil(units * tiles));
                    if thins_lowest && stored_rank.rank == 0 {
                        (reads, fills) = (thin(reads, above), thin(fills, above));
                    }
                    reads = if reads_as_updates { updates } else { reads };
                    cell.metadata.add(READ, reads, floor(reads * own), skips, bits);
                    cell.metadata.add(UPDATE, updates, floor(updates * own), skips, bits);
                    cell.metadata.actual[FILL] += fills * bits;
                }
            }
            if let Some(elimination) = cell.elimination {
                (eliminator, operand.left_out) = (Some(level), elimination.chance.max(spread));
                nonzeros_left_out = elimination.chance_for_nonzeros.max(spread);
            }
        }
        operand
    }
}
