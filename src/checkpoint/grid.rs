//! The amounts of memory at which costs are tabulated.
//!
//! Each stage has its own grid, offset by all that the stages before it save. Keeping a stage then
//! leads from a grid point exactly to a grid point, however long the chain. Only holding a
//! checkpoint or choosing another option rounds, and it rounds the free memory up, so that every
//! cost is a lower bound.

use super::Chain;

pub(super) struct Grid {
    pub(super) unit: i64,
    /// The last slot. More memory than it stands for is never asked about.
    pub(super) top: usize,
    /// The memory that slot 0 stands for at each stage.
    origins: Vec<i64>,
    /// Each stage's origin plus its input, as whole units and a remainder.
    inputs: Vec<(i64, i64)>,
}

impl Grid {
    /// Slots that are the chain's own units.
    pub(super) fn whole(chain: &Chain, slots: usize) -> Self {
        Self { top: slots, ..Self::through(chain, 0, 1) }
    }

    /// A grid on which `free`, the memory at the chain's start, is a point.
    pub(super) fn through(chain: &Chain, free: i64, unit: i64) -> Self {
        let mut origins = vec![free % unit];
        for (stage, &saved) in chain.xbar()[1..].iter().enumerate() {
            origins.push((origins[stage] - saved as i64).rem_euclid(unit));
        }
        let inputs = origins.iter().zip(chain.x()).map(|(origin, &input)| origin + input as i64);
        let inputs = inputs.map(|bytes| (bytes / unit, bytes % unit)).collect();
        Self { unit, top: (free / unit) as usize + 1, origins, inputs }
    }

    #[inline(always)]
    pub(super) fn bytes(&self, stage: usize, slot: usize) -> i64 {
        self.origins[stage] + slot as i64 * self.unit
    }

    /// The first slot that stands for `bytes` or more. It may lie past the top.
    #[inline(always)]
    pub(super) fn slot(&self, stage: usize, bytes: i64) -> usize {
        ((bytes - self.origins[stage]).max(0) as u64).div_ceil(self.unit as u64) as usize
    }

    /// How many slots lower `stage + 1` starts when `stage` is kept and holds `saved`; it may be -1.
    #[inline(always)]
    pub(super) fn keep_shift(&self, stage: usize, saved: u64) -> isize {
        (saved as i64 + self.origins[stage + 1] - self.origins[stage]).div_euclid(self.unit)
            as isize
    }

    /// How many slots lower `next` starts when `first` splits there; it may be -1.
    #[inline(always)]
    pub(super) fn split_shift(&self, first: usize, next: usize) -> isize {
        let (units, remainder) = self.inputs[next];
        units as isize - isize::from(self.origins[first] > remainder)
    }
}
