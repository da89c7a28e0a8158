//! From sparse counts to cycles and energy.

use super::accesses::{ActionBreakdown, ByAccess, FILL, READ, UPDATE};
use super::rounding::{ceil, floor};
use super::{SparseModel, keepers};
use crate::mapping::model::{Fault, Model, Score, Scratch, finish};
use crate::mapping::spec::architecture::first_action;
use crate::mapping::spec::names::{has, members};
use crate::mapping::spec::sparse::Format;
use crate::mapping::spec::{Compute, Level};

/// A level's figures that only a sparse design uses.
#[derive(Clone, Debug)]
pub struct SparseLevel {
    pub metadata_capacity: u64,
    /// The whole words that a unit of metadata is worth when a choice is weighed.
    pub words_in_a_unit: f64,
    pub compresses: bool,
    pub decompresses: bool,
    word_bits: f64,
    metadata_width: f64,
    /// Picojoules for a block of words, and for a row of metadata.
    word_energy: ActionBreakdown,
    metadata_energy: ActionBreakdown,
    /// Picojoules to compress a word, and to decompress one.
    conversion_energy: [f64; 2],
}

impl SparseLevel {
    pub fn new(level: &Level) -> Self {
        // The first action that the table has, by prefix and then by verb, or else nothing.
        let prices = |prefixes: &[&str], of: &str| {
            [&["read"][..], &["fill", "write"], &["update", "write"]].map(|verbs| {
                let mut names =
                    prefixes.iter().flat_map(|prefix| verbs.iter().map(move |verb| (prefix, verb)));
                names
                    .find_map(|(prefix, verb)| level.action(&[&format!("{prefix}{of}{verb}")]))
                    .unwrap_or(0.0)
            })
        };
        let breakdown = |actual: ByAccess, of: &str| ActionBreakdown {
            actual,
            gated: prices(&["gated_"], of),
            skipped: prices(&["skipped_", "gated_"], of),
        };
        Self {
            metadata_capacity: level.usable_metadata_bits(),
            words_in_a_unit: (level.metadata_word_bits / level.word_bits) as f64,
            compresses: level.compresses,
            decompresses: level.decompresses,
            word_bits: level.word_bits as f64,
            metadata_width: level.metadata_width as f64,
            word_energy: breakdown(level.access_energies(), ""),
            metadata_energy: breakdown(prices(&["random_", ""], "metadata_"), "metadata_"),
            conversion_energy: ["compression_count", "decompression_count"]
                .map(|name| level.action(&[name]).unwrap_or(0.0)),
        }
    }
}

/// Picojoules for a gated compute and for a skipped one.
pub fn idle_compute_energies(compute: &Compute) -> [f64; 2] {
    let action = |names: &[&str]| first_action(&compute.energy_pj, names);
    let gated = action(&["mac_gated", "mult_gated", "compute_gated", "mac", "mult", "compute"]);
    let skipped = action(&["mac_skipped", "mult_skipped", "compute_skipped"]);
    [gated, skipped.or(gated)].map(|energy| energy.unwrap_or(0.0))
}

impl ActionBreakdown {
    /// The energy of these counts, moved `at_once` at a time.
    #[inline]
    fn energy(&self, prices: &Self, at_once: f64) -> f64 {
        let counts = [self.actual, self.gated, self.skipped];
        let prices = [prices.actual, prices.gated, prices.skipped];
        let priced = counts.as_flattened().iter().zip(prices.as_flattened());
        priced
            .filter(|(count, _)| **count > 0.0)
            .fold(0.0, |sum, (count, price)| sum + ceil(count / at_once) * price)
    }

    /// The accesses of a kind that take a cycle.
    #[inline]
    fn timed(&self, kind: usize) -> f64 {
        self.actual[kind] + self.gated[kind]
    }
}

impl SparseModel {
    /// Scores a mapping whose tiles are measured and whose dense accesses are counted.
    #[inline(never)]
    pub fn score(&self, model: &Model, scratch: &mut Scratch) -> Result<Score, Fault> {
        self.check_metadata(model, scratch)?;
        (0..self.tensors.len()).for_each(|tensor| self.expect(model, scratch, tensor));
        self.choose_eliminations(model, scratch)?;
        let working = self.skips_spatially().then(|| self.skip_spatially(model, scratch));
        let operands = self.operands.map(|tensor| self.count(model, scratch, tensor));
        for tensor in (0..self.tensors.len()).filter(|tensor| !self.operands.contains(tensor)) {
            self.count(model, scratch, tensor);
        }
        let computes = self.split_computes(model.computes, operands);
        let busy = computes.actual + computes.gated;
        // The work that is left spreads evenly over the units in use.
        let iterations = u128::from(scratch.nest.iterations_from[0]);
        let cycles = match working {
            None => (iterations * u128::from(busy)).div_ceil(model.computes.into()) as u64,
            Some(share) => {
                ceil(busy as f64 / (model.computes as f64 / iterations as f64 * share)) as u64
            }
        };
        scratch.compute_cycles = cycles.max(busy.div_ceil(model.compute_instances())).max(1);
        scratch.compute_energy = computes.actual as f64 * model.compute_energy
            + computes.gated as f64 * self.idle_compute_energy[0]
            + computes.skipped as f64 * self.idle_compute_energy[1];
        scratch.sparse.computes = computes;
        let energy = (0..self.levels.len())
            .fold(scratch.compute_energy, |sum, level| sum + self.spend(model, scratch, level));
        finish(model, scratch, energy, busy, |scratch, level| {
            let tier = &scratch.nest.tiers[level];
            let presence = |tensor: usize| match has(tier.keep, tensor) {
                true => scratch.sparse.cells[model.cell(level, tensor)].presence,
                false => 1.0,
            };
            (tier.instances as f64 * (0..self.tensors.len()).map(presence).fold(0.0, f64::max))
                .clamp(1.0, model.levels[level].instances() as f64)
        })
    }

    /// Sets a level's cycles and each tensor's energy there, and gives their sum.
    fn spend(&self, model: &Model, scratch: &mut Scratch, level: usize) -> f64 {
        let (dense, sparse) = (&model.levels[level], &self.levels[level]);
        let Scratch { nest, sparse: work, energies, compute_cycles, .. } = scratch;
        // Under spatial skipping the nest has more instances than the chip, and most of them idle.
        let instances = nest.tiers[level].instances;
        let memories = instances.min(dense.clusters) as f64
            * (instances as f64 / dense.instances() as f64).max(1.0);
        let (mut energy, mut rates) = (0.0, [0.0; 2]);
        for tensor in members(nest.tiers[level].keep) {
            let at = model.cell(level, tensor);
            let (cell, is_output) = (&work.cells[at], model.tensors[tensor].is_output);
            let mut metadata = 0.0;
            let mut bits = [0.0; 2];
            if sparse.metadata_width > 0.0 && !cell.stored_ranks.is_empty() {
                metadata = cell.metadata.energy(&sparse.metadata_energy, sparse.metadata_width);
                bits = [
                    cell.metadata.timed(READ),
                    cell.metadata.timed(FILL) + cell.metadata.timed(UPDATE),
                ];
            }
            let mut data =
                cell.words.energy(&sparse.word_energy, dense.block_size as f64) * cell.padding;
            let compresses = |level| {
                self.formats[model.cell(level, tensor)].as_ref().is_some_and(Format::compresses)
            };
            if sparse.decompresses
                && !compresses(level)
                && let Some(parent) = keepers(nest, tensor).find(|&parent| parent > level)
                && compresses(parent)
            {
                let written_back = work.cells[model.cell(parent, tensor)].words.actual[UPDATE];
                data += written_back * sparse.conversion_energy[0]
                    + cell.words.actual[FILL] * sparse.conversion_energy[1];
            }
            let words = [READ, FILL, UPDATE].map(|kind| cell.words.timed(kind));
            let addresses = words[FILL] + words[if is_output { UPDATE } else { READ }];
            energies[at] =
                ((data + metadata) * cell.presence + addresses * dense.address_energy) * memories;
            energy += energies[at];
            if dense.bandwidth != [f64::INFINITY; 3] {
                let demands = [words[READ], words[FILL] + words[UPDATE]].into_iter().zip(bits);
                for (rate, (words, bits)) in rates.iter_mut().zip(demands) {
                    let mean = ceil((words + floor(bits / sparse.word_bits)) * cell.presence);
                    *rate += mean / *compute_cycles as f64 * dense.bandwidth_scale[tensor];
                }
            }
            work.cells[at].metadata_energy = metadata * cell.presence * memories;
        }
        scratch.cycles[level] = dense.cycles(scratch.compute_cycles, rates[0], rates[1]);
        energy
    }
}
