//! A plan's timeline as a Gantt chart and as a Chrome trace.

use std::ops::Range;

use serde_json::json;

use crate::formats::plot::{Block, Chart, Marks};
use crate::formats::trace::Trace;
use crate::placement::{Score, Task};

impl Task {
    fn label(&self) -> String {
        match &self.weights_from {
            Some(from) => format!("{from} → {}", self.call),
            None => self.call.clone(),
        }
    }
}

impl Score {
    /// The ranges of GPUs that a task holds; those of a reallocation's two calls may overlap.
    fn held_by<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Range<u64>> {
        let calls = std::iter::once(&task.call).chain(&task.weights_from);
        calls.filter_map(|call| self.plan.get(call)).flat_map(|placement| placement.mesh.runs())
    }

    /// A Gantt chart, GPUs against time, as SVG.
    pub fn to_svg(&self) -> String {
        let blocks = |shown: &dyn Fn(&Task) -> bool| {
            let tasks = self.timeline.iter().filter(|task| shown(task));
            let blocks = tasks.flat_map(|task| {
                self.held_by(task).map(|gpus| Block {
                    x: task.start_us as f64 / 1e6..task.end_us as f64 / 1e6,
                    y: gpus.start as f64..gpus.end as f64,
                    label: task.label(),
                })
            });
            Marks::Blocks(blocks.collect())
        };
        let mut chart = Chart::new("Timeline", "time (s)", "GPU");
        for (call, _) in self.plan.iter() {
            chart.add(call, blocks(&|task| task.weights_from.is_none() && task.call == call));
        }
        if self.timeline.iter().any(|task| task.weights_from.is_some()) {
            chart.add("moving weights", blocks(&|task| task.weights_from.is_some()));
        }
        chart.to_svg()
    }

    /// Chrome trace JSON, which Perfetto opens. GPUs that run the same calls share a track.
    pub fn chrome_trace(&self) -> String {
        let borders = crate::placement::problem::mesh::borders(
            self.plan.iter().map(|(_, placement)| &placement.mesh),
        );
        let mut trace = Trace::default();
        for (track, pair) in borders.windows(2).enumerate() {
            let gpus = crate::placement::Mesh::range(pair[0] as u32, (pair[1] - pair[0]) as u32);
            trace.name_track(track, &format!("GPU {gpus}"));
        }
        let track_of = |gpu| borders.partition_point(|&border| border < gpu);
        for task in &self.timeline {
            let mut tracks: Vec<usize> =
                self.held_by(task).flat_map(|run| track_of(run.start)..track_of(run.end)).collect();
            tracks.sort_unstable();
            tracks.dedup();
            for track in tracks {
                let (start, length) = (task.start_us as f64, (task.end_us - task.start_us) as f64);
                trace.span(
                    track,
                    &task.label(),
                    start,
                    length,
                    json!({"iteration": task.iteration}),
                );
            }
        }
        trace.into_json()
    }
}
