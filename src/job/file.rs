//! The job file.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::algorithm::Algorithm;
use super::batch::{self, Batch, BatchKeys, MAX_COUNT};
use super::measured::{Measured, MeasuredKeys};
use super::{Call, Job, Role, roles};
use crate::base::error::{bail, check_count, check_limit, ensure};
use crate::formats::json;
use crate::llm::{Cluster, ClusterKeys, Constants};
use crate::placement::Kind;
use crate::{Error, Result};

const VERSION: u64 = 1;
const MAX_CALLS: usize = 32;
pub(super) const MAX_LAG: u32 = 16;
const MAX_ITERATIONS: u32 = 256;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JobFile {
    #[serde(rename = "version")]
    _version: Option<u64>,
    algorithm: Option<String>,
    framework: Option<String>,
    #[serde(default)]
    lag: u32,
    partial_rollouts: Option<bool>,
    iterations: Option<u32>,
    models: Map<String, Value>,
    batch: BatchKeys,
    cluster: ClusterKeys,
    #[serde(default)]
    calls: Vec<CallKeys>,
    #[serde(default)]
    measured: Vec<MeasuredKeys>,
    current: Option<Map<String, Value>>,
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

impl Job {
    /// Paths in the document are taken from `folder`.
    pub(super) fn from_document(
        document: &Value,
        folder: &Path,
        constants: &Constants,
    ) -> Result<Self> {
        json::check_version(document["version"].as_u64(), VERSION)?;
        let file: JobFile = json::from_value(document)?;
        let algorithm =
            file.algorithm.as_deref().map_or(Ok(Algorithm::Custom), Algorithm::named)?;
        let is_custom = algorithm == Algorithm::Custom;
        ensure!(
            is_custom != file.calls.is_empty(),
            "give either an algorithm, such as ppo, grpo or dpo, or a list of calls"
        );
        ensure!(!is_custom || file.lag == 0, "lag: in a list of calls, lags go in after_lagged");
        let lags = file.calls.iter().flat_map(|call| call.after_lagged.values().copied());
        let lag = lags.map(|lag| lag.saturating_sub(1)).fold(file.lag, u32::max);
        check_limit("steps of lag", lag, MAX_LAG)?;
        ensure!(
            lag > 0 || file.partial_rollouts != Some(true),
            "partial_rollouts: a response that outlasts its step needs a lag of 1 or more"
        );

        let mut assumed = Vec::new();
        let cluster = Cluster::read(&file.cluster, constants, &mut assumed)?;
        let roles =
            roles::read(&file.models, algorithm, &cluster.hardware.gpu, folder, &mut assumed)?;
        let longest = roles.first().and_then(|role| role.model.context);
        let context =
            batch::Context { algorithm, longest, spread: constants.rl.length_spread, folder };
        let batch = Batch::read(&file.batch, &context, &mut assumed)?;
        let framework = file.framework.as_deref().map(str::parse).transpose();
        let framework = framework.map_err(|error: Error| error.at("framework"))?;
        let usual_iterations = 5 * if is_custom { lag + 1 } else { 1 };
        let job = Self {
            algorithm,
            framework,
            lag,
            partial_rollouts: file.partial_rollouts,
            iterations: check_count(
                "iterations",
                file.iterations.unwrap_or(usual_iterations),
                MAX_ITERATIONS,
            )?,
            calls: own_calls(&file.calls, &roles, &batch)?,
            roles,
            batch,
            cluster,
            constants: *constants,
            current: None,
            measured: Measured::default(),
            assumed,
            document: document.clone().into(),
            source: None,
        };
        let mut job = job.under(framework)?;
        job.check_graph()?;
        if let Some(entries) = &file.current {
            job.current = Some(job.read_current(entries).map_err(|error| error.at("current"))?);
        }
        for (index, keys) in file.measured.iter().enumerate() {
            job.add_measured(keys).map_err(|error| error.at(format_args!("measured[{index}]")))?;
        }
        Ok(job)
    }

    /// The job's file, as JSON, which is also YAML.
    pub fn to_json(&self) -> String {
        format!("{:#}\n", self.document)
    }

    pub(super) fn require_call(&self, name: &str) -> Result<usize> {
        let names = || self.calls.iter().map(|call| &*call.name).collect::<Vec<_>>().join(", ");
        self.call_named(name)
            .ok_or_else(|| Error::invalid(format!("the call {name:?} is none of {}", names())))
    }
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
        let sequences = keys.sequences.unwrap_or(batch.sequences());
        calls.push(Call {
            name: keys.name.clone(),
            role,
            kind: keys.kind,
            sequences: check_count(format_args!("calls[{index}].sequences"), sequences, MAX_COUNT)?,
            after: same.chain(previous).chain(keys.after_lagged.clone()).collect(),
            leader: None,
        });
    }
    Ok(calls)
}
