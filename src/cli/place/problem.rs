//! `plansmith place` on a problem whose costs are given.

use super::{Arguments, seconds, verdict};
use crate::Result;
use crate::base::error::bail;
use crate::cli::output::{Output, bytes, save, table};
use crate::placement::{Plan, Problem, Score, Solution};

pub(super) fn run(mut problem: Problem, arguments: &Arguments, output: Output) -> Result<bool> {
    let for_jobs = [
        ("--target", arguments.target.is_some()),
        ("--sweep", arguments.sweep),
        ("--report", arguments.report.is_some()),
        ("--save-problem", arguments.save_problem.is_some()),
        ("--save-job", arguments.save_job.is_some()),
    ];
    if let Some((flag, _)) = for_jobs.iter().find(|(_, is_given)| *is_given) {
        bail!(
            "{flag} needs a job file, and {} is a problem with its costs given",
            arguments.source().display()
        );
    }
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

    let options = arguments.options();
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
    save(arguments.plot.as_deref(), || Ok(problem.score(plan)?.to_svg()))?;
    save(arguments.trace.as_deref(), || Ok(problem.score(plan)?.chrome_trace()))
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
    format!("{}\n{}", parts.join("\n\n"), verdict(solution))
}
