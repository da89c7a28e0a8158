//! The exact search: depth-first branch-and-bound. docs/internals.md derives its bounds.
//!
//! A node is a mapping that is decided up to some point, and its bound is a cost that no way to
//! finish it beats. The decisions come in this order:
//!
//! | decision | gives | in |
//! | --- | --- | --- |
//! | each level's spatial factors | an `Unrolling` for each level | `unrolling.rs` |
//! | the levels that keep each tensor | a `Setting`, with the `Route`s that words take and their prices | `bypass.rs`, `setting.rs` |
//! | the temporal loops, one at a time from the inside out | a `PartialMapping`, with a `Flow` of words on each route | `partial.rs`, `flow.rs` |
//!
//! `cost_to_go` bounds the levels that the loops have not reached. `walk.rs` branches and prunes,
//! and `proof.rs` schedules the walks. Orders that differ only by a swap that changes no count are
//! visited once.

mod bypass;
mod cost_to_go;
mod flow;
mod partial;
mod proof;
mod setting;
mod unrolling;
mod walk;

pub use proof::Proof;
pub use walk::Walk;

use std::sync::atomic::AtomicU64;

use super::objective::Figures;
use super::obstacle;
use super::space::Space;
use crate::mapping::model::footprint::Extents;
use crate::mapping::model::sparse::LeastWork;
use crate::mapping::spec::Objective;
use crate::mapping::spec::row::Kind;
use crate::mapping::spec::workload::MAX_DIMENSIONS;
use cost_to_go::CostToGo;

/// What all the walks of one search share.
pub struct SearchTree<'a> {
    space: &'a Space,
    objectives: &'a [Objective],
    /// Whether a finished mapping is scored by its bound alone, which leaves out what sparsity and
    /// networks add. The best such score is then a lower bound on the true best.
    is_relaxed: bool,
    /// The least energy of any mapping, and the least computes that take a cycle.
    least_work: LeastWork,
    /// The least cycles that the bandwidth allows any mapping.
    least_cycles: f64,
    cost_to_go: CostToGo,
    /// For each level and dimension: the dimensions that the permutation puts after it, and level with it.
    followers: Vec<[(u32, u32); MAX_DIMENSIONS]>,
    /// For each level and dimension: the extents of a tile that the constraints can complete.
    extents: Vec<Vec<Vec<u64>>>,
    /// Whether the bounds need each level's reads and writes.
    is_throttled: bool,
    /// Hands out the id of each unrolling.
    ids: AtomicU64,
}

impl<'a> SearchTree<'a> {
    pub fn new(space: &'a Space, objectives: &'a [Objective]) -> Self {
        let (levels, dimensions) = (0..space.layout.levels, 0..space.layout.dimensions);
        let followers = |level: usize| {
            let rank = |dimension| space.rules.loops(level, Kind::Temporal).rank(dimension);
            let those = |dimension: usize, order| {
                dimensions
                    .clone()
                    .filter(|&other| rank(other).cmp(&rank(dimension)) == order)
                    .fold(0, |set, other| set | 1 << other)
            };
            std::array::from_fn(|dimension| {
                (
                    those(dimension, std::cmp::Ordering::Greater),
                    those(dimension, std::cmp::Ordering::Equal),
                )
            })
        };
        let products: Vec<_> =
            dimensions.clone().map(|dimension| obstacle::products(space, dimension)).collect();
        let (is_relaxed, work) = (!space.is_exact(), space.least_work(&[], 0));
        Self {
            space,
            objectives: if is_relaxed { &objectives[..1] } else { objectives },
            is_relaxed,
            least_work: LeastWork { energy: work.energy + space.least_energy(u32::MAX), ..work },
            least_cycles: space.least_cycles(),
            cost_to_go: CostToGo::new(space),
            followers: levels.clone().map(followers).collect(),
            extents: levels
                .map(|level| {
                    products
                        .iter()
                        .map(|products| products[2 * level + 1].iter().copied().collect())
                        .collect()
                })
                .collect(),
            is_throttled: objectives.contains(&Objective::LastLevelAccesses)
                || space.model.levels.iter().any(|level| level.bandwidth != [f64::INFINITY; 3]),
            ids: AtomicU64::new(0),
        }
    }

    /// Whether the constraints leave some way from this tile of a level to the whole workload.
    fn can_complete(&self, level: usize, extents: &Extents) -> bool {
        self.extents[level]
            .iter()
            .zip(extents)
            .all(|(allowed, extent)| allowed.binary_search(extent).is_ok())
    }

    /// Figures that no mapping on at most so many compute units beats.
    fn bound_on(&self, most_units: u64) -> Figures {
        self.figures(self.least_work.energy, self.least_work.busy.div_ceil(most_units) as f64, 0.0)
    }

    fn figures(&self, energy: f64, busy_cycles: f64, area: f64) -> Figures {
        let model = &self.space.model;
        let cycles = busy_cycles.max(self.least_cycles) + model.network_latency as f64;
        Figures {
            energy,
            cycles,
            idleness: (cycles * model.compute_instances() as f64 / model.computes as f64).max(1.0),
            area,
            accesses: 0.0,
        }
    }
}
