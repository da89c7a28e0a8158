//! `plansmith estimate`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::output::{Output, bytes, table};
use crate::Result;
use crate::estimate::{ACCURACY, Breakdown, Estimates};

/// Estimate the time and memory of LLM training or generation runs
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A table with a run in each row
    #[arg(value_name = "RUNS.csv")]
    runs: PathBuf,
}

pub(super) fn run(arguments: &Arguments, output: Output) -> Result<bool> {
    let estimates = Estimates::load(&arguments.runs)?;
    output.print(|| estimates.to_json(), || describe(&estimates))?;
    Ok(true)
}

/// The three largest parts, as shares.
fn largest_parts(breakdown: &Breakdown) -> String {
    let mut parts: Vec<_> = breakdown.iter().collect();
    parts.sort_by(|a, b| b.1.total_cmp(&a.1));
    let share = |&(name, amount): &(&str, f64)| {
        format!("{name} {:.0}%", 100.0 * amount / breakdown.total())
    };
    parts.iter().take(3).map(share).collect::<Vec<_>>().join(", ")
}

fn describe(estimates: &Estimates) -> String {
    let rows = estimates.rows.iter().map(|row| {
        vec![
            row.line.to_string(),
            format!("{:.3} s", row.time_s),
            bytes(row.memory_bytes),
            if row.fits { "yes" } else { "no" }.into(),
            largest_parts(&row.time_breakdown_s),
            largest_parts(&row.memory_breakdown_bytes),
        ]
    });
    let mut report = table(
        &["line", "time", "memory", "fits", "most of the time", "most of the memory"],
        6,
        rows,
    );

    let mut assumed: BTreeMap<&str, BTreeMap<&str, usize>> = BTreeMap::new();
    for (column, value) in estimates.rows.iter().flat_map(|row| &row.assumed) {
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
    format!("{report}\n\n{ACCURACY}")
}
