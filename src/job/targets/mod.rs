//! What each framework can run, and a plan as its command-line overrides.
//!
//! The overrides hold only numbers and our own words. They set everything on which the plan's time
//! or memory depends, so that no default or stock script can change it.

pub(super) mod areal;
pub(super) mod nemo_rl;
pub(super) mod realhf;
pub(super) mod verl;

use std::fmt::Display;

use super::algorithm::Algorithm;
use super::offers::ENGINE_SLACK_BYTES;
use super::run::Settings;
use super::{Allocation, CallEstimate, Job, Role, Target};
use crate::Result;
use crate::base::error::{bail, ensure};
use crate::llm::{ContextStyle, Model, Precision, Recompute, Setup};
use crate::placement::Kind;

/// An engine with GPUs of its own gains nothing by a small cache, and responses may grow longer.
const SHARE_ALONE: f64 = 0.8;

impl Target {
    /// Refuses a job that the framework cannot run at all.
    pub(super) fn check(self, job: &Job) -> Result<()> {
        let name = self.name();
        let algorithms = match self {
            Self::Areal => areal::ALGORITHMS,
            Self::Verl => verl::ALGORITHMS,
            Self::Realhf => realhf::ALGORITHMS,
            Self::NemoRl => nemo_rl::ALGORITHMS,
        };
        let listed: Vec<&str> = algorithms.iter().map(|algorithm| algorithm.name()).collect();
        ensure!(
            algorithms.contains(&job.algorithm),
            "settings for {name} are written for {} and {} only",
            listed[..listed.len() - 1].join(", "),
            listed[listed.len() - 1]
        );
        let whole = if self == Self::NemoRl { job.batch.sequences() } else { job.batch.prompts };
        ensure!(
            whole.is_multiple_of(job.batch.minibatches),
            "{name} needs batch.minibatches to divide batch.prompts{}",
            if self == Self::NemoRl { " · samples_per_prompt" } else { "" }
        );
        ensure!(
            self == Self::Verl || job.batch.epochs == 1,
            "batch.epochs: {name} trains on each batch once"
        );
        ensure!(
            job.partial_rollouts
                .is_none_or(|partial| job.lag == 0 || partial == (self != Self::NemoRl)),
            "partial_rollouts: with a lag, {name} {} them",
            if self == Self::NemoRl { "does not have" } else { "always has" }
        );
        for role in &job.roles {
            let stages = if self == Self::Realhf { &[1][..] } else { &[1, 3] };
            ensure!(
                role.fixed.setup.zero_stage.is_none_or(|stage| stages.contains(&stage)),
                "models.{}.zero_stage: for {name} it must be among {stages:?}",
                role.name
            );
            let is_narrow = |generates| role.fixed.precision(generates) != Precision::Bf16;
            if is_narrow(false) && role.fixed.setup.zero_stage == Some(3) {
                bail!(
                    "models.{}.dtype: {name} trains in {} with Megatron only, not with zero_stage 3",
                    role.name,
                    role.fixed.precision(false).name()
                );
            }
            ensure!(
                role.fixed.precision(false) != Precision::Nvfp4
                    && role.fixed.precision(true) <= Precision::Fp8,
                "models.{}: settings for {name} are written for training in bf16, fp8 and mxfp8, and for a generation_dtype of bf16 or fp8",
                role.name
            );
        }
        match self {
            Self::Areal => areal::check(job),
            Self::Verl => verl::check(job),
            Self::Realhf => realhf::check(job),
            Self::NemoRl => nemo_rl::check(job),
        }
    }

    /// Whether it can run a call with this setup.
    pub(super) fn allows(self, job: &Job, call: usize, setup: &Setup) -> bool {
        let candidate = ProposedCall { job, call, role: job.role_of(call), setup };
        match self {
            Self::Areal => areal::allows(&candidate),
            Self::Verl => verl::allows(&candidate),
            Self::Realhf => realhf::allows(&candidate),
            Self::NemoRl => nemo_rl::allows(&candidate),
        }
    }
}

/// A call with a setup that a framework may or may not have.
struct ProposedCall<'a> {
    job: &'a Job,
    call: usize,
    role: &'a Role,
    setup: &'a Setup,
}

impl ProposedCall<'_> {
    fn kind(&self) -> Kind {
        self.job.calls[self.call].kind
    }

    fn is_served(&self) -> bool {
        Target::Verl.serves(&self.job.calls[self.call])
    }

    /// So many of a step's items reach a replica at one time; `None` if they do not divide evenly.
    fn share_of(&self, items: u32) -> Option<u32> {
        let steps = if self.kind() == Kind::Train { self.job.batch.minibatches } else { 1 };
        let parts = steps.saturating_mul(self.setup.parallelism.dp);
        items.is_multiple_of(parts).then_some(items / parts)
    }

    /// A reward model in a serving engine is split by tp alone.
    fn is_plainly_served(&self) -> bool {
        let parallelism = self.setup.parallelism;
        self.setup.zero_stage == 0 && parallelism.pp * parallelism.cp * parallelism.ep == 1
    }

    /// What the frameworks' FSDP engines have in common.
    fn suits_fsdp(&self) -> bool {
        let (setup, parallelism) = (self.setup, self.setup.parallelism);
        parallelism.tp * parallelism.pp * parallelism.ep == 1
            && (parallelism.cp == 1 || setup.cp_style == ContextStyle::Ulysses)
            && matches!(setup.recompute, Recompute::None | Recompute::Full)
            && !setup.optimizer_on_cpu
            && self.role.fixed.precision(false) == Precision::Bf16
    }

    /// Megatron is told the layers of the end stages, and shares the rest evenly.
    fn suits_megatron(&self) -> bool {
        let (setup, layers) = (self.setup, self.role.model.depth());
        let ([first, last], stages) = (setup.end_stage_layers, setup.parallelism.pp);
        let is_even = layers.is_multiple_of(stages * setup.virtual_stages) && setup.is_even(layers);
        let has_even_middle = stages <= 2 || (layers - first - last).is_multiple_of(stages - 2);
        (is_even || (setup.virtual_stages == 1 && has_even_middle && first.min(last) > 0))
            && (setup.parallelism.cp == 1 || setup.cp_style == ContextStyle::Ring)
    }
}

struct Writer<'a> {
    job: &'a Job,
    best: &'a Allocation,
    /// The settings of the run that the job was read from, which are not repeated.
    source: Option<&'a Settings>,
    lines: Vec<String>,
}

pub(super) fn settings(target: Target, job: &Job, best: &Allocation) -> String {
    let source = job.source.as_deref().filter(|source| source.framework == target);
    let mut writer = Writer { job, best, source, lines: Vec::new() };
    match target {
        Target::Areal => areal::write(&mut writer),
        Target::Verl => verl::write(&mut writer),
        Target::Realhf => realhf::write(&mut writer),
        Target::NemoRl => nemo_rl::write(&mut writer),
    }
    writer.lines.join(" \\\n")
}

impl<'a> Writer<'a> {
    /// A setting of the plan. In front of a key, `++` sets it whether or not the user's file has it.
    fn set(&mut self, key: impl Display, value: impl Display) {
        let (key, value) = (key.to_string(), value.to_string());
        if !self
            .source
            .is_some_and(|source| source.already_has(key.trim_start_matches('+'), &value))
        {
            self.lines.push(format!("{key}={value}"));
        }
    }

    /// A setting of the job, which the run that it was read from has in its own way.
    fn state(&mut self, key: impl Display, value: impl Display) {
        if self.source.is_none() {
            self.set(key, value);
        }
    }

    fn call(&self, name: &str) -> Option<&'a CallEstimate> {
        self.best.call(name)
    }

    fn model(&self, call: &CallEstimate) -> &'a Model {
        &self.job.role_of(self.job.call_named(&call.call).unwrap_or(0)).model
    }

    fn is_with_actor(&self, call: &CallEstimate) -> bool {
        self.call("actor_train").is_some_and(|actor| actor.placement.mesh == call.placement.mesh)
    }

    /// The tokens that a micro-batch has room for, on all GPUs of its context-parallel group.
    fn tokens(&self, call: &CallEstimate) -> u64 {
        u64::from(call.micro_batch) * u64::from(self.job.batch.max_tokens())
    }

    /// The share of `whole` bytes that a serving engine needs.
    fn share_of(&self, call: &CallEstimate, whole: f64) -> String {
        let share = (call.memory_bytes as f64 + ENGINE_SLACK_BYTES) / whole;
        let neighbours =
            self.best.calls.iter().filter(|it| it.placement.mesh.overlaps(&call.placement.mesh));
        let least = if neighbours.count() == 1 { SHARE_ALONE } else { 0.0 };
        format!("{:.3}", ((share * 1e3).floor() / 1e3).clamp(least, 0.95))
    }

    /// vLLM's share is of the whole GPU.
    fn memory_share(&self, call: &CallEstimate) -> String {
        self.share_of(call, self.job.cluster.hardware.gpu.memory_bytes)
    }

    /// Nodes, and GPUs on each.
    fn pool(&self, call: &CallEstimate) -> (u32, u32) {
        let gpus = call.placement.mesh.gpus();
        let node = self.job.cluster.hardware.gpus_per_node.min(gpus);
        (gpus / node, node)
    }

    /// The sequences that a serving engine's replica is given, all of which it may run at once.
    fn sequences_in_flight(&self, call: &CallEstimate) -> u32 {
        (self.job.batch.generated_sequences().saturating_mul(self.job.lag.max(1)))
            .div_ceil(call.placement.dp)
    }

    /// Megatron's `recompute_` settings: granularity, method, number of layers, and modules.
    fn megatron_recomputation(&self, call: &CallEstimate) -> [(&'static str, String); 4] {
        let half = call.recomputed_layers.div_ceil(call.virtual_stages).to_string();
        let [granularity, method, layers] = match call.recompute {
            Recompute::None => ["null", "null", "null"],
            Recompute::Selective => ["selective", "null", "null"],
            Recompute::Half => ["full", "block", &half],
            Recompute::Full => ["full", "uniform", "1"],
        };
        let modules = format!("'[{}]'", self.model(call).selective_modules().join(","));
        [
            ("granularity", granularity.into()),
            ("method", method.into()),
            ("num_layers", layers.into()),
            ("modules", modules),
        ]
    }

    /// The layers of the first stage and the last, or nulls where the stages are even.
    fn end_stages(&self, call: &CallEstimate) -> [(&'static str, String); 2] {
        let is_even = call.offer.setup.is_even(self.model(call).depth());
        let [first, last] = call
            .end_stage_layers
            .map(|layers| if is_even { "null".into() } else { layers.to_string() });
        [("num_layers_in_first_pipeline_stage", first), ("num_layers_in_last_pipeline_stage", last)]
    }
}

/// Transformer Engine's name for a way of scaling.
fn fp8_recipe(precision: Precision) -> &'static str {
    if precision == Precision::Mxfp8 { "mxfp8" } else { "blockwise" }
}

fn refuse_role(job: &Job, cause: &str, is_at_fault: impl Fn(&Role) -> bool) -> Result<()> {
    match job.roles.iter().find(|role| is_at_fault(role)) {
        Some(role) => bail!("models.{}{cause}", role.name),
        None => Ok(()),
    }
}

/// The usual name of the way in which an algorithm takes its advantages.
fn advantage_estimator(algorithm: Algorithm) -> &'static str {
    match algorithm {
        Algorithm::Ppo => "gae",
        Algorithm::Rloo => "rloo",
        Algorithm::ReinforcePlusPlus => "reinforce_plus_plus",
        Algorithm::Remax => "remax",
        _ => "grpo",
    }
}
