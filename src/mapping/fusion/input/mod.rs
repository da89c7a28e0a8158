//! Cascades from files: AccelForge's workloads, ONNX models and language models' configs.

mod layers;
mod notation;
mod onnx;
mod transformer;
mod workload;

pub use layers::from_layer;

use std::path::Path;

use serde_json::json;

use super::cascade::Cascade;
use crate::base::error::{check_limit, ensure};
use crate::formats::yaml::{self, Node};
use crate::mapping::energy::Layer;
use crate::mapping::timeloop::{Inputs, Reader, Scope, literal};
use crate::{Result, graph, llm};
use transformer::Batch;

const MODEL_KEYS: [&str; 5] = ["model", "tokens", "batch", "phase", "dimensions"];
const MAX_LAYERS: u64 = 100_000;

/// What the files say beside the workload.
struct Files {
    reader: Reader,
    design: Node,
}

impl Inputs {
    /// The cascade, and the design that it runs on.
    pub(crate) fn load_cascade(&self) -> Result<(Cascade, Layer)> {
        let Some((cascade, mut files)) = self.read_cascade()? else {
            return Err(self.missing("`workload`, ONNX file or config.json"));
        };
        let own = files.design.get("problem").is_ok_and(|problem| problem.is_none());
        let layer = own
            .then(|| problem_node("the layer that stands for the einsums", layers::usual_layer()));
        let layer = layer.transpose()?;
        files.design =
            Node::joined([&files.design].into_iter().chain(&layer))?.unwrap_or(files.design);
        let mut designs = self.complete_each([Ok(files.design)], &files.reader)?;
        Ok((cascade, designs.remove(0)))
    }

    /// A layer for each run of each product of a workload, and notes on the rest; `None` without one.
    pub(crate) fn load_network(&self) -> Result<Option<(Vec<Layer>, Vec<String>)>> {
        let Some((cascade, mut files)) = self.read_cascade()? else { return Ok(None) };
        files.design.remove(&["problem"]);
        let (mut problems, mut names, mut others) = (Vec::new(), Vec::new(), 0);
        for einsum in &cascade.einsums {
            let Some(problem) = layers::to_layer(einsum) else {
                others += einsum.repeats;
                continue;
            };
            let index =
                problems.iter().position(|known| *known == problem).unwrap_or(problems.len());
            problems.extend((index == problems.len()).then_some(problem));
            check_limit("layers", names.len() as u64 + einsum.repeats, MAX_LAYERS)?;
            let name = |run| {
                if einsum.repeats > 1 {
                    format!("{}.{run}", einsum.name)
                } else {
                    einsum.name.clone()
                }
            };
            names.extend((0..einsum.repeats).map(|run| (name(run), index)));
        }
        ensure!(!names.is_empty(), "the workload has no product of an input and a weight to map");
        let root = |(index, problem)| {
            let name = &names.iter().find(|name| name.1 == index).unwrap_or(&names[0]).0;
            let layer = problem_node(&format!("layer {name}"), problem)?;
            Ok(Node::joined([&files.design, &layer])?.unwrap_or(layer))
        };
        let distinct =
            self.complete_each(problems.into_iter().enumerate().map(root), &files.reader)?;
        let layers = names
            .into_iter()
            .map(|(name, index)| Layer { name, ..distinct[index].clone() })
            .collect();
        let listed = cascade.operators.iter().map(|it| format!("{} × {}", it.count, it.operator));
        let listed = listed.collect::<Vec<_>>().join(", ");
        let mut notes = Vec::from_iter(
            (!listed.is_empty()).then(|| format!("not einsums, and not counted: {listed}")),
        );
        if others > 0 {
            notes.push(format!("{others} steps that multiply no input by a weight are left out; `map fuse` counts them"));
        }
        Ok(Some((layers, notes)))
    }

    fn read_cascade(&self) -> Result<Option<(Cascade, Files)>> {
        let reader = self.reader();
        let mut design = self.read(&reader)?;
        let Some(section) = Node::joined(design.get_all("workload")?)? else { return Ok(None) };
        let mut scope = Scope::new();
        scope.absorb(&scope.resolve(Node::joined(design.get_all("variables")?)?.as_ref())?);
        for (name, value) in self.defines() {
            scope.set(name, &literal(value));
            if section.mentions(name) {
                reader.mark_used(name);
            }
        }
        let is_model = MODEL_KEYS.iter().any(|key| section.get(key).is_ok_and(|it| it.is_some()));
        let cascade = if is_model {
            read_model(&section, &scope)?
        } else {
            workload::read(&section, &design, scope)?
        };
        design.remove(&["workload", "renames", "mapping"]);
        Ok(Some((cascade, Files { reader, design })))
    }
}

fn problem_node(name: &str, problem: serde_json::Value) -> Result<Node> {
    Ok(yaml::parse(name, &json!({"problem": problem}).to_string())?.remove(0))
}

fn read_model(section: &Node, scope: &Scope) -> Result<Cascade> {
    section.only_keys("the `workload` of a model", &MODEL_KEYS)?;
    let named = section.require("model")?;
    let (source, file) = (named.text()?, Path::new(&*named.file));
    let folder = file.parent().filter(|_| file.is_file()).unwrap_or(Path::new(""));
    let is_onnx = source.to_lowercase().ends_with(".onnx");
    let unused: &[&str] = if is_onnx { &["tokens", "phase"] } else { &["dimensions"] };
    for key in unused {
        if let Some(node) = section.get(key)? {
            let hint = if is_onnx {
                "give an ONNX file's sizes by their names, with --dim"
            } else {
                "a config takes tokens, batch and phase"
            };
            return Err(node.error(format!("`{key}` does not apply to {source}; {hint}")));
        }
    }
    let batch: Option<u64> = scope.get(section, "batch")?;
    if is_onnx {
        let mut dimensions = graph::Dimensions::from_iter(batch.map(|size| ("batch".into(), size)));
        for (name, size) in section.get("dimensions")?.map_or(Ok(&[][..]), Node::entries)? {
            dimensions.insert(name.clone(), scope.read(size, name, &Default::default())?);
        }
        return onnx::cascade(&graph::Model::load(folder.join(source), &dimensions)?)
            .map_err(|error| error.at(source));
    }
    let model = llm::Model::find(source, folder)?;
    let tokens = scope.get(section, "tokens")?.ok_or_else(|| {
        crate::Error::invalid(format!(
            "{source}: say how many `tokens` each sequence has, as with --tokens 2048"
        ))
    })?;
    let phase = section.get("phase")?.map_or(Ok("prefill"), Node::text)?.to_lowercase();
    if !matches!(&*phase, "prefill" | "decode") {
        return Err(section.error(format!("the phase is `{phase}`; it must be prefill or decode")));
    }
    let batch = Batch { sequences: batch.unwrap_or(1), tokens, is_decode: phase == "decode" };
    ensure!(batch.sequences > 0 && tokens > 0, "{source}: `tokens` and `batch` must be at least 1");
    transformer::cascade(&model, batch).map_err(|error| error.at(source))
}
