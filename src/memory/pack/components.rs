//! Splits a problem into components that can be packed apart, at no loss.

use super::shapes::Shapes;

/// Items that meet no item of another component, to be packed from `base` up.
pub(super) struct Component {
    pub items: Vec<usize>,
    pub base: i64,
}

/// Deep nests would make splitting quadratic; past this many passes over the items it stops.
const MOST_PASSES: usize = 64;

/// Returns the components, and sets the offsets of the items that belong to none.
///
/// An item that meets all others of its component can always move to the bottom. With it gone, the
/// component may fall apart again.
pub(super) fn split(shapes: &Shapes, offsets: &mut [i64]) -> Vec<Component> {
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
    let (mut pending, mut components) = (vec![Component { items, base: 0 }], Vec::new());
    while let Some(Component { items, base }) = pending.pop() {
        let mut end = i64::MIN;
        let connected = items.chunk_by(|&before, &next| {
            end = end.max(reach[before].end);
            reach[next].start < end
        });
        for items in connected {
            let mut component = Component { items: items.to_vec(), base };
            visits_left = visits_left.saturating_sub(items.len());
            if movable && visits_left > 0 && sink_spanning(shapes, &mut component, offsets) {
                pending.push(component);
            } else {
                components.push(component);
            }
        }
    }
    components
}

/// Moves the items that meet every piece of the component to its bottom, and says if there were any.
fn sink_spanning(shapes: &Shapes, component: &mut Component, offsets: &mut [i64]) -> bool {
    let (mut last_start, mut first_end, mut alignment) = (i64::MIN, i64::MAX, 1);
    for &item in &component.items {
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
    let before = component.items.len();
    component.items.retain(|&item| {
        let size = shapes.items[item].size;
        let spans = size % alignment == 0
            && shapes
                .pieces_of(item)
                .iter()
                .any(|piece| piece.lower < first_end && piece.upper > last_start);
        if spans {
            offsets[item] = component.base;
            component.base += size;
        }
        !spans
    });
    component.items.len() < before
}
