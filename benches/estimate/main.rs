//! The estimator against measured runs, and the time from a large job's file to its plan.

#[path = "../common.rs"]
mod common;
#[path = "../../tests/estimate/measured.rs"]
mod measured;

use std::time::Instant;

use plansmith::Control;
use plansmith::placement::{Options, job::Job};

fn main() {
    let started = Instant::now();
    let job = Job::load(common::repository("examples/placement/ppo-70b.yaml")).unwrap();
    let answer =
        job.search(None, &Options::default(), &Control::default().with_threads(2)).unwrap();
    let seconds = started.elapsed().as_secs_f64();
    println!("70B PPO on 1,024 GPUs: {} in {seconds:.2} s (target 5).\n", answer.solution.status);

    let Some(folder) = common::shared("reference/llm-measured") else { return };
    let tables = measured::tables(&folder);
    println!(
        "| table | timed runs | median error | target | 90th percentile | right on fitting (target 90%) |"
    );
    println!("| --- | --- | --- | --- | --- | --- |");
    for (name, target, runs) in &tables {
        let errors = measured::errors(runs);
        let [median, high] = [5, 9].map(|tenths| 100.0 * errors[errors.len() * tenths / 10]);
        let verdicts = measured::right_verdicts(runs)
            .map_or(String::new(), |share| format!("{:.1}%", 100.0 * share));
        println!(
            "| {name} | {} | {median:.1}% | {:.0}% | {high:.0}% | {verdicts} |",
            errors.len(),
            100.0 * target
        );
    }
    println!(
        "\nThe first choice's measured time over the best (target 1.10; inf ran out of memory):\n"
    );
    println!("| sweep | among those that ran | among those said to fit |\n| --- | --- | --- |");
    for (sweep, [ran, fitting]) in measured::first_choices(&tables[4].2) {
        println!("| {sweep} | {ran:.3} | {fitting:.3} |");
    }
}
