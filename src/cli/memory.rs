//! `plansmith memory`.

use std::path::{Path, PathBuf};

use super::output::{self, Output};
use super::search::SearchFlags;
use crate::Result;
use crate::base::error::bail;
use crate::formats::plot::printable;
use crate::formats::{files, json, quantity};
use crate::memory::{Bank, Input, Options, Plan, Settings};

const LISTED_SPILLS: usize = 12;

/// Give every buffer an offset in the smallest arena
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  plansmith memory examples/memory/fire.onnx --dim batch=1 --plot arena.svg
  plansmith memory examples/memory/resnet50_train.csv --output offsets.csv")]
pub(super) struct Arguments {
    /// An ONNX model, a kernel graph as JSON, or buffers as MiniMalloc's CSV
    #[arg(value_name = "MODEL.onnx|GRAPH.json|BUFFERS.csv")]
    input: PathBuf,
    /// Stop at the first plan in which every arena fits this size, such as 1048576 or 1MiB
    #[arg(long, value_name = "BYTES", value_parser = quantity::bytes::<u64>)]
    capacity: Option<u64>,
    /// The size of a model's symbolic dimension; one without a name goes by INPUT:AXIS
    #[arg(long = "dim", value_name = "NAME=SIZE", value_delimiter = ',', value_parser = dimension)]
    dims: Vec<(String, u64)>,
    /// A memory to use, such as sram=256KiB; give the fastest first, or give each a cost
    #[arg(long = "bank", value_name = "NAME[=CAPACITY][:COST]", conflicts_with = "capacity")]
    banks: Vec<Bank>,
    /// Give the inputs places in the arena too
    #[arg(long)]
    inputs_in_arena: bool,
    /// Keep the kernels in their listed order
    #[arg(long)]
    keep_order: bool,
    /// Choose no in-place results, views or concatenations in place
    #[arg(long)]
    no_sharing: bool,
    /// Write a model as a kernel graph, with its shapes and types
    #[arg(long, value_name = "GRAPH.json")]
    save_graph: Option<PathBuf>,
    /// Write the buffers with their offsets, if they fit
    #[arg(long, short, value_name = "OUT.csv")]
    output: Option<PathBuf>,
    /// Draw offset against time
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// In place of planning, check this plan: a table, or what --json printed
    #[arg(long, value_name = "PLAN.csv", conflicts_with_all = ["output", "plot"])]
    check: Option<PathBuf>,
    #[command(flatten)]
    search: SearchFlags,
}

fn dimension(text: &str) -> Result<(String, u64)> {
    let Some((name, size)) = text.rsplit_once('=') else { bail!("write it as NAME=SIZE") };
    Ok((name.trim().into(), quantity::tokens(size)?))
}

impl Arguments {
    fn settings(&self) -> Result<Settings> {
        let Self { inputs_in_arena, keep_order, no_sharing, .. } = *self;
        let dims: crate::graph::Dimensions = self.dims.iter().cloned().collect();
        if let Some((name, _)) = self.dims.iter().find(|(name, size)| dims[name] != *size) {
            bail!("--dim gives {name} two sizes");
        }
        Ok(Settings { dims, banks: self.banks.clone(), inputs_in_arena, keep_order, no_sharing })
    }
}

pub(super) fn run(arguments: &Arguments, output: Output) -> Result<bool> {
    output::reserve([&arguments.output, &arguments.plot, &arguments.save_graph])?;
    let input = Input::load_with(&arguments.input, &arguments.settings()?)?;
    output::save(arguments.save_graph.as_deref(), || match &input {
        Input::Graph(graph) => Ok(graph.to_json()),
        Input::Buffers(_) => bail!("--save-graph needs a model or a graph"),
    })?;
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
    if !plan.savings.is_empty() {
        let rows = plan.savings.windows(2).map(|pair| {
            let (before, after) = (pair[0].peak_bytes as f64, pair[1].peak_bytes as f64);
            let saved = format!("{:.1}%", 100.0 * (before - after) / before.max(1.0));
            vec![pair[1].cause.replace('_', " "), pair[1].peak_bytes.to_string(), saved]
        });
        lines.push(output::table(&["with", "peak", "saved"], 1, rows));
    }
    if plan.savings.iter().any(|saving| saving.cause == "order") {
        lines.push("The kernels must run in the order that --json and --output give.".into());
    }
    if let Some(banks) = &plan.banks {
        let (named, more) = banks.spilled.split_at(banks.spilled.len().min(LISTED_SPILLS));
        let more =
            if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
        let named = if named.is_empty() { "nothing".into() } else { printable(&named.join(", ")) };
        lines.push(format!(
            "Cost {}, and no plan costs under {}. Spilled: {named}{more}",
            banks.cost, banks.cost_bound
        ));
    }
    if !plan.carried_columns.is_empty() {
        lines.push(format!(
            "Carried along, not read: {}",
            printable(&plan.carried_columns.join(", "))
        ));
    }
    lines.join("\n\n")
}
