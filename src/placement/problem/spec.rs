//! A problem as its file states it: by name, and not yet checked.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::placement::{Mesh, Placement};

pub(crate) const VERSION: u64 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Spec {
    pub(crate) version: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) description: Option<String>,
    pub(crate) cluster: Cluster,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) iterations: Option<u32>,
    pub(crate) meshes: Vec<Mesh>,
    pub(crate) calls: Vec<Call>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) instances: Vec<Instance>,
    #[serde(default)]
    pub(crate) reallocations: Vec<Reallocation>,
    /// A job offers some degrees several times, trading time for memory; a file may not.
    #[serde(skip)]
    pub(crate) has_variants: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Cluster {
    pub(crate) nodes: u32,
    pub(crate) gpus_per_node: u32,
    pub(crate) gpu_memory_bytes: u64,
}

impl Cluster {
    pub(crate) fn gpus(&self) -> u64 {
        u64::from(self.nodes) * u64::from(self.gpus_per_node)
    }
}

/// What a call does with its model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// Samples responses.
    Generate,
    /// One forward pass.
    Inference,
    /// Updates the weights; reallocations run just before and just after it.
    Train,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Call {
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) model: String,
    pub(crate) kind: Kind,
    #[serde(default)]
    pub(crate) after: Vec<String>,
    #[serde(default)]
    pub(crate) after_previous: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) after_lagged: BTreeMap<String, u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pinned: Option<Placement>,
    pub(crate) layouts: Vec<Layout>,
    /// A job's call that runs in another's engine takes that call's mesh, and the layout with the
    /// same index.
    #[serde(skip)]
    pub(crate) leader: Option<usize>,
}

impl Call {
    /// Each call that this one waits for, with the lag in iterations.
    pub(crate) fn edges(&self) -> impl Iterator<Item = (&str, u32)> {
        let same = self.after.iter().map(|name| (name, 0));
        let previous = self.after_previous.iter().map(|name| (name, 1));
        let lagged = self.after_lagged.iter().map(|(name, &lag)| (name, lag));
        same.chain(previous).chain(lagged).map(|(name, lag)| (name.as_str(), lag))
    }
}

/// One way to run a call, on any mesh of dp·tp·pp·cp GPUs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Layout {
    /// Data-parallel degree.
    pub dp: u32,
    /// Tensor-parallel degree.
    pub tp: u32,
    /// Pipeline-parallel degree.
    pub pp: u32,
    /// Context-parallel degree.
    #[serde(default = "one", skip_serializing_if = "is_one")]
    pub cp: u32,
    /// Expert-parallel degree; it takes no further GPUs.
    #[serde(default = "one", skip_serializing_if = "is_one")]
    pub ep: u32,
    /// How long the call takes.
    pub time_us: u64,
    /// The peak on each GPU while the call runs, its static memory included.
    pub memory_bytes: u64,
    /// What each GPU holds for the call at all times.
    pub static_memory_bytes: u64,
    /// If given, the indices of the only meshes on which it may run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meshes: Option<Vec<usize>>,
}

impl Layout {
    /// A layout with the degrees `[dp, tp, pp]`.
    pub fn new(
        [dp, tp, pp]: [u32; 3],
        time_us: u64,
        memory_bytes: u64,
        static_memory_bytes: u64,
    ) -> Self {
        Self { dp, tp, pp, cp: 1, ep: 1, time_us, memory_bytes, static_memory_bytes, meshes: None }
    }

    /// Keeps the layout to the meshes with these indices.
    pub fn with_meshes(self, meshes: Vec<usize>) -> Self {
        Self { meshes: Some(meshes), ..self }
    }

    pub(crate) fn degrees(&self) -> [u32; 5] {
        [self.dp, self.tp, self.pp, self.cp, self.ep]
    }

    pub(crate) fn gpus(&self) -> u64 {
        (u64::from(self.dp) * u64::from(self.tp))
            .saturating_mul(u64::from(self.pp) * u64::from(self.cp))
    }
}

pub(super) fn one() -> u32 {
    1
}

pub(super) fn is_one(degree: &u32) -> bool {
    *degree == 1
}

/// A node of an explicit graph.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Instance {
    pub(crate) call: String,
    pub(crate) iteration: u32,
    #[serde(default)]
    pub(crate) after: Vec<(String, u32)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Reallocation {
    pub(crate) from: String,
    pub(crate) to: String,
    pub(crate) time_us: Vec<Vec<u64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) time_us_apart: Option<Vec<Vec<u64>>>,
}

impl Reallocation {
    /// The matrix that holds when the two calls are on the same GPUs, or apart.
    pub(crate) fn matrix(&self, apart: bool) -> &[Vec<u64>] {
        self.time_us_apart.as_ref().filter(|_| apart).unwrap_or(&self.time_us)
    }
}
