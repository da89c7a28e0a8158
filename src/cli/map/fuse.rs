//! `plansmith map fuse`.

use std::path::PathBuf;

use super::InputFlags;
use super::model::ModelFlags;
use super::search::figure;
use super::study::SweepFlags;
use crate::cli::output::{Output, note, reserve, save, table};
use crate::cli::search::SearchFlags;
use crate::formats::plot::printable;
use crate::mapping::{FuseOptions, Fused, FusedDesign, Objective, TrafficCurve, Uneven};
use crate::{Result, Summary};

/// The best mapping of a cascade of einsums or a whole model, with tiles kept on chip between einsums
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  plansmith map fuse accelerator.yaml attention.yaml --objective energy --curve --plot curve.svg\n  plansmith map fuse accelerator.yaml config.json --tokens 2048 --decode"
)]
pub(super) struct Arguments {
    #[command(flatten)]
    inputs: InputFlags,
    /// edp, energy, latency or last-level-accesses [default: the mapper section's first metric, or edp]
    #[arg(long)]
    objective: Option<Objective>,
    /// Also give the off-chip traffic at every size of buffer, fused and unfused
    #[arg(long)]
    curve: bool,
    /// Write a chart of the curve, or else of the sweep's designs, or else of the two energies
    #[arg(long, value_name = "CHART.svg")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    sweeps: SweepFlags,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    search: SearchFlags,
}

pub(super) fn run(arguments: &Arguments, output: Output) -> Result<bool> {
    reserve([&arguments.plot])?;
    let mut inputs = arguments.inputs.inputs()?;
    arguments.model.add_to(&mut inputs);
    let options = FuseOptions {
        objective: arguments.objective,
        curve: arguments.curve,
        sweeps: arguments.sweeps.sweeps()?,
    };
    let fused = arguments.search.run(figure, |control| inputs.fuse(&options, control))?;
    fused.warnings.iter().for_each(|warning| note("warning", printable(warning)));
    save(arguments.plot.as_deref(), || Ok(fused.to_svg()))?;
    output.stream(|writer| Ok(serde_json::to_writer(writer, &fused)?), || report(&fused))?;
    Ok(fused.summary.status.has_answer())
}

fn cell(value: Option<f64>) -> String {
    value.map_or("-".into(), figure)
}

fn count(value: Option<u64>) -> String {
    cell(value.map(|value| value as f64))
}

fn status(summary: Summary) -> String {
    match summary.gap.zip(summary.bound).filter(|(gap, _)| *gap > 0.0) {
        Some((gap, bound)) => {
            format!("{}, within {:.2}% of the bound {}", summary.status, 100.0 * gap, figure(bound))
        }
        None => summary.status.to_string(),
    }
}

fn loop_nest(fused: &Fused) -> String {
    fused.loop_nest.lines().map(printable).collect::<Vec<_>>().join("\n")
}

fn report(fused: &Fused) -> String {
    if let Some(message) = &fused.message {
        return format!("{}: {message}", fused.summary.status);
    }
    let mut parts = vec![loop_nest(fused)];
    if !fused.operators.is_empty() {
        let rows = fused
            .operators
            .iter()
            .map(|it| vec![it.operator.clone(), it.counted_as.into(), it.count.to_string()]);
        parts.push(table(&["not an einsum", "counted as", "times"], 2, rows));
    }
    parts.extend(fused.curve.as_ref().map(curve_table));
    if !fused.designs.is_empty() {
        let figures = [
            "status",
            "front",
            "area_um2",
            "energy_pj",
            "cycles",
            "unfused_energy_pj",
            "unfused_cycles",
        ];
        let header: Vec<&str> = fused.sweeps.iter().map(String::as_str).chain(figures).collect();
        parts.push(table(&header, fused.sweeps.len() + 2, fused.designs.iter().map(design_row)));
    }
    let rows = [
        ["energy (pJ)".into(), cell(fused.energy_pj), cell(fused.unfused_energy_pj)],
        ["cycles".into(), count(fused.cycles), count(fused.unfused_cycles)],
        ["off-chip words".into(), count(fused.off_chip_words), count(fused.unfused_off_chip_words)],
    ];
    parts.push(table(&["", "fused", "unfused"], 1, rows.map(Vec::from)));
    let on_chip = if fused.on_chip.is_empty() {
        "nothing".into()
    } else {
        printable(&fused.on_chip.join(", "))
    };
    let mut lines =
        vec![format!("on chip  {on_chip}"), format!("status   {}", status(fused.summary))];
    lines.extend(fused.notes.iter().map(|note| format!("note     {}", printable(note))));
    parts.push(lines.join("\n"));
    parts.join("\n\n")
}

fn design_row(design: &FusedDesign) -> Vec<String> {
    let labels = [
        design.status.to_string(),
        if design.on_front { "yes" } else { "" }.into(),
        figure(design.area_um2),
    ];
    let figures = [
        cell(design.energy_pj),
        count(design.cycles),
        cell(design.unfused_energy_pj),
        count(design.unfused_cycles),
    ];
    [&design.settings[..], &labels, &figures].concat()
}

/// At each power of four; `--json` has every point.
fn curve_table(curve: &TrafficCurve) -> String {
    let at = |points: &[(u64, u64)], size: u64| {
        count(points.iter().rfind(|point| point.0 <= size).map(|point| point.1))
    };
    let largest = curve.fused.iter().chain(&curve.unfused).map(|point| point.0).max().unwrap_or(0);
    let sizes =
        std::iter::successors(Some(1_u64), |&size| size.checked_mul(4).filter(|_| size < largest));
    let rows =
        sizes.map(|size| vec![size.to_string(), at(&curve.fused, size), at(&curve.unfused, size)]);
    table(&["buffer words", &format!("off chip, fused ({})", curve.status), "unfused"], 0, rows)
}

/// `even` is the report of the search in Timeloop's space.
pub(super) fn report_uneven(result: &Uneven, even: String) -> String {
    if result.has_timeloop_form() {
        return format!("{even}\nuneven tiles  gain nothing here: {}", status(result.summary()));
    }
    let (uneven, cost) = (&result.uneven, result.even.cost());
    let rows = [
        ["energy (pJ)".into(), cell(uneven.energy_pj), cell(cost.map(|cost| cost.energy_pj))],
        ["cycles".into(), count(uneven.cycles), count(cost.map(|cost| cost.cycles))],
    ];
    format!(
        "{}\n\n{}\n\nstatus  {}\nThis mapping has no Timeloop form. Files that are written hold the best one that has.",
        loop_nest(uneven),
        table(&["", "uneven", "Timeloop's space"], 1, rows.map(Vec::from)),
        status(result.summary())
    )
}
