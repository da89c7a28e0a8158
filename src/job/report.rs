//! A job's answer as one self-contained page.

use serde_json::{Value, json};

use super::{Allocation, Answer};
use crate::estimate::{ACCURACY, Breakdown, GIB};
use crate::formats::plot::{Block, Chart, Marks};
use crate::{Error, ErrorKind, Result};

fn parts(breakdown: &Breakdown, unit: f64) -> Vec<Value> {
    let mut parts: Vec<_> = breakdown.iter().collect();
    parts.sort_by(|a, b| b.1.total_cmp(&a.1));
    let part = |(name, amount): (&str, f64)| json!({"name": name.replace('_', " "), "amount": format!("{:.2}", amount / unit), "share": (100.0 * amount / breakdown.total()).round()});
    parts.into_iter().map(part).collect()
}

impl Answer {
    /// An HTML page with the plan, its timeline and memory, the alternatives and the gains.
    pub fn to_html(&self) -> Result<String> {
        let shown = |allocation: &Option<Allocation>| {
            allocation.as_ref().map(|allocation| self.for_page(allocation))
        };
        let job = &self.job;
        let model =
            |role: &super::Role| format!("{} {:.1}B", role.name, role.model.parameters() / 1e9);
        let context = json!({
            "gpus": job.gpus(),
            "gpu_memory": (job.hardware.gpu.memory_bytes / GIB).to_string(),
            "models": job.roles.iter().map(model).collect::<Vec<_>>().join(", "),
            "sequences": job.batch.sequences(),
            "tokens": job.batch.sequence_tokens(),
            "status": self.solution.status,
            "gap": self.solution.gap().filter(|&gap| gap > 0.0).map(|gap| format!("{:.1}", 100.0 * gap)),
            "allocations": self.allocations.iter().map(|allocation| self.for_page(allocation)).collect::<Vec<_>>(),
            "miss": shown(&self.nearest_miss),
            "all_gpus": shown(&self.all_gpus),
            "current": shown(&self.current),
            "timeline": self.score.as_ref().map(|score| score.to_svg()),
            "memory": self.allocations.first().or(self.nearest_miss.as_ref()).map(|shown| self.memory_svg(shown)),
            "settings": self.settings,
            "assumed": self.assumed,
            "accuracy": ACCURACY,
        });
        // The template's name turns escaping on.
        let page = minijinja::Environment::new().render_named_str(
            "report.html",
            include_str!("report.html"),
            minijinja::value::Serde(&context),
        );
        page.map_err(|cause| {
            Error::new(ErrorKind::Internal, format!("the report's template failed: {cause}"))
        })
    }

    fn for_page(&self, allocation: &Allocation) -> Value {
        let calls = allocation.calls.iter().map(|call| {
            json!({
                "name": call.call,
                "gpus": call.placement.mesh.to_string(),
                "degrees": call.placement.degrees(),
                "settings": call.describe(),
                "time": format!("{:.2}", call.time_s),
                "transfer": (call.weight_transfer_s > 0.0).then(|| format!("{:.2}", call.weight_transfer_s)),
                "memory": format!("{:.1}", call.memory_bytes as f64 / GIB),
                "time_parts": parts(&call.time_breakdown_s, 1.0),
                "memory_parts": parts(&call.memory_breakdown_bytes, GIB),
            })
        });
        json!({
            "step": format!("{:.2}", allocation.step_time_s),
            "rate": format!("{:.0}", allocation.tokens_per_s),
            "peak": format!("{:.1}", allocation.peak_memory_bytes as f64 / GIB),
            "overflow": allocation.overflow.as_ref().map(ToString::to_string),
            "speedup": self.speedup_over(allocation).map(|speedup| format!("{speedup:.2}")),
            "calls": calls.collect::<Vec<_>>(),
        })
    }

    /// For each run of GPUs with the same calls: what each holds, and the largest running part on top.
    fn memory_svg(&self, allocation: &Allocation) -> String {
        let borders = crate::placement::problem::mesh::borders(
            allocation.calls.iter().map(|call| &call.placement.mesh),
        );
        let mut blocks: Vec<Vec<Block>> = allocation.calls.iter().map(|_| Vec::new()).collect();
        for pair in borders.windows(2) {
            let here = || {
                allocation
                    .calls
                    .iter()
                    .enumerate()
                    .filter(|(_, call)| call.placement.mesh.contains(pair[0]))
            };
            let held = here().map(|(index, call)| (index, call.static_memory_bytes, "held"));
            let running = here().map(|(index, call)| {
                (index, call.memory_bytes - call.static_memory_bytes, "running")
            });
            let mut top = 0.0;
            for (index, bytes, state) in
                held.chain(running.max_by_key(|&(_, bytes, _)| bytes)).filter(|part| part.1 > 0)
            {
                let y = top..top + bytes as f64 / GIB;
                top = y.end;
                blocks[index].push(Block {
                    x: pair[0] as f64..pair[1] as f64,
                    y,
                    label: format!("{}, {state}", allocation.calls[index].call),
                });
            }
        }
        let mut chart = Chart::new("Memory by GPU", "GPU", "GiB");
        for (call, blocks) in allocation.calls.iter().zip(blocks) {
            chart.add(&call.call, Marks::Blocks(blocks));
        }
        let capacity = self.job.usable_bytes() / GIB;
        chart
            .add("usable", Marks::Line(vec![(0.0, capacity), (self.job.gpus().into(), capacity)]))
            .to_svg()
    }
}
