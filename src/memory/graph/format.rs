//! The graph's JSON file, and its plan as a table.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Analysis, Graph, Kernel, Role, Tensor};
use crate::Result;
use crate::formats::lenient::Bytes;
use crate::formats::table::to_csv;
use crate::formats::{files, json};
use crate::memory::plan::Plan;

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct GraphFile {
    version: Option<u64>,
    device: Option<String>,
    alignment: Option<Bytes>,
    tensors: Vec<TensorEntry>,
    kernels: Vec<KernelEntry>,
    #[serde(default, skip_serializing_if = "is_default")]
    contiguous: Vec<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct TensorEntry {
    name: String,
    bytes: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    role: Role,
    #[serde(skip_serializing_if = "is_default")]
    device: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    alignment: Option<Bytes>,
    #[serde(skip_serializing_if = "is_default")]
    base: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    base_offset: Bytes,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct KernelEntry {
    name: String,
    #[serde(default)]
    inputs: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    shape_inputs: Vec<String>,
    #[serde(default)]
    outputs: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    workspaces: Vec<Bytes>,
    #[serde(skip_serializing_if = "is_default")]
    device: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    stream: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    after: Vec<String>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Graph {
    /// Reads a graph's JSON.
    pub fn parse(text: &str) -> Result<Self> {
        let file: GraphFile = json::parse_versioned(text, VERSION)?;
        let defaults = Self::default();
        let mut graph = Self::new(
            file.device.unwrap_or(defaults.device),
            file.alignment.map_or(defaults.alignment, |bytes| bytes.0),
        )?;
        for TensorEntry { name, bytes, role, device, alignment, base, base_offset } in file.tensors
        {
            let base = base.map(|base| graph.tensor(&base)).transpose();
            let base = base.map_err(|error| {
                error.at(format!("tensor {name:?}: its base must be listed before it"))
            })?;
            graph.add_tensor(Tensor {
                name,
                bytes,
                role,
                device,
                alignment: alignment.map_or(1, |bytes| bytes.0),
                base,
                base_offset: base_offset.0,
            })?;
        }
        for entry in file.kernels {
            let kernel = graph
                .resolve(&entry)
                .map_err(|error| error.at(format!("kernel {:?}", entry.name)))?;
            graph.add_kernel(kernel)?;
        }
        for (index, names) in file.contiguous.iter().enumerate() {
            let tensors = graph
                .tensor_indices(names)
                .map_err(|error| error.at(format!("contiguous group {index}")))?;
            graph.add_contiguous(&tensors)?;
        }
        Analysis::new(&graph)?;
        Ok(graph)
    }

    /// Reads a graph's JSON file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        files::load(path.as_ref(), Self::parse)
    }

    /// Writes the graph's JSON to a file, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        files::write(path.as_ref(), self.to_json())
    }

    /// The graph's JSON.
    pub fn to_json(&self) -> String {
        let names = |tensors: &Vec<usize>| {
            tensors.iter().map(|&tensor| self.tensors[tensor].name.clone()).collect()
        };
        let tensors = self.tensors.iter().cloned().map(|tensor| TensorEntry {
            name: tensor.name,
            bytes: tensor.bytes,
            role: tensor.role,
            device: tensor.device,
            alignment: Some(tensor.alignment).filter(|&alignment| alignment > 1).map(Bytes),
            base: tensor.base.map(|base| self.tensors[base].name.clone()),
            base_offset: Bytes(tensor.base_offset),
        });
        let kernels = self.kernels.iter().map(|kernel| KernelEntry {
            name: kernel.name.clone(),
            inputs: names(&kernel.inputs),
            shape_inputs: names(&kernel.shape_inputs),
            outputs: names(&kernel.outputs),
            workspaces: kernel.workspaces.iter().copied().map(Bytes).collect(),
            device: kernel.device.clone(),
            stream: kernel.stream,
            after: kernel.after.iter().map(|&other| self.kernels[other].name.clone()).collect(),
        });
        json::to_string(&GraphFile {
            version: Some(VERSION),
            device: Some(self.device.clone()),
            alignment: Some(Bytes(self.alignment)),
            tensors: tensors.collect(),
            kernels: kernels.collect(),
            contiguous: self.groups.iter().map(names).collect(),
        })
    }

    /// A row for each tensor and workspace in an arena.
    pub(crate) fn plan_to_csv(&self, plan: &Plan) -> String {
        let rows = plan.placements.iter().filter_map(|placed| {
            let [lower, upper] = [placed.lower, placed.upper].map(|time| time.to_string());
            let device = plan.arenas[placed.arena?].device.clone();
            Some([
                placed.id.clone(),
                lower,
                upper,
                placed.size.to_string(),
                device,
                placed.offset?.to_string(),
            ])
        });
        to_csv(
            [["id", "lower", "upper", "size", "device", "offset"].map(String::from)]
                .into_iter()
                .chain(rows),
        )
    }

    /// The id of each placement that needs an offset.
    pub(crate) fn planned_ids(&self) -> Result<Vec<Option<String>>> {
        let analysis = Analysis::new(self)?;
        let planned =
            |(index, (name, _))| (!analysis.storage_of(index).role.is_hosts()).then_some(name);
        Ok(self.placed().enumerate().map(planned).collect())
    }

    fn tensor_indices(&self, names: &[String]) -> Result<Vec<usize>> {
        names.iter().map(|name| self.tensor(name)).collect()
    }

    fn resolve(&self, entry: &KernelEntry) -> Result<Kernel> {
        Ok(Kernel {
            name: entry.name.clone(),
            inputs: self.tensor_indices(&entry.inputs)?,
            shape_inputs: self.tensor_indices(&entry.shape_inputs)?,
            outputs: self.tensor_indices(&entry.outputs)?,
            workspaces: entry.workspaces.iter().map(|bytes| bytes.0).collect(),
            device: entry.device.clone(),
            stream: entry.stream,
            after: entry.after.iter().map(|name| self.kernel(name)).collect::<Result<_>>()?,
        })
    }
}
