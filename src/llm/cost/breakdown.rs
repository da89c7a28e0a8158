//! A figure as the sum of its named parts.

use serde::Serialize;
use serde_json::{Value, json};

macro_rules! parts {
    ($($part:ident $name:literal)+) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Part { $($part),+ }
        const NAMES: &[&str] = &[$($name),+];
    };
}

parts! {
    Weights "weights"
    Gradients "gradients"
    Optimizer "optimizer"
    Activations "activations"
    Logits "logits"
    GatheredWeights "gathered_weights"
    KvCache "kv_cache"
    Overhead "overhead"
    Prefill "prefill"
    Compute "compute"
    Attention "attention"
    MemoryTraffic "memory_traffic"
    KvCacheReads "kv_cache_reads"
    TensorParallel "tensor_parallel"
    ContextParallel "context_parallel"
    ExpertParallel "expert_parallel"
    DataParallel "data_parallel"
    PipelineTransfers "pipeline_transfers"
    PipelineBubble "pipeline_bubble"
    Recomputation "recomputation"
    Launches "launches"
    Engine "engine"
    Offload "offload"
    Tools "tools"
    Measured "measured"
}

/// The parts of a time, in seconds, or of a memory, in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Breakdown([f64; NAMES.len()]);

impl Breakdown {
    /// Each part that is not zero, with its name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        NAMES.iter().copied().zip(self.0).filter(|&(_, amount)| amount != 0.0)
    }

    /// The sum of the parts.
    pub fn total(&self) -> f64 {
        self.0.iter().sum()
    }

    pub(crate) fn get(&self, part: Part) -> f64 {
        self.0[part as usize]
    }

    pub(crate) fn add(&mut self, part: Part, amount: f64) -> &mut Self {
        self.0[part as usize] += amount;
        self
    }

    /// Adds `times` the parts of another.
    pub(crate) fn add_times(&mut self, other: &Self, times: f64) -> &mut Self {
        self.0.iter_mut().zip(&other.0).for_each(|(ours, theirs)| *ours += theirs * times);
        self
    }

    pub(crate) fn times(self, factor: f64) -> Self {
        Self(self.0.map(|amount| amount * factor))
    }

    /// Whole bytes, so that the parts add up to the total exactly.
    pub(crate) fn rounded(self) -> Self {
        Self(self.0.map(|amount| amount as u64 as f64))
    }

    /// The parts, largest first.
    pub(crate) fn largest(&self) -> Vec<(&str, f64)> {
        let mut parts: Vec<_> = self.iter().collect();
        parts.sort_by(|a, b| b.1.total_cmp(&a.1));
        parts
    }

    /// The parts as a page's `parts` macro takes them.
    pub(crate) fn for_page(&self, unit: f64) -> Vec<Value> {
        let part = |(name, amount): (&str, f64)| {
            let share = (100.0 * amount / self.total()).round();
            json!({"name": name.replace('_', " "), "amount": format!("{:.2}", amount / unit), "share": share})
        };
        self.largest().into_iter().map(part).collect()
    }
}

impl Serialize for Breakdown {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// What a piece of work takes on its fullest GPU.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Cost {
    pub(crate) time: Breakdown,
    pub(crate) memory: Breakdown,
    /// The most that any GPU holds between runs: weights, gradients and the optimizer's state.
    pub(crate) state_bytes: f64,
    /// What each GPU keeps in its host's memory.
    pub(crate) host_bytes: f64,
}
