//! `plansmith place`.

use std::path::PathBuf;

use super::output::{Output, bytes, save, table};
use super::search::SearchFlags;
use crate::Result;
use crate::placement::{Options, Plan, Problem, Score, Solution};

/// Place the calls of an RLHF graph on GPUs
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A problem with the costs of its candidates (JSON)
    problem: PathBuf,
    /// Return this many of the best distinct plans
    #[arg(long, value_name = "COUNT", default_value_t = 1)]
    plans: usize,
    /// Count plans that differ only in which GPUs they take as one
    #[arg(long)]
    distinct_layouts: bool,
    /// Run the chains alone, without branch and bound
    #[arg(long)]
    no_proof: bool,
    /// Keep the calls that this plan file places where they are
    #[arg(long, value_name = "PLAN")]
    pin: Option<PathBuf>,
    /// Score this plan file, and do not search
    #[arg(long, value_name = "PLAN", conflicts_with_all = ["plans", "pin", "no_proof", "distinct_layouts"])]
    score: Option<PathBuf>,
    /// Write the plan's Gantt chart
    #[arg(long, value_name = "FILE.svg")]
    gantt: Option<PathBuf>,
    /// Write the plan's timeline as a Chrome trace, which Perfetto opens
    #[arg(long, value_name = "FILE.json")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    search: SearchFlags,
}

pub(super) fn run(arguments: &Arguments, output: Output) -> Result<bool> {
    let mut problem = Problem::load(&arguments.problem)?;
    if let Some(path) = &arguments.score {
        let score = problem.score(&Plan::load(path)?).map_err(|error| error.at(path.display()))?;
        output.print(|| score.to_json(), || describe_score(&problem, &score))?;
        save_pictures(arguments, &problem, &score.plan)?;
        return Ok(score.overflow.is_none());
    }
    if let Some(path) = &arguments.pin {
        let (mut builder, pins) = (problem.to_builder(), Plan::load(path)?);
        problem = builder
            .pin(&pins)
            .and_then(|()| builder.build())
            .map_err(|error| error.at(path.display()))?;
    }

    let options = Options {
        plans: arguments.plans,
        prove: !arguments.no_proof,
        distinct_layouts: arguments.distinct_layouts,
    };
    let solution = arguments
        .search
        .run(|us| seconds(us as u64), |control| problem.search(&options, control))?;
    output.print(|| solution.to_json(), || describe_solution(&problem, &solution))?;
    if let Some(best) = solution.plans.first() {
        save_pictures(arguments, &problem, &best.plan)?;
    }
    Ok(solution.status.has_answer())
}

fn save_pictures(arguments: &Arguments, problem: &Problem, plan: &Plan) -> Result<()> {
    save(arguments.gantt.as_deref(), || Ok(problem.score(plan)?.gantt_svg()))?;
    save(arguments.trace.as_deref(), || Ok(problem.score(plan)?.chrome_trace()))
}

fn seconds(microseconds: u64) -> String {
    let decimals = if microseconds < 100_000 { 6 } else { 3 };
    format!("{:.decimals$} s", microseconds as f64 / 1e6)
}

fn plan_table(problem: &Problem, plan: &Plan) -> String {
    let rows = plan.iter().filter_map(|(call, placed)| {
        let layout = problem.layout(call, placed).ok()?;
        let mut row = vec![call.to_string(), placed.mesh.to_string()];
        row.extend([placed.dp, placed.tp, placed.pp].map(|degree| degree.to_string()));
        row.extend([seconds(layout.time_us), bytes(layout.memory_bytes)]);
        Some(row)
    });
    table(&["call", "GPUs", "dp", "tp", "pp", "time", "memory"], 2, rows)
}

fn figures(makespan_us: u64, peak_memory_bytes: u64) -> String {
    format!("makespan {}, peak memory {}", seconds(makespan_us), bytes(peak_memory_bytes))
}

fn describe_score(problem: &Problem, score: &Score) -> String {
    let verdict = score
        .overflow
        .as_ref()
        .map_or("It fits.".into(), |overflow| format!("It does not fit: {overflow}."));
    let figures = figures(score.makespan_us, score.peak_memory_bytes);
    format!("{}\n\n{figures}\n{verdict}", plan_table(problem, &score.plan))
}

fn describe_solution(problem: &Problem, solution: &Solution) -> String {
    let Solution { status, evaluations, .. } = solution;
    let mut parts = Vec::new();
    for (rank, ranked) in solution.plans.iter().enumerate().rev() {
        let title =
            if solution.plans.len() > 1 { format!("Plan {}\n", rank + 1) } else { String::new() };
        let figures = figures(ranked.makespan_us, ranked.peak_memory_bytes);
        parts.push(format!("{title}{}\n\n{figures}", plan_table(problem, &ranked.plan)));
    }
    if let (Some(miss), Some(overflow)) = (&solution.nearest_miss, &solution.overflow) {
        parts.push(format!(
            "No plan was found to fit. The nearest:\n{}\n\n{overflow}",
            plan_table(problem, &miss.plan)
        ));
    }
    let bound = match (solution.lower_bound_us, solution.gap()) {
        (Some(bound), Some(gap)) if gap > 0.0 => {
            format!(": lower bound {} (gap {:.2}%)", seconds(bound), 100.0 * gap)
        }
        _ => String::new(),
    };
    format!("{}\n{status}{bound}, after {evaluations} evaluations", parts.join("\n\n"))
}
