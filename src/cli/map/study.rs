//! `plansmith map network` and `plansmith map sweep`.

use std::path::PathBuf;

use super::InputFlags;
use super::model::ModelFlags;
use super::search::{GoalFlags, figure};
use crate::Result;
use crate::base::error::ensure;
use crate::cli::output::{Output, note, reserve, save, table};
use crate::cli::search::SearchFlags;
use crate::formats::plot::printable;
use crate::mapping::{Study, Survey, Sweep};

/// The best mapping of every layer of a model or a folder, with totals; the layers share the time limit
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  plansmith map network accelerator.yaml layers/ --csv layers.csv"
)]
pub(super) struct Network {
    #[command(flatten)]
    inputs: InputFlags,
    /// A layer's file, or a folder of them; a folder among the FILEs counts too
    #[arg(long, value_name = "PATH")]
    layers: Vec<PathBuf>,
    #[command(flatten)]
    goal: GoalFlags,
    /// Write the table as CSV
    #[arg(long, value_name = "TABLE.csv")]
    csv: Option<PathBuf>,
    /// Write a chart
    #[arg(long, value_name = "CHART.svg")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    search: SearchFlags,
}

/// The best mappings on every combination of some values, and the Pareto front of area against energy-delay product
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  plansmith map sweep accelerator.yaml conv.yaml --size Global=16KiB,64KiB --array PE=8x8,16x16"
)]
pub(super) struct Designs {
    #[command(flatten)]
    sweeps: SweepFlags,
    #[command(flatten)]
    network: Network,
}

#[derive(clap::Args)]
pub(super) struct SweepFlags {
    /// A level's capacities in words
    #[arg(long, value_name = "LEVEL=WORDS,...")]
    size: Vec<String>,
    /// The arrays below a level, or of a v0.4 node with `spatial:`
    #[arg(long, value_name = "LEVEL=XxY,...")]
    array: Vec<String>,
    /// The densities of a tensor, or of several together as in A+B=0.1,0.5
    #[arg(long, value_name = "TENSOR=SHARE,...")]
    density: Vec<String>,
    /// The values of a name, as for -D
    #[arg(long, value_name = "NAME=VALUE,...")]
    vary: Vec<String>,
}

impl SweepFlags {
    pub(super) fn sweeps(&self) -> Result<Vec<Sweep>> {
        let kinds = [
            ("define", &self.vary),
            ("size", &self.size),
            ("array", &self.array),
            ("density", &self.density),
        ];
        kinds
            .iter()
            .flat_map(|(kind, flags)| {
                flags.iter().map(move |flag| format!("{kind}:{flag}").parse())
            })
            .collect()
    }
}

pub(super) fn run_designs(arguments: &Designs, output: Output) -> Result<bool> {
    let sweeps = arguments.sweeps.sweeps()?;
    ensure!(!sweeps.is_empty(), "say what to sweep, with --size, --array, --density or --vary");
    run(&arguments.network, &sweeps, output)
}

pub(super) fn run(arguments: &Network, sweeps: &[Sweep], output: Output) -> Result<bool> {
    reserve([&arguments.csv, &arguments.plot])?;
    let (mut inputs, folders) = arguments.inputs.inputs_and_folders();
    arguments.model.add_to(&mut inputs);
    let study = Study::new(&inputs, &[folders, arguments.layers.clone()].concat(), sweeps)?;
    let survey =
        arguments.search.run(figure, |control| study.search(&arguments.goal.options(), control))?;
    survey.warnings.iter().for_each(|warning| note("warning", printable(warning)));
    save(arguments.csv.as_deref(), || Ok(survey.to_csv()))?;
    save(arguments.plot.as_deref(), || Ok(survey.to_svg()))?;
    output.print(|| survey.to_json(), || report(&survey))?;
    Ok(survey.status.has_answer())
}

fn report(survey: &Survey) -> String {
    let mut rows = survey.rows();
    let (header, labels) = (rows.remove(0), survey.sweeps.len().max(1) + 1);
    for cell in rows
        .iter_mut()
        .flat_map(|row| row.iter_mut().zip(&header).skip(labels))
        .filter(|(_, column)| *column != "same_as")
        .map(|(cell, _)| cell)
    {
        *cell = cell.parse().map_or(cell.clone(), figure);
    }
    let mut lines =
        vec![table(&header.iter().map(String::as_str).collect::<Vec<_>>(), labels, rows)];
    for design in &survey.designs {
        let causes = design
            .layers
            .iter()
            .filter(|layer| layer.same_as.is_none())
            .filter_map(|layer| Some((&layer.name, layer.message.as_ref()?)));
        lines.extend(causes.map(|(name, cause)| {
            printable(format!("{} {name}: {cause}", design.settings.join(" ")).trim())
        }));
    }
    lines.extend(survey.notes.iter().map(|note| printable(note)));
    lines.join("\n")
}
