//! MiniMalloc's CSV, in and out.

use std::ops::Range;
use std::path::Path;

use super::columns::{self, ALIGNMENT, DEVICE, GAPS, HINT, ID, LOWER, OFFSET, SIZE, UPPER, USES};
use super::plan::Plan;
use super::problem::{Buffer, Gap, Problem};
use crate::base::error::{bail, ensure};
use crate::formats::files;
use crate::formats::quantity::{self, signed};
use crate::formats::table::{Row, Table, from_text, to_csv};
use crate::{Error, Result};

/// A table as it was read, so that a plan can be written back under the same columns.
#[derive(Debug, Clone)]
pub(super) struct SourceTable {
    header: Vec<String>,
    offset_column: Option<usize>,
    device_column: Option<usize>,
    /// The columns that were not read.
    pub labels: Vec<String>,
    /// All cells end to end, row by row.
    text: String,
    cell_ends: Vec<u32>,
}

impl SourceTable {
    fn new(table: &Table, labels: Vec<String>, columns: &ColumnIndices) -> Self {
        let [.., offset_column, device_column, _] = columns.optional;
        let (mut text, mut cell_ends) = (String::new(), vec![0]);
        for row in &table.rows {
            for column in 0..table.header.len() {
                text.push_str(row.cell(column));
                cell_ends.push(text.len() as u32);
            }
        }
        Self { header: table.header.clone(), offset_column, device_column, labels, text, cell_ends }
    }

    fn rows(&self) -> usize {
        self.cell_ends.len() / self.header.len()
    }

    fn row(&self, index: usize) -> Vec<String> {
        let ends = &self.cell_ends[index * self.header.len()..][..=self.header.len()];
        ends.windows(2)
            .map(|cell| self.text[cell[0] as usize..cell[1] as usize].to_owned())
            .collect()
    }
}

struct ColumnIndices {
    id: usize,
    lower: usize,
    upper: usize,
    size: usize,
    /// 1 under the header `end` or `last_use`, whose times, and those of gaps, are the last ones inside.
    inclusive: i64,
    optional: [Option<usize>; 6],
}

impl ColumnIndices {
    fn find(table: &Table) -> Result<Self> {
        let upper = UPPER.require(table)?;
        Ok(Self {
            id: ID.require(table)?,
            lower: LOWER.require(table)?,
            upper,
            size: SIZE.require(table)?,
            inclusive: i64::from(table.column("upper") != Some(upper)),
            optional: [
                ALIGNMENT.find(table)?,
                HINT.find(table)?,
                GAPS.find(table)?,
                OFFSET.find(table)?,
                DEVICE.find(table)?,
                USES.find(table)?,
            ],
        })
    }

    fn buffer(&self, table: &Table, row: &Row) -> Result<Buffer> {
        let [alignment, hint, gaps, offset, device, uses] = self.optional;
        let empty = |column: usize| {
            Error::invalid(format!(
                "line {}, column {}: the cell is empty",
                row.line, table.header[column]
            ))
        };
        let lower = table.read(row, Some(self.lower), signed)?.ok_or_else(|| empty(self.lower))?;
        let upper = table
            .read(row, Some(self.upper), |cell| self.end(lower, cell))?
            .ok_or_else(|| empty(self.upper))?;
        Ok(Buffer {
            id: from_text(row.cell(self.id)).to_owned(),
            device: device.map_or("", |column| from_text(row.cell(column))).to_owned(),
            uses: table.read(row, uses, quantity::count)?.unwrap_or(1),
            lifetime: lower..upper,
            size: table.read(row, Some(self.size), bytes)?.ok_or_else(|| empty(self.size))?,
            alignment: table.read(row, alignment, bytes)?.unwrap_or(1),
            offset: table.read(row, offset, bytes)?,
            hint: table.read(row, hint, hinted)?.flatten(),
            gaps: (table.read(row, gaps, |cell| {
                cell.split_whitespace().map(|gap| self.gap(gap)).collect()
            })?)
            .unwrap_or_default(),
        })
    }

    /// The first time after an interval. One that ends too early is left for the buffer to refuse.
    fn end(&self, start: i64, cell: &str) -> Result<i64> {
        let end: i64 = signed(cell)?;
        let shift = if end < start { 0 } else { self.inclusive };
        end.checked_add(shift).ok_or_else(|| Error::invalid(format!("{cell} is out of range")))
    }

    fn gap(&self, text: &str) -> Result<Gap> {
        // A cell that starts with a minus sign is written behind an apostrophe, for spreadsheets.
        let text = text.trim_start_matches('\'');
        let (time, window) = text.split_once('@').unwrap_or((text, "0:0"));
        // The first character may be a minus sign.
        let dash = time.match_indices('-').map(|(at, _)| at).find(|&at| at > 0);
        let (Some(dash), Some((from, to))) = (dash, window.split_once(':')) else {
            bail!("{text:?} is not a gap such as 3-5 or 3-5@0:16");
        };
        let start = signed(&time[..dash])?;
        Ok(Gap {
            time: start..self.end(start, &time[dash + 1..])?,
            window: bytes(from)?..bytes(to)?,
        })
    }
}

/// Whether the last buffer is named like a spreadsheet's sum, and is as large as all others together.
fn ends_in_total(buffers: &[Buffer]) -> bool {
    buffers.split_last().is_some_and(|(last, others)| {
        let id = last.id.to_lowercase();
        (id.contains("total") || id == "sum")
            && others.len() > 1
            && last.size == others.iter().map(|buffer| buffer.size).sum::<u64>()
    })
}

fn bytes(cell: &str) -> Result<u64> {
    ensure!(!cell.starts_with('-'), "{cell} is negative");
    quantity::bytes(cell)
}

/// MiniMalloc writes -1 for no hint.
fn hinted(cell: &str) -> Result<Option<u64>> {
    if cell.starts_with('-') { signed(cell).map(|_| None) } else { bytes(cell).map(Some) }
}

impl Problem {
    /// Reads MiniMalloc's CSV.
    pub fn parse(text: &str) -> Result<Self> {
        let table = Table::parse(text, &columns::known_names())?;
        let columns = ColumnIndices::find(&table)?;
        let labels = columns::labels(&table)?;
        let mut problem = Self::new();
        for row in &table.rows {
            let id = row.cell(columns.id);
            let buffer =
                columns.buffer(&table, row).map_err(|error| error.at(format!("buffer {id:?}")))?;
            problem.add_buffer(buffer).map_err(|error| error.at(format!("line {}", row.line)))?;
        }
        if let (Some(row), true) = (table.rows.last(), ends_in_total(problem.buffers())) {
            bail!(
                "line {}: this looks like a row of totals; remove it, or rename the buffer",
                row.line
            );
        }
        problem.source = Some(SourceTable::new(&table, labels, &columns));
        Ok(problem)
    }

    /// Reads a file of MiniMalloc's CSV.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        files::load(path.as_ref(), Self::parse)
    }

    /// Writes MiniMalloc's CSV to a file, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        files::write(path.as_ref(), self.to_csv(None)?)
    }

    /// Writes MiniMalloc's CSV, with the plan's offsets if one is given. A problem that was read
    /// from CSV and has not grown since keeps its columns.
    pub fn to_csv(&self, plan: Option<&Plan>) -> Result<String> {
        let buffers = self.buffers();
        if let Some(plan) = plan {
            plan.ensure_places(buffers.iter().map(|buffer| &*buffer.id))?;
        }
        let offset =
            |index: usize| plan.map_or(buffers[index].offset, |plan| plan.placements[index].offset);
        let source = self.source.as_ref().filter(|source| source.rows() == buffers.len());
        let columns = if source.is_none() { used_columns(buffers) } else { Vec::new() };
        let mut header = source.map_or_else(
            || columns.iter().map(|column| column.0.into()).collect(),
            |source| source.header.clone(),
        );
        let mut offset_column = source.and_then(|source| source.offset_column);
        if offset_column.is_none()
            && (plan.is_some() || buffers.iter().any(|buffer| buffer.offset.is_some()))
        {
            offset_column = Some(header.len());
            header.push("offset".into());
        }
        let banked = plan.filter(|plan| plan.banks.is_some());
        let named = || header.iter().position(|name| name == "device");
        let mut bank_column = source.map_or_else(named, |source| source.device_column);
        if banked.is_some() && bank_column.is_none() {
            bank_column = Some(header.len());
            header.push("device".into());
        }
        let width = header.len();
        let rows = buffers.iter().enumerate().map(|(index, buffer)| {
            let mut cells = source.map_or_else(
                || columns.iter().map(|column| column.1(buffer)).collect(),
                |source| source.row(index),
            );
            cells.resize(width, String::new());
            if let (Some(column), Some(offset)) = (offset_column, offset(index)) {
                cells[column] = offset.to_string();
            }
            if let Some((plan, column)) = banked.zip(bank_column) {
                cells[column]
                    .clone_from(&plan.arenas[plan.placements[index].arena.unwrap_or(0)].device);
            }
            cells
        });
        Ok(to_csv([header].into_iter().chain(rows)))
    }
}

type Column = (&'static str, fn(&Buffer) -> String);

fn used_columns(buffers: &[Buffer]) -> Vec<Column> {
    let any = |has: fn(&Buffer) -> bool| buffers.iter().any(has);
    let columns: [(bool, Column); 9] = [
        (true, ("id", |buffer| buffer.id.clone())),
        (true, ("lower", |buffer| buffer.lifetime.start.to_string())),
        (true, ("upper", |buffer| buffer.lifetime.end.to_string())),
        (true, ("size", |buffer| buffer.size.to_string())),
        (any(|buffer| buffer.alignment > 1), ("alignment", |buffer| buffer.alignment.to_string())),
        (
            any(|buffer| buffer.hint.is_some()),
            ("hint", |buffer| buffer.hint.map_or(-1, i128::from).to_string()),
        ),
        (any(|buffer| !buffer.gaps.is_empty()), ("gaps", gaps_cell)),
        (any(|buffer| buffer.uses != 1), ("uses", |buffer| buffer.uses.to_string())),
        (any(|buffer| !buffer.device.is_empty()), ("device", |buffer| buffer.device.clone())),
    ];
    columns.into_iter().filter_map(|(used, column)| used.then_some(column)).collect()
}

fn gaps_cell(buffer: &Buffer) -> String {
    let word = |Gap { time: Range { start, end }, window }: &Gap| match window.is_empty() {
        true => format!("{start}-{end}"),
        false => format!("{start}-{end}@{}:{}", window.start, window.end),
    };
    buffer.gaps.iter().map(word).collect::<Vec<_>>().join(" ")
}
