//! `plansmith memory`.

use std::path::{Path, PathBuf};

use super::output::{self, Output};
use super::search::SearchFlags;
use crate::Result;
use crate::formats::plot::printable;
use crate::formats::{files, json, quantity};
use crate::memory::{Input, Options, Plan};

/// Give every buffer an offset in the smallest arena
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Buffers as MiniMalloc's CSV, or a kernel graph as JSON
    #[arg(value_name = "BUFFERS.csv|GRAPH.json")]
    input: PathBuf,
    /// Stop at the first plan in which every arena fits this size, such as 1048576 or 1MiB
    #[arg(long, value_name = "BYTES", value_parser = quantity::bytes::<u64>)]
    capacity: Option<u64>,
    /// Write the buffers with their offsets, if they fit
    #[arg(long, short, value_name = "OUT.csv")]
    output: Option<PathBuf>,
    /// Draw offset against time
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// In place of planning, check the offsets in this table
    #[arg(long, value_name = "PLAN.csv", conflicts_with_all = ["output", "plot"])]
    check: Option<PathBuf>,
    #[command(flatten)]
    search: SearchFlags,
}

pub(super) fn run(arguments: &Arguments, output: Output) -> Result<bool> {
    output::reserve([&arguments.output, &arguments.plot])?;
    let input = Input::load(&arguments.input)?;
    let options = Options { capacity: arguments.capacity };
    if let Some(path) = &arguments.check {
        return check(&input, path, &options, output);
    }
    let plan = arguments
        .search
        .run(|bytes| output::bytes(bytes as u64), |control| input.plan(&options, control))
        .map_err(|error| error.at(arguments.input.display()))?;
    let fits = plan.status.has_answer();
    output::save(arguments.output.as_deref().filter(|_| fits), || input.plan_to_csv(&plan))?;
    output::save(arguments.plot.as_deref(), || Ok(plan.to_svg()))?;
    output.print(|| plan.to_json(), || report(&plan))?;
    Ok(fits)
}

fn check(input: &Input, path: &Path, options: &Options, output: Output) -> Result<bool> {
    let verdict = files::load(path, |text| input.check_csv(text, options))?;
    let for_people = || match &verdict.violation {
        Some(violation) => format!("invalid: {violation}"),
        None => format!("valid: {}", exactly(verdict.arena_bytes)),
    };
    output.print(|| json::to_string(&verdict), for_people)?;
    Ok(verdict.valid)
}

fn exactly(bytes: u64) -> String {
    format!("{bytes} bytes ({})", output::bytes(bytes))
}

fn report(plan: &Plan) -> String {
    let mut lines = vec![match &plan.reason {
        Some(reason) => format!("{}: {reason}", plan.status),
        None => format!("{}: {}", plan.status, exactly(plan.arena_bytes)),
    }];
    if !plan.arenas.is_empty() {
        let rows = plan.arenas.iter().enumerate().map(|(index, arena)| {
            let placed = plan.placements.iter().filter(|placed| placed.arena == Some(index));
            let gap = crate::base::summary::gap(arena.bytes as f64, arena.lower_bound_bytes as f64);
            vec![
                if arena.device.is_empty() { "-".into() } else { printable(&arena.device) },
                placed.count().to_string(),
                arena.bytes.to_string(),
                arena.lower_bound_bytes.to_string(),
                format!("{:.3}%", 100.0 * gap),
            ]
        });
        lines.push(output::table(&["device", "buffers", "arena", "lower bound", "gap"], 1, rows));
    }
    if !plan.carried_columns.is_empty() {
        lines.push(format!(
            "Carried along, not read: {}",
            printable(&plan.carried_columns.join(", "))
        ));
    }
    lines.join("\n\n")
}
