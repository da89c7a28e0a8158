//! Rotor's tables, equal to those of ColossalAI's Python solver bit for bit.

use std::fmt;

use fearless_simd::Level;

use super::grid::Grid;
use super::needs::{Accounting, Needs};
use super::triangle::{self, KEEP, Triangle};
use super::walk::{Step, unfold};
use super::{Chain, Schedule};
use crate::base::error::{check_limit, ensure};
use crate::base::monitor::Monitor;
use crate::{Control, Error, ErrorKind, Progress, Result};

const MAX_SLOTS: usize = 1_000_000;
const MAX_TABLE_BYTES: u64 = 8 << 30;

/// The best first step for some stages in some memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Choice {
    /// Keep the first stage whole.
    Keep,
    /// Run forward to this stage and hold its input as a checkpoint.
    Split(usize),
}

/// For each `memory` in `0..=slots` and each `first <= last` in `0..=L`, the least time of those
/// stages and the choice that gives it. Stage `L` is the loss.
pub struct Table {
    stages: usize,
    triangle: Triangle,
}

pub(super) fn check_slots(slots: usize) -> Result<()> {
    check_limit("slots", slots, MAX_SLOTS)
}

pub(super) fn check_one_option(chain: &Chain) -> Result<()> {
    ensure!(
        !chain.has_options(),
        "options: ColossalAI's recurrence has one way to keep a stage; solve without slots"
    );
    Ok(())
}

impl Table {
    /// Fills the tables of a chain whose sizes are in slots: see [`Chain::in_units`].
    ///
    /// Half a table is of no use, so the limits of `control` do not apply; cancelling is an error.
    pub fn new(chain: &Chain, slots: usize, control: &Control) -> Result<Self> {
        Self::at_level(Level::new(), chain, slots, control)
    }

    fn at_level(level: Level, chain: &Chain, slots: usize, control: &Control) -> Result<Self> {
        check_slots(slots)?;
        check_one_option(chain)?;
        let stages = chain.stages();
        check_limit("bytes of tables", triangle::size(stages, slots, true), MAX_TABLE_BYTES)
            .map_err(|error| error.at(format!("{stages} stages at {slots} slots")))?;
        let monitor = Monitor::start(control)?;
        let proceed = |evaluations| {
            monitor.proceed(Progress { evaluations, ..Progress::default() });
            !monitor.is_cancelled()
        };
        let (needs, grid) = (Needs::new(chain, Accounting::Rotor)?, Grid::whole(chain, slots));
        match Triangle::fill::<true>(level, &needs, grid, monitor.threads, proceed)? {
            Some(triangle) => Ok(Self { stages, triangle }),
            None => Err(Error::new(ErrorKind::Cancelled, "cancelled before the table was full")),
        }
    }

    /// `L`: the stages, without the loss.
    pub fn stages(&self) -> usize {
        self.stages
    }

    /// The most memory that the tables cover.
    pub fn slots(&self) -> usize {
        self.triangle.grid.top
    }

    /// The costs of stages `first..=last` at each memory from 0; infinite where they do not fit.
    pub fn costs(&self, first: usize, last: usize) -> Result<&[f64]> {
        let stages = self.stages;
        ensure!(
            first <= last && last <= stages,
            "there is no cell for stages {first} to {last}: they must be in order, from 0 to {stages}"
        );
        Ok(self.triangle.costs(first, last))
    }

    /// One cost.
    pub fn cost(&self, memory: usize, first: usize, last: usize) -> Result<f64> {
        let slots = self.slots();
        ensure!(memory <= slots, "there is no cell for memory {memory}: it must be 0 to {slots}");
        Ok(self.costs(first, last)?[memory])
    }

    /// One back-pointer; `None` for a single stage and where the cost is infinite.
    pub fn choice(&self, memory: usize, first: usize, last: usize) -> Result<Option<Choice>> {
        let chosen = self.cost(memory, first, last)?.is_finite() && first < last;
        Ok(chosen.then(|| match self.triangle.label(first, last, memory) {
            KEEP => Choice::Keep,
            next => Choice::Split(next.into()),
        }))
    }

    /// Writes all costs as an array indexed `[memory][first][last]`; infinite where `last < first`.
    pub fn write_costs(&self, array: &mut [f64]) -> Result<()> {
        self.write(array, f64::INFINITY, |_, _, _, cost| cost)
    }

    /// Writes all back-pointers likewise: -1 to keep, a stage to split at, 0 for no choice.
    pub fn write_choices(&self, array: &mut [i32]) -> Result<()> {
        self.write(array, 0, |memory, first, last, cost| {
            let chosen = first < last && cost.is_finite();
            match chosen.then(|| self.triangle.label(first, last, memory)) {
                Some(KEEP) => -1,
                next => next.unwrap_or(0).into(),
            }
        })
    }

    fn write<T: Copy>(
        &self,
        array: &mut [T],
        unused: T,
        cell: impl Fn(usize, usize, usize, f64) -> T,
    ) -> Result<()> {
        let side = self.stages + 1;
        let (found, wanted) = (array.len(), (self.slots() + 1) * side * side);
        ensure!(found == wanted, "the array has {found} cells, and the table {wanted}");
        for first in 0..side {
            let rows: Vec<_> = (first..side).map(|last| self.triangle.costs(first, last)).collect();
            for (memory, plane) in array.chunks_exact_mut(side * side).enumerate() {
                let (before, cells) = plane[first * side..][..side].split_at_mut(first);
                before.fill(unused);
                for (last, (written, costs)) in (first..).zip(cells.iter_mut().zip(&rows)) {
                    *written = cell(memory, first, last, costs[memory]);
                }
            }
        }
        Ok(())
    }

    /// Follows the back-pointers from a finite cell of `in_slots`, which is `chain` rounded.
    pub(super) fn backtrack(
        &self,
        chain: &Chain,
        in_slots: &Chain,
        memory: usize,
    ) -> Result<Schedule> {
        let (x, xbar) = (in_slots.x(), in_slots.xbar());
        unfold(chain, memory, |first, last, memory| {
            match usize::from(self.triangle.label(first, last, memory)) {
                0 => Step::Keep { option: 0, rest: memory - xbar[first + 1] as usize },
                next => Step::Split { next, tail: memory - x[next] as usize, head: memory },
            }
        })
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Table({} stages, {} slots)", self.stages, self.slots())
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;

    #[test]
    fn narrower_vectors_give_the_same_tables() {
        let mut random = crate::base::monitor::generator(0, 0);
        let mut sizes = |count, most| (0..count).map(|_| random.random_range(0..most)).collect();
        let [x, xbar, ftmp, btmp, times]: [Vec<u64>; 5] =
            [sizes(31, 6), sizes(31, 15), sizes(30, 9), sizes(31, 9), sizes(31, 4)];
        let times: Vec<_> = times.iter().map(|&time| time as f64 / 10.0).collect();
        let chain = Chain::new(times[1..].to_vec(), times, x, xbar, ftmp, btmp).unwrap();
        let arrays = |level| {
            let table = Table::at_level(level, &chain, 99, &Control::default()).unwrap();
            let (mut costs, mut choices) = (vec![0.0; 100 * 31 * 31], vec![0; 100 * 31 * 31]);
            table.write_costs(&mut costs).unwrap();
            table.write_choices(&mut choices).unwrap();
            (costs, choices)
        };
        let widest = arrays(Level::new());
        assert!(widest == arrays(Level::baseline()));
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = Level::new().as_avx2() {
            assert!(widest == arrays(Level::Avx2(avx2)));
        }
    }
}
