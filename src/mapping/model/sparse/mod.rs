//! Sparse designs, with Sparseloop's numbers: what compression, gating and skipping leave of a
//! mapping's dense counts, and what that costs. The model is that of Wu and others, "Sparseloop" (2022).

mod accesses;
mod banded;
mod computes;
mod conditions;
mod cost;
mod fibers;
mod hypergeometric;
mod metadata;
mod occupancy;
mod real_data;
mod relaxation;
mod report;
mod rounding;
mod spatial;
mod steps;
mod storage;

pub use relaxation::{LeastWork, Survival};

use std::sync::Arc;

use super::footprint::Extents;
use super::nest::Nest;
use crate::mapping::spec::Problem;
use crate::mapping::spec::names::has;
use crate::mapping::spec::sparse::{Action, Format, SpatialSkip};
use accesses::{ActionBreakdown, Elimination};
use cost::SparseLevel;
use occupancy::{Case, Occupancy, Tile};
use real_data::RealPair;

/// Why a mapping does not suit a tensor's formats, gating or skipping at a level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FormatFault {
    /// The child's tile and the level's own loops need more ranks than there are.
    TooFewRanks {
        inherited: u16,
        own: u16,
        available: u16,
    },
    /// The child's ranks are not the level's innermost ones.
    Mismatch {
        child: u16,
    },
    NoDecompression {
        child: u16,
    },
    NoCompression {
        child: u16,
    },
    CompressedBelow {
        child: u16,
    },
    /// Neither the level that gates or skips nor one above keeps the tensor.
    NoSource,
}

/// The sparse side of a [`Model`](super::Model).
#[derive(Clone, Debug)]
pub struct SparseModel {
    tensors: Vec<Occupancy>,
    operands: [usize; 2],
    /// Set if both operands have real data.
    real_pair: Option<Arc<RealPair>>,
    levels: Vec<SparseLevel>,
    /// By cell.
    formats: Vec<Option<Format>>,
    /// Gating first, so that skipping must do strictly better to replace it.
    actions: Vec<Action>,
    spatial: Vec<SpatialSkip>,
    gates_computes: bool,
    skips_computes: bool,
    idle_compute_energy: [f64; 2],
}

/// One kept tensor at one level.
#[derive(Clone, Debug, Default)]
struct Cell {
    tile: Tile,
    /// The next level inwards that keeps the tensor.
    child: Option<usize>,
    stored_ranks: Vec<metadata::RankMetadata>,
    /// The metadata of the fullest tile.
    metadata_bits: u64,
    /// The share of the tiles that are sent here, and their mean nonzeros.
    presence: f64,
    nonzeros: f64,
    /// The blocks that a tile takes, over those that its nonzeros would fill.
    padding: f64,
    elimination: Option<Elimination>,
    /// Set whether the tensor is kept or not.
    thinning: spatial::Thinning,
    words: ActionBreakdown,
    /// In bits.
    metadata: ActionBreakdown,
    metadata_energy: f64,
}

/// Working space for one sparse evaluation, which holds its details afterwards.
#[derive(Clone, Debug, Default)]
pub struct SparseScratch {
    steps: steps::Steps,
    tree: fibers::FiberTree,
    cases: Vec<Case>,
    cells: Vec<Cell>,
    pub computes: computes::Computes,
}

/// The levels that keep a tensor, innermost first.
#[inline]
fn keepers(nest: &Nest, tensor: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..nest.tiers.len()).filter(move |&level| has(nest.tiers[level].keep, tensor))
}

impl SparseModel {
    /// `None` for a design with no sparse optimizations.
    pub fn new(problem: &Problem, sizes: &Extents) -> Option<Box<Self>> {
        let Problem { architecture, workload, optimizations, .. } = problem;
        let operands = workload.operands().filter(|_| !optimizations.is_empty())?;
        let cells = (0..architecture.levels.len())
            .flat_map(|level| (0..workload.tensors.len()).map(move |tensor| (level, tensor)));
        let mut actions = optimizations.actions.clone();
        actions.sort_by_key(|action| action.skips);
        let tensors: Vec<_> =
            workload.tensors.iter().map(|tensor| Occupancy::new(tensor, sizes)).collect();
        let [first, second] = operands.map(|tensor| tensors[tensor].real_data().cloned());
        Some(Box::new(Self {
            tensors,
            real_pair: first.zip(second).map(|pair| Arc::new(RealPair::new(pair.into()))),
            operands,
            levels: architecture.levels.iter().map(SparseLevel::new).collect(),
            formats: cells.map(|cell| optimizations.formats.get(&cell).cloned()).collect(),
            actions,
            spatial: optimizations.spatial.clone(),
            gates_computes: optimizations.gates_computes,
            skips_computes: optimizations.skips_computes,
            idle_compute_energy: cost::idle_compute_energies(&architecture.compute),
        }))
    }

    /// The share of the computes whose operands are both nonzero, if real data gives it.
    fn effectual_share(&self) -> Option<f64> {
        self.real_pair.as_ref().map(|pair| pair.both_filled([Tile::WORD; 2]))
    }

    pub fn scratch(&self) -> SparseScratch {
        SparseScratch { cells: vec![Cell::default(); self.formats.len()], ..Default::default() }
    }
}
