//! `plansmith checkpoint`.

use std::path::PathBuf;

use serde_json::json;

use super::output::{self, Output, bytes};
use super::search::SearchFlags;
use crate::Result;
use crate::checkpoint::{self, Chain, Curve, Options, Solution};
use crate::formats::quantity;

/// The search ends by itself, with its proof, and the longest chains need more than the usual limit.
const DEFAULT_SECONDS: f64 = 60.0;

/// Choose which activations of a chain to keep and which to recompute
#[derive(clap::Args)]
#[command(mut_arg("seconds", |flag| flag.help("Time limit [default: 60, or none with --evaluations]")))]
#[command(after_help = "\
Example:
  plansmith checkpoint examples/checkpoint/resnet50.json --budget 300MB")]
pub(super) struct Arguments {
    /// The chain: a JSON file with ftime, btime, x, xbar, ftmp and btmp
    chain: PathBuf,
    /// Memory for activations and their gradients, with the input, such as 4000000 or 1.5GiB
    #[arg(long, value_name = "BYTES", value_parser = quantity::bytes::<u64>, allow_negative_numbers = true)]
    #[arg(required_unless_present_any = ["curve", "plot"])]
    budget: Option<u64>,
    /// Round as ColossalAI does, to this many slots; the time and evaluation limits do not apply
    #[arg(long, value_name = "N", requires = "budget", allow_negative_numbers = true)]
    #[arg(value_parser = quantity::count::<usize>)]
    slots: Option<usize>,
    /// Also list time against memory, from the smallest budget that works
    #[arg(long)]
    curve: bool,
    /// Plot time against memory
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    search: SearchFlags,
}

pub(super) fn run(arguments: &Arguments, output: Output) -> Result<bool> {
    output::reserve([&arguments.plot])?;
    let chain = Chain::load(&arguments.chain)?;
    let labels = chain.labels().iter().map(|(key, _)| key.as_str()).filter(|&key| key != "name");
    let labels: Vec<_> = labels.collect();
    if !labels.is_empty() {
        output::note("note", format!("these keys only label the chain: {}", labels.join(", ")));
    }
    let options = Options { slots: arguments.slots };
    let wants_curve = arguments.curve || arguments.plot.is_some();
    let unset = arguments.search.evaluations.is_none().then_some(DEFAULT_SECONDS);
    let search = SearchFlags { seconds: arguments.search.seconds.or(unset), ..arguments.search };
    let (solution, curve) = search.run(seconds, |control| {
        let solution = arguments.budget.map(|b| checkpoint::solve(&chain, b, &options, control));
        let solution = solution.transpose()?;
        Ok((solution, wants_curve.then(|| checkpoint::curve(&chain, control)).transpose()?))
    })?;
    let schedule = solution.as_ref().and_then(|solution| solution.schedule.as_ref());
    if let Some(curve) = &curve {
        output::save(arguments.plot.as_deref(), || Ok(curve.plot(schedule)))?;
    }
    if let Some(warning) = solution.as_ref().and_then(Solution::warning) {
        output::note("warning", warning);
    }
    let listed = curve.as_ref().filter(|_| arguments.curve || solution.is_none());
    output.print(
        || {
            let mut report = solution.as_ref().map_or(json!({}), Solution::to_value);
            if let Some(curve) = listed {
                report["curve"] = json!(curve.points());
                if solution.is_none() {
                    report["smallest_budget_bytes"] = curve.points()[0].memory_bytes.into();
                }
            }
            report.to_string()
        },
        || {
            let answer = solution.as_ref().map(|solution| describe(&chain, solution));
            answer.into_iter().chain(listed.map(list)).collect::<Vec<_>>().join("\n\n")
        },
    )?;
    Ok(solution.is_none_or(|solution| solution.status.has_answer()))
}

fn seconds(time: f64) -> String {
    if (0.001..1e9).contains(&time) { format!("{time:.4} s") } else { format!("{time:.3e} s") }
}

fn describe(chain: &Chain, solution: &Solution) -> String {
    let (status, budget) = (solution.status, bytes(solution.budget_bytes));
    let Some(schedule) = &solution.schedule else {
        return match solution.smallest_budget_bytes {
            Some(smallest) => format!(
                "{status}: nothing fits in {budget}; the smallest budget is {smallest} bytes ({})",
                bytes(smallest)
            ),
            None => format!("{status}: no budget works with so few slots"),
        };
    };
    let (time, peak) = (schedule.time_s(), bytes(schedule.peak_memory_bytes()));
    let mut report = format!("{status}: {} a step, peak {peak} of {budget}\n", seconds(time));
    if let Some(bound) = solution.lower_bound_s.filter(|&bound| bound < time) {
        let proof = if solution.within_one_percent { "" } else { "not " };
        let bound = seconds(bound);
        report +=
            &format!("lower bound {bound}; {proof}proved to match the best in 99% of the budget\n");
    }
    if chain.has_options() {
        let options: Vec<_> = schedule.options().iter().map(usize::to_string).collect();
        report += &format!("each stage's option: {}\n", options.join(" "));
    }
    let regions = schedule.regions();
    if regions.is_empty() {
        let what = if chain.has_options() { "no whole stage" } else { "nothing" };
        return format!("{report}{what} is recomputed");
    }
    let forward = |first, last| chain.ftime()[first..=last].iter().sum::<f64>();
    let recomputed = regions.iter().map(|region| forward(region.first, region.last)).sum();
    let rows = regions.iter().map(|region| {
        let stages = format!("{} to {}", region.first, region.last);
        let held = bytes(chain.x()[region.first]);
        vec![stages, region.depth.to_string(), held, seconds(forward(region.first, region.last))]
    });
    let table = output::table(&["stages", "depth", "input kept", "recomputed"], 1, rows);
    format!("{report}{} is recomputed, in these regions:\n\n{table}", seconds(recomputed))
}

fn list(curve: &Curve) -> String {
    let rows = curve.points().iter().map(|point| {
        vec![point.memory_bytes.to_string(), bytes(point.memory_bytes), seconds(point.time_s)]
    });
    output::table(&["budget in bytes", "", "time"], 0, rows)
}
