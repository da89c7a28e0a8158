//! The placement search on the reference problems, beside ReaLHF's `mdm_search`.
//!
//! `cargo bench --bench placement [-- FOLDER]`, where the folder holds a build of the original's
//! Python module. Without it, the original's rate is the recorded one.

#[path = "../common.rs"]
mod common;

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use plansmith::placement::{Options, Problem, Solution};
use plansmith::{Control, Status};
use serde_json::Value;

fn timed(problem: &Problem, options: &Options, control: Control) -> (Solution, f64) {
    let started = Instant::now();
    (problem.search(options, &control).unwrap(), started.elapsed().as_secs_f64())
}

fn original_rate(folder: &str, problem: &Path) -> f64 {
    let script = common::repository("benches/placement/original.py");
    let output =
        Command::new("python3").arg(script).arg(folder).arg(problem).arg("2").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let printed = String::from_utf8_lossy(&output.stdout);
    let last_report = printed.rsplit_once("valid_count").expect("the original reports its count").1;
    let words: Vec<&str> = last_report.split_whitespace().collect();
    words[0].parse::<f64>().unwrap() / words[4].parse::<f64>().unwrap()
}

fn main() {
    let Some(folder) = common::shared("reference/placement") else { return };
    let original = std::env::args().skip(1).find(|word| !word.starts_with("--"));
    let peers: Value =
        serde_json::from_slice(&std::fs::read(folder.join("peers.json")).unwrap()).unwrap();
    let source = if original.is_some() { "measured" } else { "recorded" };
    println!(
        "| problem | 1 s ÷ best known | 1 s ÷ original | plans/s | original, {source} | ratio | within 10 s |"
    );
    println!("| --- | --- | --- | --- | --- | --- | --- |");

    let mut overrun: f64 = 0.0;
    for (name, peer) in peers["problems"].as_object().unwrap() {
        let problem = Problem::load(folder.join(name)).unwrap();
        let second = Control::default().with_seconds(1.0).with_threads(2);
        let (quick, seconds) = timed(&problem, &Options::default(), second);
        overrun = overrun.max(seconds - 1.0);
        let against = |peer: &Value| {
            quick.plans[0].makespan_us as f64 / peer["makespan_us"].as_f64().unwrap()
        };

        let (chains, seconds) =
            timed(&problem, &Options::default().with_prove(false), second.with_threads(1));
        let rate = chains.evaluations as f64 / seconds;
        let theirs = match &original {
            Some(build) => original_rate(build, &folder.join(name)),
            None => peer["mdm_search"]["steps_per_s"].as_f64().unwrap(),
        };

        let (long, seconds) = timed(&problem, &Options::default(), second.with_seconds(10.0));
        let proof = match long.status {
            Status::Optimal => format!("optimal in {seconds:.3} s"),
            _ => format!("gap {:.1}%", 100.0 * long.gap().unwrap()),
        };
        println!(
            "| {} | {:.4} | {:.3} | {:.1} M | {theirs:.0} | {:.0}× | {proof} |",
            name.trim_end_matches(".json"),
            against(&peer["best_known"]),
            against(&peer["mdm_search"]),
            rate / 1e6,
            rate / theirs,
        );
    }
    println!(
        "\nTargets: 1.002 of the best known; 1 of the original; 100×, and 400× from 128 GPUs up;"
    );
    println!("optimal up to 16 GPUs, and a gap under 15% above.");
    println!("Worst overrun of the time limit: {:.1} ms (target 50).", overrun * 1e3);
    println!("Peak memory over all problems: {:.0} MB (target 100).", common::peak_megabytes());
}
