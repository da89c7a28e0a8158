//! A training job, and its file.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::frameworks::Framework;
use crate::Result;
use crate::base::error::{check_count, check_limit, ensure};
use crate::formats::{files, json, quantity, yaml};
use crate::llm::{Cluster, ClusterKeys, FITTED, Model, Parallelism, Precision, SetupKeys};

const VERSION: u64 = 1;
const MAX_COUNT: u32 = 1 << 24;
const DEGREES: [&str; 5] = ["dp", "tp", "pp", "cp", "ep"];

/// A model, a batch and a cluster.
#[derive(Debug, Clone)]
pub struct Job {
    pub(super) model: Model,
    pub(super) framework: Framework,
    pub(super) precision: Precision,
    pub(super) lora_rank: u32,
    pub(super) mtp_depth: u32,
    pub(super) global_batch: u32,
    pub(super) seq_len: u32,
    pub(super) tokens: Option<f64>,
    pub(super) cluster: Cluster,
    /// What the search must keep to.
    pub(super) fixed: FixedLayout,
    /// The layout in use.
    pub(super) current: Option<FixedLayout>,
    pub(super) assumed: Vec<String>,
}

/// The parts of a layout that a user has given.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct FixedLayout {
    /// In the order of [`DEGREES`].
    pub(super) degrees: [Option<u32>; 5],
    pub(super) setup: SetupKeys,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with the keys model, batch and cluster")]
struct TrainingJobFile {
    #[serde(rename = "version")]
    _version: Option<u64>,
    model: Value,
    framework: Option<String>,
    #[serde(default, alias = "precision")]
    dtype: Precision,
    #[serde(default)]
    lora_rank: u32,
    mtp_depth: Option<u32>,
    batch: BatchKeys,
    #[serde(alias = "train_tokens")]
    tokens: Option<Value>,
    cluster: ClusterKeys,
    #[serde(default)]
    layout: Map<String, Value>,
    current: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BatchKeys {
    #[serde(alias = "global_batch_size")]
    global_batch: u32,
    #[serde(alias = "seq_length", alias = "sequence_length")]
    seq_len: Value,
}

impl FixedLayout {
    fn read(keys: &Map<String, Value>) -> Result<Self> {
        let (mut rest, mut fixed) = (keys.clone(), Self::default());
        for (name, degree) in DEGREES.iter().zip(&mut fixed.degrees) {
            let given = rest.remove(*name).map(|value| json::from_value(&value));
            *degree = given.transpose().map_err(|error| error.at(name))?;
            ensure!(*degree != Some(0), "{name} must be 1 or more");
        }
        fixed.setup = SetupKeys::read(rest, &DEGREES)?;
        Ok(fixed)
    }

    pub(super) fn allows(&self, parallelism: Parallelism) -> bool {
        let Parallelism { dp, tp, pp, cp, ep } = parallelism;
        self.degrees
            .iter()
            .zip([dp, tp, pp, cp, ep])
            .all(|(fixed, it)| fixed.is_none_or(|f| f == it))
    }

    /// The degrees, if those that are not given are 1 and dp takes the other GPUs.
    pub(super) fn parallelism(&self, gpus: u32, model: &Model) -> Result<Parallelism> {
        let [_, tp, pp, cp, ep] = self.degrees.map(|degree| degree.unwrap_or(1));
        let replica = tp.saturating_mul(pp).saturating_mul(cp);
        let parallelism =
            Parallelism { dp: self.degrees[0].unwrap_or((gpus / replica).max(1)), tp, pp, cp, ep };
        parallelism.check(model)?;
        ensure!(
            parallelism.gpus() == gpus,
            "{parallelism} takes {} GPUs, of the cluster's {gpus}",
            parallelism.gpus()
        );
        ensure!(pp <= model.depth(), "pp is {pp}, and the model has {} layers", model.depth());
        self.setup.check_with(parallelism, model.depth())?;
        Ok(parallelism)
    }
}

/// `100B` is a hundred billion here.
fn token_budget(text: &str) -> Result<f64> {
    let tokens =
        quantity::number(&text.strip_suffix('B').map_or(text.into(), |it| format!("{it}G")))?;
    ensure!(tokens >= 1.0, "it must be 1 or more");
    Ok(tokens)
}

impl Job {
    /// Reads YAML or JSON text. Paths in it start at the working directory.
    pub fn parse(text: &str) -> Result<Self> {
        Self::from_document(&yaml::document(text, None)?, Path::new(""))
    }

    /// Reads a YAML or JSON file. Paths in it start at its folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let document = yaml::document(&files::read_text(path)?, Some(path))?;
        Self::from_document(&document, path.parent().unwrap_or(Path::new("")))
            .map_err(|error| error.at(path.display()))
    }

    fn from_document(document: &Value, folder: &Path) -> Result<Self> {
        json::check_version(document["version"].as_u64(), VERSION)?;
        let file: TrainingJobFile = json::from_value(document)?;
        let mut assumed = Vec::new();
        let model = match &file.model {
            Value::String(source) => Model::find(source, folder),
            config => Model::from_config(config),
        };
        let model = model.map_err(|error| error.at("model"))?;
        let framework = file.framework.unwrap_or_else(|| {
            assumed.push("framework is megatron".into());
            "megatron".into()
        });
        let framework = Framework::named(&framework).map_err(|error| error.at("framework"))?;
        let cluster = Cluster::read(&file.cluster, &FITTED, &mut assumed)?;
        cluster.hardware.gpu.require(file.dtype).map_err(|error| error.at("dtype"))?;
        check_limit("as lora_rank", file.lora_rank, 4096)?;
        let mtp_depth = file.mtp_depth.unwrap_or_else(|| {
            let usual = framework.backend.usual_mtp_depth(&model);
            assumed.extend((model.mtp_depth > 0).then(|| format!("mtp_depth is {usual}")));
            usual
        });
        check_limit("as mtp_depth", mtp_depth, 16)?;
        ensure!(
            mtp_depth == 0 || !model.mtp_layers.is_empty(),
            "mtp_depth: the model has no layer for multi-token prediction"
        );
        let seq_len = quantity::tokens(&json::as_typed(&file.batch.seq_len))
            .map_err(|error| error.at("batch.seq_len"))?;
        for (key, count) in [("global_batch", file.batch.global_batch), ("seq_len", seq_len)] {
            check_count(format_args!("batch.{key}"), count, MAX_COUNT)?;
        }
        let tokens = file.tokens.map(|tokens| token_budget(&json::as_typed(&tokens))).transpose();
        let current = file.current.as_ref().map(FixedLayout::read).transpose();
        let job = Self {
            model,
            framework,
            precision: file.dtype,
            lora_rank: file.lora_rank,
            mtp_depth,
            global_batch: file.batch.global_batch,
            seq_len,
            tokens: tokens.map_err(|error| error.at("tokens"))?,
            cluster,
            fixed: FixedLayout::read(&file.layout).map_err(|error| error.at("layout"))?,
            current: current.map_err(|error| error.at("current"))?,
            assumed,
        };
        job.current_setup().map_err(|error| error.at("current"))?;
        Ok(job)
    }
}
