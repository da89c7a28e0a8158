//! A job's answer as one self-contained page.

use serde_json::{Value, json};

use super::{Allocation, Answer};
use crate::Result;
use crate::formats::page;
use crate::formats::plot::{Block, Chart, Marks};
use crate::llm::GIB;

impl Answer {
    /// An HTML page with the plan, its timeline and memory, the alternatives and the gains.
    pub fn to_html(&self) -> Result<String> {
        let shown = |allocation: &Option<Allocation>| {
            allocation.as_ref().map(|allocation| self.for_page(allocation))
        };
        let job = &self.job;
        let model = |(name, sizes): &(String, _)| format!("{name}: {sizes}");
        let best = self.allocations.first();
        let limit = |limit: &super::Limit| {
            let share = best.map_or(0.0, |best| 100.0 * limit.time_s / best.step_time_s);
            json!({"name": limit.description, "amount": format!("{:.1}", limit.time_s), "share": share.min(100.0).round()})
        };
        let change = |it: &super::Change| json!({"change": it.change, "step": format!("{:.1}", it.step_time_s), "saving": format!("{:.0}", 100.0 * it.saving)});
        let context = json!({
            "gpus": job.gpus(),
            "gpu_memory": format!("{:.0}", job.cluster.hardware.gpu.memory_bytes / GIB),
            "models": self.models.iter().map(model).collect::<Vec<_>>().join("; "),
            "sequences": job.batch.sequences(),
            "tokens": format!("{:.0}", job.batch.mean_tokens()),
            "longest": job.batch.max_tokens(),
            "limits": self.limits.iter().map(limit).collect::<Vec<_>>(),
            "changes": self.changes.iter().map(change).collect::<Vec<_>>(),
            "tied": self.tied(),
            "rollout": best.and_then(|best| self.rollout_svg(best)),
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
            "accuracy": self.accuracy,
        });
        page::render(include_str!("report.html"), &context)
    }

    fn for_page(&self, allocation: &Allocation) -> Value {
        let calls = allocation.calls.iter().map(|call| {
            json!({
                "name": call.call,
                "gpus": call.placement.mesh.to_string(),
                "degrees": call.placement.degrees(),
                "settings": call.settings,
                "time": format!("{:.2}", call.time_s),
                "transfer": (call.weight_transfer_s > 0.0).then(|| format!("{:.2}", call.weight_transfer_s)),
                "memory": format!("{:.1}", call.memory_bytes as f64 / GIB),
                "time_parts": call.time_breakdown_s.for_page(1.0),
                "memory_parts": call.memory_breakdown_bytes.for_page(GIB),
            })
        });
        json!({
            "step": format!("{:.1}", allocation.step_time_s),
            "range": allocation.step_time_range_s.map(|end| format!("{end:.0}")),
            "rate": format!("{:.0}", allocation.tokens_per_s),
            "peak": format!("{:.1}", allocation.peak_memory_bytes as f64 / GIB),
            "overflow": allocation.overflow.as_ref().map(ToString::to_string),
            "speedup": self.speedup_over(allocation).map(|speedup| format!("{speedup:.2}")),
            "calls": calls.collect::<Vec<_>>(),
        })
    }

    /// How the batch drains on the slowest replica.
    fn rollout_svg(&self, allocation: &Allocation) -> Option<String> {
        let call = allocation.calls.iter().find(|call| call.memory_share.is_some())?;
        let timeline =
            self.job.with_rollout(call, |generation, cache| generation.timeline(cache))?;
        let scale = call.time_s / timeline.last()?[0];
        let points = timeline.iter().map(|&[seconds, active]| (scale * seconds, active));
        let mut chart = Chart::new(
            "Active sequences over a rollout",
            "seconds",
            "sequences on the slowest replica",
        );
        Some(chart.add(&call.call, Marks::Line(points.collect())).to_svg())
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
