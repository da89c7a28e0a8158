//! The vector loop: lowers a row of costs, one for each slot, by a few candidates at once.

use fearless_simd::prelude::*;

/// Vectors held in registers while the candidates go by.
const VECTORS: usize = 4;
/// The most slots in one step, and so how far a read may stray beyond either end of a row.
pub(super) const MARGIN: usize = 32;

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
    pub(super) time: f64,
    pub(super) tail: &'a [f64],
    pub(super) shift: isize,
    pub(super) head: &'a [f64],
    pub(super) label: f64,
}

/// What is recorded of the winner.
pub(super) const COST_ONLY: u8 = 0;
pub(super) const FIRST_WINS_TIES: u8 = 1;
pub(super) const LAST_WINS_TIES: u8 = 2;

/// Lowers `costs[..end]`, and may scribble on the [`MARGIN`] slots after that.
#[inline(always)]
pub(super) fn lower<S: Simd, const RECORD: u8>(
    simd: S,
    candidates: &[Candidate],
    costs: &mut [f64],
    labels: &mut [f64],
    end: usize,
) {
    let lanes = S::f64s::LEN;
    let step = lanes * VECTORS;
    let from = candidates.iter().map(|candidate| candidate.from).min().unwrap_or(end);
    let mut start = from / step * step;
    while start < end {
        let costs = &mut costs[start..start + step];
        let mut best = load(simd, costs);
        let mut winner = best;
        if RECORD != COST_ONLY {
            winner = load(simd, &labels[start..start + step]);
        }
        for candidate in candidates {
            if candidate.from >= start + step {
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
            let head = load(simd, &candidate.head[start + MARGIN..start + MARGIN + step]);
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
                winner[vector].store_slice(&mut labels[start + vector * lanes..][..lanes]);
            }
        }
        start += step;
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
