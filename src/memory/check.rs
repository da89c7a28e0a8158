//! Checks a plan against the problem as it was stated. It shares no code with the search.

use std::collections::BTreeMap;

use serde::Serialize;

use super::plan::Options;
use super::problem::Buffer;

/// What a check found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// Whether the plan keeps every rule.
    pub valid: bool,
    /// The first broken rule that was found, with the buffers that break it.
    pub violation: Option<String>,
    /// The bytes that the plan uses, summed over its arenas.
    pub arena_bytes: u64,
}

impl Verdict {
    pub(super) fn new(violation: Option<String>, arena_bytes: u64) -> Self {
        Self { valid: violation.is_none(), violation, arena_bytes }
    }
}

/// The rule, if any, that one buffer breaks all by itself.
pub(super) fn misplaced(
    id: &str,
    offset: u64,
    size: u64,
    alignment: u64,
    options: &Options,
) -> Option<String> {
    let capacity = options.capacity.unwrap_or(u64::MAX);
    if offset.checked_add(size).is_none_or(|end| end > capacity) {
        return Some(format!(
            "{id:?}, with {size} bytes at {offset}, ends past the capacity of {capacity}"
        ));
    }
    let aligned = offset.is_multiple_of(alignment);
    (!aligned).then(|| {
        format!("{id:?} is at {offset}, which is no multiple of its alignment {alignment}")
    })
}

pub(super) fn check_buffers(buffers: &[Buffer], offsets: &[u64], options: &Options) -> Verdict {
    let placed = buffers.iter().zip(offsets.iter().copied());
    let alone = placed.clone().find_map(|(buffer, offset)| match buffer.offset {
        Some(fixed) if fixed != offset => {
            Some(format!("{:?} is at {offset}, but is fixed at {fixed}", buffer.id))
        }
        _ => misplaced(&buffer.id, offset, buffer.size, buffer.alignment, options),
    });
    let mut heights = BTreeMap::new();
    for (buffer, offset) in placed.clone() {
        let height = heights.entry(&buffer.device).or_insert(0);
        *height = offset.saturating_add(buffer.size).max(*height);
    }
    let bytes = heights.into_values().fold(0, u64::saturating_add);
    Verdict::new(alone.or_else(|| first_overlap(placed)), bytes)
}

/// Replays the buffers' lives, keeping the bytes in use in a sorted map.
pub(super) fn first_overlap<'a>(placed: impl Iterator<Item = (&'a Buffer, u64)>) -> Option<String> {
    let mut events = Vec::new();
    for (buffer, offset) in placed {
        for (time, bytes) in buffer.spells() {
            let (from, to) = (offset + bytes.start, offset + bytes.end);
            events.extend([
                (time.start, true, from, to, buffer),
                (time.end, false, from, to, buffer),
            ]);
        }
    }
    events.sort_by_key(|&(time, starts, ..)| (time, starts));
    let mut devices = BTreeMap::new();
    for (time, starts, from, to, Buffer { id, device, .. }) in events {
        let in_use = devices.entry(device).or_insert_with(BTreeMap::new);
        if !starts {
            in_use.remove(&from);
            continue;
        }
        if let Some((&other_from, &(other_to, other))) = in_use.range(..to).next_back()
            && other_to > from
        {
            return Some(format!(
                "{other:?} and {id:?} both use byte {} at time {time}",
                from.max(other_from)
            ));
        }
        in_use.insert(from, (to, id));
    }
    None
}
