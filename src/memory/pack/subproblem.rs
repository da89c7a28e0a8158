//! One component of a problem: its best plan so far, and the ways to look for a better one.

use std::sync::OnceLock;

use rand::Rng;

use super::bound::lower_bound;
use super::boxes::BoundingBoxes;
use super::budget::{Budget, Descent, luby};
use super::components::Component;
use super::conflicts::Conflicts;
use super::first_fit::first_fit;
use super::separating::separate;
use super::shapes::{MAX_BYTES, Shapes};
use super::skyline::Skyline;
use super::stacking::Stacking;
use super::sweep::sweep;

/// Dead ends in the shortest descent between restarts.
const RESTART_AFTER: u64 = 100;

pub(super) struct Subproblem {
    pub component: Component,
    /// Counted from the component's base, like `height`.
    pub offsets: Vec<i64>,
    pub height: i64,
    pub shapes: Shapes,
    rectangular: bool,
    windowed: bool,
    unit: i64,
    boxes: OnceLock<BoundingBoxes>,
    conflicts: OnceLock<Option<Conflicts>>,
}

#[derive(Clone, Copy)]
pub(super) enum Tactic {
    /// First fit, with each item at its hint if that is free.
    Hinted,
    /// First fit by size: "greedy by size" (Pisarchyk and Lee, 2020).
    LargestFirst,
    /// First fit by lifetime.
    LongestFirst,
    /// The skyline search with no capacity to respect.
    LowestFirst,
    /// Short descents, each with newly drawn heuristics.
    Restarts,
    /// One long descent, which may end in a proof.
    Prove,
    /// First fit, moving the topmost items earlier in the order.
    Reorder,
    /// The skyline search on enclosing rectangles, after which the true shapes drop.
    Enclose,
}

impl Subproblem {
    pub fn new(whole: &Shapes, component: Component) -> Self {
        let shapes = whole.subset(&component.items);
        let offsets = sweep(&shapes);
        Self {
            component,
            height: shapes.height(&offsets),
            offsets,
            rectangular: shapes.is_rectangular(),
            windowed: shapes.has_windows(),
            unit: shapes.unit(),
            shapes,
            boxes: OnceLock::new(),
            conflicts: OnceLock::new(),
        }
    }

    pub fn top(&self) -> i64 {
        self.component.base + self.height
    }

    pub fn lower_bound(&self) -> i64 {
        self.component.base + lower_bound(&self.shapes)
    }

    /// The lowest top that is left once no plan is known to reach `top`.
    pub fn next_top_above(&self, top: i64) -> i64 {
        self.component.base + ((top - self.component.base) / self.unit + 1) * self.unit
    }

    pub fn adopt(&mut self, offsets: Vec<i64>) {
        let height = self.shapes.height(&offsets);
        if height < self.height {
            (self.offsets, self.height) = (offsets, height);
        }
    }

    /// Looks for a plan that ends at or below `top`, for about `effort` descents.
    /// A greedy tactic may give a plan that is higher.
    pub fn attempt(
        &self,
        tactic: Tactic,
        top: i64,
        effort: u64,
        rng: &mut impl Rng,
        budget: &mut Budget,
    ) -> Descent {
        let capacity = self.next_top_above(top) - self.unit - self.component.base;
        let reach = |item: usize| self.shapes.reach(item).unwrap_or(0..0);
        let size = |item: usize| self.shapes.items[item].size;
        let patience = effort * self.shortest_descent();
        let greedy = |offsets: Option<Vec<i64>>| offsets.map_or(Descent::GaveUp, Descent::Packed);
        match tactic {
            Tactic::Hinted => {
                let order =
                    self.order_by(|item| (self.shapes.items[item].hint.is_none(), -size(item)));
                greedy(first_fit(&self.shapes, &order, true, budget))
            }
            Tactic::LargestFirst => {
                greedy(self.fit_by(|item| (-size(item), reach(item).start), budget))
            }
            Tactic::LongestFirst => greedy(self.fit_by(
                |item| (!reach(item).end.abs_diff(reach(item).start), -size(item)),
                budget,
            )),
            Tactic::LowestFirst => {
                let descent =
                    Skyline::new(&self.shapes, self.boxes(), MAX_BYTES).descend(patience, budget);
                greedy(self.settle(descent, budget))
            }
            Tactic::Restarts | Tactic::Reorder | Tactic::Enclose if self.rectangular => {
                self.restart_skyline(capacity, effort, rng, budget)
            }
            Tactic::Prove if self.rectangular => {
                let mut search = Skyline::new(&self.shapes, self.boxes(), capacity);
                search.randomize(rng);
                search.descend(10 * patience, budget)
            }
            Tactic::Enclose => {
                let descent =
                    self.restart_skyline(capacity.max(self.boxes().peak), effort, rng, budget);
                greedy(self.settle(descent, budget))
            }
            Tactic::Reorder => greedy(self.reorder(capacity, effort, rng, budget)),
            Tactic::Restarts | Tactic::Prove => {
                let Some(conflicts) = self.conflicts.get_or_init(|| Conflicts::new(&self.shapes))
                else {
                    return greedy(self.reorder(capacity, effort, rng, budget));
                };
                let mut search = Stacking::new(
                    &self.shapes,
                    conflicts,
                    self.boxes().features_by_item(),
                    capacity,
                );
                match tactic {
                    Tactic::Prove if self.windowed => {
                        separate(&self.shapes, conflicts, capacity, patience, budget)
                    }
                    Tactic::Prove => search.descend(patience, rng, budget),
                    _ => match self.restart(4 * effort, budget, |dead_ends, budget| {
                        search.descend(dead_ends, rng, budget)
                    }) {
                        Descent::Exhausted if self.windowed => Descent::GaveUp,
                        descent => descent,
                    },
                }
            }
        }
    }

    fn boxes(&self) -> &BoundingBoxes {
        self.boxes.get_or_init(|| BoundingBoxes::new(&self.shapes))
    }

    /// A large subproblem has more to lose by a restart.
    fn shortest_descent(&self) -> u64 {
        RESTART_AFTER + self.offsets.len() as u64 / 8
    }

    /// Where a plan's worth of evaluations, `effort` times over, would be spent.
    fn quota(&self, effort: u64, budget: &Budget) -> u64 {
        budget.spent + effort * (2000 + self.offsets.len() as u64 / 2)
    }

    fn restart(
        &self,
        effort: u64,
        budget: &mut Budget,
        mut descend: impl FnMut(u64, &mut Budget) -> Descent,
    ) -> Descent {
        let (quota, mut step) = (self.quota(effort, budget), 0);
        loop {
            step += 1;
            let descent = descend(luby(step) * self.shortest_descent(), budget);
            if !matches!(descent, Descent::GaveUp) || budget.spent >= quota || budget.is_gone() {
                return descent;
            }
        }
    }

    fn restart_skyline(
        &self,
        capacity: i64,
        effort: u64,
        rng: &mut impl Rng,
        budget: &mut Budget,
    ) -> Descent {
        let mut search = Skyline::new(&self.shapes, self.boxes(), capacity);
        self.restart(effort, budget, |dead_ends, budget| {
            search.randomize(rng);
            search.descend(dead_ends, budget)
        })
    }

    fn order_by<K: Ord>(&self, key: impl Fn(usize) -> K) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.offsets.len()).collect();
        order.sort_by_cached_key(|&item| key(item));
        order
    }

    fn fit_by<K: Ord>(&self, key: impl Fn(usize) -> K, budget: &mut Budget) -> Option<Vec<i64>> {
        first_fit(&self.shapes, &self.order_by(key), false, budget)
    }

    /// Lets the true shapes drop, after their enclosing rectangles were packed.
    fn settle(&self, descent: Descent, budget: &mut Budget) -> Option<Vec<i64>> {
        let Descent::Packed(offsets) = descent else { return None };
        let dropped =
            if self.rectangular { None } else { self.fit_by(|item| offsets[item], budget) };
        dropped.into_iter().chain([offsets]).min_by_key(|offsets| self.shapes.height(offsets))
    }

    /// Climbs downhill from the best plan: by the height, then by how much is above the capacity.
    fn reorder(
        &self,
        capacity: i64,
        effort: u64,
        rng: &mut impl Rng,
        budget: &mut Budget,
    ) -> Option<Vec<i64>> {
        let excess = |offsets: &[i64], item: usize| {
            (offsets[item] + self.shapes.items[item].size - capacity).max(0)
        };
        let cost = |offsets: &[i64]| {
            let above = (0..offsets.len()).map(|item| i128::from(excess(offsets, item)));
            (self.shapes.height(offsets), above.sum::<i128>())
        };
        let (quota, mut best) = (self.quota(effort, budget), self.offsets.clone());
        while budget.spent < quota && self.shapes.height(&best) > capacity {
            let (mut keys, share) = (best.clone(), rng.random::<f64>());
            for item in (0..best.len()).filter(|&item| excess(&best, item) > 0) {
                if rng.random_bool(share) {
                    keys[item] = rng.random_range(-1..=best[item]);
                }
            }
            let Some(offsets) = self.fit_by(|item| keys[item], budget) else { break };
            if cost(&offsets) <= cost(&best) {
                best = offsets;
            }
        }
        Some(best)
    }
}
