//! A tile as a tree of fibers: which loops each rank of a format takes.
//!
//! This is the fibertree of Sze and others, "Efficient Processing of Deep Neural Networks" (2020).

use super::FormatFault;
use super::occupancy::{Occupancy, Tile};
use super::steps::Step;
use crate::mapping::model::footprint::Extents;
use crate::mapping::model::nest::POINT;
use crate::mapping::spec::names::has;
use crate::mapping::spec::sparse::{Format, Rank};

/// The fibers of one rank.
#[derive(Clone, Copy, Debug)]
pub struct Fiber {
    /// The coordinates in each; 1 if the rank has no loop.
    pub length: u64,
    /// The words under each.
    pub tile: Tile,
}

/// A loop over one of the tensor's dimensions, and the tile that it completes.
#[derive(Clone, Copy, Debug)]
struct Stride {
    dimension: usize,
    count: u64,
    tile: Tile,
}

/// The ranks of one tensor, built up from its innermost level.
#[derive(Clone, Debug, Default)]
pub struct FiberTree {
    /// Innermost first.
    pub fibers: Vec<Fiber>,
    loops: Vec<Stride>,
}

/// One level's loops over a tensor.
pub struct Span<'a> {
    pub tensor: &'a Occupancy,
    pub steps: &'a [Step],
    /// The box that the child holds.
    pub inner: &'a Extents,
    /// The whole tile, which is smaller than its loops if a factor is imperfect.
    pub tile: Tile,
}

impl FiberTree {
    /// A tile with no metadata is one fiber.
    pub fn set_flat(&mut self, tile: Tile) {
        self.fibers.clear();
        self.fibers.push(Fiber { length: tile.words, tile });
    }

    /// Gives a level's loops to its format's ranks. A tile that is stored `pretiled` keeps the
    /// ranks of its child, which the tree holds on entry, under those of its own loops.
    pub fn grow(
        &mut self,
        format: &Format,
        span: &Span,
        is_pretiled: bool,
    ) -> Result<(), FormatFault> {
        if !is_pretiled {
            self.fibers.clear();
        }
        let idle = Fiber { length: 1, tile: self.list_loops(span, is_pretiled) };
        let (inherited, available) = (self.fibers.len(), format.ranks.len());
        let too_few = |own: usize| FormatFault::TooFewRanks {
            inherited: inherited as u16,
            own: own as u16,
            available: available as u16,
        };
        let ranks = format.ranks.get(inherited..).ok_or(too_few(self.loops.len()))?;
        let mut loops = &self.loops[..];
        if format.is_inner_to_outer {
            for rank in ranks {
                if loops.is_empty() {
                    break;
                }
                let fiber = take(rank, &mut loops, span.tensor);
                self.fibers.push(fiber.unwrap_or(Fiber { length: 1, tile: Tile::WORD }));
            }
        } else {
            self.loops.reverse();
            loops = &self.loops;
            // As in Timeloop, a rank that may not take the next loop idles above all the others.
            for rank in ranks.iter().rev() {
                match take(rank, &mut loops, span.tensor) {
                    None if !loops.is_empty() => {}
                    fiber => self.fibers.push(fiber.unwrap_or(idle)),
                }
            }
            self.fibers[inherited..].reverse();
        }
        self.fibers.resize(available, idle);
        if loops.is_empty() { Ok(()) } else { Err(too_few(ranks.len() + loops.len())) }
    }

    /// Lists the loops of several iterations, and gives the tile under a rank with no loop.
    fn list_loops(&mut self, span: &Span, is_pretiled: bool) -> Tile {
        let Span { tensor, steps, inner, tile: whole } = *span;
        let measure = |extents: &Extents| {
            let tile = tensor.tile(extents);
            if tile.words < whole.words { tile } else { whole }
        };
        let (mut extents, mut first) = (*inner, None);
        // Without pretiling, the first loop over a dimension also runs over the child's part of it.
        let mut absorbed = if is_pretiled { POINT } else { *inner };
        self.loops.clear();
        for step in steps.iter().filter(|step| has(tensor.indexes, step.dimension)) {
            let dimension = step.dimension;
            extents[dimension] *= step.count;
            let count = step.count * std::mem::replace(&mut absorbed[dimension], 1);
            if count > 1 || first.is_none() {
                let tile = measure(&extents);
                first.get_or_insert(tile);
                self.loops.extend((count > 1).then_some(Stride { dimension, count, tile }));
            }
        }
        first.unwrap_or(Tile::WORD)
    }
}

/// Takes from the front of `loops` as many as the rank may flatten, if it may take the first.
#[inline]
fn take(rank: &Rank, loops: &mut &[Stride], tensor: &Occupancy) -> Option<Fiber> {
    let first = loops.first()?;
    let taken = if rank.flattened.is_empty() {
        1
    } else {
        let set = rank.flattened.iter().find(|&&set| has(set, first.dimension))?;
        loops.iter().take_while(|each| has(*set, each.dimension)).count()
    };
    let mut extents = POINT;
    loops[..taken].iter().for_each(|each| extents[each.dimension] *= each.count);
    *loops = &loops[taken..];
    Some(Fiber { length: tensor.tile(&extents).words, tile: first.tile })
}
