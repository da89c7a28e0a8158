//! Parallel tempering: Metropolis chains on a ladder of temperatures, which trade plans with their neighbours.

use rand::Rng;

use crate::base::monitor::Generator;
use crate::placement::Problem;
use crate::placement::problem::candidates::Choice;
use crate::placement::search::moves::Mover;
use crate::placement::search::ranking::{Cost, Ranking};
use crate::placement::simulate::batch::{Batch, LANES, Program};
use crate::placement::simulate::{Outcome, Simulator};

/// Each is the share by which a plan may be worse and still be taken with the chance 1/e.
const TEMPERATURES: [f64; LANES] = [0.0005, 0.001, 0.002, 0.004, 0.007, 0.012, 0.022, 0.04];
const STEPS_BETWEEN_TRADES: u64 = 16;
/// A plan that does not fit may be passed through, at this much extra for each GPU's worth of
/// excess and this much for any at all.
const EXCESS_PENALTY: f64 = 1.0;
const MISS_PENALTY: f64 = 0.03;
/// Likewise for each part of the problem's rule that it breaks.
const RULE_PENALTY: f64 = 0.25;

struct Chain {
    plan: Vec<Choice>,
    /// Infinite until the plan has been scored.
    energy: f64,
}

pub(crate) struct Ladder<'a> {
    problem: &'a Problem,
    capacity: u64,
    mover: Mover<'a>,
    chains: [Chain; LANES],
    proposals: [Vec<Choice>; LANES],
    batch: Option<Batch<'a>>,
    steps: u64,
    /// Until a plan fits, only memory counts.
    seeks_fit: bool,
    pub(crate) evaluations: u64,
}

impl<'a> Ladder<'a> {
    pub(crate) fn new(
        problem: &'a Problem,
        program: Option<&'a Program>,
        random: Generator,
    ) -> Self {
        let mut mover = Mover::new(problem, random);
        let calls = problem.steps.len();
        let chains =
            std::array::from_fn(|_| Chain { plan: mover.any_plan(), energy: f64::INFINITY });
        let capacity = problem.spec.cluster.gpu_memory_bytes;
        Self {
            problem,
            capacity,
            mover,
            chains,
            proposals: std::array::from_fn(|_| vec![Choice::default(); calls]),
            batch: program.map(|program| Batch::new(problem, program)),
            steps: 0,
            seeks_fit: false,
            evaluations: 0,
        }
    }

    /// Continues the coldest chain from a plan found elsewhere.
    pub(crate) fn adopt(&mut self, plan: &[Choice]) {
        self.chains[0].plan.copy_from_slice(plan);
        self.chains[0].energy = f64::INFINITY;
    }

    pub(crate) fn seek_fit(&mut self, seeks_fit: bool) {
        if std::mem::replace(&mut self.seeks_fit, seeks_fit) != seeks_fit {
            self.chains.iter_mut().for_each(|chain| chain.energy = f64::INFINITY);
        }
    }

    /// How many plans a step scores at best.
    pub(crate) fn stride(&self) -> usize {
        if self.batch.is_some() { LANES } else { 1 }
    }

    /// Takes a step in each of the next `count` chains, at most a stride of them.
    pub(crate) fn step(&mut self, count: usize, simulator: &mut Simulator, ranking: &mut Ranking) {
        let first = if self.batch.is_some() { 0 } else { self.evaluations as usize % LANES };
        let rungs = first..first + count;
        for rung in rungs.clone() {
            self.proposals[rung].copy_from_slice(&self.chains[rung].plan);
        }
        self.mover.propose(&mut self.proposals[rungs.clone()]);
        for rung in rungs.clone() {
            let (chain, proposal) = (&self.chains[rung], &mut self.proposals[rung]);
            if chain.energy.is_infinite() {
                proposal.copy_from_slice(&chain.plan);
            } else if *proposal == chain.plan {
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
            let chain = &mut self.chains[rung];
            if accepts((energy / chain.energy - 1.0) / TEMPERATURES[rung], &mut self.mover.random) {
                std::mem::swap(&mut chain.plan, &mut self.proposals[rung]);
                chain.energy = energy;
            }
        }
        self.evaluations += count as u64;
        if rungs.end == LANES {
            self.steps += 1;
            if self.steps.is_multiple_of(STEPS_BETWEEN_TRADES) {
                self.trade();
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

    fn trade(&mut self) {
        for hot in (1..LANES).rev() {
            let cold = hot - 1;
            let gain = 1.0 / TEMPERATURES[cold] - 1.0 / TEMPERATURES[hot];
            let rise = (self.chains[hot].energy / self.chains[cold].energy - 1.0) * gain;
            if accepts(rise, &mut self.mover.random) {
                self.chains.swap(cold, hot);
            }
        }
    }
}

/// Metropolis's rule, for a rise in energy measured in temperatures.
fn accepts(rise: f64, random: &mut Generator) -> bool {
    rise <= 0.0 || (rise < 12.0 && random.random::<f64>() < (-rise).exp())
}
