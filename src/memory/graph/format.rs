//! The graph's JSON file, and its plan as a table.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Analysis, Graph, Kernel, Role, Tensor};
use crate::Result;
use crate::formats::lenient::Bytes;
use crate::formats::table::to_csv;
use crate::formats::{files, json};
use crate::graph::Model;
use crate::memory::input::is_onnx;
use crate::memory::plan::Plan;
use crate::memory::{Bank, Share, Sharing};

/// Version 2 adds choices for the planner, and labels. A graph without them is written as version 1.
const VERSION: u64 = 2;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct GraphFile {
    version: Option<u64>,
    device: Option<String>,
    alignment: Option<Bytes>,
    #[serde(default, skip_serializing_if = "is_default")]
    reorder: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    inputs_in_arena: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    banks: Vec<Bank>,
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
    #[serde(skip_serializing_if = "is_default")]
    shape: Option<Vec<u64>>,
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    element: Option<String>,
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    may_share: Vec<SharingEntry>,
    #[serde(skip_serializing_if = "is_default")]
    operator: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SharingEntry {
    output: String,
    input: String,
    #[serde(rename = "as")]
    kind: Share,
    #[serde(default, skip_serializing_if = "is_default")]
    offset: Bytes,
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
        (graph.may_reorder, graph.inputs_in_arena) = (file.reorder, file.inputs_in_arena);
        graph.set_banks(&file.banks).map_err(|error| error.at("banks"))?;
        for entry in file.tensors {
            let TensorEntry {
                name,
                bytes,
                role,
                device,
                alignment,
                base,
                base_offset,
                shape,
                element,
            } = entry;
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
                shape,
                element,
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

    /// Reads a graph's JSON file, or an ONNX model without symbolic dimensions.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        if is_onnx(path.as_ref()) {
            return Self::from_model(&Model::load(path, &Default::default())?);
        }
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
            shape: tensor.shape,
            element: tensor.element,
        });
        let way = |way: &Sharing| {
            let [output, input] = [way.output, way.input].map(|at| self.tensors[at].name.clone());
            SharingEntry { output, input, kind: way.kind, offset: Bytes(way.offset) }
        };
        let is_plain = !(self.may_reorder || self.inputs_in_arena)
            && self.banks.is_empty()
            && self.tensors.iter().all(|tensor| tensor.shape.is_none() && tensor.element.is_none())
            && self
                .kernels
                .iter()
                .all(|kernel| kernel.may_share.is_empty() && kernel.operator.is_none());
        let kernels = self.kernels.iter().map(|kernel| KernelEntry {
            may_share: kernel.may_share.iter().map(way).collect(),
            operator: kernel.operator.clone(),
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
            version: Some(if is_plain { 1 } else { VERSION }),
            reorder: self.may_reorder,
            inputs_in_arena: self.inputs_in_arena,
            banks: self.banks.clone(),
            device: Some(self.device.clone()),
            alignment: Some(Bytes(self.alignment)),
            tensors: tensors.collect(),
            kernels: kernels.collect(),
            contiguous: self.groups.iter().map(names).collect(),
        })
    }

    /// A row for each tensor and workspace in an arena. If the plan has an order, each row also
    /// names its writer and the step at which that runs, and a kernel without such a row gets one.
    pub(crate) fn plan_to_csv(&self, plan: &Plan) -> Result<String> {
        let mut steps = vec![0; self.kernels.len()];
        for (step, name) in plan.order.iter().flatten().enumerate() {
            steps[self.kernel(name)?] = step;
        }
        let workspaces = self
            .kernels
            .iter()
            .enumerate()
            .flat_map(|(index, kernel)| kernel.workspaces.iter().map(move |_| Some(index)));
        let writers = self.writers.iter().copied().chain(workspaces);
        let step = |kernel: usize| [self.kernels[kernel].name.clone(), steps[kernel].to_string()];
        let mut rows = vec![
            ["id", "lower", "upper", "size", "device", "offset", "kernel", "step"]
                .map(String::from)
                .to_vec(),
        ];
        let mut is_listed = vec![false; self.kernels.len()];
        for (placed, writer) in plan.placements.iter().zip(writers) {
            let Some((arena, offset)) = placed.arena.zip(placed.offset) else { continue };
            let mut row =
                vec![placed.id.clone(), placed.lower.to_string(), placed.upper.to_string()];
            row.extend([
                placed.size.to_string(),
                plan.arenas[arena].device.clone(),
                offset.to_string(),
            ]);
            row.extend(writer.map(step).unwrap_or_default());
            writer.into_iter().for_each(|writer| is_listed[writer] = true);
            rows.push(row);
        }
        let unlisted =
            (0..self.kernels.len()).filter(|&kernel| plan.order.is_some() && !is_listed[kernel]);
        rows.extend(unlisted.map(|kernel| [vec![String::new(); 6], step(kernel).into()].concat()));
        let width = if plan.order.is_some() { 8 } else { 6 };
        Ok(to_csv(rows.iter().map(|row| &row[..width])))
    }

    fn tensor_indices(&self, names: &[String]) -> Result<Vec<usize>> {
        names.iter().map(|name| self.tensor(name)).collect()
    }

    fn resolve(&self, entry: &KernelEntry) -> Result<Kernel> {
        let way = |way: &SharingEntry| {
            Ok(Sharing::new(
                way.kind,
                self.tensor(&way.output)?,
                self.tensor(&way.input)?,
                way.offset.0,
            ))
        };
        Ok(Kernel {
            may_share: entry.may_share.iter().map(way).collect::<Result<_>>()?,
            operator: entry.operator.clone(),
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
