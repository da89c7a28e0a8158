//! Runs the islands and the walks in rounds. Streams meet only between rounds, so a search repeats
//! exactly whatever the threads.

use super::exact::{Proof, SearchTree, Walk};
use super::genetic::Island;
use super::objective::{Candidate, Front, TIE, improves};
use super::obstacle::Rejections;
use super::space::Space;
use super::variation::Variation;
use crate::Progress;
use crate::base::monitor::{Monitor, Stop, generator};
use crate::mapping::spec::Objective;

const ISLANDS: u64 = 8;
/// The evaluations of one stream in a round, once the rounds have grown.
const ISLAND_SHARE: u64 = 1500;
const WALK_SHARE: u64 = 2000;
/// A relaxed search cannot tell which mapping is best, so it leaves most of the work to the islands.
const RELAXED_WALK_SHARE: u64 = 250;
/// The walks' share starts here and doubles, so that the best is handed round often while it still
/// improves fast, and a small space is proved at once.
const FIRST_SHARE: u64 = 50;
/// An island needs about this many evaluations to fill its population with valid mappings.
const LEAST_ISLAND_SHARE: u64 = 400;
/// Beside a proof, half of the islands breed until this many rounds, plus as many as led to their
/// last gain, have brought no other. Then one goes on, and the walks have the rest of the time.
const PATIENT_ROUNDS: u64 = 8;
/// The rounds that the islands get to settle ties, when the objectives say nothing of energy.
const POLISHING_ROUNDS: u64 = 8;

pub struct Plan<'a> {
    pub objectives: &'a [Objective],
    pub genetic: bool,
    pub exact: bool,
    pub pareto: bool,
    pub imperfect: bool,
}

#[derive(Default)]
pub struct Outcome {
    pub best: Option<Candidate>,
    pub front: Front,
    /// No mapping with perfect factors has a lower first objective.
    pub bound: Option<f64>,
    /// Whether the exact search has seen or ruled out everything.
    pub is_proved: bool,
    pub evaluations: u64,
    pub rejections: Rejections,
}

enum Stream<'s, 'a> {
    Island(&'s mut Island<'a>),
    Walk(&'s mut Walk<'a>),
}

impl Outcome {
    fn progress(&self, objective: Objective) -> Progress {
        let best = self.best.as_ref().map(|best| objective.shown(objective.of(&best.figures)));
        Progress {
            evaluations: self.evaluations,
            best,
            bound: self.bound.map(|bound| objective.shown(bound)),
            ..Progress::default()
        }
    }

    /// Takes a stream's best if it is better, and says whether it was.
    fn consider(&mut self, objectives: &[Objective], candidate: &Option<Candidate>) -> bool {
        let is_better = candidate
            .as_ref()
            .is_some_and(|new| improves(objectives, &new.figures, self.best.as_ref()));
        if is_better {
            self.best.clone_from(candidate);
        }
        is_better
    }

    fn take_from(&mut self, objectives: &[Objective], walk: &Walk) {
        self.consider(objectives, &walk.best);
        if let Some(front) = &walk.front {
            self.front.merge(objectives, front);
            self.front.is_thinned |= front.is_thinned;
        }
    }

    /// A bound on the first objective says nothing of how later ones settle its ties.
    fn meets_bound(&self, objectives: &[Objective]) -> bool {
        let ([objective], Some(best), Some(bound)) = (objectives, &self.best, self.bound) else {
            return false;
        };
        objective.of(&best.figures) <= bound * (1.0 + TIE)
    }
}

/// The best mapping of a relaxed search, as the cost model scores it. It is often a good one.
fn true_cost(space: &Space, relaxed: &Candidate) -> Option<Candidate> {
    let mut row = relaxed.row.clone();
    space.place_unit_loops(&mut row);
    let figures = space.evaluate(&row, &mut space.model.scratch()).ok()?;
    Some(Candidate { row, figures })
}

pub fn run(space: &Space, plan: &Plan, seed: Option<Candidate>, monitor: &Monitor) -> Outcome {
    let objectives = plan.objectives;
    let (variation, tree) = (
        Variation::new(space, plan.imperfect),
        plan.exact.then(|| SearchTree::new(space, objectives)),
    );
    let island = |index| {
        Island::new(
            space,
            &variation,
            objectives,
            plan.pareto,
            generator(monitor.control.seed, index),
        )
    };
    let mut islands: Vec<Island> = (0..ISLANDS * u64::from(plan.genetic)).map(island).collect();
    let mut proof = Proof::new(tree.as_ref(), objectives[0]);
    let mut outcome = Outcome { best: seed, ..Outcome::default() };
    let weighs_energy =
        objectives.iter().any(|each| matches!(each, Objective::Edp | Objective::Energy));
    let is_exact = space.is_exact();
    let walk_share = if is_exact { WALK_SHARE } else { RELAXED_WALK_SHARE };
    let mut last_gain = 0;
    for round in 0_u64.. {
        let is_proving = proof.is_running();
        let is_fruitful = round < 2 * last_gain + PATIENT_ROUNDS;
        let active = if !is_proving || plan.pareto || plan.imperfect || !is_exact {
            ISLANDS
        } else if is_fruitful {
            ISLANDS / 2
        } else {
            1
        };
        let growth = |share: u64| share.min(FIRST_SHARE << round.min(8));
        let mut left =
            monitor.control.evaluations.map_or(u64::MAX, |limit| limit - outcome.evaluations);
        let mut streams = Vec::new();
        let breeding = islands
            .iter_mut()
            .take(active as usize)
            .map(|island| (Stream::Island(island), growth(ISLAND_SHARE).max(LEAST_ISLAND_SHARE)));
        let walking = proof
            .walks
            .iter_mut()
            .filter(|walk| walk.backlog() > 0)
            .map(|walk| (Stream::Walk(walk), growth(walk_share)));
        for (stream, share) in breeding.chain(walking) {
            streams.push((stream, share.min(left)));
            left -= share.min(left);
        }
        let work = |(stream, budget): &mut (Stream, u64), stop: &Stop| match stream {
            Stream::Island(island) => island.run(*budget, stop),
            Stream::Walk(walk) => walk.run(*budget, stop),
        };
        let so_far = outcome.progress(objectives[0]);
        monitor.run(&mut streams, work, || so_far);

        for island in &islands {
            last_gain = if outcome.consider(objectives, &island.best) { round } else { last_gain };
            outcome.front.merge(objectives, &island.front);
        }
        let walks_best = if is_exact {
            proof.walks.iter().for_each(|walk| outcome.take_from(objectives, walk));
            outcome.best.clone()
        } else {
            let relaxed = proof.best();
            outcome.consider(objectives, &relaxed.and_then(|each| true_cost(space, each)));
            relaxed.cloned()
        };
        if let Some(best) = outcome.best.as_ref().filter(|_| plan.pareto) {
            outcome.front.offer(objectives, &best.row, best.figures);
        }
        for island in &mut islands {
            (island.best, island.front) = (outcome.best.clone(), outcome.front.clone());
        }
        for walk in &mut proof.walks {
            walk.best.clone_from(&walks_best);
            walk.front.iter_mut().for_each(|front| front.clone_from(&outcome.front));
        }
        proof.advance((plan.pareto && is_exact).then_some(&mut outcome.front));
        outcome.bound = proof.bound;
        outcome.is_proved =
            if is_exact { proof.is_complete } else { outcome.meets_bound(objectives) };
        outcome.evaluations =
            proof.nodes() + islands.iter().map(|island| island.evaluations).sum::<u64>();

        let has_ties = !weighs_energy && outcome.best.is_some() && round < POLISHING_ROUNDS;
        let has_ended = (outcome.is_proved && !plan.imperfect && !has_ties)
            || (islands.is_empty() && !proof.is_running());
        if has_ended || !monitor.proceed(outcome.progress(objectives[0])) {
            break;
        }
    }
    islands.iter().for_each(|island| outcome.rejections.merge(&island.rejections));
    proof
        .walks
        .iter()
        .filter(|_| is_exact)
        .for_each(|walk| outcome.rejections.merge(&walk.rejections));
    outcome
}
