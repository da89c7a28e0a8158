//! Runs the islands and the walks in rounds. Streams meet only between rounds, so a search repeats
//! exactly whatever the threads.

use super::exact::{Tree, Walk};
use super::genetic::Island;
use super::objective::{Candidate, Front, Objective, improves};
use super::obstacle::Rejections;
use super::space::Space;
use super::variation::Variation;
use crate::Progress;
use crate::watch::{Stop, Watch, generator};

const ISLANDS: u64 = 8;
const WALKS: usize = 16;
/// The evaluations of one stream in a round, once the rounds have grown.
const ISLAND_SHARE: u64 = 1500;
const WALK_SHARE: u64 = 2000;
/// The exact search first proves gaps that it can reach quickly, so that stopping early leaves one.
const TOLERANCES: [f64; 7] = [0.6, 0.35, 0.15, 0.05, 0.019, 0.004, 0.0];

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
}

/// The walks, and the pass that they are on.
struct Proof<'a> {
    walks: Vec<Walk<'a>>,
    tolerances: std::slice::Iter<'static, f64>,
}

impl Proof<'_> {
    /// Updates the bound, starts the next pass if one has ended, and spreads the work.
    fn advance(&mut self, outcome: &mut Outcome, objective: Objective) {
        let Some(first) = self.walks.first() else { return };
        let best = outcome.best.as_ref().map_or(f64::INFINITY, |best| objective.of(&best.figures));
        let is_started = self.tolerances.len() < TOLERANCES.len();
        let (was_exact, unseen) = (
            first.tolerance == 0.0,
            self.walks.iter().map(Walk::bound).fold(f64::INFINITY, f64::min),
        );
        if is_started {
            outcome.bound = Some(unseen.max(outcome.bound.unwrap_or(0.0)).min(best));
        }
        if self.walks.iter().all(|walk| walk.backlog() == 0) {
            outcome.is_proved = is_started && (unseen > best || unseen == f64::INFINITY);
            if outcome.is_proved || (is_started && was_exact) {
                return self
                    .walks
                    .iter()
                    .for_each(|walk| outcome.rejections.merge(&walk.rejections));
            }
            let gap = outcome.bound.map_or(1.0, |bound| 1.0 - bound / best);
            let tolerance =
                self.tolerances.find(|&&tolerance| tolerance < gap * 0.8).copied().unwrap_or(0.0);
            self.walks
                .iter_mut()
                .for_each(|walk| (walk.tolerance, walk.dropped) = (tolerance, f64::INFINITY));
            self.walks[0].start_at_root();
        }
        while let Some(idle) = self.walks.iter().position(|walk| walk.backlog() == 0) {
            let busiest = (0..WALKS)
                .max_by_key(|&index| self.walks[index].backlog())
                .filter(|&index| self.walks[index].backlog() > 1);
            let Some(Ok([busy, idle])) =
                busiest.map(|busiest| self.walks.get_disjoint_mut([busiest, idle]))
            else {
                break;
            };
            busy.share_with(idle);
        }
    }

    fn is_running(&self) -> bool {
        self.walks.iter().any(|walk| walk.backlog() > 0)
    }
}

pub fn run(space: &Space, plan: &Plan, seed: Option<Candidate>, watch: &Watch) -> Outcome {
    let objectives = plan.objectives;
    let (variation, tree) =
        (Variation::new(space, plan.imperfect), plan.exact.then(|| Tree::new(space, objectives)));
    let island = |index| {
        Island::new(
            space,
            &variation,
            objectives,
            plan.pareto,
            generator(watch.control.seed, index),
        )
    };
    let mut islands: Vec<Island> = (0..ISLANDS * u64::from(plan.genetic)).map(island).collect();
    let walks = tree.iter().flat_map(|tree| (0..WALKS).map(|_| Walk::new(tree))).collect();
    let mut proof = Proof { walks, tolerances: TOLERANCES.iter() };
    let mut outcome = Outcome { best: seed, ..Outcome::default() };
    // A proof ends the search, unless the islands see mappings that it does not cover.
    let outlasts_proof = plan.pareto || plan.imperfect;
    let mut last_gain = 0;
    for round in 0_u64.. {
        let is_proving = proof.is_running();
        let is_fruitful = round < 2 * last_gain + 8;
        let active = if !is_proving || outlasts_proof {
            ISLANDS
        } else if is_fruitful {
            ISLANDS / 2
        } else {
            1
        };
        let growth = |share: u64| share.min(50 << round.min(8));
        let mut left =
            watch.control.evaluations.map_or(u64::MAX, |limit| limit - outcome.evaluations);
        let mut streams = Vec::new();
        let breeding = islands
            .iter_mut()
            .take(active as usize)
            .map(|island| (Stream::Island(island), growth(ISLAND_SHARE).max(400)));
        let walking = proof
            .walks
            .iter_mut()
            .filter(|walk| walk.backlog() > 0)
            .map(|walk| (Stream::Walk(walk), growth(WALK_SHARE)));
        for (stream, share) in breeding.chain(walking) {
            streams.push((stream, share.min(left)));
            left -= share.min(left);
        }
        let work = |(stream, budget): &mut (Stream, u64), stop: &Stop| match stream {
            Stream::Island(island) => island.run(*budget, stop),
            Stream::Walk(walk) => walk.run(*budget, stop),
        };
        let so_far = outcome.progress(objectives[0]);
        watch.run(&mut streams, work, || so_far);

        for island in &mut islands {
            last_gain = if outcome.consider(objectives, &island.best) { round } else { last_gain };
            island
                .front
                .0
                .iter()
                .for_each(|point| outcome.front.offer(objectives, &point.row, point.figures));
        }
        proof.walks.iter().for_each(|walk| _ = outcome.consider(objectives, &walk.best));
        if let Some(best) = outcome.best.as_ref().filter(|_| plan.pareto) {
            outcome.front.offer(objectives, &best.row, best.figures);
        }
        islands.iter_mut().for_each(|island| {
            (island.best, island.front) = (outcome.best.clone(), outcome.front.clone())
        });
        proof.walks.iter_mut().for_each(|walk| walk.best.clone_from(&outcome.best));
        outcome.evaluations = islands
            .iter()
            .map(|island| island.evaluations)
            .chain(proof.walks.iter().map(|walk| walk.evaluations))
            .sum();
        if is_proving || round == 0 {
            proof.advance(&mut outcome, objectives[0]);
        }
        let has_ended =
            (outcome.is_proved && !(outlasts_proof && outcome.best.is_some()) && !plan.imperfect)
                || (islands.is_empty() && !proof.is_running());
        if has_ended || !watch.proceed(outcome.progress(objectives[0])) {
            break;
        }
    }
    islands.iter().for_each(|island| outcome.rejections.merge(&island.rejections));
    outcome
}
