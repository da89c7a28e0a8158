//! How plans are ordered, and the best few.

use crate::placement::Problem;
use crate::placement::problem::candidates::Choice;
use crate::placement::simulate::Outcome;

/// A plan that fits costs its makespan. One that does not costs more than any that does, and more
/// the further over it is; so one search finds the best plan or else the nearest miss.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cost(u64);

impl Cost {
    pub(crate) const ZERO: Self = Self(0);
    pub(crate) const WORST: Self = Self(u64::MAX);
    const OVERFLOWING: u64 = 1 << 62;

    pub(crate) fn new(Outcome { makespan, peak_memory }: Outcome, capacity: u64) -> Self {
        Self(if peak_memory <= capacity {
            makespan
        } else {
            Self::OVERFLOWING + (peak_memory - capacity)
        })
    }

    /// Whether it is better by a thousandth, in time or in bytes too many.
    pub(crate) fn is_well_below(self, other: Self) -> bool {
        self.0 < other.0 - other.0 % Self::OVERFLOWING / 1000
    }

    pub(crate) fn makespan(self) -> Option<u64> {
        Some(self.0).filter(|&cost| cost < Self::OVERFLOWING)
    }
}

/// The best distinct plans seen, best first; of equals, the one seen first.
#[derive(Clone)]
pub(crate) struct Ranking<'a> {
    problem: &'a Problem,
    pub(crate) plans: Vec<(Cost, Vec<Choice>)>,
    capacity: usize,
    /// Plans that differ only in where their meshes lie count as one.
    by_layouts: bool,
    /// Only a cost below this can enter.
    threshold: Cost,
}

impl<'a> Ranking<'a> {
    pub(crate) fn new(problem: &'a Problem, capacity: usize, by_layouts: bool) -> Self {
        Self { problem, plans: Vec::new(), capacity, by_layouts, threshold: Cost::WORST }
    }

    pub(crate) fn best(&self) -> Cost {
        self.plans.first().map_or(Cost::WORST, |&(cost, _)| cost)
    }

    pub(crate) fn threshold(&self) -> Cost {
        self.threshold
    }

    /// Empties an island's ranking, which from now on takes only what could enter `overall`.
    pub(crate) fn restart_below(&mut self, overall: &Ranking) {
        self.plans.clear();
        self.threshold = overall.threshold;
    }

    #[inline]
    pub(crate) fn offer(&mut self, cost: Cost, plan: &[Choice]) {
        if cost < self.threshold && self.problem.violations(plan) == 0 {
            self.insert(cost, plan);
        }
    }

    fn insert(&mut self, cost: Cost, plan: &[Choice]) {
        let degrees = |call, choice| self.problem.chosen(call, choice).degrees();
        let same = |(call, (&a, &b)): (usize, (&Choice, &Choice))| {
            (self.by_layouts || a.mesh == b.mesh) && degrees(call, a) == degrees(call, b)
        };
        let twin =
            self.plans.iter().position(|(_, held)| held.iter().zip(plan).enumerate().all(same));
        match twin {
            Some(twin) if self.plans[twin].0 <= cost => return,
            Some(twin) => drop(self.plans.remove(twin)),
            None => {}
        }
        let place = self.plans.partition_point(|&(held, _)| held <= cost);
        self.plans.insert(place, (cost, plan.to_vec()));

        // One miss is kept, and only until a plan fits.
        let fitting = self.plans.partition_point(|(held, _)| held.makespan().is_some());
        self.plans.truncate(fitting.clamp(1, self.capacity));
        let is_full = fitting == 0 || fitting >= self.capacity;
        let last = self.plans[self.plans.len() - 1].0;
        self.threshold = self.threshold.min(if is_full { last } else { Cost(Cost::OVERFLOWING) });
    }
}
