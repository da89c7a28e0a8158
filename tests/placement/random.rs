//! Random problems that use every key of the format. Times are few and small, so ties are common.

use rand::prelude::*;
use rand_pcg::Pcg64Mcg;
use serde_json::{Value, json};

use super::literal::candidates;

pub struct Size {
    pub calls: usize,
    pub gpus: u64,
    pub meshes: usize,
    pub layouts: usize,
    pub iterations: u64,
}

pub fn problem(seed: u64, size: &Size) -> Value {
    let random = &mut Pcg64Mcg::seed_from_u64(seed);
    let gpus = random.random_range(1..=size.gpus);
    let scattered = random.random_bool(0.25);
    let (meshes, sizes): (Vec<Value>, Vec<u64>) =
        (0..size.meshes).map(|_| mesh(random, gpus, scattered)).unzip();
    let longest = *[2, 6, 1000].choose(random).unwrap();
    let count = random.random_range(size.calls.div_ceil(2)..=size.calls);
    let name = |call: usize| format!("c{call}");
    // Edges follow a shuffled order, so that it differs from the order that breaks ties.
    let mut rank: Vec<usize> = (0..count).collect();
    rank.shuffle(random);
    let density = *[0.1, 0.5, 0.95].choose(random).unwrap();

    let mut calls = Vec::new();
    for call in 0..count {
        let mut some = |chance, keep: &dyn Fn(usize) -> bool| -> Vec<String> {
            (0..count)
                .filter(|&other| keep(other) && random.random_bool(chance))
                .map(name)
                .collect()
        };
        let (after, previous) =
            (some(density, &|other| rank[other] < rank[call]), some(density, &|_| true));
        let lagged: Value = some(0.1, &|_| true).into_iter().map(|name| (name, json!(2))).collect();
        calls.push(json!({
            "name": name(call), "model": "m", "kind": (["train", "generate", "inference"].choose(random)),
            "after": after, "after_previous": previous, "after_lagged": lagged,
            "layouts": layouts(random, &sizes, size.layouts, longest),
        }));
    }

    let mut reallocations = Vec::new();
    for _ in 0..2 * count {
        let (from, to) = (calls.choose(random).unwrap(), calls.choose(random).unwrap());
        if (from["kind"] == "train") != (to["kind"] == "train") {
            let [rows, columns] = [from, to].map(|call| call["layouts"].as_array().unwrap().len());
            let mut matrix = || -> Vec<Vec<u64>> {
                let mut cell = || random.random_range(0..=longest) * random.random_range(0..2);
                (0..rows).map(|_| (0..columns).map(|_| cell()).collect()).collect()
            };
            let mut moved = json!({"from": from["name"], "to": to["name"], "time_us": matrix()});
            if reallocations.len() % 2 == 0 {
                moved["time_us_apart"] = json!(matrix());
            }
            reallocations.push(moved);
        }
    }

    let memory = random.random_range(8..12 + 6 * count);
    let mut problem = json!({
        "cluster": {"nodes": 1, "gpus_per_node": gpus, "gpu_memory_bytes": memory},
        "iterations": random.random_range(1..=size.iterations),
        "meshes": meshes, "calls": calls, "reallocations": reallocations,
    });
    if random.random_bool(0.2) {
        problem["calls"][0]["pinned"] =
            candidates(&problem, &problem["calls"][0]).choose(random).unwrap().clone();
    }
    if random.random_bool(0.2) {
        make_explicit(random, &mut problem, density);
    }
    problem
}

fn mesh(random: &mut Pcg64Mcg, gpus: u64, scattered: bool) -> (Value, u64) {
    let size = random.random_range(1..=gpus);
    if scattered {
        (json!({"gpu_ids": (0..gpus).choose_multiple(random, size as usize)}), size)
    } else {
        (json!([random.random_range(0..=gpus - size), size]), size)
    }
}

fn layouts(random: &mut Pcg64Mcg, sizes: &[u64], most: usize, longest: u64) -> Vec<Value> {
    let mut taken = Vec::new();
    let mut layouts = Vec::new();
    for _ in 0..most {
        let mesh = random.random_range(0..sizes.len());
        let mut degrees = [1; 3];
        degrees[random.random_range(0..3)] = sizes[mesh];
        if taken.contains(&degrees) {
            continue;
        }
        taken.push(degrees);
        let held = random.random_range(0..6);
        let mut layout = json!({
            "dp": degrees[0], "tp": degrees[1], "pp": degrees[2], "time_us": random.random_range(0..=longest),
            "static_memory_bytes": held, "memory_bytes": held + random.random_range(0..10),
        });
        if random.random_bool(0.15) {
            layout["meshes"] = json!([mesh]);
        }
        layouts.push(layout);
    }
    layouts
}

fn make_explicit(random: &mut Pcg64Mcg, problem: &mut Value, density: f64) {
    let iterations =
        problem.as_object_mut().unwrap().remove("iterations").unwrap().as_u64().unwrap();
    let mut nodes = Vec::new();
    for call in problem["calls"].as_array_mut().unwrap() {
        call.as_object_mut().unwrap().retain(|key, _| !key.starts_with("after"));
        nodes.extend((0..iterations).map(|iteration| (call["name"].clone(), iteration)));
    }
    nodes.shuffle(random);
    nodes.truncate(random.random_range(1..=nodes.len()));
    let instances = nodes.iter().enumerate().map(|(index, (call, iteration))| {
        let after: Vec<_> = nodes[..index].iter().filter(|_| random.random_bool(density)).collect();
        json!({"call": call, "iteration": iteration, "after": after})
    });
    problem["instances"] = instances.collect();
}

pub fn plan(seed: u64, problem: &Value) -> Value {
    let random = &mut Pcg64Mcg::seed_from_u64(seed);
    let entry = |call: &Value| {
        (
            call["name"].as_str().unwrap().to_string(),
            candidates(problem, call).choose(random).unwrap().clone(),
        )
    };
    problem["calls"].as_array().unwrap().iter().map(entry).collect()
}
