//! Splits a problem into parts that can be packed apart, at no loss.

use super::shapes::Shapes;

/// Items that meet no item of another part, to be packed from `base` up.
pub(super) struct Part {
    pub items: Vec<usize>,
    pub base: i64,
}

/// Deep nests would make splitting quadratic; past this many passes over the items it stops.
const MOST_PASSES: usize = 64;

/// Returns the parts, and sets the offsets of the items that belong to none.
///
/// An item that meets all others of its part can always move to the bottom. With it gone, the
/// part may fall apart again.
pub(super) fn split(shapes: &Shapes, offsets: &mut [i64]) -> Vec<Part> {
    let reach: Vec<_> =
        (0..shapes.items.len()).map(|item| shapes.reach(item).unwrap_or(0..0)).collect();
    let (mut items, idle): (Vec<_>, Vec<_>) =
        (0..reach.len()).partition(|&item| !reach[item].is_empty());
    for item in idle {
        offsets[item] = shapes.items[item].fixed.unwrap_or(0);
    }
    items.sort_by_key(|&item| reach[item].start);
    let movable = !shapes.has_windows() && shapes.items.iter().all(|item| item.hint.is_none());
    let mut visits_left = MOST_PASSES * items.len();
    let (mut pending, mut parts) = (vec![Part { items, base: 0 }], Vec::new());
    while let Some(Part { items, base }) = pending.pop() {
        let mut end = i64::MIN;
        let connected = items.chunk_by(|&before, &next| {
            end = end.max(reach[before].end);
            reach[next].start < end
        });
        for items in connected {
            let mut part = Part { items: items.to_vec(), base };
            visits_left = visits_left.saturating_sub(items.len());
            if movable && visits_left > 0 && sink_spanning(shapes, &mut part, offsets) {
                pending.push(part);
            } else {
                parts.push(part);
            }
        }
    }
    parts
}

/// Moves the items that meet every piece of the part to its bottom, and says if there were any.
fn sink_spanning(shapes: &Shapes, part: &mut Part, offsets: &mut [i64]) -> bool {
    let (mut last_start, mut first_end, mut alignment) = (i64::MIN, i64::MAX, 1);
    for &item in &part.items {
        let own = shapes.items[item].alignment;
        if shapes.items[item].fixed.is_some() || own.max(alignment) % own.min(alignment) != 0 {
            return false;
        }
        alignment = alignment.max(own);
        for piece in shapes.pieces_of(item) {
            last_start = last_start.max(piece.lower);
            first_end = first_end.min(piece.upper);
        }
    }
    let before = part.items.len();
    part.items.retain(|&item| {
        let size = shapes.items[item].size;
        let spans = size % alignment == 0
            && shapes
                .pieces_of(item)
                .iter()
                .any(|piece| piece.lower < first_end && piece.upper > last_start);
        if spans {
            offsets[item] = part.base;
            part.base += size;
        }
        !spans
    });
    part.items.len() < before
}
