//! The search in bytes, on grids that get finer until the answer is proved good.
//!
//! The tabulated costs are lower bounds (see `grid`). So a schedule that really fits the budget and
//! is no slower than the cost at 99% of the budget is no slower than the optimum there; and one
//! that is no slower than the cost at the budget itself is optimal.

use fearless_simd::Level;

use super::grid::Grid;
use super::meter::Meter;
use super::needs::{Needs, Spans};
use super::suffixes::Suffixes;
use super::triangle::{self, Triangle};
use super::walk::{Guide, ROUNDING, Reading, walk};
use super::{Chain, Schedule};
use crate::Result;

const FIRST_SLOTS: usize = 250;
const MAX_SLOTS: usize = 1 << 18;
const MAX_TRIANGLE_BYTES: u64 = 3 << 30;
const MAX_SUFFIX_BYTES: usize = 1 << 30;
/// A round of at most this many candidate slots, about a millisecond's worth, is spent on the
/// chance of a proof even when the answer is already good.
const CHEAP_ROUND: usize = 4_000_000;
/// The most starting points that are tried between the budget and 99% of it.
const FOLLOWED: i64 = 8;

/// Lower bounds on the costs of all spans.
pub(super) struct Bounds {
    loss: usize,
    triangle: Triangle,
    suffixes: Option<Suffixes>,
}

impl Bounds {
    fn row(&self, first: usize, last: usize) -> (&Grid, &[f64]) {
        match &self.suffixes {
            Some(suffixes) if last == self.loss => (&suffixes.grid, suffixes.costs(first)),
            _ => (&self.triangle.grid, self.triangle.costs(first, last)),
        }
    }

    fn unit(&self) -> i64 {
        self.row(0, self.loss).0.unit
    }
}

impl Guide for Bounds {
    fn cost(&self, first: usize, last: usize, bytes: i64) -> f64 {
        let (grid, costs) = self.row(first, last);
        costs[grid.slot(first, bytes).min(grid.top)]
    }

    fn round(&self, first: usize, last: usize, bytes: i64) -> i64 {
        let grid = self.row(first, last).0;
        grid.bytes(first, grid.slot(first, bytes).min(grid.top))
    }
}

/// For when time is up before any table: what does not fit is taken to be recomputed once.
pub(super) struct Rough {
    /// Before each stage: the forward time, the saved bytes and the time of one pass of all earlier.
    before: Vec<(f64, f64, f64)>,
}

impl Rough {
    pub(super) fn new(chain: &Chain) -> Self {
        let mut before = vec![(0.0, 0.0, 0.0)];
        for stage in 0..=chain.stages() {
            let (forward, saved, once) = before[stage];
            before.push((
                forward + chain.ftime().get(stage).unwrap_or(&0.0),
                saved + chain.xbar().get(stage + 1).map_or(0.0, |&bytes| bytes as f64),
                once + chain.once(stage),
            ));
        }
        Self { before }
    }
}

impl Guide for Rough {
    fn cost(&self, first: usize, last: usize, bytes: i64) -> f64 {
        let (start, end) = (self.before[first], self.before[last + 1]);
        let missing = (1.0 - bytes as f64 / (end.1 - start.1 + 1.0)).clamp(0.0, 1.0);
        end.2 - start.2 + (end.0 - start.0) * missing
    }
}

pub(super) struct Search<'a> {
    pub(super) needs: &'a Needs<'a>,
    pub(super) least: &'a Spans<i64>,
    pub(super) meter: &'a Meter<'a>,
    /// The budget less the chain's input.
    pub(super) free: i64,
}

pub(super) struct Found {
    pub(super) schedule: Schedule,
    /// No schedule within the budget is faster.
    pub(super) bound: f64,
    /// No schedule within 99% of the budget is faster.
    bound_at_99: f64,
}

impl Found {
    /// A schedule, of which it is known only that each stage must run once.
    pub(super) fn unproved(chain: &Chain, schedule: Schedule) -> Self {
        let once = (0..=chain.stages()).map(|stage| chain.once(stage)).sum();
        Self { schedule, bound: once, bound_at_99: once }
    }

    pub(super) fn is_optimal(&self) -> bool {
        self.schedule.time_s() <= self.bound * (1.0 + ROUNDING)
    }

    pub(super) fn is_within_one_percent(&self) -> bool {
        self.is_optimal() || self.schedule.time_s() <= self.bound_at_99 * (1.0 + ROUNDING)
    }
}

impl Search<'_> {
    /// What stands if no table is finished.
    fn start(&self) -> Result<Found> {
        let chain = self.needs.chain;
        let schedule = self.walk(&Rough::new(chain), self.free, Reading::Spare(0))?;
        let mut found = Found::unproved(chain, schedule);
        if self.free_at_99() < self.least[(0, chain.stages())] {
            found.bound_at_99 = f64::INFINITY;
        }
        Ok(found)
    }

    /// A good schedule from the first grid, with no proof.
    pub(super) fn one_round(&self) -> Result<Schedule> {
        let mut found = self.start()?;
        if let Some(mut bounds) = self.bounds(self.affordable(FIRST_SLOTS))? {
            self.improve(&bounds, &mut found)?;
            if self.refine(&mut bounds, 16 * self.needs.chain.stages())? {
                self.improve(&bounds, &mut found)?;
            }
        }
        Ok(found.schedule)
    }

    pub(super) fn run(&self) -> Result<Found> {
        let stages = self.needs.chain.stages();
        let mut found = self.start()?;
        let improve = |bounds: &Bounds, found: &mut Found| -> Result<()> {
            self.improve(bounds, found)?;
            self.meter.offer(found.schedule.time_s());
            self.meter.set_bound(found.bound);
            Ok(())
        };
        let mut slots = self.affordable(FIRST_SLOTS);
        // With options any stage may round, and not only one that is a checkpoint.
        let mut suffix_slots = if self.needs.chain.has_options() { 64 } else { 16 } * stages;
        while let Some(mut bounds) = self.bounds(slots)? {
            improve(&bounds, &mut found)?;
            for _ in 0..2 {
                if found.is_optimal() || !self.refine(&mut bounds, suffix_slots)? {
                    break;
                }
                improve(&bounds, &mut found)?;
                if found.is_within_one_percent() {
                    break;
                }
                suffix_slots = (suffix_slots * 4).min(256 * stages);
            }
            let growth = if stages < 64 { 4 } else { 2 };
            let finer = self.affordable(slots * growth);
            let cheap = stages.pow(2) * (stages + 30) / 6 * finer <= CHEAP_ROUND;
            if found.is_optimal() || finer <= slots || found.is_within_one_percent() && !cheap {
                break;
            }
            slots = finer;
        }
        Ok(found)
    }

    fn free_at_99(&self) -> i64 {
        // Rounded up, so that it is not less than 99% however that is rounded.
        self.free - (self.free + self.needs.input(0)) / 100
    }

    /// At most `slots`, and within the memory limit.
    pub(super) fn affordable(&self, slots: usize) -> usize {
        let stages = self.needs.chain.stages();
        let mut slots = slots.min(MAX_SLOTS);
        while triangle::size(stages, slots + 1, false) > MAX_TRIANGLE_BYTES {
            slots /= 2;
        }
        slots
    }

    /// `None` if the search must stop.
    pub(super) fn bounds(&self, slots: usize) -> Result<Option<Bounds>> {
        let unit = (self.free as u64).div_ceil(slots as u64).max(1);
        // Six significant bits, so that the suffixes' grid can subdivide it.
        let unit = unit.next_multiple_of(1 << unit.ilog2().saturating_sub(5));
        let grid = Grid::through(self.needs.chain, self.free, unit as i64);
        let triangle = self.meter.counting(|proceed| {
            Triangle::fill::<false>(
                Level::new(),
                self.needs,
                grid,
                self.meter.monitor.threads,
                proceed,
            )
        })?;
        Ok(triangle.map(|triangle| Bounds {
            loss: self.needs.chain.stages(),
            triangle,
            suffixes: None,
        }))
    }

    /// Gives `bounds` suffixes on a grid of about `slots`, if that is finer than what it has.
    pub(super) fn refine(&self, bounds: &mut Bounds, slots: usize) -> Result<bool> {
        let coarse = &bounds.triangle.grid;
        let most = MAX_SUFFIX_BYTES / size_of::<f64>() / (bounds.loss + 1) / coarse.top;
        let ratio = (slots / coarse.top).max(8).next_power_of_two().min(most.max(1));
        let unit = coarse.unit >> ratio.ilog2().min(coarse.unit.trailing_zeros());
        if unit >= bounds.unit() {
            return Ok(false);
        }
        bounds.suffixes = None;
        let grid = Grid::through(self.needs.chain, self.free, unit);
        bounds.suffixes = self
            .meter
            .counting(|proceed| Suffixes::fill(self.needs, &bounds.triangle, grid, proceed))?;
        Ok(bounds.suffixes.is_some())
    }

    pub(super) fn walk(&self, guide: &impl Guide, free: i64, reading: Reading) -> Result<Schedule> {
        walk(self.needs, self.least, guide, free, reading)
    }

    /// Raises the bounds of `found`, and looks for a faster schedule.
    fn improve(&self, bounds: &Bounds, found: &mut Found) -> Result<()> {
        let (free, lowest) = (self.free, self.free_at_99());
        found.bound = found.bound.max(bounds.cost(0, bounds.loss, free));
        found.bound_at_99 = found.bound_at_99.max(bounds.cost(0, bounds.loss, lowest));
        let slack = free - lowest;
        let mut starts: Vec<_> = (0..=FOLLOWED)
            .map(|step| bounds.round(0, bounds.loss, free - slack * step / FOLLOWED))
            .collect();
        starts.dedup();
        let spares = [0, 1, 4, 16].map(|units| Reading::Spare(units * bounds.unit()));
        for reading in starts.into_iter().map(Reading::Follow).chain(spares) {
            let hopeless = |seen| bounds.cost(0, bounds.loss, seen) >= found.schedule.time_s();
            if found.is_optimal() || matches!(reading, Reading::Follow(seen) if hopeless(seen)) {
                continue;
            }
            let schedule = self.walk(bounds, free, reading)?;
            if schedule.time_s() < found.schedule.time_s() {
                found.schedule = schedule;
            }
        }
        Ok(())
    }
}
