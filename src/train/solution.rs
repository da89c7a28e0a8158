//! The plans that a search finds.

use serde::Serialize;
use serde_json::{Value, json};

use super::Job;
use crate::llm::accuracy::Accuracy;
use crate::llm::{Breakdown, Setup, Sizes};
use crate::{Report, Summary};

/// One layout, with what it costs and how to launch it.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The degrees, the micro-batch, sharding and recomputation.
    pub layout: Setup,
    /// What sets the layout apart, beside its degrees and micro-batch, in words.
    pub description: String,
    /// One optimizer step.
    pub step_time_s: f64,
    /// The range that should hold four runs in five.
    pub step_time_range_s: [f64; 2],
    /// Over all GPUs.
    pub tokens_per_s: f64,
    /// For the job's `tokens`, if it gives them.
    pub gpu_hours: Option<f64>,
    /// On the fullest GPU.
    pub peak_memory_bytes: u64,
    /// How much too much it takes; 0 if it fits.
    pub excess_bytes: u64,
    /// The parts of the step.
    pub time_breakdown_s: Breakdown,
    /// The parts of the peak.
    pub memory_breakdown_bytes: Breakdown,
    /// The layout in the framework's own terms, for Megatron-LM, torchtitan and DeepSpeed.
    pub settings: Option<String>,
    /// What the plan needs and those settings cannot say.
    pub requires: Vec<String>,
}

/// The result of a search.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Solution {
    /// The objective is the best step's seconds.
    pub summary: Summary,
    /// Those that fit, the fastest first.
    pub plans: Vec<Plan>,
    /// If none fits, the one that comes nearest.
    pub nearest_miss: Option<Plan>,
    /// The job's `current`.
    pub current: Option<Plan>,
    /// The model as it was read.
    pub model: Sizes,
    /// The cluster's GPUs.
    pub gpus: u32,
    /// What stood in for absent keys.
    pub assumed: Vec<String>,
    /// How far off such estimates have been.
    pub accuracy: String,
}

impl Solution {
    fn to_value(&self) -> Value {
        let best = self.plans.first();
        self.summary.followed_by(json!({
            "version": 1,
            "step_time_s": best.map(|plan| plan.step_time_s),
            "peak_memory_bytes": best.map(|plan| plan.peak_memory_bytes),
            "gpu_hours": best.map(|plan| plan.gpu_hours),
            "layout": best.map(|plan| plan.layout),
            "settings": best.map(|plan| &plan.settings),
            "plans": self.plans,
            "nearest_miss": self.nearest_miss,
            "current": self.current,
            "model": self.model,
            "gpus": self.gpus,
            "assumed": self.assumed,
            "accuracy": self.accuracy,
        }))
    }

    /// What `plansmith train --json` prints.
    pub fn to_json(&self) -> String {
        self.to_value().to_string()
    }

    /// The same, to be read by JSON pointer.
    pub fn to_report(&self) -> Report {
        Report::of(&self.to_value())
    }
}

impl Job {
    pub(super) fn accuracy(&self) -> &'static Accuracy {
        Accuracy::of_training(self.framework.backend)
    }

    pub(super) fn plan(&self, setup: &Setup) -> Plan {
        let cost = self.cost(setup);
        let step_time_s = cost.time.total();
        let tokens_per_s = f64::from(self.global_batch) * f64::from(self.seq_len) / step_time_s;
        let gpu_hours =
            |tokens: f64| tokens / tokens_per_s / 3600.0 * f64::from(self.cluster.gpus());
        let launch = self.framework.launch(self, setup);
        let mut words = vec![format!("ZeRO-{}", setup.zero_stage)];
        words.extend(setup.describe(self.model.depth()));
        Plan {
            layout: *setup,
            description: words.join(", "),
            step_time_s,
            step_time_range_s: self.accuracy().range_s(step_time_s),
            tokens_per_s,
            gpu_hours: self.tokens.map(gpu_hours),
            peak_memory_bytes: cost.memory.total() as u64,
            excess_bytes: self.excess_bytes(&cost).ceil() as u64,
            time_breakdown_s: cost.time,
            memory_breakdown_bytes: cost.memory,
            requires: launch.as_ref().map_or(Vec::new(), |it| it.requires.clone()),
            settings: launch.map(|it| it.settings),
        }
    }
}
