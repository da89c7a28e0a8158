//! The pairs of pieces that meet, listed for the searches that cannot rely on rectangles.

use std::ops::Range;

use super::shapes::{Shapes, sections};

/// Past this many pairs only the greedy orders and the skyline search run.
const MOST_PAIRS: usize = 2_000_000;

pub(super) struct Conflicts {
    /// Pieces of different items that may be in use at once.
    pub pairs: Vec<(u32, u32)>,
    /// For each item, its neighbours and how far above its offset theirs must be to clear it.
    pub above: Vec<Vec<(usize, i64)>>,
    /// The sections of each piece.
    pub ranges: Vec<Range<usize>>,
    pub sections: usize,
}

impl Conflicts {
    pub fn new(shapes: &Shapes) -> Option<Self> {
        let pieces = &shapes.pieces;
        let mut by_start: Vec<usize> = (0..pieces.len()).collect();
        by_start.sort_by_key(|&piece| pieces[piece].lower);
        let reached = |piece: usize| {
            by_start.partition_point(|&other| pieces[other].lower < pieces[piece].horizon)
        };
        let later = |rank: usize| &by_start[rank + 1..reached(by_start[rank])];
        if (0..pieces.len()).map(|rank| later(rank).len()).sum::<usize>() > MOST_PAIRS {
            return None;
        }
        let (mut pairs, mut above) = (Vec::new(), vec![Vec::new(); shapes.items.len()]);
        for (rank, &a) in by_start.iter().enumerate() {
            for &b in later(rank) {
                if shapes.owner[a] != shapes.owner[b] && shapes.meet(a, b) {
                    pairs.push((a as u32, b as u32));
                    above[shapes.owner[a]].push((shapes.owner[b], pieces[a].to - pieces[b].from));
                    above[shapes.owner[b]].push((shapes.owner[a], pieces[b].to - pieces[a].from));
                }
            }
        }
        for neighbours in &mut above {
            neighbours.sort_unstable_by_key(|&(item, distance)| (item, -distance));
            neighbours.dedup_by_key(|neighbour| neighbour.0);
        }
        let (ranges, sections) = sections(pieces.iter().map(|piece| piece.lower..piece.upper));
        Some(Self { pairs, above, ranges, sections })
    }
}
