//! A job from the run that a user has: a framework's configuration, its overrides, or its log.
//! Nothing in them is executed.

mod areal;
mod log;
mod nemo_rl;
mod realhf;
mod settings;
mod sources;
mod verl;

pub(super) use settings::Settings;

use std::path::Path;

use serde_json::{Map, Value, json};

use super::{Job, Target};
use crate::Result;
use crate::base::error::ensure;
use crate::formats::{files, json, yaml};
use crate::llm::FITTED;
use log::Logged;

/// What a framework's reader is given, and the job's file as it grows.
struct RunReader<'a> {
    settings: &'a Settings,
    job: Value,
    /// The mean lengths of a prompt and of a response, as far as they are known.
    means: [Option<u32>; 2],
    assumed: Vec<String>,
}

impl Job {
    /// Reads a framework's resolved configuration, a list of its overrides, or verl's or NeMo-RL's
    /// console log. `given` is a part of a job, as YAML or JSON, with what the run does not say,
    /// such as `cluster: {gpu: H200}`; it may be empty.
    pub fn from_run(text: &str, given: &str) -> Result<Self> {
        Self::read_run(text, None, &[yaml::document(given, None)?], None)
    }

    /// Likewise from a file, whose `defaults` may name the files that it builds on.
    pub fn from_run_file(path: impl AsRef<Path>, given: &str) -> Result<Self> {
        Self::load_run(path.as_ref(), &[yaml::document(given, None)?], None)
    }

    /// Of the `parts` of a job that are given, the later count; their paths start at `base`.
    pub(crate) fn load_run(path: &Path, parts: &[Value], base: Option<&Path>) -> Result<Self> {
        files::load(path, |text| Self::read_run(text, path.parent(), parts, base))
    }

    fn read_run(
        text: &str,
        folder: Option<&Path>,
        parts: &[Value],
        base: Option<&Path>,
    ) -> Result<Self> {
        let given = &mut json!({});
        for part in parts {
            let is_map = |value: &Value| value.is_object() || value.is_null();
            ensure!(
                [part, &part["batch"], &part["models"], &part["cluster"]].into_iter().all(is_map),
                "what is given beside a run is a part of a job, whose batch, models and cluster are maps"
            );
            merge(given, part);
        }
        let (settings, logged) = sources::read(text, folder)?;
        let mean = |key: &str, logged: Option<f64>| {
            let batch: Map<String, Value> =
                [(key.into(), given["batch"][key].clone())].into_iter().collect();
            let stated: std::collections::HashMap<String, Option<u32>> =
                json::from_value(&batch.into())?;
            Ok::<_, crate::Error>(stated[key].or(logged.map(|mean| mean.round().max(1.0) as u32)))
        };
        let means = [
            mean("prompt_tokens", logged.prompt_tokens)?,
            mean("response_tokens", logged.response_tokens)?,
        ];
        let job = json!({"version": 1, "algorithm": "grpo", "framework": settings.framework.key(), "lag": 0});
        let mut reader = RunReader { settings: &settings, job, means, assumed: Vec::new() };
        match settings.framework {
            Target::Verl => verl::read(&mut reader),
            Target::NemoRl => nemo_rl::read(&mut reader),
            Target::Areal => areal::read(&mut reader),
            Target::Realhf => realhf::read(&mut reader),
        }?;
        reader.add_times(&logged);
        let RunReader { job: mut document, mut assumed, .. } = reader;
        if given["batch"]
            .get("response_lengths")
            .or(given["batch"].get("response_quantiles"))
            .is_some()
        {
            document["batch"].as_object_mut().map(|batch| batch.remove("response_tokens"));
            assumed.retain(|line| !line.starts_with("batch.response_tokens"));
        }
        merge(&mut document, given);
        if document["cluster"].get("gpu").is_none() {
            document["cluster"]["gpu"] = "H100".into();
            assumed.push("cluster.gpu is H100, since the run does not name its GPU".into());
        }
        let actor = document["models"]["actor"]["config"].clone();
        for (name, model) in document["models"].as_object_mut().into_iter().flatten() {
            if model.is_object() && model["config"].is_null() {
                ensure!(
                    name != "actor" && name != "reward",
                    "the run does not name its {name} model; give models.{name} beside it{}",
                    if name == "actor" { ", or --model" } else { "" }
                );
                model["config"] = actor.clone();
            }
        }
        let mut job = Self::from_document(&document, base.unwrap_or(Path::new("")), &FITTED)?;
        job.assumed.splice(0..0, assumed);
        Ok(Self { source: Some(settings.into()), ..job })
    }
}

/// Lays a user's keys over the run's. A model that is given by name keeps the run's settings.
fn merge(document: &mut Value, given: &Value) {
    for (key, value) in
        given.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
    {
        match (&mut document[key], value) {
            (Value::Object(model), Value::String(name))
                if model.contains_key("config") && name != "none" =>
            {
                model["config"] = value.clone();
            }
            (held @ Value::Object(_), Value::Object(_))
                if !["current", "config"].contains(&&**key) =>
            {
                merge(held, value)
            }
            (held, _) => *held = value.clone(),
        }
    }
}

impl RunReader<'_> {
    fn cluster(&mut self, nodes: u32, gpus_per_node: u32) {
        self.job["cluster"] = json!({"nodes": nodes, "gpus_per_node": gpus_per_node});
    }

    /// The batch, with the caps on a prompt and on a response.
    fn batch(&mut self, prompts: u32, samples: u32, minibatches: u32, caps: [u32; 2]) {
        let mut mean = |at: usize, key: &str, share: u32| {
            self.means[at].unwrap_or_else(|| {
                let mean = caps[at].div_ceil(share);
                self.assumed
                    .push(format!("batch.{key}, the mean, is {mean}, since only a log holds it"));
                mean
            })
        };
        let means = [mean(0, "prompt_tokens", 2), mean(1, "response_tokens", 4)];
        self.job["batch"] = json!({
            "prompts": prompts,
            "samples_per_prompt": samples,
            "minibatches": minibatches,
            "prompt_tokens": means[0],
            "response_tokens": means[1],
            "max_prompt_tokens": caps[0],
            "max_response_tokens": caps[1],
        });
    }

    /// The longest sequences that a micro-batch of so many tokens has room for.
    fn micro_batch(&self, tokens: u64) -> u64 {
        (tokens / self.tokens("max_").max(1)).max(1)
    }

    /// Of a prompt and a response together: the mean or, with the prefix `max_`, the cap.
    fn tokens(&self, prefix: &str) -> u64 {
        let of =
            |part: &str| self.job["batch"][format!("{prefix}{part}_tokens")].as_u64().unwrap_or(0);
        of("prompt") + of("response")
    }

    /// A model, by the first of these keys that names its weights.
    fn model(&mut self, name: &str, path_keys: &[&str]) {
        let paths = path_keys.iter().map(|key| self.settings.text(key)).collect::<Result<Vec<_>>>();
        // A path that a script works out is as good as none: the user can name the model.
        let path = paths.unwrap_or_default().into_iter().flatten().find(|path| !path.is_empty());
        self.job["models"][name] =
            json!({"config": path.map(|path| path.trim_end_matches('/').to_string())});
    }

    /// Places a call on `gpus` GPUs from `first_gpu` on, with `[tp, pp, cp, ep]`.
    fn place(
        &mut self,
        call: &str,
        first_gpu: u32,
        gpus: u32,
        [tp, pp, cp, ep]: [u32; 4],
    ) -> &mut Value {
        let dp = gpus / tp.saturating_mul(pp).saturating_mul(cp).max(1);
        self.job["current"][call] = json!({"first_gpu": first_gpu, "gpus": gpus, "dp": dp, "tp": tp, "pp": pp, "cp": cp, "ep": ep});
        &mut self.job["current"][call]
    }

    /// Places a pass where a trainer is.
    fn place_like(&mut self, call: &str, trainer: &str) -> &mut Value {
        let keys = ["first_gpu", "gpus", "dp", "tp", "pp", "cp", "ep"];
        self.job["current"][call] =
            keys.iter().map(|&key| (key, self.job["current"][trainer][key].clone())).collect();
        &mut self.job["current"][call]
    }

    /// With a lag the phases overlap, and only the whole step is taken.
    fn add_times(&mut self, logged: &Logged) {
        let Some(step_time_s) = logged.step_s else { return };
        let runs = |call: &str| self.job["lag"] == 0 && self.job["current"].get(call).is_some();
        let calls = logged.calls_s.iter().filter(|(call, time_s)| runs(call) && *time_s >= 1e-3);
        let calls = calls.map(|(call, time_s)| json!({"call": call, "time_s": time_s}));
        self.job["measured"] = calls.chain([json!({"step_time_s": step_time_s})]).collect();
    }
}

/// Megatron's recomputation as ours, from its granularity and method.
fn recomputation(granularity: Option<String>, method: Option<String>) -> &'static str {
    match (granularity.as_deref(), method.as_deref()) {
        (None, _) => "none",
        (Some("selective"), _) => "selective",
        (_, Some("block")) => "half",
        _ => "full",
    }
}

/// The layers of Megatron's end stages under `prefix`, if both are set.
fn end_stages(settings: &Settings, prefix: &str) -> Result<Value> {
    let end = |end: &str| {
        settings.optional_count(&format!("{prefix}.num_layers_in_{end}_pipeline_stage"))
    };
    Ok(json!(end("first")?.zip(end("last")?)))
}

fn fp8_dtype(recipe: Option<String>) -> &'static str {
    if recipe.as_deref() == Some("mxfp8") { "mxfp8" } else { "fp8" }
}
