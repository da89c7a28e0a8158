//! The `models` of a job: each set of weights, and what its user has fixed about it.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::algorithm::Algorithm;
use crate::Result;
use crate::base::error::{check_limit, ensure};
use crate::formats::json;
use crate::llm::{Gpu, Model, Precision, SetupKeys};

/// What may be fixed for a model, and again for each of its calls in the allocation in use.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct FixedSettings {
    pub(super) setup: SetupKeys,
    /// Whether its state waits in the host's memory between calls.
    pub(super) offload: Option<bool>,
    pub(super) dtype: Option<Precision>,
    pub(super) generation_dtype: Option<Precision>,
    pub(super) lora_rank: Option<u32>,
    /// The share of a GPU's memory that a serving engine takes.
    pub(super) memory_share: Option<f64>,
    /// Whether the allocation in use leaves the choice of `ep` to us.
    pub(super) has_open_ep: bool,
}

/// The keys of [`FixedSettings`] that are not a setup's.
#[derive(Deserialize)]
struct OwnKeys {
    offload: Option<bool>,
    dtype: Option<Precision>,
    generation_dtype: Option<Precision>,
    lora_rank: Option<u32>,
    memory_share: Option<f64>,
}

impl FixedSettings {
    const OWN_KEYS: [&str; 5] =
        ["offload", "dtype", "generation_dtype", "lora_rank", "memory_share"];

    /// Reads an object's keys, but for `others`, which its caller reads.
    pub(super) fn read(entry: &Map<String, Value>, others: &[&str], gpu: &Gpu) -> Result<Self> {
        let OwnKeys { offload, dtype, generation_dtype, lora_rank, memory_share } =
            json::from_value(&entry.clone().into())?;
        let mut rest = entry.clone();
        rest.retain(|key, _| !Self::OWN_KEYS.contains(&&**key) && !others.contains(&&**key));
        let setup = SetupKeys::read(rest, &[others, &Self::OWN_KEYS].concat())?;
        [dtype, generation_dtype].into_iter().flatten().try_for_each(|dtype| gpu.require(dtype))?;
        check_limit("as lora_rank", lora_rank.unwrap_or(0), 4096)?;
        ensure!(
            memory_share.is_none_or(|share| (0.01..=1.0).contains(&share)),
            "memory_share is a share from 0.01 to 1"
        );
        Ok(Self {
            setup,
            offload,
            dtype,
            generation_dtype,
            lora_rank,
            memory_share,
            has_open_ep: false,
        })
    }

    /// These, and where one is absent, the other's.
    pub(super) fn or(self, other: Self) -> Self {
        Self {
            setup: self.setup.or(other.setup),
            offload: self.offload.or(other.offload),
            dtype: self.dtype.or(other.dtype),
            generation_dtype: self.generation_dtype.or(self.dtype).or(other.generation_dtype),
            lora_rank: self.lora_rank.or(other.lora_rank),
            memory_share: self.memory_share.or(other.memory_share),
            has_open_ep: self.has_open_ep,
        }
    }

    pub(super) fn precision(&self, generates: bool) -> Precision {
        self.generation_dtype.filter(|_| generates).or(self.dtype).unwrap_or_default()
    }
}

/// One set of weights.
#[derive(Debug, Clone)]
pub(super) struct Role {
    pub(super) name: String,
    pub(super) model: Model,
    pub(super) fixed: FixedSettings,
    /// A LoRA actor's reference is the same weights, with the adapters off.
    pub(super) adapter_of: Option<usize>,
}

#[derive(Deserialize)]
#[serde(expecting = "a preset, a path, or an object with config")]
struct ShapeKeys {
    config: Value,
    value_head: Option<bool>,
}

pub(super) fn read(
    models: &Map<String, Value>,
    algorithm: Algorithm,
    gpu: &Gpu,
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
            let role = role(name, entry, gpu, folder);
            roles.push(role.map_err(|error| error.at(format_args!("models.{name}")))?);
        }
    }
    let Some(at) = roles.iter().position(|role| role.name == "actor") else { return Ok(roles) };
    let actor = roles[at].clone();
    for &(name, is_like_actor) in known.iter().filter(|(name, _)| !models.contains_key(*name)) {
        if is_like_actor {
            let model = Model { has_value_head: name == "critic", ..actor.model.clone() };
            let FixedSettings { offload, dtype, .. } = actor.fixed;
            let fixed = FixedSettings { offload, dtype, ..FixedSettings::default() };
            roles.push(Role { name: name.into(), model, fixed, adapter_of: None });
            assumed.push(format!("models.{name} has the actor's shape"));
        } else if name == "reward" {
            assumed.push("rewards come from rules, with no model".into());
        } else if name == "ref" {
            assumed.push(format!("{} has no reference model", algorithm.name()));
        }
    }
    let has_adapters = actor.fixed.lora_rank.is_some_and(|rank| rank > 0);
    for role in roles.iter_mut().filter(|role| role.name == "ref" && role.model == actor.model) {
        role.adapter_of = has_adapters.then_some(at);
    }
    Ok(roles)
}

fn role(name: &str, entry: &Value, gpu: &Gpu, folder: &Path) -> Result<Role> {
    let (keys, fixed) = match entry {
        Value::String(_) => {
            (ShapeKeys { config: entry.clone(), value_head: None }, FixedSettings::default())
        }
        Value::Object(keys) => {
            (json::from_value(entry)?, FixedSettings::read(keys, &["config", "value_head"], gpu)?)
        }
        _ => (json::from_value(entry)?, FixedSettings::default()),
    };
    let model = match &keys.config {
        Value::String(source) => Model::find(source, folder)?,
        config => Model::from_config(config).map_err(|error| error.at("config"))?,
    };
    let has_value_head = keys.value_head.unwrap_or(["critic", "reward"].contains(&name));
    Ok(Role {
        name: name.into(),
        model: Model { has_value_head, ..model },
        fixed,
        adapter_of: None,
    })
}
