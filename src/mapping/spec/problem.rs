//! A workload on an architecture, with whatever else its files said.

use super::constraints::Constraints;
use super::mask::Mask;
use super::row::{Layout, Reuse};
use super::sparse::Optimizations;
use super::{Architecture, Density, Mapping, Workload};
use crate::Result;
use crate::base::error::ensure;

/// A workload, an architecture and the constraints on mappings between them.
#[derive(Clone, Debug)]
pub struct Problem {
    pub(crate) architecture: Architecture,
    pub(crate) workload: Workload,
    pub(crate) constraints: Constraints,
    pub(crate) optimizations: Optimizations,
    pub(crate) mapping: Option<Mapping>,
    pub(crate) warnings: Vec<String>,
    /// Set for v0.4 designs, where a mapping leaves to the constraints whatever it does not say.
    pub(crate) completes_mappings: bool,
    /// The v0.4 containers, which directives may name.
    pub(crate) containers: Vec<String>,
    /// The objectives that the `mapper` section asks for, or why a search cannot use them.
    pub(crate) metrics: Result<Vec<super::Objective>>,
    /// Whether the files ask for a search with imperfect factors.
    pub(crate) allows_imperfect: bool,
}

impl Problem {
    /// A problem with no constraints.
    pub fn new(architecture: Architecture, workload: Workload) -> Result<Self> {
        workload.check()?;
        ensure!(!architecture.levels.is_empty(), "the architecture has no storage level");
        for level in &architecture.levels {
            let gate = level.power_gated_at.iter().map(|name| architecture.level(name));
            let scaled = level.bandwidth_scales.keys().map(|name| workload.tensor(name));
            gate.chain(scaled)
                .try_for_each(|index| index.map(drop).map_err(|error| error.at(&level.name)))?;
        }
        let constraints = Constraints::none(architecture.levels.len());
        Ok(Self {
            architecture,
            workload,
            constraints,
            optimizations: Optimizations::default(),
            mapping: None,
            warnings: Vec::new(),
            completes_mappings: false,
            containers: Vec::new(),
            metrics: Ok(Vec::new()),
            allows_imperfect: false,
        })
    }

    /// The accelerator. A v0.4 `spatial:` appears as a level of its own that keeps nothing.
    pub fn architecture(&self) -> &Architecture {
        &self.architecture
    }

    /// The layer.
    pub fn workload(&self) -> &Workload {
        &self.workload
    }

    /// This problem with another density for one tensor. It counts only with sparse optimizations.
    pub fn with_density(&self, tensor: &str, density: Density) -> Result<Self> {
        let mut problem = self.clone();
        problem.workload.set_density(tensor, density)?;
        Ok(problem)
    }

    /// This problem with real data for one tensor: whether each of its words is a nonzero, with
    /// the first rank varying fastest.
    pub fn with_mask(&self, tensor: &str, nonzeros: &[bool]) -> Result<Self> {
        let mut problem = self.clone();
        problem.workload.set_mask(tensor, Mask::new(nonzeros.to_vec())?)?;
        Ok(problem)
    }

    /// The mapping that the files gave, if any.
    pub fn mapping(&self) -> Option<&Mapping> {
        self.mapping.as_ref()
    }

    /// What a user should know about how the files were read.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub(crate) fn layout(&self) -> Layout {
        Layout { levels: self.architecture.levels.len(), dimensions: self.workload.sizes.len() }
    }

    /// The reuse that the constraints forgo at each level.
    pub(crate) fn reuse(&self) -> Vec<Reuse> {
        self.constraints.levels.iter().map(|rules| rules.reuse).collect()
    }
}
