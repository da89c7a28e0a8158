//! Estimates for a table of runs.

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::columns::Columns;
use super::row::{Assumed, Models, RowReader};
use super::run::Run;
use crate::Result;
use crate::base::error::ensure;
use crate::formats::{files, json};
use crate::llm::{Breakdown, Constants, FITTED};

/// An estimate for each row of a table, in its order.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Estimates {
    version: u32,
    /// How far off such estimates have been.
    pub accuracy: String,
    /// The columns that were not read, since they label a row or hold its measurements.
    pub labels: Vec<String>,
    /// One for each row that is not empty.
    pub rows: Vec<Estimate>,
}

/// What one training step, or one batch of generation, should take.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The row's line in the file, counted from 1.
    pub line: u64,
    /// Its time, even if it does not fit.
    pub time_s: f64,
    /// What the tensors on its fullest GPU take.
    pub memory_bytes: u64,
    /// Whether the GPU has room for them.
    pub fits: bool,
    /// The parameters of its model, as they were read.
    pub parameters: u64,
    /// The parts of the time.
    pub time_breakdown_s: Breakdown,
    /// The parts of the memory.
    pub memory_breakdown_bytes: Breakdown,
    /// Each empty or absent column that mattered, with what was assumed for it.
    #[serde(serialize_with = "as_object")]
    pub assumed: Arc<[(&'static str, String)]>,
}

fn as_object<S: serde::Serializer>(
    pairs: &Arc<[(&'static str, String)]>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(column, value)| (column, value)))
}

impl Run {
    fn estimate(
        &self,
        line: u64,
        assumed: Arc<[(&'static str, String)]>,
        constants: &Constants,
    ) -> Estimate {
        let (cost, usable) = self.cost(constants);
        Estimate {
            line,
            time_s: cost.time.total(),
            memory_bytes: cost.memory.total() as u64,
            fits: cost.memory.total() <= usable,
            parameters: self.model.parameters() as u64,
            time_breakdown_s: cost.time,
            memory_breakdown_bytes: cost.memory,
            assumed,
        }
    }
}

/// Gives each row's line, its run and what was assumed to `take`, and returns the unread columns.
fn read(text: &str, folder: &Path, mut take: impl FnMut(u64, Run, Assumed)) -> Result<Vec<String>> {
    let (columns, mut models) = (Columns::parse(text)?, Models::new());
    ensure!(!columns.table.rows.is_empty(), "there is no row under the header");
    for row in &columns.table.rows {
        let mut reader = RowReader { columns: &columns, row, assumed: Vec::new() };
        let run = reader.run(folder, &mut models)?;
        take(row.line, run, reader.assumed);
    }
    Ok(columns.labels)
}

impl Estimates {
    /// Estimates each row of CSV text. Paths in it start at the working directory.
    pub fn parse(text: &str) -> Result<Self> {
        Self::read(text, Path::new(""))
    }

    /// Estimates each row of a CSV file. Paths in it start at its folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        files::load(path, |text| Self::read(text, path.parent().unwrap_or(path)))
    }

    fn read(text: &str, folder: &Path) -> Result<Self> {
        let (mut rows, mut sorts) = (Vec::new(), Vec::new());
        // Most rows assume the same, so they share one list.
        let mut lists: HashSet<Arc<[_]>> = HashSet::new();
        let labels = read(text, folder, |line, run, assumed| {
            let assumed = lists.get(&*assumed).cloned().unwrap_or_else(|| assumed.into());
            lists.insert(assumed.clone());
            rows.push(run.estimate(line, assumed, &FITTED));
            if sorts.iter().all(|(known, _)| *known != run.accuracy()) {
                sorts.push((run.accuracy(), run.hardware.gpu));
            }
        })?;
        let sentences: Vec<String> = sorts.iter().map(|(sort, gpu)| sort.sentence(gpu)).collect();
        let accuracy = sentences.join(" ").replace(" Times are estimates.", "");
        Ok(Self { version: 1, accuracy, labels, rows })
    }

    /// What `plansmith estimate --json` prints.
    pub fn to_json(&self) -> String {
        json::to_string(self)
    }

    /// Writes that text as it is made, which a large table needs.
    pub fn write_json(&self, writer: impl io::Write) -> io::Result<()> {
        Ok(serde_json::to_writer(writer, self)?)
    }
}

/// A table that is read once, for `scripts/fit` to estimate under many constants.
#[derive(Debug)]
pub struct Runs(Vec<Run>);

impl Runs {
    /// Reads a CSV file.
    pub fn load(path: &Path) -> Result<Self> {
        let mut runs = Vec::new();
        let folder = path.parent().unwrap_or(path);
        files::load(path, |text| read(text, folder, |_, run, _| runs.push(run)))?;
        Ok(Self(runs))
    }

    /// Each row's time, memory, and the memory that would fit.
    pub fn figures(&self, constants: &Constants) -> Vec<[f64; 3]> {
        let costs = self.0.iter().map(|run| run.cost(constants));
        costs.map(|(cost, usable)| [cost.time.total(), cost.memory.total(), usable]).collect()
    }
}
