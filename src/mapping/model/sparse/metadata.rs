//! The coordinates and pointers that a tile's format stores.

use super::fibers::Fiber;
use super::occupancy::{Case, Content, Occupancy, Tile};
use super::rounding::ceil;
use crate::mapping::spec::sparse::{Encoding, Format};

/// Coordinates, then pointers to the fibers below.
pub type Units = [f64; 2];

/// A rank that stores something.
#[derive(Clone, Copy, Debug)]
pub struct RankMetadata {
    /// Its place in the format, from the innermost.
    pub rank: usize,
    pub bits: Units,
    /// Its mean size, once [`expect`] has run.
    pub units: Units,
    encoding: Encoding,
    /// The fibers of a full tile, and the coordinates in each.
    fibers: f64,
    length: f64,
    /// The words under a fiber, and under one of its coordinates.
    parts: [Tile; 2],
}

/// Lists the ranks that store something, innermost first: those with a loop, and the first to be applied.
pub fn lay_out(
    format: &Format,
    fibers: &[Fiber],
    tile: Tile,
    stored_ranks: &mut Vec<RankMetadata>,
) {
    let top = fibers.len() - 1;
    let first_applied = if format.is_inner_to_outer { 0 } else { top };
    let mut count = 1.0;
    for (rank, fiber) in fibers.iter().enumerate().rev() {
        if fiber.length > 1 || rank == first_applied {
            let below = rank.checked_sub(1).map_or(Tile::WORD, |below| fibers[below].tile);
            stored_ranks.push(RankMetadata {
                rank,
                bits: format.ranks[rank].bits.map(|bits| bits as f64),
                units: [0.0; 2],
                encoding: format.ranks[rank].encoding,
                fibers: count,
                length: fiber.length as f64,
                parts: [if rank == top { tile } else { fiber.tile }, below],
            });
            count *= fiber.length as f64;
        }
    }
    stored_ranks.reverse();
}

impl RankMetadata {
    /// Its size in one case. The lowest rank that is stored points at data, so it needs no pointers.
    #[inline]
    fn size(&self, tensor: &Occupancy, tile: Tile, case: Case, is_lowest: bool) -> Units {
        let Self { fibers, length, parts, .. } = *self;
        let stored = || fibers * tensor.filled(tile, case, parts[0]);
        // With real data the coordinates are counted, where Sparseloop's formulas estimate them.
        let counted =
            || tensor.real_data().map(|_| fibers * length * tensor.filled(tile, case, parts[1]));
        let estimated = || {
            tensor
                .mean(tile, case, parts, |_, [fiber, word]| ceil(length * word) * (fibers * fiber))
        };
        let listed = || counted().unwrap_or_else(estimated);
        let pointers = |count: &dyn Fn() -> f64| if is_lowest { 0.0 } else { count() };
        let coordinates = match self.encoding {
            Encoding::Uncompressed => return [0.0, pointers(&|| fibers * length)],
            Encoding::OffsetPairs => return [0.0, pointers(&|| stored() * (length + 1.0))],
            Encoding::Bitmask => return [stored() * length, pointers(&listed)],
            Encoding::UncompressedBitmask => fibers * length,
            Encoding::Coordinates => listed(),
            Encoding::RunLengths => counted().unwrap_or_else(|| {
                tensor.mean(tile, case, parts, |_, [fiber, word]| length * word * (fibers * fiber))
            }),
        };
        [coordinates, pointers(&|| coordinates)]
    }
}

/// The place of the lowest rank that is stored in a case; an empty tile has only the unconditional ones.
fn lowest(stored_ranks: &[RankMetadata], case: Case) -> Option<usize> {
    stored_ranks.iter().position(|stored_rank| {
        case.content != Content::NOTHING || stored_rank.encoding.is_unconditional()
    })
}

/// The bits of metadata of a tile with this content.
pub fn bits(
    stored_ranks: &[RankMetadata],
    tensor: &Occupancy,
    tile: Tile,
    content: Content,
) -> u64 {
    let case = Case { chance: 1.0, content };
    let of = |(at, stored_rank): (usize, &RankMetadata)| {
        let [coordinates, pointers] = stored_rank.size(tensor, tile, case, at == 0);
        coordinates * stored_rank.bits[0] + pointers * stored_rank.bits[1]
    };
    ceil(stored_ranks.iter().enumerate().map(of).sum()) as u64
}

/// Sets each stored rank's mean size, over cases whose chances add up to `total`.
pub fn expect(
    stored_ranks: &mut [RankMetadata],
    tensor: &Occupancy,
    tile: Tile,
    cases: &[Case],
    total: f64,
) {
    for &case in cases {
        let Some(lowest) = lowest(stored_ranks, case) else { continue };
        for (at, stored_rank) in stored_ranks.iter_mut().enumerate().skip(lowest) {
            let size = stored_rank.size(tensor, tile, case, at == lowest);
            for (units, size) in stored_rank.units.iter_mut().zip(size) {
                *units += size * (case.chance / total);
            }
        }
    }
}
