//! The words that cross from one instance of a level to its children, in closed form.
//!
//! Timeloop runs only the first two iterations of each temporal loop and weights the second. So the
//! step at which loop `j` advances moves a tile by that loop's stride less one stride of every loop
//! inside it, and happens `(count − 1) × (iterations outside j)` times. A child keeps the overlap
//! with its last tile only on steps that repeat the first move that it ever made.

use super::array::{Array, Grid, Served};
use super::footprint::{Footprint, Shift};
use super::nest::Nest;
use crate::mapping::spec::names::has;

/// How the tensor may be reused across the boundary.
#[derive(Clone, Copy, Debug)]
pub struct Boundary {
    pub level: usize,
    /// The words of one child's tile.
    pub tile: u64,
    /// The length of a row of neighbours.
    pub width: u64,
    pub has_temporal_reuse: bool,
    pub multicasts: bool,
    pub forwards: bool,
}

/// Words over the whole run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Transfer {
    /// Accesses of the parent.
    pub sent: u64,
    /// Words that the children take from the parent.
    pub received: u64,
    /// Words that the children take from each other.
    pub forwarded: u64,
    /// The first temporal loop that makes a child fetch again.
    pub first_move: usize,
    /// The steps on which a child fetches a whole tile.
    pub whole_steps: u64,
    /// The steps on which it slides as on its first move.
    pub sliding_steps: u64,
}

/// For each loop from `from` that moves only along windows: how often it advances, and the shift.
#[inline]
fn steps<'a>(
    nest: &'a Nest,
    tensor: &'a Footprint,
    from: usize,
) -> impl Iterator<Item = (u64, Shift)> + 'a {
    let mut inner = Shift::default();
    let loops = nest.temporal[from..].iter().zip(&nest.iterations_from[from + 1..]);
    let along_windows = loops.take_while(|(each, _)| !has(tensor.non_sliding(), each.dimension));
    along_windows.map(move |(each, outside)| {
        let own = tensor.shift(each.dimension, each.stride);
        let shift = std::array::from_fn(|window| own[window] - inner[window]);
        inner = std::array::from_fn(|window| own[window] + inner[window]);
        ((each.count - 1) * outside, shift)
    })
}

#[inline]
pub fn transfer(nest: &Nest, tensor: &Footprint, boundary: Boundary, grid: &mut Grid) -> Transfer {
    let Boundary { level, tile, has_temporal_reuse, .. } = boundary;
    let start = nest.tiers[level].first_temporal;
    let stationary = nest.temporal[start..]
        .iter()
        .take_while(|each| has_temporal_reuse && !has(tensor.relevant, each.dimension));
    let first_move = start + stationary.count();
    let mut result = Transfer {
        first_move,
        whole_steps: nest.iterations_from[first_move],
        ..Transfer::default()
    };

    let slides =
        nest.temporal.get(first_move).is_some_and(|each| has(tensor.sliding, each.dimension));
    let mut first_shift = Shift::default();
    let mut slide_words = tile;
    if slides && has_temporal_reuse {
        let first = nest.temporal[first_move];
        first_shift = tensor.shift(first.dimension, first.stride);
        slide_words -= tensor.overlap(nest.child_extents(level), &first_shift);
        for (times, shift) in steps(nest, tensor, first_move) {
            if shift == first_shift {
                result.sliding_steps += times;
            }
            if shift == first_shift || shift == Shift::default() {
                result.whole_steps -= times;
            }
        }
    }
    let per_child = result.whole_steps * tile + result.sliding_steps * slide_words;
    let loops = nest.spatial_at(level);
    if loops.is_empty() {
        return Transfer { sent: per_child, received: per_child, ..result };
    }

    let mut array = Array::new(tensor, loops, boundary.width, boundary.multicasts, grid);
    let all = array.all();
    result.sent = per_child * all.tiles;
    result.received = per_child * all.children;
    if !boundary.forwards || first_move != start || (has_temporal_reuse && !slides) {
        return result;
    }

    // A neighbour forwards what it took on the step before, which must have had the same shape.
    // The innermost loop steps before and after every other, so each is compared with it.
    let mut last: Option<(Shift, Option<Served>)> = None;
    let mut forward = |shift: Shift, times: u64| {
        let left = match last {
            Some((known, left)) if known == shift => left,
            _ => array.after_forwarding(&shift, all),
        };
        last = Some((shift, left));
        if let Some(left) = left {
            let words = times * slide_words;
            result.sent -= words * (all.tiles - left.tiles);
            result.received -= words * (all.children - left.children);
            result.forwarded += words * (all.children - left.children);
        }
    };
    let is_alike = |shift: &Shift| {
        !has_temporal_reuse
            || *shift == first_shift
            || (slide_words == tile && *shift != Shift::default())
    };
    let mut all_steps = steps(nest, tensor, start);
    let Some((_, innermost_shift)) = all_steps.next() else {
        return result;
    };
    // The runs of the innermost loop whose first fetch has the shape of the rest.
    let mut alike_runs = if slide_words == tile { nest.iterations_from[start + 1] } else { 0 };
    for (times, shift) in all_steps {
        match (is_alike(&shift), slide_words == tile) {
            (true, true) | (false, false) => {}
            (true, false) => alike_runs += times,
            (false, true) => alike_runs -= times,
        }
        if is_alike(&shift) {
            forward(shift, times);
        }
    }
    if alike_runs > 0 {
        forward(innermost_shift, alike_runs * (nest.temporal[start].count - 1));
    }
    result
}
