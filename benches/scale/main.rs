//! Each planner at a usual size and at ten times that, every case in a process of its own.
//!
//!     cargo bench --bench scale

#[path = "../common.rs"]
mod common;

use std::fs;
use std::process::Command;
use std::time::Instant;

use plansmith::runtime::{HostMemory, Program};
use plansmith::{Control, checkpoint, estimate, mapping, memory, placement, runtime, tuning};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde_json::json;

/// What grows, its usual size, and the work, which says how it ended.
type Case = (&'static str, usize, fn(usize) -> String);

const CASES: [Case; 10] = [
    ("GPUs in a 70B PPO job", 1024, place_job),
    ("GPUs in a DeepSeek-V3 GRPO job", 1024, place_experts),
    ("GPUs that train a 405B model", 2048, train_dense),
    ("calls on 256 GPUs", 6, place_calls),
    ("rows estimated", 2000, estimate_rows),
    ("stages checkpointed", 100, checkpoint_chain),
    ("layers mapped", 20, map_network),
    ("buffers planned", 100_000, plan_buffers),
    ("kernels compiled and run", 10_000, run_kernels),
    ("configurations, 100 trials", 100_000, tune),
];

fn main() {
    let numbers: Vec<usize> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    if let [case, size] = numbers[..] {
        let started = Instant::now();
        let ending = CASES[case].2(size);
        let (seconds, megabytes) = (started.elapsed().as_secs_f64(), common::peak_megabytes());
        return print!("{size}: {seconds:.2} s, {megabytes:.0} MB{ending}");
    }
    println!("| what | usual | ten times that |\n| --- | --- | --- |");
    for (case, (what, usual, _)) in CASES.iter().enumerate() {
        let [usual, large] = [*usual, 10 * usual].map(|size| {
            let mut child = Command::new(std::env::current_exe().unwrap());
            let run = child.args([case, size].map(|number| number.to_string())).output().unwrap();
            assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
            String::from_utf8(run.stdout).unwrap()
        });
        println!("| {what} | {usual} | {large} |");
    }
}

fn control() -> Control<'static> {
    Control::default().with_threads(2)
}

fn gap(bound: f64, best: f64) -> String {
    if bound >= best {
        ", optimal".into()
    } else {
        format!(", gap {:.2}%", 100.0 * (1.0 - bound / best))
    }
}

fn placement_gap(solution: &placement::Solution) -> String {
    gap(solution.lower_bound_us.unwrap() as f64, solution.plans[0].makespan_us as f64)
}

fn place_job(gpus: usize) -> String {
    let job = json!({
        "algorithm": "ppo",
        "models": {"actor": "llama-3-70b", "reward": "llama-3-70b"},
        "batch": {"prompts": 8 * gpus, "prompt_tokens": 1024, "response_tokens": 1024, "minibatches": 4},
        "cluster": {"gpu": "H100", "nodes": gpus / 8},
    });
    let job = plansmith::job::Job::parse(&job.to_string()).unwrap();
    placement_gap(&job.search(None, &Default::default(), &control()).unwrap().solution)
}

fn place_experts(gpus: usize) -> String {
    let job = json!({
        "algorithm": "grpo",
        "models": {"actor": "deepseek-v3"},
        "batch": {"prompts": gpus / 2, "samples_per_prompt": 16, "prompt_tokens": 256, "response_tokens": 4000},
        "cluster": {"gpu": "H100", "nodes": gpus / 8},
    });
    let job = plansmith::job::Job::parse(&job.to_string()).unwrap();
    let control = control().with_seconds(3.0);
    placement_gap(&job.search(None, &Default::default(), &control).unwrap().solution)
}

fn train_dense(gpus: usize) -> String {
    let job = json!({
        "model": "llama-3.1-405b",
        "batch": {"global_batch": gpus / 8, "seq_len": 8192},
        "cluster": {"gpu": "H100", "nodes": gpus / 8},
    });
    let job = plansmith::train::Job::parse(&job.to_string()).unwrap();
    format!(", {}", job.search(&Default::default(), &control()).unwrap().summary.status)
}

/// A binary tree of calls that scale less than linearly.
fn place_calls(calls: usize) -> String {
    let rng = &mut Pcg64Mcg::seed_from_u64(0);
    let mut builder = placement::Builder::new(32, 8, 1000);
    let sizes = [8, 16, 32, 64, 128, 256];
    for gpus in sizes {
        for first in (0..256).step_by(gpus as usize) {
            builder.add_mesh(placement::Mesh::range(first, gpus));
        }
    }
    for call in 0..calls {
        let (name, work) = (call.to_string(), rng.random_range(1..100) * 1_000_000);
        builder.add_call(&name, "model", placement::Kind::Inference).unwrap();
        for gpus in sizes {
            let layout =
                placement::Layout::new([gpus, 1, 1], work / u64::from(gpus) + work / 200, 20, 1);
            builder.add_layout(&name, layout).unwrap();
        }
        if call > 0 {
            builder.add_edge(&((call - 1) / 2).to_string(), &name, 0).unwrap();
        }
    }
    placement_gap(&builder.build().unwrap().search(&Default::default(), &control()).unwrap())
}

fn estimate_rows(rows: usize) -> String {
    let mut table = String::from("layers,hidden,gpu,gpus,global_batch,seq_len\n");
    (0..rows).for_each(|row| table += &format!("32,4096,H100,64,256,{}\n", 512 + row));
    assert_eq!(estimate::Estimates::parse(&table).unwrap().rows.len(), rows);
    String::new()
}

fn checkpoint_chain(stages: usize) -> String {
    let rng = &mut Pcg64Mcg::seed_from_u64(0);
    let mut list = |length, range: std::ops::Range<u64>| -> Vec<u64> {
        (0..length).map(|_| rng.random_range(range.clone())).collect()
    };
    let chain = json!({
        "ftime": list(stages, 10..30), "btime": list(stages + 1, 20..60),
        "x": list(stages + 1, 1 << 20..2 << 20), "xbar": list(stages + 1, 2 << 20..12 << 20),
        "ftmp": list(stages, 0..1 << 20), "btmp": list(stages + 1, 2 << 20..4 << 20),
    });
    let chain = checkpoint::Chain::parse(&chain.to_string()).unwrap();
    let (budget, control) = ((stages as u64) << 20, control().with_seconds(60.0));
    let solution = checkpoint::solve(&chain, budget, &Default::default(), &control).unwrap();
    gap(solution.lower_bound_s.unwrap(), solution.schedule.unwrap().time_s())
}

fn map_network(layers: usize) -> String {
    let folder = tempfile::tempdir().unwrap();
    for layer in 0..layers {
        let (k, c) = (16 * (1 + layer % 20), 16 * (1 + layer / 20));
        let instance = json!({"N": 1, "K": k, "C": c, "P": 28, "Q": 28, "R": 3, "S": 3});
        let text = json!({"problem": {"instance": instance}}).to_string();
        fs::write(folder.path().join(format!("{layer}.yaml")), text).unwrap();
    }
    let mut inputs = mapping::Inputs::new();
    for name in ["accelerator", "tables"] {
        inputs.file(common::repository(&format!("examples/mapping/{name}.yaml")));
    }
    let study = mapping::Study::new(&inputs, &[folder.path().into()], &[]).unwrap();
    let survey = study.search(&Default::default(), &control().with_seconds(120.0)).unwrap();
    format!(", {}", survey.status)
}

fn plan_buffers(buffers: usize) -> String {
    let rng = &mut Pcg64Mcg::seed_from_u64(0);
    let mut text = String::from("id,lower,upper,size\n");
    for id in 0..buffers {
        let (lower, size) = (rng.random_range(0..buffers), rng.random_range(1..1 << 20));
        text += &format!("{id},{lower},{},{size}\n", lower + rng.random_range(1..1000));
    }
    let plan =
        memory::Problem::parse(&text).unwrap().plan(&Default::default(), &control()).unwrap();
    gap(plan.lower_bound_bytes as f64, plan.arena_bytes as f64)
}

fn run_kernels(kernels: usize) -> String {
    let mut graph = memory::Graph::default();
    for at in 0..kernels {
        let name = at.to_string();
        graph.add_tensor(memory::Tensor::new(&name, 64 << (at % 5))).unwrap();
        let inputs = if at == 0 { vec![] } else { vec![at - 1, (at - 1) / 4 * 4] };
        graph.add_kernel(memory::Kernel::new(&name, &inputs, &[at])).unwrap();
    }
    let mut program = Program::new(graph);
    (0..kernels).for_each(|at| program.set_kernel(at, runtime::Kernel::new(|_| Ok(()))).unwrap());
    program.compile(HostMemory, &Default::default(), &control()).unwrap().run().unwrap();
    String::new()
}

fn tune(configurations: usize) -> String {
    let choices: Vec<usize> = (0..10).collect();
    let space: serde_json::Map<_, _> =
        (0..configurations.ilog10()).map(|key| (format!("p{key}"), json!(choices))).collect();
    let space = tuning::Space::parse(&json!(space).to_string()).unwrap();
    let mut tuner = tuning::Tuner::new(&space, &Default::default()).unwrap();
    for _ in 0..100 {
        let index = tuner.ask().unwrap();
        tuner.tell(index, Some((index as f64 * 0.01).sin())).unwrap();
    }
    String::new()
}
