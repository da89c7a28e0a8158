//! The vector loop: lowers a row of costs, one for each slot, by a few candidates at once.

use fearless_simd::prelude::*;

/// Vectors held in registers while the candidates go by.
const VECTORS: usize = 4;
/// The most slots in one step, and so how far a read may stray beyond either end of a row.
pub(super) const MARGIN: usize = 32;

/// A row is cut into this many zones, and a candidate is tried only in those where it may win.
pub(super) const ZONES: usize = 16;

/// One cost for each zone.
pub(super) type ZoneCosts = [f64; ZONES];

/// Infinities, then zeros: a window on it shuts out the slots below a candidate's first.
static SHUTTER: [f64; 2 * MARGIN] = {
    let mut shutter = [0.0; 2 * MARGIN];
    let mut lane = 0;
    while lane < MARGIN {
        shutter[lane] = f64::INFINITY;
        lane += 1;
    }
    shutter
};

/// From slot `from` on, a choice costs `(time + tail[slot - shift]) + head[slot]`, in that order.
/// Both rows start [`MARGIN`] before their slot 0.
#[derive(Clone, Copy, Default)]
pub(super) struct Candidate<'a> {
    pub(super) from: usize,
    /// A bit for each zone in which to try it.
    pub(super) zones: u32,
    pub(super) time: f64,
    pub(super) tail: &'a [f64],
    pub(super) shift: isize,
    pub(super) head: &'a [f64],
    /// The slot from which `head` is flat, and its cost there; so it need not be fetched.
    pub(super) flat_head: (usize, f64),
    pub(super) label: f64,
}

/// The zones in which a candidate's least cost does not exceed the row's greatest. Rounding keeps
/// order, so this holds bit for bit.
#[inline(always)]
pub(super) fn promising<S: Simd>(
    simd: S,
    time: f64,
    [tail, head]: [&ZoneCosts; 2],
    greatest: &ZoneCosts,
) -> u32 {
    let (lanes, mut zones) = (S::f64s::LEN, 0);
    for first in (0..ZONES).step_by(lanes) {
        let tail = S::f64s::from_slice(simd, &tail[first..first + lanes]);
        let head = S::f64s::from_slice(simd, &head[first..first + lanes]);
        let greatest = S::f64s::from_slice(simd, &greatest[first..first + lanes]);
        let least = S::f64s::splat(simd, time) + tail + head;
        zones |= (least.simd_le(greatest).to_bitmask() as u32) << first;
    }
    zones
}

/// A row that is being lowered.
pub(super) struct Draft<'a> {
    pub(super) costs: &'a mut [f64],
    pub(super) labels: &'a mut [f64],
    /// The slots of one zone: a multiple of [`MARGIN`].
    pub(super) zone: usize,
    /// The row is flat from the slot before this. The [`MARGIN`] slots after it may be scribbled on.
    pub(super) end: usize,
}

impl Draft<'_> {
    /// The cost at the start of each zone, kept finite so that an infinite candidate is never
    /// promising. Zones past the end admit nothing.
    #[inline(always)]
    pub(super) fn greatest(&self) -> ZoneCosts {
        let mut outline = [-1.0; ZONES];
        for (cost, zone) in outline.iter_mut().zip(self.costs[..self.end].chunks(self.zone)) {
            *cost = zone[0].min(f64::MAX);
        }
        outline
    }
}

/// What is recorded of the winner.
pub(super) const COST_ONLY: u8 = 0;
pub(super) const FIRST_WINS_TIES: u8 = 1;
pub(super) const LAST_WINS_TIES: u8 = 2;

#[inline(always)]
pub(super) fn lower<S: Simd, const RECORD: u8>(simd: S, candidates: &[Candidate], row: &mut Draft) {
    let step = S::f64s::LEN * VECTORS;
    let mut zones = candidates.iter().fold(0, |zones, candidate| zones | candidate.zones);
    while zones != 0 {
        let zone = zones.trailing_zeros() as usize;
        zones &= zones - 1;
        let mut start = zone * row.zone;
        while start < row.end.min((zone + 1) * row.zone) {
            lower_step::<S, RECORD>(simd, candidates, zone, start, row);
            start += step;
        }
    }
}

#[inline(always)]
fn lower_step<S: Simd, const RECORD: u8>(
    simd: S,
    candidates: &[Candidate],
    zone: usize,
    start: usize,
    row: &mut Draft,
) {
    let lanes = S::f64s::LEN;
    let step = lanes * VECTORS;
    let (costs, labels) =
        (&mut row.costs[start..start + step], &mut row.labels[start..start + step]);
    let mut best = load(simd, costs);
    let mut winner = if RECORD == COST_ONLY { best } else { load(simd, labels) };
    for candidate in candidates {
        if candidate.zones >> zone & 1 == 0 || candidate.from >= start + step {
            continue;
        }
        let mut cost = [S::f64s::splat(simd, candidate.time); VECTORS];
        if candidate.from > start {
            let shutter = load(simd, &SHUTTER[MARGIN - (candidate.from - start)..][..step]);
            for vector in 0..VECTORS {
                cost[vector] += shutter[vector];
            }
        }
        let shifted = (start + MARGIN).wrapping_add_signed(-candidate.shift);
        let tail = load(simd, &candidate.tail[shifted..shifted + step]);
        let head = if start >= candidate.flat_head.0 {
            [S::f64s::splat(simd, candidate.flat_head.1); VECTORS]
        } else {
            load(simd, &candidate.head[start + MARGIN..start + MARGIN + step])
        };
        let label = S::f64s::splat(simd, candidate.label);
        for vector in 0..VECTORS {
            let cost = cost[vector] + tail[vector] + head[vector];
            if RECORD == FIRST_WINS_TIES {
                winner[vector] = cost.simd_lt(best[vector]).select(label, winner[vector]);
            } else if RECORD == LAST_WINS_TIES {
                winner[vector] = cost.simd_le(best[vector]).select(label, winner[vector]);
            }
            best[vector] = best[vector].min(cost);
        }
    }
    for vector in 0..VECTORS {
        best[vector].store_slice(&mut costs[vector * lanes..][..lanes]);
        if RECORD != COST_ONLY {
            winner[vector].store_slice(&mut labels[vector * lanes..][..lanes]);
        }
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, values: &[f64]) -> [S::f64s; VECTORS] {
    let lanes = S::f64s::LEN;
    let mut vectors = [S::f64s::splat(simd, 0.0); VECTORS];
    for (index, vector) in vectors.iter_mut().enumerate() {
        *vector = S::f64s::from_slice(simd, &values[index * lanes..][..lanes]);
    }
    vectors
}
