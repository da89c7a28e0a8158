//! `plansmith place` on a job.

use super::{Arguments, seconds, verdict};
use crate::Result;
use crate::base::error::ensure;
use crate::cli::output::{Output, bytes, save, table};
use crate::formats::plot::printable;
use crate::job::{Allocation, Answer, Change, Job, Sweep, Target};

/// The best plan and four alternatives.
const PLANS_IN_REPORT: usize = 5;

pub(super) fn run(mut job: Job, arguments: &Arguments, output: Output) -> Result<bool> {
    ensure!(
        arguments.pin.is_none(),
        "--pin needs a problem; make one from this job with --save-problem"
    );
    let in_job = |error: crate::Error| error.at(arguments.source().display());
    let makespan = |microseconds| seconds(microseconds as u64);
    save(arguments.save_job.as_deref(), || Ok(job.to_json()))?;
    if arguments.sweep {
        let sweep = arguments
            .search
            .run(makespan, |control| job.sweep(arguments.target, control))
            .map_err(in_job)?;
        output.print(|| sweep.to_json(), || describe_sweep(&sweep))?;
        return Ok(sweep.fewest_nodes.is_some());
    }
    if let Some(path) = &arguments.score {
        job = job.with_current_file(path)?;
    }
    let mut options = arguments.options();
    if arguments.report.is_some() && options.plans == 1 {
        options = options.with_plans(PLANS_IN_REPORT).with_distinct_layouts(true);
    }

    let answer = arguments
        .search
        .run(makespan, |control| job.search(arguments.target, &options, control))
        .map_err(in_job)?;
    output.print(|| answer.to_json(), || describe(&answer, arguments))?;
    save(arguments.report.as_deref(), || answer.to_html())?;
    save(arguments.save_problem.as_deref(), || Ok(answer.problem()?.to_json()))?;
    if let Some(score) = &answer.score {
        save(arguments.plot.as_deref(), || Ok(score.to_svg()))?;
        save(arguments.trace.as_deref(), || Ok(score.chrome_trace()))?;
    }
    Ok(answer.solution.status.has_answer())
}

fn calls_table(allocation: &Allocation) -> String {
    const DEGREES: [&str; 5] = ["dp", "tp", "pp", "cp", "ep"];
    let is_used = |&at: &usize| {
        at < 3 || allocation.calls.iter().any(|call| call.placement.degrees()[at] > 1)
    };
    let shown: Vec<usize> = (0..DEGREES.len()).filter(is_used).collect();
    let rows = allocation.calls.iter().map(|call| {
        let placed = &call.placement;
        let mut row = vec![call.call.clone(), placed.mesh.to_string(), call.settings.clone()];
        row.extend(shown.iter().map(|&at| placed.degrees()[at].to_string()));
        row.extend([format!("{:.1} s", call.time_s), bytes(call.memory_bytes)]);
        row
    });
    let degrees: Vec<&str> = shown.iter().map(|&at| DEGREES[at]).collect();
    table(&[&["call", "GPUs", "settings"], &degrees[..], &["time", "memory"]].concat(), 3, rows)
}

fn figures(allocation: &Allocation) -> String {
    let Allocation {
        step_time_s,
        step_time_range_s: [low, high],
        tokens_per_s,
        peak_memory_bytes,
        ..
    } = allocation;
    match &allocation.overflow {
        Some(overflow) => format!("does not fit: {overflow} ({})", bytes(overflow.excess_bytes)),
        None => format!(
            "{step_time_s:.1} s a step (likely {low:.0} to {high:.0}), {tokens_per_s:.0} tokens/s, peak memory {}",
            bytes(*peak_memory_bytes)
        ),
    }
}

fn describe(answer: &Answer, arguments: &Arguments) -> String {
    let mut lines = Vec::new();
    for (name, sizes) in &answer.models {
        let notes: String = sizes.notes.iter().map(|note| format!("; {note}")).collect();
        let cache = format!("{} of cache for {} tokens", bytes(sizes.cache_bytes), sizes.tokens);
        lines.push(printable(&format!("{name}: {sizes}, {cache}{notes}")));
    }
    if let Some(current) = &answer.current {
        lines.push(format!("\nYour allocation\n{}\n\nThe best plan", calls_table(current)));
    } else {
        lines.push(String::new());
    }
    let tied = if arguments.plans > 1 { answer.tied() } else { Vec::new() };
    let ranks =
        tied.iter().copied().chain(tied.len()..answer.allocations.len().min(arguments.plans));
    for rank in ranks {
        let allocation = &answer.allocations[rank];
        let mark = if tied.len() > 1 && tied.contains(&rank) {
            ", tied (the simplest comes first)"
        } else {
            ""
        };
        lines.extend((arguments.plans > 1).then(|| format!("Plan {}{mark}", rank + 1)));
        let gap = if arguments.plans > 1 { "\n" } else { "" };
        lines.push(format!("{}\n\n{}{gap}", calls_table(allocation), figures(allocation)));
    }
    if let Some(miss) = &answer.nearest_miss {
        lines.push(format!(
            "{}\n\nEven this, the nearest plan, {}",
            calls_table(miss),
            figures(miss)
        ));
        lines.push(
            "Try LoRA or a lower batch.max_response_tokens, leave offload and the other settings to the search, or use --sweep for the fewest nodes that fit.".into(),
        );
    } else if answer.allocations.is_empty() {
        lines.push("No plan was found that this framework can run on this cluster.".into());
    }
    lines.push(verdict(&answer.solution));
    let all_gpus = answer.all_gpus.as_ref().filter(|_| !answer.allocations.is_empty());
    for (name, other) in
        [("Every call on all GPUs", all_gpus), ("Your allocation", answer.current.as_ref())]
    {
        let Some(other) = other else { continue };
        let gain = answer
            .speedup_over(other)
            .map_or(String::new(), |gain| format!("; the plan is {gain:.2}× as fast"));
        lines.push(format!("{name}: {}{gain}", figures(other)));
    }
    if !answer.limits.is_empty() {
        lines.push("\nWhat limits the step:".into());
        lines.extend(
            answer.limits.iter().map(|it| format!("  {:6.1} s  {}", it.time_s, it.description)),
        );
    }
    if !answer.changes.is_empty() {
        lines.push("\nWhat would gain most:".into());
        let saving = |it: &Change| {
            format!(
                "  {:5.0}%    {}; {:.1} s a step",
                100.0 * it.saving,
                printable(&it.change),
                it.step_time_s
            )
        };
        lines.extend(answer.changes.iter().map(saving));
    }
    if answer.settings.as_ref().is_some_and(String::is_empty) {
        lines.push("\nNo setting needs to change.".into());
    } else if let Some(settings) = &answer.settings {
        lines.push(format!("\nAdd to the launcher's command:\n\n{settings}"));
        let reward = answer.allocations[0].calls.iter().find(|call| call.call == "reward_inf");
        if let Some(reward) = reward.filter(|_| arguments.target == Some(Target::Areal)) {
            lines.push(format!(
                "\nAReaL has no reward engine: serve that model yourself, with {}.",
                reward.placement
            ));
        }
    }
    if !answer.assumed.is_empty() {
        lines.push(format!("\nAssumed: {}.", answer.assumed.join("; ")));
    }
    lines.push(answer.accuracy.clone());
    lines.join("\n")
}

fn describe_sweep(sweep: &Sweep) -> String {
    let rows = sweep.sizes.iter().map(|size| {
        let mut row = vec![size.status.to_string(), size.nodes.to_string(), size.gpus.to_string()];
        match size.allocation.as_ref().map(|allocation| (allocation, &allocation.overflow)) {
            Some((_, Some(overflow))) => row.push(format!("{} over", bytes(overflow.excess_bytes))),
            Some((fitting, None)) => row.extend([
                format!("{:.1} s", fitting.step_time_s),
                format!("{:.0}", fitting.tokens_per_s),
                format!("{:.0}", fitting.tokens_per_s / f64::from(size.gpus)),
            ]),
            None => {}
        }
        row
    });
    let sizes = table(&["status", "nodes", "GPUs", "step", "tokens/s", "for a GPU"], 1, rows);
    let fewest = sweep.fewest_nodes.map_or("No size that was tried fits.".into(), |nodes| {
        format!("Fewest nodes found to fit: {nodes}")
    });
    format!("{sizes}\n\n{fewest}\n{}", sweep.accuracy)
}
