//! `plansmith place`.

mod job;
mod problem;

use std::path::{Path, PathBuf};

use serde_json::json;

use super::output::{Output, reserve};
use super::search::SearchFlags;
use crate::Result;
use crate::formats::{files, quantity, yaml};
use crate::job::{Input, Job, Target};
use crate::placement::{Options, Solution};

/// Place the calls of an RLHF graph on GPUs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  plansmith place examples/placement/grpo-moe.yaml --target verl
  plansmith place examples/placement/ppo-8gpu.json --plot timeline.svg")]
pub(super) struct Arguments {
    /// A job (YAML or JSON: models, batch and cluster), or a problem with its costs given (JSON)
    #[arg(value_name = "JOB|PROBLEM", required_unless_present = "from")]
    input: Option<PathBuf>,
    /// Start from a run: a framework's configuration, its overrides, or its log. JOB, if given, holds
    /// the keys that the run does not
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// With --from, the run's model: a config.json, a preset or a hub name
    #[arg(long, value_name = "CONFIG", requires = "from")]
    model: Option<String>,
    /// With --from, the run's GPU
    #[arg(long, value_name = "NAME", requires = "from")]
    gpu: Option<String>,
    /// Write the job that was read
    #[arg(long, value_name = "FILE.json")]
    save_job: Option<PathBuf>,
    /// Keep a job to what this framework can run, and print its settings
    #[arg(long, value_name = "verl|nemo-rl|areal|realhf")]
    target: Option<Target>,
    /// Find the fewest nodes that fit a job, and its throughput on each size of cluster
    #[arg(long, conflicts_with_all = ["plans", "pin", "score", "no_proof", "distinct_layouts", "plot", "trace", "report", "save_problem"])]
    sweep: bool,
    /// Write a job's report, as one self-contained page
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Write a job's candidates as a problem file
    #[arg(long, value_name = "FILE.json")]
    save_problem: Option<PathBuf>,
    /// Return this many of the best distinct plans
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = quantity::count::<usize>)]
    plans: usize,
    /// Count plans that differ only in which GPUs they take as one
    #[arg(long)]
    distinct_layouts: bool,
    /// Run the local search (parallel tempering) alone, without branch and bound
    #[arg(long)]
    no_proof: bool,
    /// Keep the calls of a problem that this plan file places where they are
    #[arg(long, value_name = "PLAN")]
    pin: Option<PathBuf>,
    /// Score this plan file: in place of a search for a problem, and beside the best for a job
    #[arg(long, value_name = "PLAN", conflicts_with_all = ["plans", "pin", "no_proof", "distinct_layouts"])]
    score: Option<PathBuf>,
    /// Write the plan's Gantt chart
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// Write the plan's timeline as a Chrome trace, which Perfetto opens
    #[arg(long, value_name = "FILE.json")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    search: SearchFlags,
}

impl Arguments {
    /// The file that errors name.
    fn source(&self) -> &Path {
        self.from.as_deref().or(self.input.as_deref()).unwrap_or(Path::new(""))
    }

    fn job_from(&self, run: &Path) -> Result<Job> {
        let read = |path: &PathBuf| yaml::document(&files::read_text(path)?, Some(path));
        let given = self.input.as_ref().map(read).transpose()?;
        let flags = json!({"models": self.model.as_ref().map(|it| json!({"actor": it})), "cluster": self.gpu.as_ref().map(|it| json!({"gpu": it}))});
        Job::load_run(
            run,
            &[given.unwrap_or_default(), flags],
            self.input.as_deref().and_then(Path::parent),
        )
    }

    fn options(&self) -> Options {
        Options {
            plans: self.plans,
            prove: !self.no_proof,
            distinct_layouts: self.distinct_layouts,
        }
    }
}

pub(super) fn run(arguments: &Arguments, output: Output) -> Result<bool> {
    reserve([
        &arguments.report,
        &arguments.save_problem,
        &arguments.plot,
        &arguments.trace,
        &arguments.save_job,
    ])?;
    if let Some(run) = &arguments.from {
        return job::run(arguments.job_from(run)?, arguments, output);
    }
    match Input::load(arguments.source())? {
        Input::Problem(problem) => problem::run(*problem, arguments, output),
        Input::Job(job) => job::run(*job, arguments, output),
    }
}

fn seconds(microseconds: u64) -> String {
    let decimals = if microseconds < 100_000 { 6 } else { 3 };
    format!("{:.decimals$} s", microseconds as f64 / 1e6)
}

fn verdict(solution: &Solution) -> String {
    let gap = solution.gap().filter(|&gap| gap > 0.0);
    let gap =
        gap.map_or(String::new(), |gap| format!(", at most {:.2}% from the best", 100.0 * gap));
    format!("{}{gap}, after {} evaluations", solution.status, solution.evaluations)
}
