//! Either kind of problem, for callers that are handed a file.

use std::path::Path;

use super::sheet::read_offsets;
use super::{Graph, Options, Plan, Problem, Verdict};
use crate::formats::files;
use crate::{Control, Result};

/// A list of buffers or a kernel graph.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Input {
    /// From MiniMalloc's CSV.
    Buffers(Problem),
    /// From our JSON.
    Graph(Graph),
}

impl Input {
    /// Text that starts with `{` is a graph; any other is a table of buffers.
    pub fn parse(text: &str) -> Result<Self> {
        match text.trim_start_matches('\u{feff}').trim_start().starts_with('{') {
            true => Graph::parse(text).map(Self::Graph),
            false => Problem::parse(text).map(Self::Buffers),
        }
    }

    /// Reads a file of either kind. One named `.json` is a graph.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        match path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json")) {
            true => Graph::load(path).map(Self::Graph),
            false => files::load(path, Self::parse),
        }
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
            Self::Graph(graph) => Ok(graph.plan_to_csv(plan)),
        }
    }

    /// Checks a plan from any source, given as a table with the columns `id` and `offset`.
    pub fn check_csv(&self, text: &str, options: &Options) -> Result<Verdict> {
        match self {
            Self::Buffers(problem) => {
                let ids: Vec<_> =
                    problem.buffers().iter().map(|buffer| Some(buffer.id.clone())).collect();
                problem.check(&read_offsets(text, &ids)?, options)
            }
            Self::Graph(graph) => graph.check(&read_offsets(text, &graph.planned_ids()?)?, options),
        }
    }
}
