//! Parallel tempering, or replica exchange (Geyer, 1991; Hukushima and Nemoto, 1996): Metropolis chains on
//! a ladder of temperatures. Hot replicas roam, cold ones refine, and neighbours exchange their plans.

use rand::Rng;

use crate::base::monitor::Generator;
use crate::placement::Problem;
use crate::placement::problem::candidates::Choice;
use crate::placement::search::moves::Mover;
use crate::placement::search::ranking::{Cost, Ranking};
use crate::placement::simulate::batch::{LANES, LaneProgram, LaneReplay};
use crate::placement::simulate::{Outcome, Simulator};

/// Each is the share by which a plan may be worse and still be taken with the chance 1/e.
const TEMPERATURES: [f64; LANES] = [0.0005, 0.001, 0.002, 0.004, 0.007, 0.012, 0.022, 0.04];
const STEPS_BETWEEN_EXCHANGES: u64 = 16;
/// A plan that does not fit may be passed through, at this much extra for each GPU's worth of
/// excess and this much for any at all.
const EXCESS_PENALTY: f64 = 1.0;
const MISS_PENALTY: f64 = 0.03;
/// Likewise for each part of the problem's rule that it breaks.
const RULE_PENALTY: f64 = 0.25;

struct Replica {
    plan: Vec<Choice>,
    /// Infinite until the plan has been scored.
    energy: f64,
}

pub(crate) struct Ladder<'a> {
    problem: &'a Problem,
    capacity: u64,
    mover: Mover<'a>,
    replicas: [Replica; LANES],
    proposals: [Vec<Choice>; LANES],
    batch: Option<LaneReplay<'a>>,
    steps: u64,
    /// Until a plan fits, only memory counts.
    seeks_fit: bool,
    pub(crate) evaluations: u64,
}

impl<'a> Ladder<'a> {
    pub(crate) fn new(
        problem: &'a Problem,
        program: Option<&'a LaneProgram>,
        random: Generator,
    ) -> Self {
        let mut mover = Mover::new(problem, random);
        let calls = problem.steps.len();
        let replicas =
            std::array::from_fn(|_| Replica { plan: mover.any_plan(), energy: f64::INFINITY });
        let capacity = problem.spec.cluster.gpu_memory_bytes;
        Self {
            problem,
            capacity,
            mover,
            replicas,
            proposals: std::array::from_fn(|_| vec![Choice::default(); calls]),
            batch: program.map(|program| LaneReplay::new(problem, program)),
            steps: 0,
            seeks_fit: false,
            evaluations: 0,
        }
    }

    /// Continues the coldest replica from a plan found elsewhere.
    pub(crate) fn adopt(&mut self, plan: &[Choice]) {
        self.replicas[0].plan.copy_from_slice(plan);
        self.replicas[0].energy = f64::INFINITY;
    }

    pub(crate) fn seek_fit(&mut self, seeks_fit: bool) {
        if std::mem::replace(&mut self.seeks_fit, seeks_fit) != seeks_fit {
            self.replicas.iter_mut().for_each(|replica| replica.energy = f64::INFINITY);
        }
    }

    /// How many plans a step scores at best.
    pub(crate) fn stride(&self) -> usize {
        if self.batch.is_some() { LANES } else { 1 }
    }

    /// Takes a step in each of the next `count` replicas, at most a stride of them.
    pub(crate) fn step(&mut self, count: usize, simulator: &mut Simulator, ranking: &mut Ranking) {
        let first = if self.batch.is_some() { 0 } else { self.evaluations as usize % LANES };
        let rungs = first..first + count;
        for rung in rungs.clone() {
            self.proposals[rung].copy_from_slice(&self.replicas[rung].plan);
        }
        self.mover.propose(&mut self.proposals[rungs.clone()]);
        for rung in rungs.clone() {
            let (replica, proposal) = (&self.replicas[rung], &mut self.proposals[rung]);
            if replica.energy.is_infinite() {
                proposal.copy_from_slice(&replica.plan);
            } else if *proposal == replica.plan {
                self.mover.nudge(proposal);
            }
        }

        let outcomes = self.batch.as_mut().map(|batch| batch.run(&self.proposals));
        for rung in rungs.clone() {
            let proposal = &self.proposals[rung];
            let outcome =
                outcomes.as_ref().map_or_else(|| simulator.run(proposal), |all| all[rung]);
            ranking.offer(Cost::new(outcome, self.capacity), proposal);
            let energy = self.energy(outcome)
                * (1.0 + RULE_PENALTY * f64::from(self.problem.violations(proposal)));
            let replica = &mut self.replicas[rung];
            if accepts((energy / replica.energy - 1.0) / TEMPERATURES[rung], &mut self.mover.random)
            {
                std::mem::swap(&mut replica.plan, &mut self.proposals[rung]);
                replica.energy = energy;
            }
        }
        self.evaluations += count as u64;
        if rungs.end == LANES {
            self.steps += 1;
            if self.steps.is_multiple_of(STEPS_BETWEEN_EXCHANGES) {
                self.exchange();
            }
        }
    }

    fn energy(&self, Outcome { makespan, peak_memory }: Outcome) -> f64 {
        if self.seeks_fit {
            return peak_memory as f64 + 1.0;
        }
        let excess =
            peak_memory.saturating_sub(self.capacity) as f64 / (self.capacity as f64 + 1.0);
        let penalty = if excess > 0.0 { MISS_PENALTY + EXCESS_PENALTY * excess } else { 0.0 };
        (makespan as f64 + 1.0) * (1.0 + penalty)
    }

    fn exchange(&mut self) {
        for hot in (1..LANES).rev() {
            let cold = hot - 1;
            let gain = 1.0 / TEMPERATURES[cold] - 1.0 / TEMPERATURES[hot];
            let rise = (self.replicas[hot].energy / self.replicas[cold].energy - 1.0) * gain;
            if accepts(rise, &mut self.mover.random) {
                self.replicas.swap(cold, hot);
            }
        }
    }
}

/// Metropolis's rule, for a rise in energy measured in temperatures.
fn accepts(rise: f64, random: &mut Generator) -> bool {
    rise <= 0.0 || (rise < 12.0 && random.random::<f64>() < (-rise).exp())
}
