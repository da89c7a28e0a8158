//! The chance that an access is left out, because the tile of another tensor that it meets is empty.

use super::occupancy::{Occupancy, Tile};
use super::rounding::{ceil, floor};
use super::steps::Step;
use crate::mapping::model::footprint::Extents;
use crate::mapping::model::nest::POINT;
use crate::mapping::spec::names::{has, members};

/// The iterations that use what a level sends of the target at one time.
pub struct Usage<'a> {
    indexes: u32,
    /// The loop that moves on to the target's next piece, and the loops outside it.
    steps: &'a [Step],
    /// How many of those leave a piece that is spread over an array in its place.
    stationary: usize,
    /// Whether single words go straight to one compute unit.
    is_scalar: bool,
    /// The target's words in a whole run of that loop.
    words: f64,
    extents: Extents,
}

impl<'a> Usage<'a> {
    /// `steps` run over the tiles of the child, which holds the box `inner`, or of the compute unit.
    pub fn new(target: &Occupancy, steps: &'a [Step], inner: Option<&Extents>) -> Self {
        let indexes = target.indexes;
        let moves = |step: &Step| step.count > 1 && has(indexes, step.dimension);
        let candidates = match inner {
            Some(_) => steps.len(),
            None => steps.iter().take_while(|step| step.is_spatial).count(),
        };
        let at = steps[..candidates].iter().position(moves).unwrap_or(candidates.saturating_sub(1));
        let mut extents = *inner.unwrap_or(&POINT);
        for step in &steps[..candidates.min(at + 1)] {
            extents[step.dimension] *= step.count;
        }
        let steps = &steps[at..];
        let stationary = match steps[0].is_spatial && inner.is_some() {
            true => steps.iter().take_while(|step| step.is_spatial || !moves(step)).count(),
            false => 0,
        };
        let words = target.tile(&extents).words as f64;
        let mut usage =
            Self { indexes, steps, stationary, is_scalar: candidates == 0, words, extents };
        usage.outer().for_each(|step| extents[step.dimension] *= step.count);
        usage.extents = extents;
        usage
    }

    /// The outer loops whose iterations share one access.
    fn outer(&self) -> impl Iterator<Item = &Step> {
        let shares = |(at, step): &(usize, &Step)| {
            step.count > 1 && (step.is_spatial || *at < self.stationary)
        };
        self.steps.iter().enumerate().skip(1).filter(shares).map(|each| each.1)
    }

    /// The tile of `other` that must be empty for a block of the target to be left out, if the
    /// hardware can tell.
    pub fn leader_tile(&self, other: &Occupancy, block_size: u64) -> Option<Tile> {
        let first = &self.steps[0];
        // Along the dimensions that both tensors have, each iteration decides for itself.
        let (mut common, mut factors) = (0_u32, POINT);
        let deciding = std::iter::once(first).chain(self.outer()).filter(|_| !self.is_scalar);
        for step in deciding.filter(|step| has(other.indexes, step.dimension)) {
            if first.is_spatial && common != 0 {
                // The hardware would have to walk `other` against the order of its ranks.
                return None;
            }
            if has(self.indexes, step.dimension) {
                common |= 1 << step.dimension;
                factors[step.dimension] *= step.count;
            }
        }
        // A block is left out whole or not at all, so pieces are joined until they fill one.
        let pieces: f64 = members(common).map(|dimension| factors[dimension] as f64).product();
        let mut joined = ceil(block_size as f64 / (self.words / pieces));
        let mut extents = self.extents;
        for dimension in members(common) {
            let factor = factors[dimension] as f64;
            extents[dimension] =
                (ceil(extents[dimension] as f64 / (factor / joined)) as u64).max(1);
            joined /= factor;
        }
        if joined > 1.0 {
            extents[first.dimension] = floor(extents[first.dimension] as f64 * joined) as u64;
        }
        Some(other.tile(&extents))
    }
}
