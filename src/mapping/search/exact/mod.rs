//! The exact search: depth-first branch-and-bound.
//!
//! It chooses the spatial factors, then the levels that keep each tensor, then the temporal loops
//! one at a time from the inside out. Orders that differ only by a swap that changes no count are
//! visited once.

mod flow;
mod grid;
mod outer;
mod partial;
mod proof;
mod setting;
mod walk;

pub use proof::Proof;
pub use walk::Walk;

use std::sync::atomic::AtomicU64;

use super::objective::Figures;
use super::obstacle;
use super::space::Space;
use crate::mapping::model::footprint::Extents;
use crate::mapping::spec::Objective;
use crate::mapping::spec::row::Kind;
use crate::mapping::spec::workload::MAX_DIMENSIONS;
use outer::Outer;

/// What all the walks of one search share.
pub struct Tree<'a> {
    space: &'a Space,
    objectives: &'a [Objective],
    outer: Outer,
    /// For each level and dimension: the dimensions that the permutation puts after it, and level with it.
    followers: Vec<[(u32, u32); MAX_DIMENSIONS]>,
    /// For each level and dimension: the extents of a tile that the constraints can complete.
    extents: Vec<Vec<Vec<u64>>>,
    /// Whether the bounds need each level's reads and writes.
    is_throttled: bool,
    ids: AtomicU64,
}

impl<'a> Tree<'a> {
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
        Self {
            space,
            objectives,
            outer: Outer::new(space),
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

    fn figures(&self, energy: f64, busy_cycles: f64, area: f64) -> Figures {
        let model = &self.space.model;
        let cycles = busy_cycles + model.network_latency as f64;
        Figures {
            energy: energy.max(0.0),
            cycles,
            idleness: cycles * model.compute_instances() as f64 / model.computes as f64,
            area,
            accesses: 0.0,
        }
    }
}
