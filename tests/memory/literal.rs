//! Buffers cell by cell, and every offset tried in turn.

use plansmith::memory::Buffer;

/// A bit for each byte that a buffer at offset 0 uses at `time`.
fn bytes_at(buffer: &Buffer, time: i64) -> u128 {
    let gap = buffer.gaps.iter().find(|gap| gap.time.contains(&time));
    let window = gap.map_or(0..buffer.size, |gap| gap.window.clone());
    if buffer.lifetime.contains(&time) { (1 << window.end) - (1 << window.start) } else { 0 }
}

pub fn clash(a: &Buffer, at_a: u64, b: &Buffer, at_b: u64) -> bool {
    let both = a.lifetime.start.max(b.lifetime.start)..a.lifetime.end.min(b.lifetime.end);
    both.into_iter().any(|time| bytes_at(a, time) << at_a & bytes_at(b, time) << at_b != 0)
}

fn allows(buffer: &Buffer, offset: u64) -> bool {
    offset.is_multiple_of(buffer.alignment) && buffer.offset.is_none_or(|fixed| fixed == offset)
}

pub fn is_valid(buffers: &[Buffer], offsets: &[u64]) -> bool {
    (0..buffers.len()).all(|a| {
        allows(&buffers[a], offsets[a])
            && (0..a).all(|b| !clash(&buffers[a], offsets[a], &buffers[b], offsets[b]))
    })
}

/// Whether some offsets below `capacity` pass `may_lie`, which sees those of the earlier items.
pub fn can_fit(
    sizes: &[u64],
    capacity: u64,
    offsets: &mut Vec<u64>,
    may_lie: &impl Fn(&[u64], u64) -> bool,
) -> bool {
    let Some(size) = sizes.get(offsets.len()) else { return true };
    (0..(capacity + 1).saturating_sub(*size)).any(|offset| {
        may_lie(offsets, offset) && {
            offsets.push(offset);
            let fits = can_fit(sizes, capacity, offsets, may_lie);
            offsets.pop();
            fits
        }
    })
}

pub fn fits(buffers: &[Buffer], capacity: u64) -> bool {
    let sizes: Vec<u64> = buffers.iter().map(|buffer| buffer.size).collect();
    can_fit(&sizes, capacity, &mut Vec::new(), &|earlier, offset| {
        let buffer = &buffers[earlier.len()];
        allows(buffer, offset)
            && earlier.iter().zip(buffers).all(|(&at, other)| !clash(buffer, offset, other, at))
    })
}
