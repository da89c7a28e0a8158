//! `plansmith estimate`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::output::{Output, bytes, table};
use crate::Result;
use crate::estimate::{Breakdown, Estimates};
use crate::formats::plot::printable;

/// Estimate the time and memory of LLM training or generation runs
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  plansmith estimate examples/estimate/runs.csv")]
pub(super) struct Arguments {
    /// A table with a run in each row
    #[arg(value_name = "RUNS.csv")]
    runs: PathBuf,
}

pub(super) fn run(arguments: &Arguments, output: Output) -> Result<bool> {
    let estimates = Estimates::load(&arguments.runs)?;
    output.stream(|writer| estimates.write_json(writer), || describe(&estimates))?;
    Ok(true)
}

/// The three largest parts, as shares.
fn largest_parts(breakdown: &Breakdown) -> String {
    let share = |&(name, amount): &(&str, f64)| {
        format!("{name} {:.0}%", 100.0 * amount / breakdown.total())
    };
    breakdown.largest().iter().take(3).map(share).collect::<Vec<_>>().join(", ")
}

fn describe(estimates: &Estimates) -> String {
    let rows = estimates.rows.iter().map(|row| {
        vec![
            row.line.to_string(),
            format!("{:.2}B", row.parameters as f64 / 1e9),
            format!("{:.3} s", row.time_s),
            bytes(row.memory_bytes),
            if row.fits { "yes" } else { "no" }.into(),
            largest_parts(&row.time_breakdown_s),
            largest_parts(&row.memory_breakdown_bytes),
        ]
    });
    let mut report = table(
        &["line", "model", "time", "memory", "fits", "most of the time", "most of the memory"],
        7,
        rows,
    );

    let mut assumed: BTreeMap<&str, BTreeMap<&str, usize>> = BTreeMap::new();
    for (column, value) in estimates.rows.iter().flat_map(|row| row.assumed.iter()) {
        *assumed.entry(column).or_default().entry(value).or_default() += 1;
    }
    if !assumed.is_empty() {
        report += "\n\nAssumed for empty cells, with the number of rows:";
    }
    for (column, values) in assumed {
        let values: Vec<_> =
            values.iter().map(|(value, rows)| format!("{value} ({rows})")).collect();
        report += &format!("\n  {column}: {}", values.join(", "));
    }
    if !estimates.labels.is_empty() {
        report += &format!(
            "\n\nColumns that were not read: {}.",
            printable(&estimates.labels.join(", "))
        );
    }
    format!("{report}\n\n{}", estimates.accuracy)
}
