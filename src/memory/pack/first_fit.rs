//! Greedy plans: items in a given order, each at the lowest offset that is free.

use std::ops::Range;

use smallvec::SmallVec;

use super::budget::Budget;
use super::shapes::{Shapes, sections};

/// Sorted, disjoint address ranges.
type Taken = Vec<(i64, i64)>;

/// Steps over taken ranges that count as one evaluation.
const STEPS_PER_EVALUATION: usize = 256;

/// Places fixed items first and then the others in `order`; `None` if the budget ran out.
/// With `hinted`, an item takes its hint if that is free.
pub(super) fn first_fit(
    shapes: &Shapes,
    order: &[usize],
    hinted: bool,
    budget: &mut Budget,
) -> Option<Vec<i64>> {
    place(shapes, order, hinted, i64::MAX, budget)
}

/// Places items in `order`, leaving out each that would end above `capacity`.
pub(crate) fn fill(shapes: &Shapes, order: &[usize], capacity: i64) -> Vec<Option<i64>> {
    let offsets = place(shapes, order, false, capacity, &mut Budget::new(u64::MAX, &|| false));
    let placed = offsets.into_iter().flatten().zip(&shapes.items);
    placed.map(|(offset, item)| (offset + item.size <= capacity).then_some(offset)).collect()
}

fn place(
    shapes: &Shapes,
    order: &[usize],
    hinted: bool,
    capacity: i64,
    budget: &mut Budget,
) -> Option<Vec<i64>> {
    if shapes.is_concurrent() {
        place_all(shapes, order, hinted, capacity, budget, &mut ByAddress::new(shapes))
    } else {
        place_all(shapes, order, hinted, capacity, budget, &mut ByTime::new(shapes))
    }
}

/// The pieces placed so far.
trait Occupancy {
    /// The lowest start at or above `start` where `piece` meets nothing, and the steps taken.
    fn lowest_free(&self, shapes: &Shapes, piece: usize, start: i64) -> (i64, usize);
    fn take(&mut self, piece: usize, bytes: (i64, i64));
}

fn place_all(
    shapes: &Shapes,
    order: &[usize],
    hinted: bool,
    capacity: i64,
    budget: &mut Budget,
    occupancy: &mut impl Occupancy,
) -> Option<Vec<i64>> {
    let mut offsets = vec![0; shapes.items.len()];
    let with_fixed =
        |fixed| order.iter().filter(move |&&item| shapes.items[item].fixed.is_some() == fixed);
    for &index in with_fixed(true).chain(with_fixed(false)) {
        let item = &shapes.items[index];
        let mut steps = 0;
        let mut lowest_from = |mut offset: i64| loop {
            let tried = item.aligned(offset);
            offset = tried;
            for piece in shapes.piece_range(index) {
                let from = shapes.pieces[piece].from;
                let (start, taken) = occupancy.lowest_free(shapes, piece, offset + from);
                offset = start - from;
                steps += taken;
            }
            if offset == tried || (item.alignment == 1 && shapes.piece_range(index).len() == 1) {
                break offset;
            }
        };
        let offset = (item.fixed)
            .or_else(|| item.hint.filter(|&hint| hinted && lowest_from(hint) == hint))
            .unwrap_or_else(|| lowest_from(0));
        budget.spend(1 + (steps / STEPS_PER_EVALUATION) as u64)?;
        for piece in shapes.piece_range(index).filter(|_| offset + item.size <= capacity) {
            occupancy.take(
                piece,
                (offset + shapes.pieces[piece].from, offset + shapes.pieces[piece].to),
            );
        }
        offsets[index] = offset;
    }
    Some(offsets)
}

/// A segment tree over time whose nodes hold merged address ranges, so that a solid stack of
/// buffers is passed in one step.
struct ByTime {
    ranges: Vec<Range<usize>>,
    leaves: usize,
    /// Taken during all of a node's time.
    throughout: Vec<Taken>,
    /// Taken by pieces stored in the node or below it.
    within: Vec<Taken>,
}

impl ByTime {
    fn new(shapes: &Shapes) -> Self {
        let (ranges, count) = sections(shapes.pieces.iter().map(|piece| piece.lower..piece.upper));
        let leaves = count.next_power_of_two();
        Self {
            ranges,
            leaves,
            throughout: vec![Vec::new(); leaves],
            within: vec![Vec::new(); 2 * leaves],
        }
    }
}

/// Visits the largest nodes inside `time` (with `true`) and the nodes above them (with `false`).
fn visit(node: usize, span: Range<usize>, time: &Range<usize>, each: &mut impl FnMut(usize, bool)) {
    let inside = time.start <= span.start && span.end <= time.end;
    each(node, inside);
    if !inside {
        let middle = span.start.midpoint(span.end);
        if time.start < middle {
            visit(2 * node, span.start..middle, time, each);
        }
        if middle < time.end {
            visit(2 * node + 1, middle..span.end, time, each);
        }
    }
}

fn merge(taken: &mut Taken, (start, end): (i64, i64)) {
    let first = taken.partition_point(|range| range.1 < start);
    let touched = taken[first..].iter().take_while(|range| range.0 <= end).count();
    if touched == 0 {
        taken.insert(first, (start, end));
    } else {
        taken[first] = (start.min(taken[first].0), end.max(taken[first + touched - 1].1));
        taken.drain(first + 1..first + touched);
    }
}

impl Occupancy for ByTime {
    fn lowest_free(&self, shapes: &Shapes, piece: usize, mut start: i64) -> (i64, usize) {
        let size = shapes.pieces[piece].to - shapes.pieces[piece].from;
        // At most four nodes on each level of the tree.
        let mut lists: [&[(i64, i64)]; 4 * 26] = [&[]; _];
        let mut count = 0;
        visit(1, 0..self.leaves, &self.ranges[piece], &mut |node, inside| {
            lists[count] = if inside { &self.within[node] } else { &self.throughout[node] };
            count += usize::from(!lists[count].is_empty());
        });
        let mut steps = 0;
        loop {
            let tried = start;
            for list in &mut lists[..count] {
                if list.first().is_some_and(|range| range.1 <= start) {
                    *list = &list[list.partition_point(|range| range.1 <= start)..];
                }
                while let Some(range) = list.first().filter(|range| range.0 < start + size) {
                    start = range.1;
                    *list = &list[1..];
                    steps += 1;
                }
            }
            steps += count;
            if start == tried {
                return (start, steps);
            }
        }
    }

    fn take(&mut self, piece: usize, bytes: (i64, i64)) {
        visit(1, 0..self.leaves, &self.ranges[piece], &mut |node, inside| {
            merge(&mut self.within[node], bytes);
            if inside && node < self.leaves {
                merge(&mut self.throughout[node], bytes);
            }
        });
    }
}

/// With several streams time is no line, so placed pieces are asked one by one, from the bottom up.
/// Only those near in launch order are asked, and the long-lived ones.
struct ByAddress {
    /// The stretches of launch order that each piece reaches.
    stretches: Vec<Range<usize>>,
    /// The short-lived pieces that reach each stretch, and last the long-lived ones.
    placed: Vec<Vec<(i64, i64, usize)>>,
}

impl ByAddress {
    const STRETCH: i64 = 256;
    const LONG_LIVED: usize = 8;

    fn new(shapes: &Shapes) -> Self {
        let origin = shapes.pieces.iter().map(|piece| piece.lower).min().unwrap_or(0);
        let stretch = |time: i64| ((time - origin) / Self::STRETCH) as usize;
        let stretches: Vec<_> = shapes
            .pieces
            .iter()
            .map(|piece| stretch(piece.lower)..stretch(piece.horizon - 1) + 1)
            .collect();
        let count = stretches.iter().map(|range| range.end).max().unwrap_or(0);
        Self { stretches, placed: vec![Vec::new(); count + 1] }
    }
}

impl Occupancy for ByAddress {
    fn lowest_free(&self, shapes: &Shapes, piece: usize, mut start: i64) -> (i64, usize) {
        let size = shapes.pieces[piece].to - shapes.pieces[piece].from;
        let near = self.placed[self.stretches[piece].clone()].iter().chain(self.placed.last());
        let mut lists: SmallVec<[&[_]; 8]> = near.map(Vec::as_slice).collect();
        let mut steps = 0;
        loop {
            let tried = start;
            for list in &mut lists {
                while let Some(&(_, to, other)) =
                    list.first().filter(|placed| placed.0 < start + size)
                {
                    if to > start && shapes.meet(piece, other) {
                        start = to;
                    }
                    *list = &list[1..];
                    steps += 1;
                }
            }
            if start == tried {
                return (start, steps);
            }
        }
    }

    fn take(&mut self, piece: usize, (from, to): (i64, i64)) {
        let (near, count) = (self.stretches[piece].clone(), self.placed.len());
        for list in
            &mut self.placed[if near.len() < Self::LONG_LIVED { near } else { count - 1..count }]
        {
            list.insert(list.partition_point(|placed| placed.0 <= from), (from, to, piece));
        }
    }
}
