//! Fused mappings beside AccelForge's.
//!
//!     cargo bench --bench fusion -- [--accelforge PYTHON] [--source CHECKOUT] [--only PART]
//!
//! The parts are llama, cases, gpt and regression. The last two read the examples in a checkout of AccelForge.

#[path = "../common.rs"]
mod common;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use common::verdict;
use plansmith::mapping::{FuseOptions, Fused, Inputs, Objective};
use plansmith::{Control, Status};
use serde_json::{Value, json};

/// AccelForge's examples give each value so many bits, and price a bit.
const BITS: u64 = 8;

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let value = |flag| arguments.iter().skip_while(|argument| *argument != flag).nth(1);
    let runs = |part: &str| value("--only").is_none_or(|only| only == part);
    // First, while the process's peak memory is its own.
    runs("llama").then(llama);
    let (python, source) = (value("--accelforge"), value("--source").map(Path::new));
    if source.is_none() {
        println!("skipped gpt and regression: --source does not name a checkout of AccelForge");
    }
    if let Some(folder) = common::shared("reference/fusion") {
        runs("cases").then(|| cases(&folder, python));
        source.filter(|_| runs("gpt")).inspect(|source| gpt(&folder, source, python));
    }
    source.filter(|_| runs("regression")).inspect(|source| regression(source));
}

/// The time includes reading the files.
fn timed(inputs: &mut Inputs, names: &Value, objective: Objective, threads: usize) -> (Fused, f64) {
    for (name, value) in names.as_object().unwrap() {
        inputs.define(name, &value.as_str().map_or(value.to_string(), String::from));
    }
    let mut options = FuseOptions::default();
    options.objective = Some(objective);
    let started = Instant::now();
    let fused = inputs.fuse(&options, &Control::default().with_seconds(10.0).with_threads(threads));
    (fused.unwrap(), started.elapsed().as_secs_f64())
}

/// Our result and seconds, and AccelForge's energy and seconds, with a buffer of so many words.
fn both(
    (folder, python): (&Path, Option<&String>),
    workload: &Path,
    (words, bits): (u64, u64),
    mut names: Value,
) -> ((Fused, f64), Option<[f64; 2]>) {
    names["WORDS"] = words.into();
    let mut inputs = Inputs::new();
    let ours = timed(
        inputs.file(folder.join("machine.yaml")).file(workload),
        &names,
        Objective::Energy,
        1,
    );
    (names["WORDS"], names["KEEP"]) = ((words * bits).into(), "~Intermediates".into());
    let theirs = python.map(|python| {
        let mut command = Command::new(python);
        command.arg(common::repository("benches/fusion/run_accelforge.py"));
        command.arg(folder.join("machine.accelforge.yaml")).arg(workload).arg(names.to_string());
        let run = command.output().unwrap();
        assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
        let printed = String::from_utf8_lossy(&run.stdout);
        let found: Value = serde_json::from_str(printed.lines().last().unwrap()).unwrap();
        [found["energy"].as_f64().unwrap() / bits as f64, found["seconds"].as_f64().unwrap()]
    });
    (ours, theirs)
}

fn read(path: PathBuf) -> Value {
    serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
}

fn llama() {
    println!("Llama-3-8B on a 128×128 array, two threads (target a gap of 2% in 10 s and 1 GB)");
    for (tokens, batch, phase) in
        [(2048, 1, "prefill"), (8192, 4, "prefill"), (2048, 1, "decode"), (8192, 32, "decode")]
    {
        let keys = json!({"model": "llama-3-8b", "tokens": tokens, "batch": batch, "phase": phase});
        let mut inputs = Inputs::new();
        inputs.file(common::repository("examples/fusion/accelerator.yaml"));
        inputs.text("the model", &json!({"workload": keys}).to_string());
        let (fused, seconds) = timed(&mut inputs, &json!({}), Objective::Edp, 2);
        let megabytes = common::peak_megabytes();
        let met = fused.summary.gap.unwrap() <= 0.02 && megabytes <= 1000.0;
        println!(
            "  {phase} of {batch} × {tokens}: {} in {seconds:.2} s, peak so far {megabytes:.0} MB: {}",
            fused.summary.status,
            verdict(met)
        );
    }
}

fn cases(folder: &Path, python: Option<&String>) {
    let whose = if python.is_some() { "AccelForge's" } else { "AccelForge's, as recorded" };
    println!(
        "\nOff-chip words and time on one thread, beside {whose} (target optimal, and no more words)"
    );
    let mut ratios = Vec::new();
    for case in read(folder.join("cases.json"))["cases"].as_array().unwrap() {
        let (name, words) =
            (case["workload"].as_str().unwrap(), case["buffer_words"].as_u64().unwrap());
        let (ours, theirs) = both((folder, python), &folder.join(name), (words, 1), json!({}));
        let recorded = ["fused_words", "fused_cpu_s"].map(|key| case[key].as_f64().unwrap());
        ratios.push(compare(
            &format!("{name} in {words}"),
            ours,
            theirs.unwrap_or(recorded),
            f64::INFINITY,
        ));
    }
    let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    println!("  geometric mean {mean:.0}× (target 100×: {})", verdict(mean >= 100.0));
}

/// Prints a row, and gives the ratio of the times.
fn compare(
    name: &str,
    (ours, seconds): (Fused, f64),
    [words, their_seconds]: [f64; 2],
    limit: f64,
) -> f64 {
    let share = ours.energy_pj.unwrap() / words;
    // AccelForge adds in single precision.
    let met = ours.summary.status == Status::Optimal && share <= 1.0 + 1e-6 && seconds <= limit;
    println!(
        "  {name:<32} {share:.3} of the words, {} in {:.1} ms against {their_seconds:.1} s, {:.0}×: {}",
        ours.summary.status,
        seconds * 1e3,
        their_seconds / seconds,
        verdict(met)
    );
    their_seconds / seconds
}

fn gpt(folder: &Path, source: &Path, python: Option<&String>) {
    println!("\nThe GPT-3 6.7B block at 2,048 tokens (target no worse, in 0.5 s)");
    let workload = source.join("examples/workloads/transformers/gpt/gpt3_6.7B.yaml");
    for words in [1 << 20, 1 << 24] {
        let names = json!({"BATCH_SIZE": 1, "DECODE": false, "N_NEW_TOKENS": 2048});
        let (ours, theirs) = both((folder, python), &workload, (words, BITS), names);
        compare(&format!("in {words} words"), ours, theirs.unwrap_or([f64::NAN; 2]), 0.5);
    }
}

/// The cases on `simple` and `snowcat`, the two of its designs that Timeloop's form can state.
fn regression(source: &Path) {
    println!("\nEnergy as a share of that in AccelForge's regression reference (target at most 1)");
    let (mut workloads, mut folders) = (Vec::new(), vec![source.join("examples/workloads")]);
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() { folders.push(path) } else { workloads.push(path) }
        }
    }
    for (key, theirs) in read(source.join("tests/regression_reference.json")).as_object().unwrap() {
        let [design, workload, names, fusion] = key.split('|').collect::<Vec<_>>()[..] else {
            continue;
        };
        let on_chip = match design {
            "simple" => 1,
            "snowcat" => 0,
            _ => continue,
        };
        let level = |name, energy| json!({"name": name, "entries": 1_u64 << 40, "word_bits": BITS, "vector_access_energy": energy * BITS});
        let arch = json!({"arithmetic": {"name": "MAC", "energy": on_chip}, "storage": [level("Buffer", on_chip), level("DRAM", 1)]});
        let mut inputs = Inputs::new();
        inputs.text("the design", &json!({"arch": arch}).to_string());
        inputs.file(
            workloads.iter().find(|path| path.ends_with(format!("{workload}.yaml"))).unwrap(),
        );
        let names = names.split(',').filter_map(|pair| pair.split_once('=')).collect();
        let (ours, _) = timed(&mut inputs, &names, Objective::Energy, 1);
        let energy = if fusion == "fused" { ours.energy_pj } else { ours.unfused_energy_pj };
        let share = energy.unwrap() / theirs["energy"].as_f64().unwrap();
        println!(
            "  {design:<8} {workload:<24} {fusion:<8} {share:.6}: {}",
            verdict(share <= 1.0 + 1e-6)
        );
    }
}
