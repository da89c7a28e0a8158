//! How a model is laid out over GPUs.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Model;
use crate::base::error::{bail, check_count, check_limit, ensure};
use crate::formats::{json, quantity, spelling};
use crate::{Error, Result};

const MAX_GPUS: u64 = 1 << 20;

/// The degrees of parallelism. A layout takes dp · tp · pp · cp GPUs, and `ep` folds into those of
/// a pipeline stage.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[non_exhaustive]
pub struct Parallelism {
    /// Data: replicas, which divide the batch.
    pub dp: u32,
    /// Tensor: GPUs that divide each matrix.
    pub tp: u32,
    /// Pipeline: stages, which divide the layers.
    pub pp: u32,
    /// Context: GPUs that divide each sequence.
    pub cp: u32,
    /// Expert: GPUs that divide the routed experts.
    pub ep: u32,
}

impl Parallelism {
    pub(crate) fn gpus(self) -> u32 {
        self.dp * self.tp * self.pp * self.cp
    }

    /// The GPUs that together hold each expert once. Where `ep` does not cover the tensor-parallel
    /// group, the rest of that group slices each expert.
    pub(crate) fn expert_gpus(self) -> u32 {
        let (mut a, mut b) = (self.tp, self.ep);
        while b > 0 {
            (a, b) = (b, a % b);
        }
        self.tp / a * self.ep
    }

    /// Refuses degrees that no framework could run.
    pub(crate) fn check(self, model: &Model) -> Result<()> {
        let Self { dp, tp, pp, cp, ep } = self;
        ensure!([dp, tp, pp, cp, ep].iter().all(|&degree| degree > 0), "a degree is 0");
        let gpus = [dp, tp, pp, cp].iter().fold(1u64, |all, &it| all.saturating_mul(it.into()));
        check_limit("GPUs", gpus, MAX_GPUS)?;
        let experts = model.experts();
        ensure!(experts.is_multiple_of(ep), "ep is {ep}, and does not divide {experts} experts");
        let stage = dp * tp * cp;
        ensure!(
            stage.is_multiple_of(ep),
            "ep is {ep}, and does not divide the {stage} GPUs of a pipeline stage"
        );
        Ok(())
    }

    /// How many degrees other than dp are in use: the fewer, the simpler to run.
    pub(crate) fn complexity(self) -> usize {
        [self.tp, self.pp, self.cp, self.ep].iter().filter(|&&degree| degree > 1).count()
    }
}

/// How context parallelism brings a sequence's tokens together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
#[non_exhaustive]
pub enum ContextStyle {
    /// Keys and values pass round a ring.
    Ring,
    /// An all-to-all gives each GPU all tokens of some heads.
    Ulysses,
}

impl ContextStyle {
    pub(crate) fn named(name: &str) -> Result<Self> {
        let (ring, all) = (Self::Ring, Self::Ulysses);
        spelling::one_of(name, &[("ring", ring), ("p2p", ring), ("ulysses", all), ("a2a", all)])
    }
}

impl TryFrom<String> for ContextStyle {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        Self::named(&name)
    }
}

/// What the backward pass computes again in place of keeping it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "Value")]
#[non_exhaustive]
pub enum Recompute {
    /// Nothing.
    None,
    /// In Megatron, norms, activations and MLA's up-projections; elsewhere every other product.
    Selective,
    /// Half of each stage's layers.
    Half,
    /// Every layer keeps its input alone: what frameworks call gradient checkpointing.
    Full,
}

impl Recompute {
    pub(crate) fn named(name: &str) -> Result<Self> {
        let names = [
            ("none", Self::None),
            ("selective", Self::Selective),
            ("half", Self::Half),
            ("full", Self::Full),
        ];
        match quantity::switch(name) {
            Ok(is_on) => Ok(if is_on { Self::Full } else { Self::None }),
            Err(_) => spelling::one_of(name, &names),
        }
    }

    /// The share of layers that run twice.
    pub(crate) fn share(self) -> f64 {
        match self {
            Self::None | Self::Selective => 0.0,
            Self::Half => 0.5,
            Self::Full => 1.0,
        }
    }
}

impl TryFrom<Value> for Recompute {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        Self::named(&json::as_typed(&value))
    }
}

/// Everything that a trainer is told about its layout.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Setup {
    /// The degrees.
    #[serde(flatten)]
    pub parallelism: Parallelism,
    /// Sequences in a micro-batch.
    pub micro_batch: u32,
    /// ZeRO's stage; 1 is Megatron's distributed optimizer, and 3 is FSDP.
    pub zero_stage: u8,
    /// The replicas among which ZeRO splits. Fewer than dp · cp is hybrid sharding.
    pub shard_gpus: u32,
    /// Pieces of the model in each stage; above 1, the pipeline is interleaved.
    pub virtual_stages: u32,
    /// The layers of the first stage and of the last; the others divide the rest evenly.
    pub end_stage_layers: [u32; 2],
    /// How context parallelism works, if cp is above 1.
    pub cp_style: ContextStyle,
    /// What is computed twice.
    pub recompute: Recompute,
    /// Whether Adam's state lives, and its step runs, on the host.
    pub optimizer_on_cpu: bool,
}

impl Setup {
    /// The plainest setup with these degrees: stages as even as they can be, and nothing split.
    pub(crate) fn plain(parallelism: Parallelism, layers: u32) -> Self {
        Self {
            parallelism,
            micro_batch: 1,
            zero_stage: 0,
            shard_gpus: parallelism.dp * parallelism.cp,
            virtual_stages: 1,
            end_stage_layers: [layers / parallelism.pp; 2],
            cp_style: ContextStyle::Ring,
            recompute: Recompute::None,
            optimizer_on_cpu: false,
        }
        .with_light_head(layers, 0.0)
    }

    /// The split whose slowest stage is fastest, if the output head takes as long as `head` layers.
    pub(crate) fn with_light_head(self, layers: u32, head: f64) -> Self {
        let stages = self.parallelism.pp;
        if stages == 1 || layers < stages {
            return Self { end_stage_layers: [layers.div_ceil(stages), layers / stages], ..self };
        }
        let last_within = |most: u32| ((f64::from(most) - head).round() as u32).max(1);
        let holds_all = |&most: &u32| most * (stages - 1) + last_within(most) >= layers;
        let most = (layers.div_ceil(stages)..layers).find(holds_all).unwrap_or(layers);
        // The ends also hold the embeddings, so they give up the spare layers.
        let ends = layers.saturating_sub(most * (stages - 2)).max(2);
        let last = last_within(most).min(ends / 2).max(ends.saturating_sub(most));
        Self { end_stage_layers: [ends - last, last], ..self }
    }

    /// The layers of one stage.
    pub(crate) fn stage_layers(&self, stage: u32, layers: u32) -> u32 {
        let (stages, [first, last]) = (self.parallelism.pp, self.end_stage_layers);
        match stage {
            _ if stages == 1 => layers,
            0 => first,
            _ if stage + 1 == stages => last,
            _ => {
                let (rest, middle) = (layers - first - last, stages - 2);
                rest / middle + u32::from(stages - 2 - stage < rest % middle)
            }
        }
    }

    /// The model's pieces in order, each as its stage and its layers. Stages take them in turn.
    pub(crate) fn pieces(self, layers: u32) -> impl Iterator<Item = (u32, u32)> {
        let (stages, pieces) = (self.parallelism.pp, self.virtual_stages);
        (0..stages * pieces).map(move |index| {
            let (piece, own) = (index / stages, self.stage_layers(index % stages, layers));
            (index % stages, own * (piece + 1) / pieces - own * piece / pieces)
        })
    }

    /// The most layers in a stage.
    pub(crate) fn longest_stage(&self, layers: u32) -> u32 {
        (0..self.parallelism.pp).map(|stage| self.stage_layers(stage, layers)).max().unwrap_or(0)
    }

    pub(crate) fn is_even(&self, layers: u32) -> bool {
        self.longest_stage(layers) * self.parallelism.pp == layers
    }

    pub(crate) fn is_hybrid(&self) -> bool {
        self.shard_gpus < self.parallelism.dp * self.parallelism.cp
    }

    /// What sets it apart from the plainest, in words.
    pub(crate) fn describe(&self, layers: u32) -> Vec<String> {
        let [first, last] = self.end_stage_layers;
        let is_ulysses = self.parallelism.cp > 1 && self.cp_style == ContextStyle::Ulysses;
        let recomputes = match self.recompute {
            Recompute::None => "",
            Recompute::Selective => "selective recomputation",
            Recompute::Half => "half recomputed",
            Recompute::Full => "all recomputed",
        };
        [
            self.is_hybrid().then(|| format!("sharded over {}", self.shard_gpus)),
            (!recomputes.is_empty()).then(|| recomputes.into()),
            (self.virtual_stages > 1).then(|| format!("{} virtual stages", self.virtual_stages)),
            (!self.is_even(layers)).then(|| format!("end stages of {first} and {last}")),
            is_ulysses.then(|| "Ulysses".into()),
            self.optimizer_on_cpu.then(|| "optimizer on the CPU".into()),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

impl fmt::Display for Parallelism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "dp {}, tp {}, pp {}", self.dp, self.tp, self.pp)?;
        let rarer = [("cp", self.cp), ("ep", self.ep)];
        rarer.iter().filter(|it| it.1 > 1).try_for_each(|(name, it)| write!(f, ", {name} {it}"))
    }
}

/// The parts of a [`Setup`] that a user has fixed, beyond the degrees.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SetupKeys {
    pub(crate) micro_batch: Option<u32>,
    pub(crate) zero_stage: Option<u8>,
    #[serde(alias = "fsdp_size")]
    pub(crate) shard_gpus: Option<u32>,
    pub(crate) virtual_stages: Option<u32>,
    pub(crate) end_stage_layers: Option<[u32; 2]>,
    pub(crate) cp_style: Option<ContextStyle>,
    #[serde(alias = "activation_checkpointing")]
    pub(crate) recompute: Option<Recompute>,
    #[serde(alias = "optimizer_offload", alias = "cpu_optimizer")]
    pub(crate) optimizer_on_cpu: Option<bool>,
}

impl SetupKeys {
    /// Reads an object from which the caller has taken its own keys, `others`.
    pub(crate) fn read(keys: Map<String, Value>, others: &[&str]) -> Result<Self> {
        let keys: Self = json::from_value(&keys.into()).map_err(|error| {
            let all = format!("expected one of `{}`, ", others.join("`, `"));
            Error::invalid(error.to_string().replace("expected one of ", &all))
        })?;
        keys.check().map(|()| keys)
    }

    /// A setup with these keys in place of its own.
    pub(crate) fn over(self, setup: Setup) -> Setup {
        Setup {
            parallelism: setup.parallelism,
            micro_batch: self.micro_batch.unwrap_or(setup.micro_batch),
            zero_stage: self.zero_stage.unwrap_or(setup.zero_stage),
            shard_gpus: self.shard_gpus.unwrap_or(setup.shard_gpus),
            virtual_stages: self.virtual_stages.unwrap_or(setup.virtual_stages),
            end_stage_layers: self.end_stage_layers.unwrap_or(setup.end_stage_layers),
            cp_style: self.cp_style.unwrap_or(setup.cp_style),
            recompute: self.recompute.unwrap_or(setup.recompute),
            optimizer_on_cpu: self.optimizer_on_cpu.unwrap_or(setup.optimizer_on_cpu),
        }
    }

    /// These keys, and where one is absent, the other's.
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            micro_batch: self.micro_batch.or(other.micro_batch),
            zero_stage: self.zero_stage.or(other.zero_stage),
            shard_gpus: self.shard_gpus.or(other.shard_gpus),
            virtual_stages: self.virtual_stages.or(other.virtual_stages),
            end_stage_layers: self.end_stage_layers.or(other.end_stage_layers),
            cp_style: self.cp_style.or(other.cp_style),
            recompute: self.recompute.or(other.recompute),
            optimizer_on_cpu: self.optimizer_on_cpu.or(other.optimizer_on_cpu),
        }
    }

    /// Refuses what cannot be, whatever the degrees.
    pub(crate) fn check(&self) -> Result<()> {
        ensure!(
            self.zero_stage.is_none_or(|stage| stage <= 3),
            "zero_stage: the stages are 0 to 3"
        );
        let counts = [
            ("micro_batch", self.micro_batch, 1 << 24),
            ("shard_gpus", self.shard_gpus, 1 << 20),
            ("virtual_stages", self.virtual_stages, 1024),
        ];
        for (key, count, limit) in counts {
            check_count(key, count.unwrap_or(1), limit)?;
        }
        Ok(())
    }

    /// Refuses what cannot be with these degrees.
    pub(crate) fn check_with(&self, parallelism: Parallelism, layers: u32) -> Result<()> {
        self.check()?;
        let (replicas, stages) = (parallelism.dp * parallelism.cp, parallelism.pp);
        if let Some(gpus) = self.shard_gpus.filter(|&gpus| !replicas.is_multiple_of(gpus)) {
            bail!("shard_gpus is {gpus}, and does not divide dp · cp, which is {replicas}");
        }
        if let Some([first, last]) = self.end_stage_layers.filter(|_| stages > 1) {
            let ends = first.saturating_add(last);
            ensure!(
                if stages == 2 { ends == layers } else { ends <= layers },
                "end stages of {first} and {last} layers do not suit {layers} layers in {stages} stages"
            );
        }
        Ok(())
    }
}

impl From<Setup> for SetupKeys {
    fn from(setup: Setup) -> Self {
        Self {
            micro_batch: Some(setup.micro_batch),
            zero_stage: Some(setup.zero_stage),
            shard_gpus: Some(setup.shard_gpus),
            virtual_stages: Some(setup.virtual_stages),
            end_stage_layers: Some(setup.end_stage_layers),
            cp_style: Some(setup.cp_style),
            recompute: Some(setup.recompute),
            optimizer_on_cpu: Some(setup.optimizer_on_cpu),
        }
    }
}
