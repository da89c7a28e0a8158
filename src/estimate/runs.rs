//! Estimates for a table of runs.

use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::columns::{COLUMNS, RowReader};
use super::{ACCURACY, Breakdown};
use crate::Result;
use crate::base::error::ensure;
use crate::formats::files;
use crate::formats::table::Table;

/// An estimate for each row of a table, in its order.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Estimates {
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
    /// What its fullest GPU needs.
    pub memory_bytes: u64,
    /// Whether the GPU has that much.
    pub fits: bool,
    /// The parts of the time.
    pub time_breakdown_s: Breakdown,
    /// The parts of the memory.
    pub memory_breakdown_bytes: Breakdown,
    /// Each empty or absent column that mattered, with what was assumed for it.
    #[serde(serialize_with = "as_object")]
    pub assumed: Vec<(String, String)>,
}

fn as_object<S: serde::Serializer>(
    pairs: &[(String, String)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(column, value)| (column, value)))
}

impl Estimates {
    /// Estimates each row of CSV text.
    pub fn parse(text: &str) -> Result<Self> {
        let table = &Table::parse(text, &COLUMNS)?;
        ensure!(!table.rows.is_empty(), "there is no row under the header");
        let estimate = |row| {
            let mut reader = RowReader { table, row, assumed: Vec::new() };
            let (cost, capacity) = reader.cost()?;
            let memory = cost.memory();
            Ok(Estimate {
                line: row.line,
                time_s: cost.time.total(),
                memory_bytes: memory.total() as u64,
                fits: memory.total() <= capacity,
                time_breakdown_s: cost.time,
                memory_breakdown_bytes: memory,
                assumed: reader.assumed,
            })
        };
        Ok(Self { rows: table.rows.iter().map(estimate).collect::<Result<_>>()? })
    }

    /// Estimates each row of a CSV file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        files::load(path.as_ref(), Self::parse)
    }

    /// What `plansmith estimate --json` prints.
    pub fn to_json(&self) -> String {
        json!({"version": 1, "accuracy": ACCURACY, "rows": self.rows}).to_string()
    }
}
