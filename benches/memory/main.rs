//! The memory planner beside MiniMalloc and omnimalloc.
//!
//!     cargo bench --bench memory -- [--minimalloc PROGRAM] [--omnimalloc PYTHON] [--long]
//!         [--onnx FOLDER]
//!
//! `--long` also runs MiniMalloc on the reversed and shuffled cases. `--onnx` adds a folder of models.

#[path = "../common.rs"]
mod common;
mod models;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use common::verdict;
use plansmith::Control;
use plansmith::memory::{Buffer, Options, Plan, Problem};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde_json::Value;

const HARD_CAPACITY: u64 = 1 << 20;
const THREADS: usize = 2;

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let position = |flag: &str| arguments.iter().position(|argument| argument == flag);
    let value = |flag| position(flag).map(|at| arguments[at + 1].as_str());
    if let Some(folder) = value("--onnx") {
        models::measure(Path::new(folder));
    }
    first_plans();
    let Some(folder) = common::shared("reference/memory") else { return };
    let peers: Value =
        serde_json::from_slice(&fs::read(folder.join("peers.json")).unwrap()).unwrap();
    let cases = peers["instances"].as_object().unwrap().iter();
    let (hard, others): (Vec<_>, Vec<_>) =
        cases.partition(|(_, case)| case["minimalloc_at_1048576"].is_object());
    for disguised in [false, true] {
        let minimalloc =
            value("--minimalloc").filter(|_| !disguised || position("--long").is_some());
        hard_cases(&folder, &hard, disguised, minimalloc);
    }
    other_cases(&folder, &others, value("--omnimalloc"));
}

/// Reads, plans and writes, as the command does; the plan is checked off the clock.
fn timed(text: &str, options: &Options, seconds: f64) -> (Plan, f64) {
    let started = Instant::now();
    let problem = Problem::parse(text).unwrap();
    let plan = problem
        .plan(options, &Control::default().with_seconds(seconds).with_threads(THREADS))
        .unwrap();
    std::hint::black_box(problem.to_csv(Some(&plan)).unwrap());
    let taken = started.elapsed().as_secs_f64();
    assert!(problem.check(&plan.offsets(), &Options::default()).unwrap().valid);
    (plan, taken)
}

fn first_plans() {
    println!("First plan for 100,000 buffers (target: 1 s and 200 MB)");
    let rng = &mut Pcg64Mcg::seed_from_u64(0);
    for longest in [100, 5000, 100_000] {
        let mut text = String::from("id,lower,upper,size\n");
        for id in 0..100_000 {
            let (lower, size) = (rng.random_range(0..100_000), rng.random_range(1..1 << 20));
            text += &format!("{id},{lower},{},{size}\n", lower + rng.random_range(1..longest));
        }
        let (plan, seconds) = timed(&text, &Options::default(), 0.0);
        let megabytes = common::peak_megabytes();
        let ratio = plan.arena_bytes as f64 / plan.lower_bound_bytes as f64;
        let met = verdict(seconds <= 1.0 && megabytes <= 200.0);
        println!(
            "  lifetimes up to {longest:>6}: {seconds:.2} s, {megabytes:.0} MB, {ratio:.3} of the bound: {met}"
        );
    }
}

fn reversed_and_shuffled(text: &str) -> String {
    let mut buffers = Problem::parse(text).unwrap().buffers().to_vec();
    let end = buffers.iter().map(|buffer| buffer.lifetime.end).max().unwrap();
    buffers.shuffle(&mut Pcg64Mcg::seed_from_u64(1));
    let mut problem = Problem::new();
    for Buffer { id, lifetime, size, .. } in buffers {
        problem
            .add_buffer(Buffer::new(id, end - lifetime.end..end - lifetime.start, size))
            .unwrap();
    }
    problem.to_csv(None).unwrap()
}

/// Seconds taken; a case that it does not solve counts as its limit of 10.
fn run_minimalloc(program: &str, text: &str) -> f64 {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in.csv"), text).unwrap();
    let mut command = Command::new(fs::canonicalize(program).expect("no such program"));
    command.args([
        "--input=in.csv",
        "--output=out.csv",
        "--timeout=10s",
        &format!("--capacity={HARD_CAPACITY}"),
    ]);
    let started = Instant::now();
    command.current_dir(&folder).output().unwrap();
    started.elapsed().as_secs_f64()
}

fn hard_cases(
    folder: &Path,
    cases: &[(&String, &Value)],
    disguised: bool,
    minimalloc: Option<&str>,
) {
    let form = if disguised { "time reversed and rows shuffled" } else { "as published" };
    let source = if minimalloc.is_some() { "run here" } else { "recorded, as published" };
    println!("\nMiniMalloc's hard cases at {HARD_CAPACITY} bytes, {form} (MiniMalloc: {source})");
    let (mut ours, mut theirs, mut slowest, mut solved) = (0.0, 0.0, 0.0, 0);
    for (name, case) in cases {
        let mut text = fs::read_to_string(folder.join(name)).unwrap();
        if disguised {
            text = reversed_and_shuffled(&text);
        }
        let (plan, seconds) = timed(&text, &Options::default().with_capacity(HARD_CAPACITY), 10.0);
        let recorded = || case["minimalloc_at_1048576"]["cpu_s"].as_f64().unwrap();
        let peer = minimalloc.map_or_else(recorded, |program| run_minimalloc(program, &text));
        println!("  {name:<28} {:<9} {seconds:>7.3} s   MiniMalloc {peer:>6.2} s", plan.status);
        (ours, theirs, slowest) = (ours + seconds, theirs + peer, seconds.max(slowest));
        solved += usize::from(plan.status.has_answer());
    }
    println!(
        "  {solved} of {} solved (target: all), slowest {slowest:.3} s (3 s), {ours:.3} s against {theirs:.1} s, {:.0}x (5x): {}",
        cases.len(),
        theirs / ours,
        verdict(solved == cases.len() && slowest <= 3.0 && theirs >= 5.0 * ours)
    );
}

fn other_cases(folder: &Path, cases: &[(&String, &Value)], python: Option<&str>) {
    println!(
        "\nOther cases, as multiples of the peak (target: no larger than the best peer in 2 s, or 5 s above 10,000 buffers)"
    );
    for (name, case) in cases {
        let figure = |key: &str| case[key].as_u64().unwrap();
        let limit = if figure("buffers") > 10_000 { 5.0 } else { 2.0 };
        let path = folder.join(name);
        // The rest of the limit is for reading and writing.
        let (plan, seconds) =
            timed(&fs::read_to_string(&path).unwrap(), &Options::default(), 0.95 * limit);
        let ratio = |bytes: u64| bytes as f64 / figure("lower_bound") as f64;
        let beside = python.map_or(String::new(), |python| {
            let mut command = Command::new(python);
            command.arg(common::repository("benches/memory/run_omnimalloc.py")).arg(&path);
            let output = command.args([limit.to_string(), THREADS.to_string()]).output().unwrap();
            let (bytes, seconds): (u64, f64) =
                serde_json::from_slice(&output.stdout).expect("omnimalloc failed");
            format!("   omnimalloc {:.5} in {seconds:>6.3} s", ratio(bytes))
        });
        println!(
            "  {name:<36} {:.5} {:<8} in {seconds:.3} s   best peer {:.5}{beside}: {}",
            ratio(plan.arena_bytes),
            plan.status,
            ratio(figure("best_peer_arena")),
            verdict(plan.arena_bytes <= figure("best_peer_arena") && seconds <= limit)
        );
    }
}
