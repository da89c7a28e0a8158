//! A solution as one self-contained page.

use serde_json::{Value, json};

use super::{Plan, Solution};
use crate::Result;
use crate::formats::page;
use crate::llm::{GIB, Parallelism};

fn for_page(plan: &Plan) -> Value {
    let Parallelism { dp, tp, pp, cp, ep } = plan.layout.parallelism;
    json!({
        "counts": [dp, tp, pp, cp, ep, plan.layout.micro_batch],
        "description": plan.description,
        "step": format!("{:.2}", plan.step_time_s),
        "range": plan.step_time_range_s.map(|end| format!("{end:.1}")),
        "rate": format!("{:.0}", plan.tokens_per_s),
        "hours": plan.gpu_hours.map(|hours| format!("{hours:.0}")),
        "peak": format!("{:.1}", plan.peak_memory_bytes as f64 / GIB),
        "excess": (plan.excess_bytes > 0).then(|| format!("{:.1}", plan.excess_bytes as f64 / GIB)),
        "time_parts": plan.time_breakdown_s.for_page(1.0),
        "memory_parts": plan.memory_breakdown_bytes.for_page(GIB),
        "settings": plan.settings,
        "requires": plan.requires,
    })
}

impl Solution {
    /// An HTML page with the plans, where the best one's time and memory go, and its settings.
    pub fn to_html(&self) -> Result<String> {
        let context = json!({
            "gpus": self.gpus,
            "model": self.model.to_string(),
            "plans": self.plans.iter().map(for_page).collect::<Vec<_>>(),
            "miss": self.nearest_miss.as_ref().map(for_page),
            "current": self.current.as_ref().map(for_page),
            "assumed": self.assumed,
            "accuracy": self.accuracy,
        });
        page::render(include_str!("report.html"), &context)
    }
}
