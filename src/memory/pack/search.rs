//! Rounds of search. In each, a fixed list of probes runs on whatever threads there are, and their
//! findings are merged in the list's order, so that the threads change only the time taken.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::budget::{Budget, Descent, luby};
use super::components::split;
use super::portfolio::{self, PROBES};
use super::shapes::Shapes;
use super::subproblem::{Subproblem, Tactic};
use crate::Progress;
use crate::base::monitor::{Generator, Monitor, generator};

/// Subproblems up to this size get a greedy plan even when no time is allowed.
const GREEDY_AT_ONCE: usize = 2000;
/// Evaluations for each item of such a plan; they are not counted.
const AT_ONCE_PER_ITEM: u64 = 16;

/// One arena's offsets.
pub(crate) struct Packed {
    pub offsets: Vec<i64>,
    pub height: i64,
    /// No plan is lower.
    pub bound: i64,
}

struct ArenaSearch {
    subproblems: Vec<Subproblem>,
    /// Set for the items that are in no subproblem.
    offsets: Vec<i64>,
    bound: i64,
    capacity: Option<i64>,
}

/// A tactic, applied to every subproblem that reaches above `target`.
struct Probe {
    index: usize,
    tactic: Tactic,
    target: i64,
    rng: Generator,
    allowed: u64,
    spent: u64,
    plans: Vec<(usize, Vec<i64>)>,
    bound: i64,
}

/// Packs each arena until it fits `capacity` or, without one, until it is proved smallest.
/// Also returns the evaluations spent.
pub(crate) fn pack(
    problems: &[Shapes],
    capacity: Option<i64>,
    monitor: &Monitor,
) -> (Vec<Packed>, u64) {
    let mut arenas: Vec<ArenaSearch> =
        problems.iter().map(|shapes| ArenaSearch::new(shapes, capacity)).collect();
    let mut evaluations = 0;
    'search: for round in 0.. {
        let hopeless =
            arenas.iter().any(|arena| capacity.is_some_and(|capacity| arena.bound > capacity));
        if (hopeless && round > 0) || arenas.iter().all(ArenaSearch::is_done) {
            break;
        }
        for index in 0..arenas.len() {
            let fits = arenas
                .iter()
                .all(|arena| capacity.is_none_or(|capacity| arena.height() <= capacity));
            let progress = Progress {
                evaluations,
                best: fits.then(|| arenas.iter().map(|arena| arena.height() as f64).sum()),
                bound: Some(arenas.iter().map(|arena| arena.bound as f64).sum()),
                ..Progress::default()
            };
            if !monitor.proceed(progress) {
                break 'search;
            }
            if !arenas[index].is_done() {
                evaluations += arenas[index].run_round(round, monitor, progress);
            }
        }
    }
    (arenas.into_iter().map(ArenaSearch::finish).collect(), evaluations)
}

impl ArenaSearch {
    fn new(shapes: &Shapes, capacity: Option<i64>) -> Self {
        let mut offsets = vec![0; shapes.items.len()];
        let components = split(shapes, &mut offsets);
        let subproblems: Vec<Subproblem> =
            components.into_iter().map(|component| Subproblem::new(shapes, component)).collect();
        let bound =
            subproblems.iter().map(Subproblem::lower_bound).fold(shapes.height(&offsets), i64::max);
        let mut arena = Self { subproblems, offsets, bound, capacity };
        let goal = arena.goal();
        for subproblem in &mut arena.subproblems {
            let count = subproblem.offsets.len();
            let at_once = |subproblem: &Subproblem, tactic| {
                let budget = &mut Budget::new(AT_ONCE_PER_ITEM * count as u64, &|| false);
                match subproblem.attempt(tactic, goal, 1, &mut generator(0, 0), budget) {
                    Descent::Packed(offsets) => Some(offsets),
                    _ => None,
                }
            };
            let hinted = subproblem.shapes.items.iter().any(|item| item.hint.is_some());
            if let Some(offsets) = hinted.then(|| at_once(subproblem, Tactic::Hinted)).flatten() {
                // Hints win wherever they cost nothing.
                let height = subproblem.shapes.height(&offsets);
                if height <= subproblem.height.max(goal) {
                    (subproblem.offsets, subproblem.height) = (offsets, height);
                }
            }
            let worth_it = subproblem.top() > goal && count <= GREEDY_AT_ONCE;
            if let Some(offsets) =
                worth_it.then(|| at_once(subproblem, Tactic::LargestFirst)).flatten()
            {
                subproblem.adopt(offsets);
            }
        }
        arena
    }

    fn goal(&self) -> i64 {
        self.bound.max(self.capacity.unwrap_or(0))
    }

    fn height(&self) -> i64 {
        self.subproblems.iter().map(Subproblem::top).fold(self.bound, i64::max)
    }

    fn is_done(&self) -> bool {
        self.height() <= self.goal()
    }

    /// Returns the evaluations spent.
    fn run_round(&mut self, round: u64, monitor: &Monitor, progress: Progress) -> u64 {
        let (count, gap) = (portfolio::probes(round), self.height() - self.goal());
        let left =
            monitor.control.evaluations.map_or(u64::MAX, |limit| limit - progress.evaluations);
        let mut probes: Vec<Probe> = (0..count)
            .map(|index| {
                let mut rng = generator(monitor.control.seed, round * PROBES as u64 + index as u64);
                let (tactic, above_goal) =
                    portfolio::assign(round, index, gap, self.capacity.is_some(), &mut rng);
                let target = self.goal() + above_goal;
                let allowed = left / count as u64 + u64::from((index as u64) < left % count as u64);
                Probe { index, tactic, target, rng, allowed, spent: 0, plans: Vec::new(), bound: 0 }
            })
            .collect();
        self.subproblems.sort_by_key(|subproblem| -subproblem.top());

        // The first probe in the list that settles the question; those after it need not finish.
        let decisive = AtomicUsize::new(usize::MAX);
        let effort = luby(round.max(1));
        monitor.run(
            &mut probes,
            |probe, stop| {
                let index = probe.index;
                let should_stop = || decisive.load(Relaxed) < index || stop.is_due();
                if !should_stop() && self.run_probe(probe, effort, &should_stop) {
                    decisive.fetch_min(index, Relaxed);
                }
            },
            || progress,
        );

        probes.truncate(decisive.into_inner().saturating_add(1));
        let spent: u64 = probes.iter().map(|probe| probe.spent).sum();
        for probe in probes {
            self.bound = self.bound.max(probe.bound);
            for (subproblem, offsets) in probe.plans {
                self.subproblems[subproblem].adopt(offsets);
            }
        }
        spent.max(1)
    }

    /// Returns whether the probe reached the goal, or proved that nothing will.
    fn run_probe(&self, probe: &mut Probe, effort: u64, should_stop: &dyn Fn() -> bool) -> bool {
        let mut budget = Budget::new(probe.allowed, should_stop);
        let mut reached = probe.target;
        let too_high =
            self.subproblems.iter().take_while(|subproblem| subproblem.top() > probe.target);
        for (index, subproblem) in too_high.enumerate() {
            let descent =
                subproblem.attempt(probe.tactic, probe.target, effort, &mut probe.rng, &mut budget);
            probe.spent = budget.spent;
            match descent {
                Descent::Packed(offsets) => {
                    reached =
                        reached.max(subproblem.component.base + subproblem.shapes.height(&offsets));
                    probe.plans.push((index, offsets));
                }
                Descent::Exhausted => {
                    probe.bound = subproblem.next_top_above(probe.target);
                    return self.capacity.is_some() || probe.bound >= self.height();
                }
                Descent::GaveUp => return false,
            }
        }
        reached <= self.goal()
    }

    fn finish(mut self) -> Packed {
        let height = self.height();
        for subproblem in &self.subproblems {
            for (&item, offset) in subproblem.component.items.iter().zip(&subproblem.offsets) {
                self.offsets[item] = subproblem.component.base + offset;
            }
        }
        Packed { offsets: self.offsets, height, bound: self.bound }
    }
}
