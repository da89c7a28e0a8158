//! The most that sparsity can save in any mapping. With these discounts on dense counts, the exact
//! search gives a lower bound for a sparse design.
//!
//! Each rests on one fact: a tile is empty no more often than a single word is zero.
//! docs/internals.md derives them.

use super::SparseModel;
use super::computes::Operand;
use super::occupancy::Tile;
use crate::mapping::model::Model;
use crate::mapping::spec::names::has;
use crate::mapping::spec::sparse::Format;

/// Covers the sums over a distribution, which leave out its far tails.
const TRUNCATION: f64 = 1.0 - 1e-6;

/// The least shares of a tensor's dense accesses at one level that remain.
#[derive(Clone, Copy, Debug)]
pub struct Survival {
    /// Of its reads and updates.
    pub served: f64,
    /// Of its fills, which is no less.
    pub filled: f64,
    /// A further factor on their energy alone.
    pub priced: f64,
}

impl Survival {
    pub const ALL: Self = Self { served: 1.0, filled: 1.0, priced: 1.0 };
}

/// The least that the compute units do.
#[derive(Clone, Copy, Debug)]
pub struct LeastWork {
    pub energy: f64,
    /// The computes that take a cycle.
    pub busy: u64,
}

impl SparseModel {
    /// The least that the mean share of nonzeros in a tile can be.
    fn least_density(&self, tensor: usize) -> f64 {
        let occupancy = &self.tensors[tensor];
        // Windows meet the edges of real data less often than its middle.
        let is_even = occupancy.real_data().is_none_or(|data| data.is_partitioned());
        if is_even { occupancy.density * TRUNCATION } else { 0.0 }
    }

    /// The least chance that no tile of these tensors is empty.
    fn least_useful(&self, conditions: &[usize]) -> f64 {
        let [first, second] = self.operands.map(|tensor| self.tensors[tensor].density);
        let correlation =
            self.effectual_share().map_or(1.0, |both| (both / (first * second)).min(1.0));
        let densities = conditions.iter().map(|&other| self.tensors[other].density);
        densities.product::<f64>() * correlation * TRUNCATION
    }

    /// The least share of a tensor's accesses that the gating and skipping from a level outwards leave.
    fn least_kept(&self, tensor: usize, from: usize) -> f64 {
        let actions = self.actions.iter().filter(|action| action.level >= from);
        let choices =
            actions.flat_map(|action| &action.choices).filter(|each| each.target == tensor);
        choices.map(|choice| self.least_useful(&choice.conditions)).fold(1.0, f64::min)
    }

    /// `keep` is the set of tensors at each level.
    pub fn survival(&self, model: &Model, keep: &[u32], level: usize, tensor: usize) -> Survival {
        let keeps = |level: &usize| has(keep[*level], tensor);
        let format = |level: usize| self.formats[model.cell(level, tensor)].as_ref();
        let is_spared = (level + 1..keep.len()).find(keeps).and_then(format).is_some();
        let density = self.least_density(tensor);
        let stored = if is_spared || format(level).is_some() { density } else { 1.0 };
        // A level that bypasses the tensor leaves its gating and skipping to the next that keeps it.
        let lowest = (0..level).rfind(keeps).map_or(0, |child| child + 1);
        let has_blocks = model.levels[level].block_size > 1;
        // Sparseloop counts the chance that such a tile is sent a second time, in its blocks.
        let is_padded = is_spared && has_blocks && format(level).is_some_and(Format::compresses);
        Survival {
            served: stored * self.least_kept(tensor, lowest),
            filled: stored * self.least_kept(tensor, level + 1),
            priced: if is_padded { density } else { 1.0 },
        }
    }

    /// The least share of the outermost level's accesses that remains, whatever the other levels keep.
    pub fn outermost_survival(&self, model: &Model, tensor: usize) -> f64 {
        let top = model.levels.len() - 1;
        if self.spatial.iter().any(|skip| skip.level == top && skip.conditions.is_none()) {
            return 0.0;
        }
        let has_format = self.formats[model.cell(top, tensor)].is_some();
        self.least_kept(tensor, 0) * if has_format { self.least_density(tensor) } else { 1.0 }
    }

    /// The least room that a tile of so many words takes. It grows with the words.
    #[inline]
    pub fn least_stored(&self, cell: usize, tensor: usize, words: u64) -> u64 {
        if self.formats[cell].is_none() {
            return words;
        }
        let mean = (words as f64 * self.least_density(tensor)).ceil() as u64;
        let occupancy = &self.tensors[tensor];
        if occupancy.ignores_shape() { occupancy.fullest(Tile { words, shape: 1 }).0 } else { mean }
    }

    /// The least share of a level's instances in use that hold something, and so leak.
    pub fn least_presence(&self, model: &Model) -> f64 {
        let of = |tensor: usize| {
            let mut cells = (0..model.levels.len()).map(|level| model.cell(level, tensor));
            if cells.any(|cell| self.formats[cell].is_some()) {
                self.least_density(tensor)
            } else {
                1.0
            }
        };
        (0..self.tensors.len()).map(of).fold(0.0, f64::max)
    }

    /// The least share of an operand that reaches the compute units.
    fn least_arriving(&self, tensor: usize) -> f64 {
        let across_array = |level: usize| {
            let skips = self.spatial.iter().filter(|skip| skip.level == level);
            let shares = skips.map(|skip| match &skip.conditions {
                Some(conditions) if skip.target == tensor => self.least_useful(conditions),
                None if skip.target != tensor => self.least_useful(&[skip.target]),
                _ => 1.0,
            });
            shares.product::<f64>()
        };
        (0..self.levels.len()).map(across_array).fold(self.least_kept(tensor, 0), f64::min)
    }

    /// `innermost` gives the innermost level that keeps a tensor, if that is known.
    pub fn least_work(
        &self,
        model: &Model,
        innermost: impl Fn(usize) -> Option<usize>,
    ) -> LeastWork {
        let operands = self.operands.map(|tensor| {
            let has_format = |level: usize| self.formats[model.cell(level, tensor)].is_some();
            Operand {
                density: self.tensors[tensor].density,
                hides_zeros: innermost(tensor)
                    .map_or_else(|| (0..model.levels.len()).any(has_format), has_format),
                left_out: 1.0 - self.least_arriving(tensor),
            }
        });
        let [actual, busy] = self.least_computes(model.computes, operands);
        let gated_energy = self.idle_compute_energy[0].min(model.compute_energy);
        let energy = actual * (model.compute_energy - gated_energy) + busy * gated_energy;
        LeastWork { energy, busy: busy as u64 }
    }

    /// The least actual computes, and the least that take a cycle. Both grow with what arrives.
    fn least_computes(&self, algorithmic: u64, operands: [Operand; 2]) -> [f64; 2] {
        let arriving = operands.map(|operand| 1.0 - operand.left_out);
        // As shares of all computes along each operand: what the other's skipping leaves, and its nonzeros.
        let offered = [arriving[1], arriving[0]];
        let nonzero = [0, 1].map(|at| operands[at].density.min(offered[at]));
        let missing =
            [0, 1].map(|at| if operands[at].hides_zeros { offered[at] - nonzero[at] } else { 0.0 });
        let all = offered[0] * offered[1];
        let (effectual, busy) = match (self.effectual_share(), self.skips_computes) {
            (Some(both), _) if operands.iter().any(|operand| operand.hides_zeros) => {
                (both.min(all), both.min(all))
            }
            (Some(both), _) => (both.min(all), all),
            (None, true) => {
                (nonzero[0] * nonzero[1], (offered[0] - missing[0]) * (offered[1] - missing[1]))
            }
            (None, false) => (nonzero[0] * nonzero[1], all - missing[0] * missing[1]),
        };
        // Four chances are rounded to six places, if they lie between 0.001 and 0.999.
        let rounded = offered.into_iter().chain(operands.map(|operand| operand.density));
        let error: f64 =
            rounded.filter(|&chance| chance < 1.0).map(|chance| 1e-6 / chance.max(1e-3)).sum();
        let shares = [if self.gates_computes { effectual } else { busy }, busy];
        shares.map(|share| (algorithmic as f64 * share * (1.0 - error - 1e-12)).floor())
    }
}
