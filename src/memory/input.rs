//! Any kind of problem, for callers that are handed a file.

use std::io::Read;
use std::path::Path;

use serde::Deserialize;

use super::{Bank, Graph, Options, Plan, Problem, Verdict, is_json};
use crate::base::error::{bail, ensure};
use crate::formats::{files, json};
use crate::graph::{Dimensions, Model};
use crate::{Control, Result};

/// A list of buffers or a kernel graph.
#[derive(Debug, Clone)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant)]
pub enum Input {
    /// From MiniMalloc's CSV.
    Buffers(Problem),
    /// From our JSON, or from an ONNX model.
    Graph(Graph),
}

/// What a caller adds to a file, or changes in it.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The sizes of a model's symbolic dimensions.
    pub dims: Dimensions,
    /// If there are any, they replace the file's.
    pub banks: Vec<Bank>,
    /// Gives a graph's inputs places in the arena.
    pub inputs_in_arena: bool,
    /// Keeps the kernels in their listed order.
    pub keep_order: bool,
    /// Lets no output share an input's memory, unless that is its base.
    pub no_sharing: bool,
}

impl Settings {
    /// Reads a JSON object with the fields' names as its keys.
    pub fn parse(text: &str) -> Result<Self> {
        json::parse(text)
    }
}

impl Input {
    /// Text that starts with `{` is a graph; any other is a table of buffers.
    pub fn parse(text: &str) -> Result<Self> {
        match is_json(text) {
            true => Graph::parse(text).map(Self::Graph),
            false => Problem::parse(text).map(Self::Buffers),
        }
    }

    /// Reads a file of any kind. One named `.json` is a graph.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(path, &Settings::default())
    }

    /// As [`Self::load`], with settings.
    pub fn load_with(path: impl AsRef<Path>, settings: &Settings) -> Result<Self> {
        let path = path.as_ref();
        let mut input = if is_onnx(path) {
            let graph = Graph::from_model(&Model::load(path, &settings.dims)?);
            Self::Graph(graph.map_err(|error| error.at(path.display()))?)
        } else if !settings.dims.is_empty() {
            bail!("{}: only an ONNX model has symbolic dimensions", path.display());
        } else if has_extension(path, "json") {
            Self::Graph(files::load(path, Graph::parse)?)
        } else {
            files::load(path, Self::parse)?
        };
        match &mut input {
            Self::Buffers(problem) => {
                ensure!(
                    !settings.inputs_in_arena,
                    "{}: a table of buffers has no inputs",
                    path.display()
                );
                problem.set_banks(&settings.banks)?;
            }
            Self::Graph(graph) => graph.apply(settings)?,
        }
        Ok(input)
    }

    /// As [`Problem::plan`] or [`Graph::plan`].
    pub fn plan(&self, options: &Options, control: &Control) -> Result<Plan> {
        match self {
            Self::Buffers(problem) => problem.plan(options, control),
            Self::Graph(graph) => graph.plan(options, control),
        }
    }

    /// A plan as a table with the column `offset`.
    pub fn plan_to_csv(&self, plan: &Plan) -> Result<String> {
        match self {
            Self::Buffers(problem) => problem.to_csv(Some(plan)),
            Self::Graph(graph) => graph.plan_to_csv(plan),
        }
    }

    /// As [`Problem::check_plan`] or [`Graph::check_plan`].
    pub fn check_csv(&self, text: &str, options: &Options) -> Result<Verdict> {
        match self {
            Self::Buffers(problem) => problem.check_plan(text, options),
            Self::Graph(graph) => graph.check_plan(text, options),
        }
    }
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case(extension))
}

/// By its name, or by its first field, the version, with which no text starts.
pub(super) fn is_onnx(path: &Path) -> bool {
    let mut start = [0; 2];
    has_extension(path, "onnx")
        || (path.is_file()
            && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && matches!(start, [8, 1..32]))
}
