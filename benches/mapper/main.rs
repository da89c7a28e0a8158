//! The mapper beside timeloop-mapper's recorded results, the published mappings and AccelForge.
//!
//!     cargo bench --bench mapper -- [--accelforge PYTHON] [--only PART]
//!
//! The parts are network, second, exercises, sparse, proofs and accelforge. With `TIMELOOP_MODEL` set to a
//! built `timeloop-model`, that checks the cost of the mappings found.

#[path = "../common.rs"]
mod common;
#[path = "../../tests/mapper/rivals.rs"]
mod rivals;
#[path = "../../tests/mapping/timeloop.rs"]
#[allow(dead_code)]
mod timeloop;

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use common::verdict;
use plansmith::mapping::{Inputs, Problem, Solution, Study};
use plansmith::{Control, Status};
use rivals::{Rival, least_edp};
use serde_json::{Value, json};

const THREADS: usize = 2;
const ACCELFORGE_SECONDS: f64 = 300.0;
/// The exit status of `timeout`.
const TIMED_OUT: i32 = 124;

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let value = |flag| arguments.iter().skip_while(|argument| *argument != flag).nth(1);
    let runs = |part: &str| value("--only").is_none_or(|only| only == part);
    if let Some(folder) = common::shared("reference/mapping") {
        // First, while the process's peak memory is its own.
        runs("network").then(|| network(&folder));
        runs("second")
            .then(|| one_second("timeloop-mapper's after 120 s", rivals::timeloop_mapper(&folder)));
        for (part, sparse) in [("exercises", false), ("sparse", true)] {
            let rivals = || rivals::exercises(&folder, sparse);
            runs(part).then(|| one_second("the published mapping's", rivals()));
        }
        runs("proofs").then(|| proofs(&folder));
    }
    runs("accelforge").then(|| accelforge(value("--accelforge")));
}

fn control(seconds: f64) -> Control<'static> {
    Control::default().with_seconds(seconds).with_threads(THREADS)
}

fn timed(problem: &Problem, seconds: f64) -> (Solution, f64) {
    let started = Instant::now();
    let solution = problem.search(&least_edp(), &control(seconds)).unwrap();
    (solution, started.elapsed().as_secs_f64())
}

fn ending(solution: &Solution, seconds: f64) -> String {
    match solution.gap.filter(|_| solution.status == Status::Feasible) {
        Some(gap) => format!("gap {:.2}% after {seconds:.2} s", 100.0 * gap),
        None => format!("{} in {seconds:.3} s", solution.status),
    }
}

fn network(folder: &Path) {
    let started = Instant::now();
    let designs = folder.join("exercises/example_designs/example_designs");
    let tables = designs.join("eyeriss_like/ref_outputs/default_problem");
    let mut inputs = Inputs::new();
    inputs.file(designs.join("top.yaml.jinja2")).define("architecture", "eyeriss_like");
    inputs.file(tables.join("timeloop-mapper.ERT.yaml"));
    let study = Study::new(&inputs, &[designs.join("../layer_shapes/resnet18")], &[]).unwrap();
    let survey = study.search(&least_edp(), &control(9.5)).unwrap();
    let seconds = started.elapsed().as_secs_f64();
    let megabytes = common::peak_megabytes();
    let layers = &survey.designs[0].layers;
    println!(
        "ResNet-18 on eyeriss_like: {seconds:.2} s and {megabytes:.0} MB (target 10 s and 200 MB: {}); \
         {} of {} layers optimal, widest gap {:.2}%",
        verdict(survey.status.has_answer() && seconds <= 10.0 && megabytes <= 200.0),
        layers.iter().filter(|layer| layer.status == Status::Optimal).count(),
        layers.len(),
        100.0 * layers.iter().map(|layer| layer.gap.unwrap_or(1.0)).fold(0.0, f64::max),
    );
}

fn one_second(whose: &str, rivals: Vec<Rival>) {
    println!("\nEnergy-delay product within 1 s, as a share of {whose} (target at most 1)");
    let (program, mut shares) = (timeloop::program(), Vec::new());
    for Rival { name, problem, edp, breaches } in &rivals {
        let (solution, seconds) = timed(problem, 1.0);
        let (mapping, cost) = (&solution.best.as_ref().unwrap().0, solution.cost().unwrap());
        let share = cost.edp / edp;
        let met = share <= 1.0 + 1e-6;
        let outcome = if met || breaches.is_empty() { verdict(met) } else { "not comparable" };
        print!("  {name:<46} {share:.4} {outcome}; {}", ending(&solution, seconds));
        if let Some(program) = &program {
            let design = problem.to_yaml().unwrap();
            let design = ["\nmapspace_constraints:", "\nmapper:", "\nmapping:"]
                .iter()
                .fold(&design[..], |text, key| text.split(key).next().unwrap());
            let text = format!("{design}\n{}", problem.mapping_to_yaml(mapping).unwrap());
            let agrees = timeloop::evaluate(program, &[], &text).is_ok_and(|theirs| {
                let energy = theirs["energy_pj"].as_f64().unwrap();
                theirs["cycles"] == cost.cycles && (energy / cost.energy_pj - 1.0).abs() < 1e-5
            });
            print!("; timeloop-model agrees: {}", verdict(agrees));
        }
        println!();
        breaches.iter().for_each(|breach| println!("      published, but {breach}"));
        shares.push(share);
    }
    let mean = shares.iter().map(|share| share.ln()).sum::<f64>() / shares.len() as f64;
    println!("  geometric mean {:.4}", mean.exp());
}

fn proofs(folder: &Path) {
    println!("\nProofs");
    for Rival { name, problem, .. } in rivals::timeloop_mapper(folder) {
        let (solution, seconds) = timed(&problem, 10.0);
        let met = verdict(solution.status == Status::Optimal);
        println!("  {name:<46} {} (target optimal within 10 s: {met})", ending(&solution, seconds));
    }
}

/// A design that both tools can express: no bandwidth, no leakage, one energy for each level.
fn common_problem(tensors: [&[&str]; 3], instance: Value) -> Value {
    let tensor = |(name, ranks): (&str, &[&str])| {
        let terms = |rank: &&str| rank.split('+').map(|term| json!([term])).collect::<Value>();
        json!({"name": name, "projection": ranks.iter().map(terms).collect::<Value>(), "read_write": name == "Z"})
    };
    json!({
        "arch": {
            "arithmetic": {"name": "MAC", "instances": 256, "meshX": 16, "energy": 2},
            "storage": [
                {"name": "RF", "instances": 256, "meshX": 16, "entries": 256, "vector_access_energy": 1},
                {"name": "GLB", "entries": 131_072, "vector_access_energy": 8},
                {"name": "DRAM", "technology": "DRAM", "vector_access_energy": 128},
            ],
        },
        "problem": {
            "shape": {
                "dimensions": instance.as_object().unwrap().keys().collect::<Vec<_>>(),
                "data_spaces": (["A", "B", "Z"].into_iter().zip(tensors).map(tensor).collect::<Value>()),
            },
            "instance": instance,
        },
    })
}

fn accelforge(python: Option<&String>) {
    println!("\nTime to an optimal mapping (target 10× shorter than AccelForge's)");
    let gemm = common_problem(
        [&["M", "K"], &["N", "K"], &["M", "N"]],
        json!({"M": 512, "N": 3072, "K": 768}),
    );
    let convolution = common_problem(
        [&["M", "C", "R", "S"], &["C", "P+R", "Q+S"], &["M", "P", "Q"]],
        json!({"M": 128, "C": 128, "P": 28, "Q": 28, "R": 3, "S": 3}),
    );
    for (name, document) in [("GEMM", gemm), ("convolution", convolution)] {
        let (problem, started) = (Problem::parse(&document.to_string()).unwrap(), Instant::now());
        let found = problem.search_uneven(&least_edp(), &control(60.0)).unwrap();
        let (summary, seconds) = (found.summary(), started.elapsed().as_secs_f64());
        println!(
            "  {name}: {} in {seconds:.3} s, energy-delay product {:.4e}, or {:.4e} with even tiles",
            summary.status,
            summary.objective.unwrap(),
            found.even.objective.unwrap()
        );
        let Some(python) = python else {
            println!("    skipped AccelForge: --accelforge does not name a Python that has it");
            continue;
        };
        let run = Command::new("timeout")
            .args([&ACCELFORGE_SECONDS.to_string(), python])
            .arg(common::repository("benches/mapper/run_accelforge.py"))
            .args([document.to_string(), found.uneven.mapping.to_string(), THREADS.to_string()])
            .output()
            .unwrap();
        let met = |theirs: f64| summary.status == Status::Optimal && theirs >= 10.0 * seconds;
        if run.status.code() == Some(TIMED_OUT) {
            println!(
                "    AccelForge: no answer in {ACCELFORGE_SECONDS} s; over {:.0}×: {}",
                ACCELFORGE_SECONDS / seconds,
                verdict(met(ACCELFORGE_SECONDS)),
            );
            continue;
        }
        assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
        let printed = String::from_utf8_lossy(&run.stdout);
        let theirs: Value = serde_json::from_str(printed.lines().last().unwrap()).unwrap();
        let [their_seconds, their_edp, our_edp] =
            ["seconds", "edp", "our_edp"].map(|key| theirs[key].as_f64().unwrap());
        println!(
            "    AccelForge {}: {their_seconds:.1} s, {:.0}×: {}; by its model its mapping costs \
             {their_edp:.4e} and ours {our_edp:.4e} (target no more: {})",
            theirs["version"].as_str().unwrap(),
            their_seconds / seconds,
            verdict(met(their_seconds)),
            verdict(our_edp <= their_edp * (1.0 + 1e-6)),
        );
    }
}
