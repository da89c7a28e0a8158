//! Rotor's tables and solves beside ColossalAI's `rotorc`.
//!
//!     cargo bench --bench checkpoint -- [--rotorc FOLDER]
//!
//! FOLDER holds a `-O3` build of the extension that `python3` can import. Without it, the ratios
//! are to the times recorded with the reference data.

#[path = "../common.rs"]
mod common;

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use common::verdict;
use plansmith::Control;
use plansmith::checkpoint::{Chain, Options, StageOption, Table, solve};
use serde_json::Value;

const SLOTS: usize = 500;
const MB: f64 = 1e6;

fn control() -> Control<'static> {
    Control::default().with_threads(2).with_seconds(f64::INFINITY)
}

/// The median seconds of a few runs, each with its allocation and its freeing.
fn seconds<T>(runs: usize, work: impl Fn() -> T) -> f64 {
    let time = |_| {
        let started = Instant::now();
        std::hint::black_box(work());
        started.elapsed().as_secs_f64()
    };
    let mut times: Vec<_> = (0..runs).map(time).collect();
    times.sort_by(f64::total_cmp);
    times[runs / 2]
}

/// The seconds of the original's table, and of its whole `compute_table`.
fn original(folder: &str, chain: &Chain) -> (f64, f64) {
    let script = common::repository("benches/checkpoint/original.py");
    let mut python = Command::new("python3");
    python.arg(script).args([folder, &chain.to_json(), &SLOTS.to_string()]);
    let output = python.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn beside_the_original(folder: &Path, case: &Value, rotorc: Option<&str>) {
    let chain = Chain::load(folder.join("chains").join(case["chain"].as_str().unwrap())).unwrap();
    let (stages, budget) = (chain.stages(), case["budget_bytes"].as_u64().unwrap());
    let in_slots = chain.in_units(budget / SLOTS as u64).unwrap();
    let recorded = |key: &str| case[key].as_f64().unwrap();
    let (their_table, their_call) = match rotorc {
        Some(folder) => original(folder, &in_slots),
        None => (recorded("table_cpu_s"), recorded("compute_table_cpu_s")),
    };
    let source = if rotorc.is_some() { "measured" } else { "recorded" };
    println!("{stages} stages at {SLOTS} slots; the original's times are {source}");

    let before = common::held_megabytes() * MB;
    let table = Table::new(&in_slots, SLOTS, &control()).unwrap();
    let memory = common::held_megabytes() * MB - before;
    drop(table);
    let options = Options::default().with_slots(SLOTS);
    let table = seconds(9, || Table::new(&in_slots, SLOTS, &control()).unwrap());
    let whole = seconds(9, || solve(&chain, budget, &options, &control()).unwrap());
    for (what, ours, theirs, target) in
        [("table", table, their_table, 50.0), ("whole solve", whole, their_call, 80.0)]
    {
        let (ratio, ms) = (theirs / ours, ours * 1e3);
        let met = verdict(ratio >= target);
        println!(
            "  {what}: {ms:.1} ms, original {theirs:.2} s, {ratio:.0}x (target {target}x: {met})"
        );
    }
    let theirs = (16 * (SLOTS + 1) * (stages + 1).pow(2)) as f64;
    let (share, met) = (memory / theirs, verdict(memory <= theirs / 3.0));
    let (memory, theirs) = (memory / MB, theirs / MB);
    println!("  memory: {memory:.1} MB, original {theirs:.1} MB, {share:.3} (target 0.333: {met})");
    in_bytes(&chain, budget, 3);
}

fn in_bytes(chain: &Chain, budget: u64, runs: usize) {
    let answer = std::cell::OnceCell::new();
    let time =
        seconds(runs, || answer.set(solve(chain, budget, &Options::default(), &control())).is_ok());
    let solution = answer.into_inner().unwrap().unwrap();
    let (step, bound) = (solution.schedule.unwrap().time_s(), solution.lower_bound_s.unwrap());
    println!(
        "  without slots: {:.2} ms, {} step of {step:.4} s, bound {bound:.4} s, 99% proved: {}",
        time * 1e3,
        solution.status,
        solution.within_one_percent,
    );
}

/// Attention and feed-forward stages by turns, with times that vary by a tenth.
fn transformer(stages: usize) -> Chain {
    let wobble = |stage: usize| 1.0 + (stage * 7919 % 101) as f64 / 1000.0;
    let ftime = (0..stages).map(|stage| [0.012, 0.009][stage % 2] * wobble(stage)).collect();
    let by_turns = |sizes: [u64; 2], count| (0..count).map(|stage| sizes[stage % 2]).collect();
    let x = vec![524_288; stages + 1];
    let xbar = by_turns([12_062_720, 9_965_572], stages + 1);
    let ftmp = by_turns([2_097_152, 524_312], stages);
    let btmp = by_turns([2_097_152, 3_670_016], stages + 1);
    Chain::new(ftime, vec![0.015; stages + 1], x, xbar, ftmp, btmp).unwrap()
}

/// Each stage may save less in seven steps, of which the first cost least.
fn with_options(chain: Chain) -> Chain {
    let option = |stage: usize, step: u64| {
        let own = chain.options(stage)[0];
        let dropped = (own.xbar - chain.x()[stage + 1]) * step / 7;
        let btime = own.btime + own.ftime * 0.8 * (step as f64 / 7.0).powi(2);
        StageOption { btime, xbar: own.xbar - dropped, btmp: own.btmp + dropped * 3 / 4, ..own }
    };
    let further = (0..chain.stages()).map(|stage| (1..8).map(|step| option(stage, step)).collect());
    chain.clone().with_options(further.collect()).unwrap()
}

/// Inputs of 1 to 10 MB, of which each stage saves four times as much.
fn uneven(stages: usize) -> Chain {
    let spread = |stage: usize, prime: usize| (stage * stage * prime + stage) % 9001;
    let x: Vec<_> = (0..=stages).map(|stage| (1000 + spread(stage, 7919) as u64) * 1000).collect();
    let time = |stage| 0.1 + spread(stage, 104_729) as f64 / 9000.0;
    let (ftime, btime) = ((0..stages).map(time), (0..=stages).map(|stage| 2.0 * time(stage)));
    let xbar = x.iter().map(|size| 4 * size).collect();
    Chain::new(ftime.collect(), btime.collect(), x.clone(), xbar, vec![0; stages], x).unwrap()
}

fn in_one_second(name: &str, chain: &Chain, budget: u64) {
    let time = |control| {
        solve(chain, budget, &Options::default(), &control).unwrap().schedule.unwrap().time_s()
    };
    let ratio = time(control().with_seconds(1.0)) / time(control());
    let met = verdict(ratio <= 1.05);
    println!("  {name} in {budget} bytes: {ratio:.3} of the proved time (target 1.05: {met})");
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let rotorc = arguments.iter().position(|word| word == "--rotorc").map(|at| &*arguments[at + 1]);
    if let Some(folder) = common::shared("reference/rotor") {
        let expected = std::fs::read(folder.join("expected.json")).unwrap();
        let expected: Value = serde_json::from_slice(&expected).unwrap();
        let cases = expected["timing"].as_array().unwrap().iter();
        for case in cases.filter(|case| case["stages"].as_u64() > Some(100)) {
            beside_the_original(&folder, case, rotorc);
        }
    }

    let (chain, budget) = (transformer(1000), 750_000_000);
    let options = Options::default().with_slots(SLOTS);
    let time = seconds(1, || solve(&chain, budget, &options, &control()).unwrap());
    let peak = common::peak_megabytes();
    println!("1000 stages at {SLOTS} slots");
    println!("  whole solve: {time:.1} s (target 20 s: {})", verdict(time < 20.0));
    println!("  peak of the process: {peak:.0} MB (target 3000 MB: {})", verdict(peak < 3000.0));
    in_bytes(&chain, budget, 1);
    println!("1000 stages, stopped after 1 s");
    in_one_second("transformer", &chain, budget);
    in_one_second("uneven", &uneven(1000), 150_000_000);
    println!("100 stages with 8 options each");
    let chain = with_options(transformer(100));
    for budget in [30_000_000, 100_000_000, 300_000_000, 800_000_000] {
        let time = seconds(5, || solve(&chain, budget, &Options::default(), &control()).unwrap());
        println!("  {budget} bytes: {time:.3} s (target 0.2 s: {})", verdict(time <= 0.2));
    }
    println!("32 stages");
    in_bytes(&transformer(32), 100_000_000, 51);
}
