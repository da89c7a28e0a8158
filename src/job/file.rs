//! The job file.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::algorithm::Algorithm;
use super::{Batch, Call, Job, Role};
use crate::base::error::{bail, check_limit, ensure};
use crate::estimate::{Gpu, Hardware, Model};
use crate::formats::{files, json};
use crate::placement::{Kind, Plan};
use crate::{Error, Result};

const VERSION: u64 = 1;
pub(super) const MAX_NODES: u32 = 4096;
const MAX_GPUS_PER_NODE: u32 = 128;
const MAX_CALLS: usize = 32;
const MAX_COUNT: u32 = 1 << 24;
const MAX_LAG: u32 = 16;
const MAX_ITERATIONS: u32 = 256;
/// Most measured runs whose estimate came closer than this to the whole memory ran out of it.
const HEADROOM: f64 = 0.15;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: Option<u64>,
    algorithm: Option<String>,
    #[serde(default)]
    lag: u32,
    iterations: Option<u32>,
    models: Map<String, Value>,
    batch: BatchKeys,
    cluster: ClusterKeys,
    #[serde(default)]
    calls: Vec<CallKeys>,
    #[serde(default)]
    measured: Vec<Measurement>,
    current: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BatchKeys {
    prompts: u32,
    samples_per_prompt: Option<u32>,
    prompt_tokens: u32,
    response_tokens: u32,
    minibatches: Option<u32>,
    epochs: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ClusterKeys {
    gpu: Value,
    nodes: u32,
    gpus_per_node: Option<u32>,
    gpu_memory_gb: Option<f64>,
    headroom: Option<f64>,
    node_link_gb_per_s: Option<f64>,
    host_link_gb_per_s: Option<f64>,
    network_gbps: Option<f64>,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a GPU's name, or its tflops, memory_gb and memory_gb_per_s"
)]
struct GpuKeys {
    tflops: f64,
    memory_gb: f64,
    memory_gb_per_s: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a preset, a path, or an object with config")]
struct RoleKeys {
    config: Value,
    #[serde(default)]
    offload: bool,
    zero_stage: Option<u8>,
    value_head: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CallKeys {
    name: String,
    model: String,
    kind: Kind,
    sequences: Option<u32>,
    #[serde(default)]
    after: Vec<String>,
    #[serde(default)]
    after_previous: Vec<String>,
    #[serde(default)]
    after_lagged: BTreeMap<String, u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Measurement {
    call: String,
    dp: u32,
    tp: u32,
    pp: u32,
    time_s: f64,
}

fn count(key: &str, value: u32, limit: u32) -> Result<u32> {
    ensure!(value > 0, "{key} must be 1 or more");
    check_limit("as a count", value, limit).map_err(|error| error.at(key)).map(|()| value)
}

fn figure(key: &str, value: f64) -> Result<f64> {
    ensure!(
        (1e-3..=1e6).contains(&value),
        "{key} is {value}; it must lie between 0.001 and 1,000,000"
    );
    Ok(value)
}

impl Job {
    /// Paths in the document are taken from `folder`.
    pub(super) fn from_document(document: &Value, folder: &Path) -> Result<Self> {
        json::check_version(document["version"].as_u64(), VERSION)?;
        let file: File = json::from_value(document)?;
        let algorithm =
            file.algorithm.as_deref().map_or(Ok(Algorithm::Custom), Algorithm::named)?;
        let is_custom = algorithm == Algorithm::Custom;
        ensure!(
            is_custom != file.calls.is_empty(),
            "give either an algorithm (ppo, grpo, dpo or remax) or a list of calls"
        );
        ensure!(!is_custom || file.lag == 0, "lag: in a list of calls, lags go in after_lagged");

        let mut assumed = Vec::new();
        let roles = roles(&file.models, algorithm, folder, &mut assumed)?;
        let batch = batch(&file.batch, algorithm)?;
        let lags = file.calls.iter().flat_map(|call| call.after_lagged.values().copied());
        let lag = lags.map(|lag| lag.saturating_sub(1)).fold(file.lag, u32::max);
        check_limit("steps of lag", lag, MAX_LAG)?;
        let calls = if is_custom {
            own_calls(&file.calls, &roles, &batch)
        } else {
            algorithm.calls(&roles, &batch, lag)
        }?;
        let mut job = Self {
            algorithm,
            lag,
            iterations: count(
                "iterations",
                file.iterations.unwrap_or(5 * (lag + 1)),
                MAX_ITERATIONS,
            )?,
            roles,
            calls,
            batch,
            hardware: hardware(&file.cluster, &mut assumed).map_err(|error| error.at("cluster"))?,
            headroom: headroom(&file.cluster, &mut assumed)?,
            nodes: count("cluster.nodes", file.cluster.nodes, MAX_NODES)?,
            current: None,
            assumed,
        };
        job.check_graph()?;
        for (index, measurement) in file.measured.iter().enumerate() {
            job.add_measurement(measurement)
                .map_err(|error| error.at(format_args!("measured[{index}]")))?;
        }
        match &file.current {
            Some(entries) => Plan::from_object(entries)
                .and_then(|plan| job.with_current(plan))
                .map_err(|error| error.at("current")),
            None => Ok(job),
        }
    }

    /// The same job with the allocation in use, which a search compares with the best. It stands in
    /// place of the file's `current`.
    pub fn with_current(&self, plan: Plan) -> Result<Self> {
        for (call, placed) in plan.iter() {
            self.require_call(call)?;
            let used = placed
                .degrees()
                .iter()
                .fold(1u64, |all, &degree| all.saturating_mul(degree.into()));
            ensure!(
                used > 0 && used == u64::from(placed.mesh.gpus()),
                "{call}: dp · tp · pp is {used}, but it has {} GPUs",
                placed.mesh.gpus()
            );
            ensure!(
                placed.mesh.span().end <= self.gpus().into(),
                "{call}: the GPUs {} lie outside the cluster of {}",
                placed.mesh,
                self.gpus()
            );
        }
        if let Some(call) = self.calls.iter().find(|call| plan.get(&call.name).is_none()) {
            bail!("the call {} is not placed", call.name);
        }
        Ok(Self { current: Some(plan), ..self.clone() })
    }

    fn require_call(&self, name: &str) -> Result<usize> {
        let names = || self.calls.iter().map(|call| &*call.name).collect::<Vec<_>>().join(", ");
        self.call_named(name)
            .ok_or_else(|| Error::invalid(format!("the call {name:?} is none of {}", names())))
    }

    fn add_measurement(
        &mut self,
        &Measurement { ref call, dp, tp, pp, time_s }: &Measurement,
    ) -> Result<()> {
        let gpus = [dp, tp, pp].iter().fold(1, |all: u32, &degree| all.saturating_mul(degree));
        count("dp · tp · pp", gpus, MAX_NODES * MAX_GPUS_PER_NODE)?;
        let index = self.require_call(call)?;
        let earlier = self.calls[index].measured.insert([dp, tp, pp], figure("time_s", time_s)?);
        ensure!(earlier.is_none(), "{call} has two times for dp {dp}, tp {tp}, pp {pp}");
        Ok(())
    }
}

fn batch(keys: &BatchKeys, algorithm: Algorithm) -> Result<Batch> {
    let samples = match (keys.samples_per_prompt, algorithm) {
        (Some(samples), _) => samples,
        (None, Algorithm::Grpo) => {
            bail!("batch.samples_per_prompt: grpo needs the size of its groups")
        }
        (None, Algorithm::Dpo) => 2,
        (None, _) => 1,
    };
    let checked = |key, value| count(&format!("batch.{key}"), value, MAX_COUNT);
    let batch = Batch {
        prompts: checked("prompts", keys.prompts)?,
        samples_per_prompt: checked("samples_per_prompt", samples)?,
        prompt_tokens: checked("prompt_tokens", keys.prompt_tokens)?,
        response_tokens: checked("response_tokens", keys.response_tokens)?,
        minibatches: checked("minibatches", keys.minibatches.unwrap_or(1))?,
        epochs: checked("epochs", keys.epochs.unwrap_or(1))?,
    };
    check_limit(
        "sequences in a batch",
        u64::from(batch.prompts) * u64::from(samples),
        MAX_COUNT.into(),
    )?;
    ensure!(
        batch.minibatches <= batch.sequences(),
        "batch.minibatches is more than the batch's sequences"
    );
    Ok(batch)
}

fn hardware(keys: &ClusterKeys, assumed: &mut Vec<String>) -> Result<Hardware> {
    let mut gpu = match &keys.gpu {
        Value::String(name) => Gpu::preset(
            name,
            "in its place give {tflops, memory_gb, memory_gb_per_s}: the dense 16-bit rate, the memory and its bandwidth",
        )?,
        figures => {
            let GpuKeys { tflops, memory_gb, memory_gb_per_s } =
                json::from_value(figures).map_err(|error| error.at("gpu"))?;
            let [tflops, memory, rate] = [
                ("tflops", tflops),
                ("memory_gb", memory_gb),
                ("memory_gb_per_s", memory_gb_per_s),
            ]
            .map(|(key, value)| figure(key, value));
            // Links as on a machine with PCIe alone, unless they are given.
            Gpu::from_figures(tflops?, memory?, rate?, 25.0, 12.5)
        }
    };
    if let Some(gibibytes) = keys.gpu_memory_gb {
        gpu = gpu.with_memory(figure("gpu_memory_gb", gibibytes)?);
    }
    let gpus_per_node = count("gpus_per_node", keys.gpus_per_node.unwrap_or(8), MAX_GPUS_PER_NODE)?;
    if keys.gpus_per_node.is_none() {
        assumed.push("cluster.gpus_per_node is 8".into());
    }
    let links = [
        ("node_link_gb_per_s", keys.node_link_gb_per_s, &mut gpu.node_link, 1e9),
        (
            "network_gbps",
            keys.network_gbps,
            &mut gpu.network_link,
            1e9 / 8.0 / f64::from(gpus_per_node),
        ),
        ("host_link_gb_per_s", keys.host_link_gb_per_s, &mut gpu.host_link, 1e9),
    ];
    for (key, given, rate, unit) in links {
        match given {
            Some(given) => *rate = figure(key, given)? * unit,
            None => assumed.push(format!("cluster.{key} is {}", (*rate / unit).round())),
        }
    }
    Ok(Hardware { gpu, gpus_per_node })
}

fn headroom(keys: &ClusterKeys, assumed: &mut Vec<String>) -> Result<f64> {
    let share = keys.headroom.unwrap_or_else(|| {
        assumed.push(format!("cluster.headroom, the share of memory left free, is {HEADROOM}"));
        HEADROOM
    });
    ensure!(
        (0.0..=0.9).contains(&share),
        "cluster.headroom is {share}; it is a share from 0 to 0.9"
    );
    Ok(share)
}

fn roles(
    models: &Map<String, Value>,
    algorithm: Algorithm,
    folder: &Path,
    assumed: &mut Vec<String>,
) -> Result<Vec<Role>> {
    let known = algorithm.roles();
    let mut roles = Vec::new();
    for (name, entry) in models {
        let names = || known.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
        ensure!(
            known.is_empty() || known.iter().any(|(role, _)| role == name),
            "models.{name}: this algorithm's models are {}",
            names()
        );
        if !entry.is_null() && !entry.as_str().is_some_and(|text| text.eq_ignore_ascii_case("none"))
        {
            roles.push(
                role(name, entry, folder)
                    .map_err(|error| error.at(format_args!("models.{name}")))?,
            );
        }
    }
    let actor = roles.iter().find(|role| role.name == "actor").cloned();
    for &(name, is_like_actor) in known.iter().filter(|(name, _)| !models.contains_key(*name)) {
        if let Some(actor) = actor.as_ref().filter(|_| is_like_actor) {
            let model = Model { has_value_head: name == "critic", ..actor.model };
            roles.push(Role { name: name.into(), model, offload: actor.offload, zero_stage: None });
            assumed.push(format!("models.{name} has the actor's shape"));
        } else if name == "reward" {
            assumed.push("rewards come from rules, with no model".into());
        }
    }
    Ok(roles)
}

fn role(name: &str, entry: &Value, folder: &Path) -> Result<Role> {
    let keys = match entry {
        Value::String(_) => {
            RoleKeys { config: entry.clone(), offload: false, zero_stage: None, value_head: None }
        }
        _ => json::from_value(entry)?,
    };
    ensure!(keys.zero_stage.is_none_or(|stage| stage <= 3), "zero_stage: the stages are 0 to 3");
    let model = match &keys.config {
        Value::String(source) => named_model(source, folder)?,
        config => Model::from_config(config).map_err(|error| error.at("config"))?,
    };
    let has_value_head = keys.value_head.unwrap_or(["critic", "reward"].contains(&name));
    Ok(Role {
        name: name.into(),
        model: Model { has_value_head, ..model },
        offload: keys.offload,
        zero_stage: keys.zero_stage,
    })
}

fn named_model(source: &str, folder: &Path) -> Result<Model> {
    let path = folder.join(source);
    if path.exists() {
        let path = if path.is_dir() { path.join("config.json") } else { path };
        return files::load(&path, |text| Model::from_config(&json::parse(text)?));
    }
    Model::preset(source).ok_or_else(|| {
        let presets = Model::preset_names();
        Error::invalid(format!(
            "{source:?} is no file, folder or preset; give the path of its config.json, or one of {presets}"
        ))
    })
}

fn own_calls(listed: &[CallKeys], roles: &[Role], batch: &Batch) -> Result<Vec<Call>> {
    check_limit("calls", listed.len(), MAX_CALLS)?;
    let mut calls: Vec<Call> = Vec::new();
    for (index, keys) in listed.iter().enumerate() {
        let Some(role) = roles.iter().position(|role| role.name == keys.model) else {
            bail!("calls[{index}].model: there is no model named {:?}", keys.model);
        };
        let trains_twice = keys.kind == Kind::Train
            && calls.iter().any(|call| call.role == role && call.kind == Kind::Train);
        ensure!(
            !trains_twice,
            "calls[{index}]: the model {:?} has a train call already",
            keys.model
        );
        let same = keys.after.iter().map(|name| (name.clone(), 0));
        let previous = keys.after_previous.iter().map(|name| (name.clone(), 1));
        calls.push(Call {
            name: keys.name.clone(),
            role,
            kind: keys.kind,
            sequences: count(
                &format!("calls[{index}].sequences"),
                keys.sequences.unwrap_or(batch.sequences()),
                MAX_COUNT,
            )?,
            after: same.chain(previous).chain(keys.after_lagged.clone()).collect(),
            measured: BTreeMap::new(),
        });
    }
    Ok(calls)
}
