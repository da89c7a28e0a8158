//! `plansmith map eval`.

use std::path::PathBuf;

use super::InputFlags;
use super::export::ExportFlags;
use crate::Result;
use crate::cli::output::{Output, note, reserve, save, table};
use crate::formats::plot::printable;
use crate::mapping::{Cost, EnergySource, Evaluation};

/// The cycles, energy and accesses of the mapping in the files
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  plansmith map eval accelerator.yaml conv.yaml mapping.yaml --plot energy.svg"
)]
pub(super) struct Arguments {
    #[command(flatten)]
    inputs: InputFlags,
    /// Write the mapping, in full, as YAML that timeloop-model accepts
    #[arg(long, value_name = "MAP.yaml")]
    output: Option<PathBuf>,
    /// Write a chart of the energy by level and tensor
    #[arg(long, value_name = "CHART.svg")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    export: ExportFlags,
}

pub(super) fn run(arguments: &Arguments, output: Output) -> Result<bool> {
    reserve([&arguments.output, &arguments.plot])?;
    let exports = arguments.export.reserve("timeloop-model")?;
    let problem = arguments.inputs.load()?;
    if problem.mapping().is_none() && arguments.export.save_tables.is_some() {
        problem.warnings().iter().for_each(|warning| note("warning", printable(warning)));
        exports.save(&problem, None)?;
        let done = || "the tables are written; the files have no mapping to cost".into();
        return output.print(|| problem.describe(), done).map(|()| true);
    }
    let evaluation = problem.evaluate_given()?;
    exports.save(&problem, problem.mapping().filter(|_| evaluation.outcome.is_ok()))?;
    evaluation.warnings.iter().for_each(|warning| note("warning", printable(warning)));
    if let (Ok(cost), Some(mapping)) = (&evaluation.outcome, problem.mapping()) {
        save(arguments.output.as_deref(), || problem.mapping_to_yaml(mapping))?;
        save(arguments.plot.as_deref(), || Ok(cost.to_svg()))?;
    }
    output.print(|| evaluation.to_json(), || report(&evaluation))?;
    Ok(evaluation.outcome.is_ok())
}

/// An energy with its unit, such as `1.500 µJ`.
pub(super) fn energy(picojoules: f64) -> String {
    let units = [("J", 1e12), ("mJ", 1e9), ("µJ", 1e6), ("nJ", 1e3)];
    let (unit, scale) =
        units.into_iter().find(|(_, scale)| picojoules >= *scale).unwrap_or(("pJ", 1.0));
    format!("{:.3} {unit}", picojoules / scale)
}

fn source(source: EnergySource) -> &'static str {
    match source {
        EnergySource::Table => "the ERT",
        EnergySource::BuiltIn => "Timeloop's built-in figures",
        EnergySource::Attribute => "attributes",
        EnergySource::Estimate => "estimates",
        EnergySource::Mixed => "several sources",
    }
}

pub(super) fn report(evaluation: &Evaluation) -> String {
    match &evaluation.outcome {
        Ok(cost) => {
            let parts = [Some(breakdown(cost)), savings(cost), Some(summary(cost))];
            let parts: Vec<String> = parts.into_iter().flatten().collect();
            format!("{}\n{}", evaluation.loop_nest, parts.join("\n\n"))
        }
        Err(invalid) => {
            format!("{}\ninvalid: {}", evaluation.loop_nest, printable(&invalid.message))
        }
    }
}

fn breakdown(cost: &Cost) -> String {
    let mut rows = Vec::new();
    let mut add = |level: &str, part: &str, counts: [String; 5], picojoules: f64| {
        let share = format!("{:.1}%", 100.0 * picojoules / cost.energy_pj.max(f64::MIN_POSITIVE));
        rows.push(
            [level.into(), part.into()]
                .into_iter()
                .chain(counts)
                .chain([energy(picojoules), share])
                .collect(),
        );
    };
    for level in cost.levels.iter().rev() {
        for tensor in &level.tensors {
            let counts =
                [tensor.capacity, level.instances, tensor.reads, tensor.fills, tensor.updates];
            add(&level.name, &tensor.name, counts.map(|count| count.to_string()), tensor.energy_pj);
        }
        for (part, picojoules) in [("leakage", level.leakage_pj), ("network", level.network_pj)] {
            if picojoules > 0.0 {
                add(&level.name, part, Default::default(), picojoules);
            }
        }
    }
    add("compute", "", Default::default(), cost.compute_energy_pj);
    table(
        &["level", "tensor", "words", "instances", "reads", "fills", "updates", "energy", "share"],
        2,
        rows,
    )
}

/// What a sparse design leaves of each count that it changes.
fn savings(cost: &Cost) -> Option<String> {
    let mut rows = Vec::new();
    let mut add = |names: [&str; 3], counts: [u64; 5]| {
        if counts[0] != counts[1] || counts[4] > 0 {
            let counts = counts.map(|count| count.to_string());
            rows.push(names.map(String::from).into_iter().chain(counts).collect());
        }
    };
    for level in cost.levels.iter().rev() {
        for each in &level.tensors {
            let kinds = [
                (
                    "reads",
                    [
                        each.algorithmic_reads,
                        each.reads,
                        each.gated_reads,
                        each.skipped_reads,
                        each.metadata_read_bits,
                    ],
                ),
                ("fills", [each.algorithmic_fills, each.fills, 0, 0, each.metadata_fill_bits]),
                (
                    "updates",
                    [
                        each.algorithmic_updates,
                        each.updates,
                        each.gated_updates,
                        each.skipped_updates,
                        each.metadata_update_bits,
                    ],
                ),
            ];
            kinds
                .into_iter()
                .for_each(|(kind, counts)| add([&level.name, &each.name, kind], counts));
        }
    }
    let Cost { algorithmic_computes, computes, gated_computes, skipped_computes, .. } = *cost;
    add(["compute", "", ""], [algorithmic_computes, computes, gated_computes, skipped_computes, 0]);
    let header =
        ["level", "tensor", "access", "algorithmic", "actual", "gated", "skipped", "metadata bits"];
    (!rows.is_empty()).then(|| table(&header, 3, rows))
}

fn summary(cost: &Cost) -> String {
    let mut sources = source(cost.energy_source).to_owned();
    if cost.energy_source == EnergySource::Mixed {
        let used = cost.levels.iter().filter(|level| !level.tensors.is_empty());
        sources += &format!(
            " ({})",
            used.map(|level| format!("{}: {}", level.name, source(level.energy_source)))
                .collect::<Vec<_>>()
                .join("; ")
        );
    }
    let ideal = if savings(cost).is_some() { "dense ideal" } else { "ideal" };
    let lines = [
        format!(
            "cycles        {} (bound by {}; {ideal} {})",
            cost.cycles, cost.bound_by, cost.ideal.cycles
        ),
        format!(
            "energy        {} ({ideal} {}), from {sources}",
            energy(cost.energy_pj),
            energy(cost.ideal.energy_pj)
        ),
        format!("energy-delay  {:.4e} pJ·cycles ({ideal} {:.4e})", cost.edp, cost.ideal.edp),
        format!("utilisation   {:.2}% ({} computes)", 100.0 * cost.utilization, cost.computes),
        match cost.area_um2 {
            0.0 => {
                "area          0 (no ART and no technology; Timeloop's built-in areas are 0)".into()
            }
            area => format!("area          {:.4} mm²", area / 1e6),
        },
    ];
    lines.map(|line| printable(&line)).join("\n")
}
