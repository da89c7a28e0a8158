//! Exact search for items that can interlock: find two pieces that overlap, and try each above the other.
//!
//! This is disjunctive branching, as in job-shop scheduling, with addresses in place of times.

use super::budget::{Budget, Descent};
use super::conflicts::Conflicts;
use super::shapes::Shapes;

/// A step looks at every pair, so it counts as one evaluation for each this many.
const PAIRS_PER_EVALUATION: usize = 128;

struct Disjunction {
    below: usize,
    above: usize,
    /// Whether the other order has been refuted.
    last: bool,
    mark: usize,
}

struct Separating<'a> {
    shapes: &'a Shapes,
    capacity: i64,
    /// The lowest offsets that keep the orders chosen so far.
    offsets: Vec<i64>,
    /// For each item, the items chosen to be above it, and by how much.
    pushes: Vec<Vec<(usize, i64)>>,
    trail: Vec<(usize, i64)>,
    /// Items to lift: to which offset, and by what sum of distances from the newest choice.
    pending: Vec<(usize, i64, i64)>,
}

/// Searches until it has met `dead_ends` of them.
pub(super) fn separate(
    shapes: &Shapes,
    conflicts: &Conflicts,
    capacity: i64,
    mut dead_ends: u64,
    budget: &mut Budget,
) -> Descent {
    let offsets: Vec<i64> = shapes.items.iter().map(|item| item.fixed.unwrap_or(0)).collect();
    if shapes.height(&offsets) > capacity {
        return Descent::Exhausted;
    }
    let pushes = vec![Vec::new(); offsets.len()];
    let mut search =
        Separating { shapes, capacity, offsets, pushes, trail: Vec::new(), pending: Vec::new() };
    let mut choices = Vec::new();
    while budget.spend(1 + (conflicts.pairs.len() / PAIRS_PER_EVALUATION) as u64).is_some() {
        let Some((below, above)) = search.lowest_overlap(conflicts) else {
            return Descent::Packed(search.offsets);
        };
        let mut choice = Disjunction { below, above, last: false, mark: search.trail.len() };
        while !search.order(&choice, budget) {
            if budget.is_gone() || dead_ends == 0 {
                return Descent::GaveUp;
            }
            dead_ends -= 1;
            search.undo(&choice);
            while choice.last {
                let Some(earlier) = choices.pop() else { return Descent::Exhausted };
                choice = earlier;
                search.undo(&choice);
            }
            choice = Disjunction { below: choice.above, above: choice.below, last: true, ..choice };
        }
        choices.push(choice);
    }
    Descent::GaveUp
}

impl Separating<'_> {
    /// Two pieces that overlap, the one that is cheaper to lift last.
    fn lowest_overlap(&self, conflicts: &Conflicts) -> Option<(usize, usize)> {
        let bytes = |piece: usize| {
            let offset = self.offsets[self.shapes.owner[piece]];
            (offset + self.shapes.pieces[piece].from, offset + self.shapes.pieces[piece].to)
        };
        let overlaps = conflicts.pairs.iter().filter_map(|&(a, b)| {
            let (a, b) = (a as usize, b as usize);
            let ((a_from, a_to), (b_from, b_to)) = (bytes(a), bytes(b));
            let (lift_a, lift_b) = (b_to - a_from, a_to - b_from);
            let pair = if lift_b <= lift_a { (a, b) } else { (b, a) };
            (lift_a > 0 && lift_b > 0).then_some((a_from.min(b_from), -lift_a.min(lift_b), pair))
        });
        overlaps.min().map(|overlap| overlap.2)
    }

    /// Lifts one piece clear of another, and all that is above it. False if something cannot go so high.
    fn order(&mut self, choice: &Disjunction, budget: &mut Budget) -> bool {
        let (below, above) = (self.shapes.owner[choice.below], self.shapes.owner[choice.above]);
        let distance = self.shapes.pieces[choice.below].to - self.shapes.pieces[choice.above].from;
        self.pushes[below].push((above, distance));
        self.pending.clear();
        self.pending.push((above, self.offsets[below] + distance, distance));
        while let Some((index, lowest, path)) = self.pending.pop() {
            if lowest <= self.offsets[index] {
                continue;
            }
            let item = &self.shapes.items[index];
            let offset = item.aligned(lowest);
            let cycle = index == below && path > 0;
            if cycle
                || item.fixed.is_some()
                || offset + item.size > self.capacity
                || budget.spend(1).is_none()
            {
                return false;
            }
            self.trail.push((index, std::mem::replace(&mut self.offsets[index], offset)));
            let path = if index == below { 0 } else { path };
            self.pending.extend(
                self.pushes[index].iter().map(|&(next, by)| (next, offset + by, path + by)),
            );
        }
        true
    }

    fn undo(&mut self, choice: &Disjunction) {
        self.pushes[self.shapes.owner[choice.below]].pop();
        for (item, offset) in self.trail.drain(choice.mark..).rev() {
            self.offsets[item] = offset;
        }
    }
}
