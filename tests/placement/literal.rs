//! The slow twins: a replay that keeps a clock for every GPU, and the list of all plans.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

pub struct Replay {
    pub makespan: u64,
    pub gpu_memory: Vec<u64>,
    /// Start and end of each task, as they were scheduled.
    pub spans: Vec<(u64, u64)>,
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn gpu_set(mesh: &Value) -> BTreeSet<u64> {
    match (mesh.get("gpu_ids"), mesh.get("first_gpu")) {
        (Some(ids), _) => list(ids).iter().map(number).collect(),
        (_, Some(first)) => (number(first)..number(first) + number(&mesh["gpus"])).collect(),
        _ => (number(&mesh[0])..number(&mesh[0]) + number(&mesh[1])).collect(),
    }
}

fn degrees(layout: &Value) -> [u64; 3] {
    ["dp", "tp", "pp"].map(|key| number(&layout[key]))
}

fn runs_on(problem: &Value, layout: &Value, gpus: &BTreeSet<u64>) -> bool {
    let listed = |only| {
        list(only).iter().any(|at| gpu_set(&problem["meshes"][number(at) as usize]) == *gpus)
    };
    degrees(layout).iter().product::<u64>() == gpus.len() as u64
        && layout.get("meshes").is_none_or(listed)
}

/// The parents of each (iteration, call).
fn instances(problem: &Value) -> BTreeMap<(u64, usize), Vec<(u64, usize)>> {
    let calls = list(&problem["calls"]);
    let index = |name: &Value| calls.iter().position(|call| call["name"] == *name).unwrap();
    let mut parents = BTreeMap::new();
    for instance in list(&problem["instances"]) {
        let after = list(&instance["after"]).iter().map(|pair| (number(&pair[1]), index(&pair[0])));
        parents.insert((number(&instance["iteration"]), index(&instance["call"])), after.collect());
    }
    for iteration in 0..problem["iterations"].as_u64().unwrap_or(0) {
        for (at, call) in calls.iter().enumerate() {
            let mut edges: Vec<_> =
                list(&call["after"]).iter().map(|name| (0, index(name))).collect();
            edges.extend(list(&call["after_previous"]).iter().map(|name| (1, index(name))));
            let lagged = call["after_lagged"].as_object().into_iter().flatten();
            edges.extend(lagged.map(|(name, lag)| (number(lag), index(&json!(name)))));
            let reached = edges.into_iter().filter(|&(lag, _)| lag <= iteration);
            parents.insert(
                (iteration, at),
                reached.map(|(lag, call)| (iteration - lag, call)).collect(),
            );
        }
    }
    parents
}

pub fn replay(problem: &Value, plan: &Value) -> Replay {
    let calls = list(&problem["calls"]);
    let placed = |call: &Value| &plan[call["name"].as_str().unwrap()];
    let gpus: Vec<_> = calls.iter().map(|call| gpu_set(placed(call))).collect();
    let choose = |(call, gpus): (&Value, &BTreeSet<u64>)| {
        let is_chosen =
            |layout| degrees(layout) == degrees(placed(call)) && runs_on(problem, layout, gpus);
        list(&call["layouts"]).iter().position(is_chosen).unwrap()
    };
    let chosen: Vec<usize> = calls.iter().zip(&gpus).map(choose).collect();
    let layout = |call: usize| &calls[call]["layouts"][chosen[call]];

    let mut steps = Vec::new();
    for call in 0..calls.len() {
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for moved in
            list(&problem["reallocations"]).iter().filter(|_| calls[call]["kind"] == "train")
        {
            let [from, to] = ["from", "to"]
                .map(|end| calls.iter().position(|call| call["name"] == moved[end]).unwrap());
            let apart = moved.get("time_us_apart").filter(|_| gpus[from] != gpus[to]);
            let time = number(&apart.unwrap_or(&moved["time_us"])[chosen[from]][chosen[to]]);
            if time > 0 && (to == call || from == call) {
                if to == call { &mut before } else { &mut after }
                    .push((time, &gpus[from] | &gpus[to]));
            }
        }
        steps.push(
            [before, vec![(number(&layout(call)["time_us"]), gpus[call].clone())], after].concat(),
        );
    }

    let mut waiting = BTreeMap::new();
    for ((iteration, call), parents) in instances(problem) {
        let last_steps =
            parents.iter().map(|&(iteration, call)| (iteration, call, steps[call].len() - 1));
        waiting.insert((iteration, call, 0), last_steps.collect::<Vec<_>>());
        for step in 1..steps[call].len() {
            waiting.insert((iteration, call, step), vec![(iteration, call, step - 1)]);
        }
    }
    let cluster =
        number(&problem["cluster"]["nodes"]) * number(&problem["cluster"]["gpus_per_node"]);
    let mut free = vec![0; cluster as usize];
    let mut ends: BTreeMap<_, u64> = BTreeMap::new();
    let mut spans = Vec::new();
    while !waiting.is_empty() {
        let ready = waiting
            .iter()
            .filter(|(_, parents)| parents.iter().all(|parent| ends.contains_key(parent)));
        let ready = ready.map(|(&task, parents)| {
            (parents.iter().map(|parent| ends[parent]).max().unwrap_or(0), task)
        });
        let (ready_at, task) = ready.min().unwrap();
        let (time, held) = &steps[task.1][task.2];
        let start = held.iter().fold(ready_at, |start, &gpu| start.max(free[gpu as usize]));
        held.iter().for_each(|&gpu| free[gpu as usize] = start + time);
        ends.insert(task, start + time);
        spans.push((start, start + time));
        waiting.remove(&task);
    }

    let gpu_memory = (0..cluster).map(|gpu| {
        let here = || (0..calls.len()).filter(|&call| gpus[call].contains(&gpu)).map(layout);
        let active = here().map(|x| number(&x["memory_bytes"]) - number(&x["static_memory_bytes"]));
        here().map(|x| number(&x["static_memory_bytes"])).sum::<u64>() + active.max().unwrap_or(0)
    });
    Replay { makespan: ends.into_values().max().unwrap(), gpu_memory: gpu_memory.collect(), spans }
}

/// The entries that a plan may have for a call.
pub fn candidates(problem: &Value, call: &Value) -> Vec<Value> {
    if let Some(pinned) = call.get("pinned") {
        return vec![pinned.clone()];
    }
    let meshes: BTreeSet<_> = list(&problem["meshes"]).iter().map(gpu_set).collect();
    let pairs = meshes
        .iter()
        .flat_map(|gpus| list(&call["layouts"]).iter().map(move |layout| (gpus, layout)));
    let pairs = pairs.filter(|(gpus, layout)| runs_on(problem, layout, gpus));
    pairs
        .map(|(gpus, x)| json!({"gpu_ids": gpus, "dp": x["dp"], "tp": x["tp"], "pp": x["pp"]}))
        .collect()
}

pub fn all_plans(problem: &Value) -> Vec<Value> {
    let mut plans = vec![Map::new()];
    for call in list(&problem["calls"]) {
        let entries = candidates(problem, call);
        let pairs =
            plans.iter().flat_map(|plan| entries.iter().map(move |entry| (plan.clone(), entry)));
        let extend = |(mut plan, entry): (Map<_, _>, &Value)| {
            plan.insert(call["name"].as_str().unwrap().into(), entry.clone());
            plan
        };
        plans = pairs.map(extend).collect();
    }
    plans.into_iter().map(Value::Object).collect()
}
