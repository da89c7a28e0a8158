//! How each kept tile is stored: its ranks, the room that it takes, and what it holds on average.

use super::fibers::Span;
use super::occupancy::Content;
use super::rounding::floor;
use super::{FormatFault, SparseModel, keepers, metadata};
use crate::mapping::model::nest::POINT;
use crate::mapping::model::{Fault, Model, Scratch};
use crate::mapping::spec::names::members;
use crate::mapping::spec::sparse::Format;

impl SparseModel {
    /// Lays out each tile, and sets `scratch.occupied` to the words that it takes at its fullest.
    #[inline(never)]
    pub fn measure(&self, model: &Model, row: &[u32], scratch: &mut Scratch) -> Result<(), Fault> {
        let Scratch { nest, occupied, sparse: work, .. } = scratch;
        work.steps.read(model, row)?;
        for (tensor, occupancy) in self.tensors.iter().enumerate() {
            let mut child: Option<usize> = None;
            for level in keepers(nest, tensor) {
                let at = model.cell(level, tensor);
                let as_fault = |cause| Fault::Format { level, tensor, cause };
                let extents = &nest.tiers[level].extents;
                let tile = occupancy.tile(&model.clipped(extents));
                let inner_words =
                    child.map_or(1, |child| work.cells[model.cell(child, tensor)].tile.words);
                if let Some(child) = child {
                    self.check_handover(model, tensor, level, child, inner_words)
                        .map_err(as_fault)?;
                }
                let cell = &mut work.cells[at];
                (cell.tile, cell.child, cell.metadata_bits) = (tile, child, 0);
                cell.stored_ranks.clear();
                if let Some(format) = &self.formats[at] {
                    let span = Span {
                        tensor: occupancy,
                        steps: work.steps.between(child, level),
                        inner: child.map_or(&POINT, |child| &nest.tiers[child].extents),
                        tile,
                    };
                    let is_pretiled = format.compresses() && inner_words > 1;
                    work.tree.grow(format, &span, is_pretiled).map_err(as_fault)?;
                    metadata::lay_out(format, &work.tree.fibers, tile, &mut cell.stored_ranks);
                    let (nonzeros, corner) = occupancy.fullest(tile);
                    let fullest = Content::Exactly(nonzeros, corner);
                    occupied[at] = nonzeros;
                    cell.metadata_bits =
                        metadata::bits(&cell.stored_ranks, occupancy, tile, fullest);
                } else {
                    work.tree.set_flat(tile);
                }
                child = Some(level);
            }
        }
        Ok(())
    }

    /// The room that so many words of a tensor take in a cell, on average.
    pub fn stored(&self, cell: usize, tensor: usize, words: u64) -> u64 {
        let density = self.formats[cell].as_ref().map(|_| self.tensors[tensor].density);
        density.map_or(words, |density| (words as f64 * density).ceil() as u64)
    }

    /// Whether a tile can pass between a level and its child.
    fn check_handover(
        &self,
        model: &Model,
        tensor: usize,
        level: usize,
        child: usize,
        inner_words: u64,
    ) -> Result<(), FormatFault> {
        let compressed = |level: usize| {
            self.formats[model.cell(level, tensor)].as_ref().filter(|format| format.compresses())
        };
        let (hardware, index) = (&self.levels[child], child as u16);
        let are_alike = |outer: &Format, inner: &Format| {
            outer.ranks.iter().zip(&inner.ranks).all(|(a, b)| a.encoding == b.encoding)
        };
        match (compressed(level), compressed(child)) {
            (None, Some(_)) => Err(FormatFault::CompressedBelow { child: index }),
            (Some(_), None) if !hardware.decompresses => {
                Err(FormatFault::NoDecompression { child: index })
            }
            (Some(_), None) if model.tensors[tensor].is_output && !hardware.compresses => {
                Err(FormatFault::NoCompression { child: index })
            }
            (Some(outer), Some(inner))
                if outer.ranks.len() < inner.ranks.len()
                    || (inner_words > 1 && !are_alike(outer, inner)) =>
            {
                Err(FormatFault::Mismatch { child: index })
            }
            _ => Ok(()),
        }
    }

    pub(super) fn check_metadata(&self, model: &Model, scratch: &Scratch) -> Result<(), Fault> {
        for (level, (tier, hardware)) in scratch.nest.tiers.iter().zip(&self.levels).enumerate() {
            let needed = members(tier.keep).fold(0_u64, |sum, tensor| {
                sum.saturating_add(scratch.sparse.cells[model.cell(level, tensor)].metadata_bits)
            });
            if needed > hardware.metadata_capacity {
                return Err(Fault::Metadata { level, needed });
            }
        }
        Ok(())
    }

    /// Works out the mean contents of each tile of a tensor.
    pub(super) fn expect(&self, model: &Model, scratch: &mut Scratch, tensor: usize) {
        let Scratch { nest, sparse: work, .. } = scratch;
        let occupancy = &self.tensors[tensor];
        let mut parent_has_metadata = false;
        for level in keepers(nest, tensor).rev() {
            let at = model.cell(level, tensor);
            let (cell, format) = (&mut work.cells[at], &self.formats[at]);
            let tile = cell.tile;
            occupancy.cases(tile, &mut work.cases);
            // A parent with metadata sends no empty tiles, and their instances idle.
            let is_spared = parent_has_metadata && work.cases[0].content == Content::NOTHING;
            let cases = &work.cases[usize::from(is_spared)..];
            cell.presence = if is_spared { 1.0 - work.cases[0].chance } else { 1.0 };
            cell.nonzeros = cases
                .iter()
                .map(|&case| case.chance / cell.presence * occupancy.nonzeros(tile, case))
                .sum();
            metadata::expect(&mut cell.stored_ranks, occupancy, tile, cases, cell.presence);

            let block = model.levels[level].block_size;
            cell.padding = 1.0;
            if format.as_ref().is_some_and(Format::compresses)
                && leaves_blocks_part_empty(tile.words, cell.nonzeros, block)
            {
                let blocks = cases.iter().map(|&case| {
                    case.chance
                        * occupancy.mean(tile, case, [], |held, []| held.div_ceil(block) as f64)
                });
                cell.padding = blocks.sum::<f64>() / (cell.nonzeros / block as f64);
            }
            parent_has_metadata = format.is_some();
        }
    }
}

/// Whether the unused part of a compressed tile's last block passes about 1% of it, which is
/// where Timeloop starts to count it. It takes the density in tenths.
fn leaves_blocks_part_empty(words: u64, nonzeros: f64, block: u64) -> bool {
    let density = nonzeros / words as f64;
    let tenths = floor(density / 0.1).max(1.0);
    density < 1.0 && ((words / block) as f64) < 500.0 * (1.0 - 1.0 / block as f64) / tenths
}
