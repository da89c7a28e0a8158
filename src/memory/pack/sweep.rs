//! The first plan: a best-fit allocator run through time, in O(n log n) whatever the input.

use std::collections::{BTreeMap, BTreeSet};

use super::shapes::Shapes;

/// Holes tried for an aligned item before it goes on top.
const MOST_HOLES: usize = 8;

/// Free ranges below `top`, by address and by length.
#[derive(Default)]
struct Holes {
    by_start: BTreeMap<i64, i64>,
    by_length: BTreeSet<(i64, i64)>,
    top: i64,
}

impl Holes {
    fn remove(&mut self, start: i64) -> Option<i64> {
        let end = self.by_start.remove(&start)?;
        self.by_length.remove(&(end - start, start));
        Some(end)
    }

    fn free(&mut self, mut start: i64, end: i64) {
        if start == end {
            return;
        }
        let end = self.remove(end).unwrap_or(end);
        if let Some((&below, _)) =
            self.by_start.range(..start).next_back().filter(|hole| *hole.1 == start)
        {
            self.remove(below);
            start = below;
        }
        if end == self.top {
            self.top = start;
        } else {
            self.by_start.insert(start, end);
            self.by_length.insert((end - start, start));
        }
    }
}

/// Places every item, taken as its enclosing rectangle, above the highest fixed one.
pub(super) fn sweep(shapes: &Shapes) -> Vec<i64> {
    let mut offsets: Vec<i64> = shapes.items.iter().map(|item| item.fixed.unwrap_or(0)).collect();
    let mut holes = Holes::default();
    let mut events = Vec::with_capacity(2 * offsets.len());
    for (index, item) in shapes.items.iter().enumerate() {
        match (item.fixed, shapes.reach(index)) {
            (Some(offset), _) => holes.top = holes.top.max(offset + item.size),
            (None, Some(time)) => {
                events.extend([(time.start, true, !time.end, index), (time.end, false, 0, index)])
            }
            (None, None) => {}
        }
    }
    events.sort_unstable();
    for (_, starts, _, index) in events {
        let item = &shapes.items[index];
        if !starts {
            holes.free(offsets[index], offsets[index] + item.size);
            continue;
        }
        let fits =
            |&&(length, start): &&(i64, i64)| item.aligned(start) + item.size <= start + length;
        let hole = holes.by_length.range((item.size, 0)..).take(MOST_HOLES).find(fits);
        let start = hole.map_or(holes.top, |hole| hole.1);
        let offset = item.aligned(start);
        match holes.remove(start) {
            Some(end) => holes.free(offset + item.size, end),
            None => holes.top = offset + item.size,
        }
        holes.free(start, offset);
        offsets[index] = offset;
    }
    offsets
}
