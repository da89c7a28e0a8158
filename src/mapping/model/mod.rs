//! The cost model: from a row to counts, cycles and energy, with no allocation and no names.
//!
//! It gives in closed form the counts of Timeloop (Parashar and others, 2019), which walks the nest.

pub mod array;
mod cost;
mod edges;
mod evaluation;
mod evaluator;
pub mod footprint;
pub mod ideal;
mod loop_nest;
pub mod nest;
mod network;
mod residence;
pub mod sparse;
mod traffic;
mod transfer;

pub use cost::{LevelModel, Score, finish};
pub use evaluation::{
    Cost, EnergySource, Evaluation, Ideal, Invalid, LevelCost, TensorCost, Violation,
};
pub use evaluator::Evaluator;
pub use traffic::Accesses;

use crate::mapping::spec::Problem;
use crate::mapping::spec::loops::Uncovered;
use crate::mapping::spec::names::members;
use crate::mapping::spec::row::{Layout, Reuse};
use crate::mapping::spec::{Architecture, Workload};
use footprint::{Extents, Footprint};
use nest::{Nest, POINT};
use sparse::{FormatFault, SparseModel, SparseScratch};

/// Why a row is not a valid mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Malformed { level: usize },
    Factors { dimension: usize, product: u64 },
    BypassedEverywhere { tensor: usize },
    Fanout { level: usize, axis: usize, needed: u64, available: u64 },
    Capacity { level: usize, needed: u64 },
    Underused { level: usize, used: u64 },
    Format { level: usize, tensor: usize, cause: FormatFault },
    Metadata { level: usize, needed: u64 },
    Overflow,
}

/// An architecture and a workload, as flat figures.
#[derive(Clone, Debug)]
pub struct Model {
    pub layout: Layout,
    pub sizes: Extents,
    pub computes: u64,
    most_iterations: u64,
    pub tensors: Vec<Footprint>,
    pub levels: Vec<LevelModel>,
    pub reuse: Vec<Reuse>,
    pub compute_mesh: [u64; 2],
    pub compute_energy: f64,
    pub network_latency: u64,
    /// Whether an output's first zeros come from the parent, as in the Timeloop that had position skipping.
    pub fills_fresh_outputs: bool,
    pub networks: Option<network::Networks>,
    pub sparse: Option<Box<SparseModel>>,
}

/// Working space for one evaluation, which holds its details afterwards.
///
/// Lists by level and tensor are indexed by [`Model::cell`], and are set only for kept tensors.
#[derive(Clone, Debug)]
pub struct Scratch {
    pub nest: Nest,
    grid: array::Grid,
    /// The words of a tile, as if no factor were imperfect.
    tiles: Vec<u64>,
    transfers: Vec<transfer::Transfer>,
    exchanges: Vec<traffic::Exchange>,
    /// The words that a tile takes in its buffer.
    pub occupied: Vec<u64>,
    /// In a sparse design, the algorithmic ones.
    pub accesses: Vec<Accesses>,
    /// The accesses of all instances together, set only for a padded nest.
    totals: Vec<Accesses>,
    pub energies: Vec<f64>,
    pub leakage: Vec<f64>,
    /// The energy of each level's networks.
    pub network_energies: Vec<f64>,
    pub cycles: Vec<u64>,
    pub compute_cycles: u64,
    pub compute_energy: f64,
    pub sparse: SparseScratch,
}

impl From<Uncovered> for Fault {
    fn from(Uncovered { dimension, product }: Uncovered) -> Self {
        Self::Factors { dimension, product }
    }
}

impl Problem {
    pub(crate) fn model(&self, reuse: Vec<Reuse>) -> Model {
        let mut model = Model::new(&self.architecture, &self.workload, reuse);
        model.fills_fresh_outputs = self.optimizations.skips_positions();
        model.networks = network::Networks::new(self);
        model.sparse = SparseModel::new(self, &model.sizes);
        model
    }
}

impl Model {
    /// Both parts have been checked against each other.
    pub fn new(architecture: &Architecture, workload: &Workload, reuse: Vec<Reuse>) -> Self {
        let mut sizes = POINT;
        sizes[..workload.sizes.len()].copy_from_slice(&workload.sizes);
        let levels = architecture.levels.len();
        Self {
            layout: Layout { levels, dimensions: workload.sizes.len() },
            sizes,
            computes: workload.computes(),
            most_iterations: workload.most_iterations(),
            tensors: workload
                .tensors
                .iter()
                .map(|tensor| Footprint::new(tensor, &workload.sizes))
                .collect(),
            levels: (0..levels)
                .map(|level| LevelModel::new(architecture, workload, level))
                .collect(),
            reuse,
            compute_mesh: [architecture.compute.mesh_x, architecture.compute.mesh_y],
            compute_energy: architecture.compute.energy(),
            network_latency: architecture
                .levels
                .iter()
                .fold(0, |sum, level| level.network_latency.saturating_add(sum)),
            fills_fresh_outputs: false,
            networks: None,
            sparse: None,
        }
    }

    pub fn scratch(&self) -> Scratch {
        let (levels, cells) = (self.levels.len(), self.levels.len() * self.tensors.len());
        Scratch {
            nest: Nest::new(self),
            grid: Default::default(),
            tiles: vec![0; cells],
            transfers: vec![Default::default(); levels],
            exchanges: vec![Default::default(); levels],
            occupied: vec![0; cells],
            accesses: vec![Default::default(); cells],
            totals: vec![Default::default(); cells],
            energies: vec![0.0; cells],
            leakage: vec![0.0; levels],
            network_energies: vec![0.0; levels],
            cycles: vec![0; levels],
            compute_cycles: 0,
            compute_energy: 0.0,
            sparse: self.sparse.as_ref().map(|sparse| sparse.scratch()).unwrap_or_default(),
        }
    }

    #[inline]
    pub fn cell(&self, level: usize, tensor: usize) -> usize {
        level * self.tensors.len() + tensor
    }

    pub fn is_dense(&self) -> bool {
        self.sparse.is_none()
    }

    pub fn compute_instances(&self) -> u64 {
        self.compute_mesh[0] * self.compute_mesh[1]
    }

    /// Scores a row of `layout.row_len()` numbers.
    pub fn evaluate(&self, row: &[u32], scratch: &mut Scratch) -> Result<Score, Fault> {
        scratch.nest.read(self, row)?;
        let kept = scratch.nest.tiers.iter().fold(0, |kept, tier| kept | tier.keep);
        if (kept.trailing_ones() as usize) < self.tensors.len() {
            return Err(Fault::BypassedEverywhere { tensor: kept.trailing_ones() as usize });
        }
        self.check_fanout(&scratch.nest)?;
        self.measure_tiles(scratch);
        if let Some(sparse) = &self.sparse {
            sparse.measure(self, row, scratch)?;
        }
        residence::measure(self, scratch);
        self.check_capacity(scratch)?;
        if self.networks.is_some() {
            scratch.network_energies.fill(0.0);
        }
        for tensor in 0..self.tensors.len() {
            traffic::count(self, scratch, tensor);
        }
        match &self.sparse {
            None => cost::score(self, scratch),
            Some(sparse) => sparse.score(self, scratch),
        }
    }

    fn check_fanout(&self, nest: &Nest) -> Result<(), Fault> {
        for (level, (tier, hardware)) in nest.tiers.iter().zip(&self.levels).enumerate().rev() {
            let fanout = match &self.sparse {
                Some(sparse) if sparse.skips_at(level) && hardware.fanout != [1, 1] => {
                    sparse.fanout(self, nest, level)
                }
                _ => tier.fanout,
            };
            for (axis, (needed, available)) in fanout.into_iter().zip(hardware.fanout).enumerate() {
                if needed > available {
                    return Err(Fault::Fanout { level, axis, needed, available });
                }
            }
        }
        Ok(())
    }

    fn measure_tiles(&self, scratch: &mut Scratch) {
        for (level, tier) in scratch.nest.tiers.iter().enumerate() {
            for tensor in members(tier.keep) {
                let words = self.tensors[tensor].words(&tier.extents);
                scratch.tiles[self.cell(level, tensor)] = words;
                scratch.occupied[self.cell(level, tensor)] = match scratch.nest.padded {
                    0 => words,
                    _ => self.tensors[tensor].words(&self.clipped(&tier.extents)),
                };
            }
        }
    }

    /// The part of a box at the origin that lies inside the workload.
    pub fn clipped(&self, extents: &Extents) -> Extents {
        std::array::from_fn(|dimension| extents[dimension].min(self.sizes[dimension]))
    }

    fn check_capacity(&self, scratch: &Scratch) -> Result<(), Fault> {
        for (level, (tier, hardware)) in scratch.nest.tiers.iter().zip(&self.levels).enumerate() {
            let words = members(tier.keep).fold(0, |sum, tensor| {
                scratch.occupied[self.cell(level, tensor)].saturating_add(sum)
            });
            if words > hardware.capacity {
                return Err(Fault::Capacity { level, needed: words });
            }
            if words < hardware.least_use {
                return Err(Fault::Underused { level, used: words });
            }
        }
        Ok(())
    }
}

impl Scratch {
    /// The reads, fills and updates of all instances that a sparse design does not leave out.
    pub fn actual_total(&self, model: &Model, level: usize, tensor: usize) -> f64 {
        let Accesses { reads, fills, updates } = self.total(model, level, tensor);
        let actual = self.sparse.actual(model.cell(level, tensor));
        let instances = self.nest.tiers[level].instances as f64;
        actual.map_or(reads as f64 + fills as f64 + updates as f64, |each| each * instances)
    }

    /// The accesses of all the instances in use together.
    pub fn total(&self, model: &Model, level: usize, tensor: usize) -> Accesses {
        let cell = model.cell(level, tensor);
        if self.nest.padded != 0 {
            return self.totals[cell];
        }
        let (Accesses { reads, fills, updates }, instances) =
            (self.accesses[cell], self.nest.tiers[level].instances);
        Accesses {
            reads: reads * instances,
            fills: fills * instances,
            updates: updates * instances,
        }
    }
}
