//! The search, in the island model: each of a fixed number of islands runs parallel tempering and a part
//! of a branch and bound, and they meet after every round. Rounds are measured in work, so the threads
//! change nothing but the speed. `docs/internals.md` derives the bounds.

pub(crate) mod bound;
pub(crate) mod branch;
mod lagrangian;
pub(crate) mod moves;
pub(crate) mod ranking;
pub(crate) mod tempering;

use crate::base::error::{check_limit, ensure};
use crate::base::monitor::{Monitor, Stop, for_each, generator};
use crate::base::summary::gap;
use crate::placement::Problem;
use crate::placement::problem::candidates::Choice;
use crate::placement::report::solution::{Improvement, RankedPlan, Solution};
use crate::placement::search::bound::Floors;
use crate::placement::search::branch::Tree;
use crate::placement::search::ranking::{Cost, Ranking};
use crate::placement::search::tempering::Ladder;
use crate::placement::simulate::batch::LaneProgram;
use crate::placement::simulate::{Outcome, Simulator};
use crate::{Control, Progress, Result, Status};

const ISLANDS: usize = 16;
const MAX_PLANS: usize = 1000;
/// An island's work in a round and between looks at the clock, in the unit of `Simulator::effort`.
const ROUND_EFFORT: u64 = 80_000;
const CLOCK_EFFORT: u64 = 4_000;
/// Plans scored for each step in the tree: while the chains still improve, and once they stall.
const PLANS_PER_NODE: [u64; 2] = [16, 4];
const STALLED_AFTER_ROUNDS: u64 = 8;
/// How long to look for a nearer miss once it is proved that nothing fits.
const ROUNDS_AFTER_INFEASIBLE: u64 = 32;
/// The Lagrangian bound is slow, so it is found once, if the gap is still this large after so many rounds.
const LAGRANGIAN_ROUND: u64 = 48;
const LAGRANGIAN_GAP: f64 = 0.03;

/// What a search is asked for.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// How many of the best distinct plans to return: 1 by default, at most 1,000.
    pub plans: usize,
    /// Whether branch and bound runs beside the chains, as it does by default. Without it the
    /// search runs to its limit and reports only a first lower bound.
    pub prove: bool,
    /// Whether plans that differ only in which GPUs they take, and in no layout, count as one.
    pub distinct_layouts: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { plans: 1, prove: true, distinct_layouts: false }
    }
}

impl Options {
    /// Asks for the `plans` best distinct plans.
    pub fn with_plans(self, plans: usize) -> Self {
        Self { plans, ..self }
    }

    /// Switches branch and bound on or off.
    pub fn with_prove(self, prove: bool) -> Self {
        Self { prove, ..self }
    }

    /// Sets whether plans must differ in a layout to count as distinct.
    pub fn with_distinct_layouts(self, distinct_layouts: bool) -> Self {
        Self { distinct_layouts, ..self }
    }
}

struct Island<'a> {
    problem: &'a Problem,
    simulator: Simulator<'a>,
    ladder: Ladder<'a>,
    tree: Tree<'a>,
    ranking: Ranking<'a>,
    plans_due: u64,
    nodes_due: u64,
}

impl Island<'_> {
    fn describe(&mut self, choices: &[Choice]) -> RankedPlan {
        let outcome = self.simulator.run(choices);
        let plan = self.problem.plan(choices);
        RankedPlan {
            makespan_us: outcome.makespan,
            peak_memory_bytes: outcome.peak_memory,
            plan,
            choices: choices.to_vec(),
        }
    }

    fn run(&mut self, stop: &Stop, clock_every: u64) {
        let go_on = |step: &u64| !step.is_multiple_of(clock_every) || !stop.is_due();
        let stride = self.ladder.stride() as u64;
        for step in (0..self.plans_due.div_ceil(stride)).take_while(go_on) {
            let count = stride.min(self.plans_due - step * stride) as usize;
            self.ladder.step(count, &mut self.simulator, &mut self.ranking);
        }
        for _ in (0..self.nodes_due).take_while(go_on) {
            if !self.tree.step(&mut self.simulator, &mut self.ranking) {
                break;
            }
        }
    }
}

/// What is known when the islands meet.
struct SearchState<'a> {
    ranking: Ranking<'a>,
    /// No plan that is still unvisited costs less.
    open_bound: Cost,
    /// No plan at all costs less.
    lagrangian_bound: Cost,
    evaluations: u64,
    improvements: Vec<Improvement>,
    stalled_rounds: u64,
    infeasible_rounds: u64,
}

impl SearchState<'_> {
    fn gather(&mut self, islands: &mut [Island], seconds: f64) {
        let before = self.ranking.best();
        for (cost, plan) in islands.iter().flat_map(|island| &island.ranking.plans) {
            self.ranking.offer(*cost, plan);
        }
        self.open_bound =
            islands.iter().map(|island| island.tree.bound()).min().unwrap_or(Cost::ZERO);
        self.evaluations = islands.iter().map(|island| island.ladder.evaluations).sum();
        self.stalled_rounds += 1;
        if self.ranking.best() < before {
            self.stalled_rounds = 0;
            if self.ranking.best().makespan().is_some() {
                let best = islands[0].describe(&self.ranking.plans[0].1);
                self.improvements.push(Improvement {
                    seconds,
                    evaluations: self.evaluations,
                    best,
                });
            }
        }
        self.infeasible_rounds += u64::from(self.status() == Status::Infeasible);
    }

    fn find_lagrangian_bound(&mut self, problem: &Problem, stop: &Stop) {
        let Some((best, bound)) = self.ranking.best().makespan().zip(self.bound().makespan())
        else {
            return;
        };
        if gap(best as f64, bound as f64) > LAGRANGIAN_GAP {
            let makespan = lagrangian::bound(problem, best, stop);
            self.lagrangian_bound = Cost::new(Outcome { makespan, peak_memory: 0 }, 0);
        }
    }

    fn bound(&self) -> Cost {
        self.open_bound.max(self.lagrangian_bound).min(self.ranking.best())
    }

    fn status(&self) -> Status {
        match (self.ranking.best().makespan(), self.bound().makespan()) {
            (Some(best), bound) if bound == Some(best) => Status::Optimal,
            (Some(_), _) => Status::Feasible,
            (None, Some(_)) => Status::Unknown,
            (None, None) => Status::Infeasible,
        }
    }

    fn is_settled(&self) -> bool {
        self.open_bound >= self.ranking.threshold()
            || self.infeasible_rounds > ROUNDS_AFTER_INFEASIBLE
    }

    fn progress(&self) -> Progress {
        let [best, bound] =
            [self.ranking.best(), self.bound()].map(|cost| cost.makespan().map(|us| us as f64));
        Progress { seconds: 0.0, evaluations: self.evaluations, best, bound }
    }
}

impl Problem {
    /// Finds the plans with the least makespan among those that fit.
    ///
    /// An evaluation is a plan that a chain scores, and progress is in microseconds.
    pub fn search(&self, options: &Options, control: &Control) -> Result<Solution> {
        self.search_from(&[], u64::MAX, options, &Monitor::start(control)?)
    }

    /// Searches on a running clock; the result is no worse than any of `starts`. It gives up after
    /// `patience` rounds in which the best cost fell by less than a thousandth.
    pub(crate) fn search_from(
        &self,
        starts: &[Vec<Choice>],
        patience: u64,
        options: &Options,
        monitor: &Monitor,
    ) -> Result<Solution> {
        ensure!(options.plans > 0, "the number of plans must be 1 or more");
        check_limit("plans", options.plans, MAX_PLANS)?;
        let (floors, program) = (Floors::new(self), LaneProgram::new(self));
        let ranking = Ranking::new(self, options.plans, options.distinct_layouts);
        let island = |index: usize| Island {
            problem: self,
            simulator: Simulator::new(self),
            ladder: Ladder::new(
                self,
                program.as_ref(),
                generator(monitor.control.seed, index as u64),
            ),
            tree: Tree::new(self, &floors),
            ranking: ranking.clone(),
            plans_due: 0,
            nodes_due: 0,
        };
        let mut islands: Vec<Island> = (0..ISLANDS).map(island).collect();

        // However short the time, there is a plan and a bound to report.
        let first = &mut islands[0];
        first.tree.add_root();
        first.ladder.step(1, &mut first.simulator, &mut first.ranking);
        for start in starts {
            first.ranking.offer(
                Cost::new(first.simulator.run(start), self.spec.cluster.gpu_memory_bytes),
                start,
            );
        }
        let mut known = SearchState {
            ranking,
            open_bound: Cost::ZERO,
            lagrangian_bound: Cost::ZERO,
            evaluations: 0,
            improvements: Vec::new(),
            stalled_rounds: 0,
            infeasible_rounds: 0,
        };
        known.gather(&mut islands, monitor.seconds());

        let effort = Simulator::effort(self);
        let (round_plans, clock_every) =
            (ROUND_EFFORT.div_ceil(effort), CLOCK_EFFORT.div_ceil(effort));
        let mut round = 0;
        let mut last_gain = (0, Cost::WORST);
        while monitor.proceed(known.progress())
            && !known.is_settled()
            && round - last_gain.0 < patience
        {
            // The first rounds are short, as small problems are settled in a few.
            let plans = (round_plans * ISLANDS as u64).min(256 << round.min(16));
            let left =
                monitor.control.evaluations.map_or(u64::MAX, |limit| limit - known.evaluations);
            prepare_round(&mut islands, &known, plans.min(left), options.prove, round);
            for_each(&mut islands, monitor.threads, {
                let stop = &monitor.stop;
                move |island| island.run(stop, clock_every)
            });
            known.gather(&mut islands, monitor.seconds());
            round += 1;
            if round == LAGRANGIAN_ROUND && options.prove {
                known.find_lagrangian_bound(self, &monitor.stop);
            }
            if known.ranking.best().is_well_below(last_gain.1) {
                last_gain = (round, known.ranking.best());
            }
        }
        Ok(self.solution(known, &mut islands[0], monitor))
    }

    fn solution(&self, known: SearchState, island: &mut Island, monitor: &Monitor) -> Solution {
        let mut plans: Vec<_> =
            known.ranking.plans.iter().map(|(_, plan)| island.describe(plan)).collect();
        let overflow = known.ranking.plans.first().and_then(|(_, choices)| self.overflow(choices));
        Solution {
            status: known.status(),
            nearest_miss: if overflow.is_some() { plans.pop() } else { None },
            plans,
            overflow,
            lower_bound_us: known.bound().makespan(),
            evaluations: known.evaluations,
            improvements: known.improvements,
            is_timed: monitor.control.evaluations.is_none(),
        }
    }
}

fn prepare_round(islands: &mut [Island], known: &SearchState, plans: u64, prove: bool, round: u64) {
    Tree::share(&mut islands.iter_mut().map(|island| &mut island.tree).collect::<Vec<_>>());
    let is_stalled = known.stalled_rounds >= STALLED_AFTER_ROUNDS;
    let nothing_fits = known.ranking.best().makespan().is_none();
    for (index, island) in islands.iter_mut().enumerate() {
        island.plans_due = (plans + (ISLANDS - 1 - index) as u64) / ISLANDS as u64;
        island.nodes_due = if prove {
            island.plans_due.div_ceil(PLANS_PER_NODE[usize::from(is_stalled)])
        } else {
            0
        };
        island.ranking.restart_below(&known.ranking);
        island.ladder.seek_fit(nothing_fits && round > 0 && index % 2 == 0);
    }
    // A few islands refine the best plan; the rest keep to their own parts of the space.
    if let (0, Some((_, best))) = (known.stalled_rounds, known.ranking.plans.first()) {
        islands.iter_mut().take(ISLANDS / 4).for_each(|island| island.ladder.adopt(best));
    }
}
