//! Rounds of search. In each, a fixed list of jobs runs on whatever threads there are, and their
//! findings are merged in the list's order, so that the threads change only the time taken.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rand::Rng;

use super::budget::{Budget, Descent, luby};
use super::parts::split;
use super::region::{Region, Tactic};
use super::shapes::Shapes;
use crate::Progress;
use crate::base::monitor::{Generator, Monitor, generator};

/// Regions up to this size get a greedy plan even when no time is allowed.
const GREEDY_AT_ONCE: usize = 2000;
/// Evaluations for each item of such a plan; they are not counted.
const AT_ONCE_PER_ITEM: u64 = 16;
const JOBS: usize = 16;

/// One arena's offsets.
pub(crate) struct Packed {
    pub offsets: Vec<i64>,
    pub height: i64,
    /// No plan is lower.
    pub bound: i64,
}

struct Arena {
    regions: Vec<Region>,
    /// Set for the items that are in no region.
    offsets: Vec<i64>,
    bound: i64,
    capacity: Option<i64>,
}

/// A tactic, applied to every region that reaches above `target`.
struct Job {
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
    let mut arenas: Vec<Arena> =
        problems.iter().map(|shapes| Arena::new(shapes, capacity)).collect();
    let mut evaluations = 0;
    'search: for round in 0.. {
        let hopeless =
            arenas.iter().any(|arena| capacity.is_some_and(|capacity| arena.bound > capacity));
        if (hopeless && round > 0) || arenas.iter().all(Arena::is_done) {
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
    (arenas.into_iter().map(Arena::finish).collect(), evaluations)
}

impl Arena {
    fn new(shapes: &Shapes, capacity: Option<i64>) -> Self {
        let mut offsets = vec![0; shapes.items.len()];
        let parts = split(shapes, &mut offsets);
        let regions: Vec<Region> =
            parts.into_iter().map(|part| Region::new(shapes, part)).collect();
        let bound = regions.iter().map(Region::lower_bound).fold(shapes.height(&offsets), i64::max);
        let mut arena = Self { regions, offsets, bound, capacity };
        let goal = arena.goal();
        for region in &mut arena.regions {
            let count = region.offsets.len();
            let at_once = |region: &Region, tactic| {
                let budget = &mut Budget::new(AT_ONCE_PER_ITEM * count as u64, &|| false);
                match region.attempt(tactic, goal, 1, &mut generator(0, 0), budget) {
                    Descent::Packed(offsets) => Some(offsets),
                    _ => None,
                }
            };
            let hinted = region.shapes.items.iter().any(|item| item.hint.is_some());
            if let Some(offsets) = hinted.then(|| at_once(region, Tactic::Hinted)).flatten() {
                // Hints win wherever they cost nothing.
                let height = region.shapes.height(&offsets);
                if height <= region.height.max(goal) {
                    (region.offsets, region.height) = (offsets, height);
                }
            }
            let worth_it = region.top() > goal && count <= GREEDY_AT_ONCE;
            if let Some(offsets) = worth_it.then(|| at_once(region, Tactic::LargestFirst)).flatten()
            {
                region.adopt(offsets);
            }
        }
        arena
    }

    fn goal(&self) -> i64 {
        self.bound.max(self.capacity.unwrap_or(0))
    }

    fn height(&self) -> i64 {
        self.regions.iter().map(Region::top).fold(self.bound, i64::max)
    }

    fn is_done(&self) -> bool {
        self.height() <= self.goal()
    }

    /// The tactic and target of a round's job.
    fn assignment(&self, round: u64, index: usize, rng: &mut Generator) -> (Tactic, i64) {
        let (goal, gap) = (self.goal(), self.height() - self.goal());
        let tactic = match (round, index) {
            (0, 0) => Tactic::LowestFirst,
            (0, _) => Tactic::LargestFirst,
            (1, 7) => Tactic::LongestFirst,
            (_, 5) => Tactic::Prove,
            (_, 2 | 11) => Tactic::Enclose,
            (_, 3 | 8 | 14) => Tactic::Reorder,
            _ => Tactic::Restarts,
        };
        let share = rng.random::<f64>().powi(2);
        let above_goal = match index % 4 {
            _ if round == 0 => 0,
            // Where the capacity is slow to reach, a few jobs better the plan that will be shown.
            turn if self.capacity.is_some() && (turn != 2 || round < 4) => 0,
            _ if matches!(tactic, Tactic::Prove) => gap - 1,
            0 => 0,
            1 | 2 => (share * gap as f64) as i64,
            _ => ((1.0 - share / 2.0) * gap as f64) as i64,
        };
        (tactic, goal + above_goal.min(gap - 1))
    }

    /// Returns the evaluations spent.
    fn run_round(&mut self, round: u64, monitor: &Monitor, progress: Progress) -> u64 {
        let count = if round == 0 { 2 } else { JOBS };
        let left =
            monitor.control.evaluations.map_or(u64::MAX, |limit| limit - progress.evaluations);
        let mut jobs: Vec<Job> = (0..count)
            .map(|index| {
                let mut rng = generator(monitor.control.seed, round * JOBS as u64 + index as u64);
                let (tactic, target) = self.assignment(round, index, &mut rng);
                let allowed = left / count as u64 + u64::from((index as u64) < left % count as u64);
                Job { index, tactic, target, rng, allowed, spent: 0, plans: Vec::new(), bound: 0 }
            })
            .collect();
        self.regions.sort_by_key(|region| -region.top());

        // The first job in the list that settles the question; those after it need not finish.
        let decisive = AtomicUsize::new(usize::MAX);
        let effort = luby(round.max(1));
        monitor.run(
            &mut jobs,
            |job, stop| {
                let index = job.index;
                let should_stop = || decisive.load(Relaxed) < index || stop.is_due();
                if !should_stop() && self.run_job(job, effort, &should_stop) {
                    decisive.fetch_min(index, Relaxed);
                }
            },
            || progress,
        );

        jobs.truncate(decisive.into_inner().saturating_add(1));
        let spent: u64 = jobs.iter().map(|job| job.spent).sum();
        for job in jobs {
            self.bound = self.bound.max(job.bound);
            for (region, offsets) in job.plans {
                self.regions[region].adopt(offsets);
            }
        }
        spent.max(1)
    }

    /// Returns whether the job reached the goal, or proved that nothing will.
    fn run_job(&self, job: &mut Job, effort: u64, should_stop: &dyn Fn() -> bool) -> bool {
        let mut budget = Budget::new(job.allowed, should_stop);
        let mut reached = job.target;
        let too_high = self.regions.iter().take_while(|region| region.top() > job.target);
        for (index, region) in too_high.enumerate() {
            let descent = region.attempt(job.tactic, job.target, effort, &mut job.rng, &mut budget);
            job.spent = budget.spent;
            match descent {
                Descent::Packed(offsets) => {
                    reached = reached.max(region.part.base + region.shapes.height(&offsets));
                    job.plans.push((index, offsets));
                }
                Descent::Exhausted => {
                    job.bound = region.next_top_above(job.target);
                    return self.capacity.is_some() || job.bound >= self.height();
                }
                Descent::GaveUp => return false,
            }
        }
        reached <= self.goal()
    }

    fn finish(mut self) -> Packed {
        let height = self.height();
        for region in &self.regions {
            for (&item, offset) in region.part.items.iter().zip(&region.offsets) {
                self.offsets[item] = region.part.base + offset;
            }
        }
        Packed { offsets: self.offsets, height, bound: self.bound }
    }
}
