//! `plansmith map search`.

use std::path::PathBuf;

use super::export::ExportFlags;
use super::{InputFlags, eval, fuse};
use crate::Result;
use crate::cli::output::{Output, note, reserve, save, table};
use crate::cli::search::SearchFlags;
use crate::formats::plot::printable;
use crate::mapping::{Method, Objective, SearchOptions, Solution};

#[derive(Clone, Copy, clap::ValueEnum)]
enum MethodFlag {
    Both,
    Genetic,
    Exact,
    Given,
}

#[derive(clap::Args)]
pub(super) struct GoalFlags {
    /// edp, energy, latency, utilization, area or last-level-accesses; several are ranked [default: the mapper section's metrics, or edp]
    #[arg(long, value_delimiter = ',')]
    objective: Vec<Objective>,
    /// Which searches run; `given` keeps the mapping in the files
    #[arg(long, value_enum, default_value = "both")]
    method: MethodFlag,
    /// Allow spatial factors that do not divide their dimension
    #[arg(long)]
    imperfect: bool,
}

impl GoalFlags {
    pub(super) fn options(&self) -> SearchOptions {
        let method = match self.method {
            MethodFlag::Both => Method::Both,
            MethodFlag::Genetic => Method::Genetic,
            MethodFlag::Exact => Method::Exact,
            MethodFlag::Given => Method::Given,
        };
        SearchOptions {
            objectives: self.objective.clone(),
            pareto: false,
            method,
            imperfect: self.imperfect,
        }
    }
}

/// The best mapping under the constraints in the files
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  plansmith map search accelerator.yaml conv.yaml --objective energy --seconds 2 -o best.yaml"
)]
pub(super) struct Arguments {
    #[command(flatten)]
    inputs: InputFlags,
    #[command(flatten)]
    goal: GoalFlags,
    /// Keep every mapping that no other beats on all the objectives [default objectives: energy,latency]
    #[arg(long)]
    pareto: bool,
    /// Let each tensor be stored at its own loop depth within a level, which Timeloop cannot state
    #[arg(long, conflicts_with = "pareto")]
    uneven: bool,
    /// Write the best mapping as YAML that timeloop-model accepts
    #[arg(short, long, value_name = "MAP.yaml")]
    output: Option<PathBuf>,
    /// Write a chart of the Pareto front, or else of the best mapping's energy
    #[arg(long, value_name = "CHART.svg")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    export: ExportFlags,
    #[command(flatten)]
    search: SearchFlags,
}

pub(super) fn figure(value: f64) -> String {
    match value {
        ..1e12 if value.fract() == 0.0 => format!("{value}"),
        ..1e4 => format!("{value:.4}"),
        _ => format!("{value:.4e}"),
    }
}

pub(super) fn run(arguments: &Arguments, output: Output) -> Result<bool> {
    reserve([&arguments.output, &arguments.plot])?;
    let exports = arguments.export.reserve("timeloop-mapper")?;
    let problem = arguments.inputs.load()?;
    let options = SearchOptions { pareto: arguments.pareto, ..arguments.goal.options() };
    let mut uneven = None;
    let solution = arguments.search.run(figure, |control| match arguments.uneven {
        true => Ok(uneven.insert(problem.search_uneven(&options, control)?).even.clone()),
        false => problem.search(&options, control),
    })?;
    solution.warnings.iter().for_each(|warning| note("warning", printable(warning)));
    exports.save(&problem, solution.best.as_ref().map(|best| &best.0))?;
    if let Some((mapping, _)) = &solution.best {
        save(arguments.output.as_deref(), || problem.mapping_to_yaml(mapping))?;
        save(arguments.plot.as_deref(), || Ok(solution.to_svg().unwrap_or_default()))?;
    }
    if let Some(uneven) = uneven {
        let json = uneven.to_report().json("")?;
        output.print(|| json, || fuse::report_uneven(&uneven, report(&solution)))?;
        return Ok(uneven.summary().status.has_answer());
    }
    output.print(|| solution.to_json(), || report(&solution))?;
    Ok(solution.status.has_answer())
}

fn report(solution: &Solution) -> String {
    let names: Vec<String> = solution.objectives.iter().map(Objective::to_string).collect();
    let Some((_, evaluation)) = &solution.best else {
        let cause = solution
            .obstacle
            .as_ref()
            .map_or("no valid mapping was found in the time given", |cause| &cause.message);
        return format!("{}: {}", solution.status, printable(cause));
    };
    let mut text = format!(
        "{}\nstatus        {} in {}",
        eval::report(evaluation),
        solution.status,
        names.join(", ")
    );
    if let Some((gap, bound)) = solution.gap.zip(solution.bound).filter(|(gap, _)| *gap > 0.0) {
        text += &format!(", within {:.2}% of the bound {}", 100.0 * gap, figure(bound));
    }
    text += &format!(" ({} evaluations)", solution.evaluations);
    if !solution.front.is_empty() {
        let rows =
            solution.front.iter().map(|point| point.values.iter().copied().map(figure).collect());
        text += &format!(
            "\n\nPareto front\n{}",
            table(&names.iter().map(String::as_str).collect::<Vec<_>>(), 0, rows)
        );
    }
    text
}
