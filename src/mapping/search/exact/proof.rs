//! The passes over the tree. Each proves a narrower gap than the last, so stopping early leaves one.
//!
//! A pass drops every node that cannot beat the best by its tolerance, and the least bound that it
//! dropped holds for the whole tree. The passes grow geometrically, so the earlier ones cost little:
//! this is iterative deepening with controlled re-expansion (Sarkar and others, 1991).

use super::{SearchTree, Walk};
use crate::mapping::search::objective::{Candidate, Front, TIE};
use crate::mapping::spec::Objective;

/// Fixed, so that the search is the same on any number of threads.
const WALKS: usize = 16;
const FIRST_TOLERANCE: f64 = 0.6;
/// A pass should open this many times the nodes of the one before.
const GROWTH: f64 = 4.0;
/// After a pass with fewer nodes, a bold guess at the next tolerance risks little time.
const FEW_NODES: f64 = 200_000.0;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Unstarted,
    /// Ruling out whatever beats the best by the tolerance.
    Best,
    /// Ruling out whatever the Pareto front does not cover.
    Front,
    Ended,
}

#[derive(Clone, Copy)]
struct Pass {
    tolerance: f64,
    nodes: f64,
}

pub struct Proof<'a> {
    pub walks: Vec<Walk<'a>>,
    /// No mapping in the tree has a lower first objective.
    pub bound: Option<f64>,
    /// Whether everything has been seen or ruled out.
    pub is_complete: bool,
    objective: Objective,
    stage: Stage,
    previous: Pass,
    nodes_before: u64,
}

/// Supposes that the nodes grow exponentially as the tolerance falls.
fn next_tolerance(previous: Pass, last: Pass) -> f64 {
    let Pass { tolerance, nodes } = last;
    let growth = (nodes / previous.nodes).max(1.01);
    let step = (previous.tolerance - tolerance) * GROWTH.ln() / growth.ln();
    let may_finish = tolerance <= if nodes < FEW_NODES { 0.15 } else { 0.02 };
    if (may_finish && tolerance < 1.3 * step) || tolerance < 0.002 {
        return 0.0;
    }
    (tolerance - step).max(0.35 * tolerance).min(0.8 * tolerance)
}

impl<'a> Proof<'a> {
    /// Without a tree it has ended, and proves nothing. If the tree lacks some mappings, only the
    /// bound of its root holds.
    pub fn new(tree: Option<&'a SearchTree<'a>>, objective: Objective) -> Self {
        let root = tree.map(|tree| tree.bound_on(tree.space.model.compute_instances()));
        let tree = tree.filter(|tree| tree.space.is_enumerable());
        Self {
            walks: tree.iter().flat_map(|tree| (0..WALKS).map(|_| Walk::new(tree))).collect(),
            bound: root.map(|root| objective.of(&root)),
            is_complete: false,
            objective,
            stage: tree.map_or(Stage::Ended, |_| Stage::Unstarted),
            previous: Pass { tolerance: 1.0, nodes: 1.0 },
            nodes_before: 0,
        }
    }

    pub fn is_running(&self) -> bool {
        self.walks.iter().any(|walk| walk.backlog() > 0)
    }

    pub fn nodes(&self) -> u64 {
        self.walks.iter().map(|walk| walk.evaluations).sum()
    }

    /// The best in the first objective that any walk has.
    pub fn best(&self) -> Option<&Candidate> {
        let value = |each: &Candidate| self.objective.of(&each.figures);
        self.walks
            .iter()
            .filter_map(|walk| walk.best.as_ref())
            .min_by(|a, b| value(a).total_cmp(&value(b)))
    }

    /// Updates the bound, starts the next pass if one has ended, and spreads the work. Every walk
    /// has the same best. `front` is given if it must be proved too.
    pub fn advance(&mut self, front: Option<&mut Front>) {
        let best = self.walks.first().and_then(|walk| walk.best.as_ref());
        let best = best.map_or(f64::INFINITY, |best| self.objective.of(&best.figures));
        let unseen = self.walks.iter().map(Walk::bound).fold(f64::INFINITY, f64::min);
        if self.stage == Stage::Best {
            self.bound = Some(unseen.max(self.bound.unwrap_or(0.0)).min(best));
        }
        let is_settled = unseen > best * (1.0 + TIE) || unseen == f64::INFINITY;
        match (self.stage, front) {
            _ if self.is_running() => {}
            (Stage::Unstarted, _) => self.start(Stage::Best, FIRST_TOLERANCE),
            (Stage::Best, Some(front)) if is_settled && best.is_finite() => {
                front.is_thinned = false;
                self.walks.iter_mut().for_each(|walk| walk.front = Some(front.clone()));
                self.start(Stage::Front, 0.0);
            }
            (Stage::Best, _) if !is_settled && self.walks[0].tolerance > 0.0 => {
                let last = Pass {
                    tolerance: self.walks[0].tolerance.min(1.0 - unseen / best),
                    nodes: (self.nodes() - self.nodes_before).max(1) as f64,
                };
                let previous = std::mem::replace(&mut self.previous, last);
                self.start(
                    Stage::Best,
                    if best > 0.0 { next_tolerance(previous, last) } else { 0.0 },
                );
            }
            (Stage::Best, _) => (self.stage, self.is_complete) = (Stage::Ended, is_settled),
            (Stage::Front, Some(front)) => {
                self.stage = Stage::Ended;
                self.is_complete = unseen == f64::INFINITY && !front.is_thinned;
            }
            _ => {}
        }
        self.spread();
    }

    fn start(&mut self, stage: Stage, tolerance: f64) {
        (self.stage, self.nodes_before) = (stage, self.nodes());
        for walk in &mut self.walks {
            (walk.tolerance, walk.dropped) = (tolerance, f64::INFINITY);
        }
        self.walks[0].start_at_root();
    }

    fn spread(&mut self) {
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
}
