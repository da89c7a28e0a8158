//! `plansmith train`.

use std::path::{Path, PathBuf};

use super::output::{Output, bytes, reserve, save, table};
use super::search::SearchFlags;
use super::tune::Trials;
use crate::Result;
use crate::formats::plot::printable;
use crate::formats::quantity::count;
use crate::llm::Parallelism;
use crate::train::{Job, Options, Plan, Solution, Sweep};
use crate::tuning::Command;

const LAYOUT: [&str; 7] = ["settings", "dp", "tp", "pp", "cp", "ep", "micro-batch"];

/// Find the fastest layouts for pretraining, fine-tuning or LoRA
#[derive(clap::Args)]
#[command(after_help = "\
With --tune, COMMAND is given a JSON file with a layout and its settings, at {config} or at the end.
It prints the seconds of a step. Run again to resume.

Example:
  plansmith train examples/train/qwen3-30b.yaml --plans 3")]
pub(super) struct Arguments {
    /// A YAML or JSON file with a model, a batch and a cluster
    job: PathBuf,
    /// How many plans to show: the best for each set of degrees
    #[arg(long, value_name = "COUNT", default_value_t = Options::default().plans, value_parser = count::<usize>)]
    plans: usize,
    /// Try clusters of several sizes
    #[arg(long, conflicts_with_all = ["report", "tune", "plans"])]
    sweep: bool,
    /// Write a page with the plans, and where the time and memory go
    #[arg(long, value_name = "FILE.html", conflicts_with = "tune")]
    report: Option<PathBuf>,
    /// Measure the most promising layouts with COMMAND
    #[arg(long, requires = "command", help_heading = "Tuning")]
    tune: bool,
    /// The most trials, with those in the journal
    #[arg(long, value_name = "COUNT", default_value_t = 10, value_parser = count::<usize>, requires = "tune", help_heading = "Tuning")]
    trials: usize,
    /// The key or word before the step's time [default: the last line that is only a number]
    #[arg(long, value_name = "NAME", requires = "tune", help_heading = "Tuning")]
    metric: Option<String>,
    /// End a trial and its children after this long
    #[arg(long, value_name = "SECONDS", requires = "tune", help_heading = "Tuning")]
    timeout: Option<f64>,
    /// For the journal, the trials' files and best.json [default: ./JOB.tuning]
    #[arg(long, short, value_name = "FOLDER", requires = "tune", help_heading = "Tuning")]
    output: Option<PathBuf>,
    /// The program that measures one layout, and its arguments
    #[arg(last = true, requires = "tune")]
    command: Vec<String>,
    #[command(flatten)]
    search: SearchFlags,
}

pub(super) fn run(arguments: &Arguments, output: Output) -> Result<bool> {
    reserve([&arguments.report])?;
    let job = Job::load(&arguments.job)?;
    let in_job = |error: crate::Error| error.at(arguments.job.display());
    let step = |seconds| format!("{seconds:.2} s");
    if arguments.tune {
        let (space, options) =
            arguments.search.run(step, |control| job.tuning(control)).map_err(in_job)?;
        let options = options.with_max_trials(arguments.trials).with_seed(arguments.search.seed);
        let beside =
            || Path::new(arguments.job.file_name().unwrap_or_default()).with_extension("tuning");
        let folder = &arguments.output.clone().unwrap_or_else(beside);
        let mut command = Command::new(&arguments.command, folder);
        (command.metric, command.timeout_s) = (arguments.metric.clone(), arguments.timeout);
        let trials = Trials {
            command,
            folder,
            plot: None,
            page: None,
            seconds: f64::INFINITY,
            inputs: vec![&arguments.job],
            keeps_stored_goal: false,
        };
        return trials.run(&space, &options, output);
    }
    if arguments.sweep {
        let sweep = arguments.search.run(step, |control| job.sweep(control)).map_err(in_job)?;
        output.print(|| sweep.to_json(), || describe_sweep(&sweep))?;
        return Ok(sweep.fewest_nodes.is_some());
    }
    let options = Options::default().with_plans(arguments.plans);
    let solution =
        arguments.search.run(step, |control| job.search(&options, control)).map_err(in_job)?;
    output.print(|| solution.to_json(), || describe(&solution))?;
    save(arguments.report.as_deref(), || solution.to_html())?;
    Ok(solution.summary.status.has_answer())
}

fn cells(plan: &Plan) -> Vec<String> {
    let Parallelism { dp, tp, pp, cp, ep } = plan.layout.parallelism;
    let mut cells = vec![plan.description.clone()];
    cells.extend([dp, tp, pp, cp, ep, plan.layout.micro_batch].map(|count| count.to_string()));
    cells.push(format!("{:.2} s", plan.step_time_s));
    cells.push(match plan.excess_bytes {
        0 => bytes(plan.peak_memory_bytes),
        excess => format!("{} over", bytes(excess)),
    });
    cells
}

fn plans_table<'a>(plans: impl IntoIterator<Item = &'a Plan>) -> String {
    table(&[&LAYOUT[..], &["step", "memory"]].concat(), 1, plans.into_iter().map(cells))
}

fn describe(solution: &Solution) -> String {
    let mut parts = vec![printable(&solution.model.to_string())];
    parts.extend(
        solution.current.iter().map(|plan| format!("Your layout\n{}", plans_table([plan]))),
    );
    let (status, layouts) = (solution.summary.status, solution.summary.evaluations);
    if let Some(best) = solution.plans.first() {
        let Plan { step_time_s, step_time_range_s: [low, high], tokens_per_s, .. } = best;
        let hours = best.gpu_hours.map_or(String::new(), |hours| format!(", {hours:.0} GPU-hours"));
        let largest = best.time_breakdown_s.largest().into_iter().take(4);
        let share = |(name, seconds): (&str, f64)| {
            format!("{} {:.0}%", name.replace('_', " "), 100.0 * seconds / step_time_s)
        };
        parts.push(format!("The best layouts\n{}", plans_table(&solution.plans)));
        parts.push(format!(
            "{step_time_s:.2} s a step (likely {low:.1} to {high:.1}), {tokens_per_s:.0} tokens/s{hours}\n\
             Of the step: {}\n{status}, by the estimates of {layouts} layouts",
            largest.map(share).collect::<Vec<_>>().join(", ")
        ));
        parts.extend(best.settings.clone());
        parts.extend(
            (!best.requires.is_empty()).then(|| format!("Also: {}.", best.requires.join("; "))),
        );
    } else {
        parts.push(format!(
            "None of {layouts} layouts fits ({status}). The nearest:\n{}",
            plans_table(&solution.nearest_miss)
        ));
        parts.push(
            "Try lora_rank or a shorter seq_len, or use --sweep for the fewest nodes that fit."
                .into(),
        );
    }
    let assumed = (!solution.assumed.is_empty())
        .then(|| format!("Assumed: {}.\n", solution.assumed.join("; ")));
    parts.push(assumed.unwrap_or_default() + &solution.accuracy);
    parts.join("\n\n")
}

fn describe_sweep(sweep: &Sweep) -> String {
    let has_hours = sweep.sizes.iter().any(|size| size.plan.gpu_hours.is_some());
    let rows = sweep.sizes.iter().map(|size| {
        let mut row = vec![size.nodes.to_string(), size.status.to_string()];
        row.extend(cells(&size.plan));
        if size.status.has_answer() {
            row.push(format!("{:.0}", size.plan.tokens_per_s / f64::from(size.gpus)));
            row.extend(size.plan.gpu_hours.map(|hours| format!("{hours:.0}")));
        }
        row
    });
    let figures = &["step", "memory", "tokens/s a GPU", "GPU-hours"][..3 + usize::from(has_hours)];
    let fewest = sweep.fewest_nodes.map_or("No size that was tried fits.".into(), |nodes| {
        format!("Fewest nodes found to fit: {nodes}")
    });
    format!(
        "{}\n\n{fewest}\n{}",
        table(&[&["nodes", "status"], &LAYOUT[..], figures].concat(), 3, rows),
        sweep.accuracy
    )
}
