//! Where each call runs.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Result;
use crate::base::error::ensure;
use crate::formats::{files, json};
use crate::placement::problem::mesh::{Mesh, MeshKeys};
use crate::placement::problem::spec::{is_one, one};

pub(crate) const RESULT_VERSION: u64 = 1;

/// One call's GPUs and layout.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "PlacementKeys", into = "PlacementKeys")]
#[non_exhaustive]
pub struct Placement {
    /// Its GPUs.
    pub mesh: Mesh,
    /// Data-parallel degree.
    pub dp: u32,
    /// Tensor-parallel degree.
    pub tp: u32,
    /// Pipeline-parallel degree.
    pub pp: u32,
    /// Context-parallel degree.
    pub cp: u32,
    /// Expert-parallel degree; it takes no further GPUs.
    pub ep: u32,
}

impl Placement {
    /// A call on `mesh`, with the degrees `[dp, tp, pp]`.
    pub fn new(mesh: Mesh, [dp, tp, pp]: [u32; 3]) -> Self {
        Self { mesh, dp, tp, pp, cp: 1, ep: 1 }
    }

    pub(crate) fn degrees(&self) -> [u32; 5] {
        [self.dp, self.tp, self.pp, self.cp, self.ep]
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "dp {}, tp {}, pp {}", self.dp, self.tp, self.pp)?;
        for (name, degree) in [("cp", self.cp), ("ep", self.ep)] {
            if degree != 1 {
                write!(f, ", {name} {degree}")?;
            }
        }
        write!(f, " on GPUs {}", self.mesh)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct PlacementKeys {
    #[serde(skip_serializing_if = "Option::is_none")]
    first_gpu: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu_ids: Option<Vec<u32>>,
    gpus: Option<u32>,
    dp: u32,
    tp: u32,
    pp: u32,
    #[serde(default = "one", skip_serializing_if = "is_one")]
    cp: u32,
    #[serde(default = "one", skip_serializing_if = "is_one")]
    ep: u32,
}

impl From<Placement> for PlacementKeys {
    fn from(Placement { mesh, dp, tp, pp, cp, ep }: Placement) -> Self {
        let MeshKeys { first_gpu, gpus, gpu_ids } = (&mesh).into();
        Self { first_gpu, gpu_ids, gpus, dp, tp, pp, cp, ep }
    }
}

impl TryFrom<PlacementKeys> for Placement {
    type Error = String;

    fn try_from(keys: PlacementKeys) -> Result<Self, String> {
        let PlacementKeys { first_gpu, gpu_ids, gpus, dp, tp, pp, cp, ep } = keys;
        Ok(Self { mesh: MeshKeys { first_gpu, gpus, gpu_ids }.try_into()?, dp, tp, pp, cp, ep })
    }
}

/// A placement for each call, by name.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Plan {
    entries: Vec<(String, Placement)>,
}

impl Plan {
    /// Reads an object of placements by call, or a search's result, which has one under `plan`.
    pub fn parse(text: &str) -> Result<Self> {
        let mut document: Map<String, Value> = json::parse(text)?;
        // A call may be named `plan`, but no placement is a status.
        if document.get("status").is_some_and(Value::is_string)
            || document.get("version").is_some_and(Value::is_number)
        {
            json::check_version(document.get("version").and_then(Value::as_u64), RESULT_VERSION)?;
            let Some(Value::Object(plan)) = document.remove("plan") else {
                return Err(crate::Error::invalid("plan: this result holds no plan"));
            };
            document = plan;
        }
        Self::from_object(&document)
    }

    pub(crate) fn from_object(entries: &Map<String, Value>) -> Result<Self> {
        ensure!(!entries.is_empty(), "the plan places no call");
        let entries = entries.iter().map(|(call, entry)| {
            Ok((call.clone(), json::from_value(entry).map_err(|error| error.at(call))?))
        });
        Ok(Self { entries: entries.collect::<Result<_>>()? })
    }

    /// Reads a file as [`Plan::parse`] reads text.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        files::load(path.as_ref(), Self::parse)
    }

    /// Places a call, replacing any placement that it had.
    pub fn set(&mut self, call: &str, placement: Placement) {
        match self.entries.iter_mut().find(|(name, _)| name == call) {
            Some(entry) => entry.1 = placement,
            None => self.entries.push((call.into(), placement)),
        }
    }

    /// A call's placement.
    pub fn get(&self, call: &str) -> Option<&Placement> {
        self.iter().find(|&(name, _)| name == call).map(|(_, placement)| placement)
    }

    /// Each call with its placement; a search's plans are in the order of the problem's calls.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Placement)> {
        self.entries.iter().map(|(call, placement)| (call.as_str(), placement))
    }

    /// The plan as JSON.
    pub fn to_json(&self) -> String {
        json::to_string(self)
    }
}

impl Serialize for Plan {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}
