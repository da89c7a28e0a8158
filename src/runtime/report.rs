//! What a run needs and what it did: memory kernel by kernel, and a Chrome trace.

use std::ops::Range;
use std::time::Instant;

use serde::Serialize;
use serde_json::json;

use super::layout::ArenaLayout;
use super::schedule::{Keeping, Schedule, Unit};
use crate::formats::json;
use crate::formats::trace::Trace;

/// The memory that a run needs, without the host's own tensors or copies of them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The graph's own device first.
    pub devices: Vec<DeviceReport>,
}

/// One device's part of a [`Report`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct DeviceReport {
    /// Its name.
    pub device: String,
    /// The arena; for a dynamic graph, the block that replay would take for these shapes.
    pub arena_bytes: u64,
    /// Outputs and lifelong tensors that have blocks of their own, as those of a dynamic graph do.
    pub kept_bytes: u64,
    /// What the arena's tensors would take if none shared memory.
    pub unshared_bytes: u64,
    /// The bytes in use during each kernel of the graph.
    pub live_bytes: Vec<u64>,
}

impl Report {
    pub(super) fn new(schedule: &Schedule, sizes: &[u64], layout: &ArenaLayout) -> Self {
        let device = |(index, live): (usize, Vec<u64>)| {
            let total = |in_arena: bool| {
                let units = schedule.units.iter().zip(sizes).zip(&layout.slots);
                let counts = |((unit, _), slot): &((&Unit, _), &Option<_>)| {
                    let is_kept = matches!(unit.keeping, Keeping::Output | Keeping::Lifelong);
                    unit.device == index && slot.is_some() == in_arena && (in_arena || is_kept)
                };
                units.filter(counts).map(|((_, bytes), _)| bytes).sum()
            };
            let mut live_bytes = vec![0; schedule.kernel_names.len()];
            for (operation, bytes) in schedule.operations.iter().zip(live) {
                let most = &mut live_bytes[operation.frame.kernel as usize];
                *most = bytes.max(*most);
            }
            DeviceReport {
                device: schedule.analysis.devices[index].clone(),
                arena_bytes: layout.arena_bytes[index],
                kept_bytes: total(false),
                unshared_bytes: total(true),
                live_bytes,
            }
        };
        Self { devices: live_bytes(schedule, sizes).into_iter().enumerate().map(device).collect() }
    }

    /// One line of JSON with the same names.
    pub fn to_json(&self) -> String {
        json::to_string(self)
    }
}

/// For each device and operation, the bytes in use.
fn live_bytes(schedule: &Schedule, sizes: &[u64]) -> Vec<Vec<u64>> {
    let count = schedule.operations.len();
    let mut live = vec![vec![0u64; count + 1]; schedule.analysis.devices.len()];
    for (unit, &bytes) in schedule.units.iter().zip(sizes) {
        let life = match unit.keeping {
            Keeping::Pooled => unit.life.clone(),
            Keeping::Output => unit.life.start..count,
            Keeping::Lifelong => 0..count,
            Keeping::Bound => continue,
        };
        let changes = &mut live[unit.device];
        changes[life.start] = changes[life.start].wrapping_add(bytes);
        changes[life.end] = changes[life.end].wrapping_sub(bytes);
    }
    for changes in &mut live {
        (1..=count).for_each(|at| changes[at] = changes[at].wrapping_add(changes[at - 1]));
    }
    live
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Infer,
    Resize,
    Launch,
    Settle,
}

impl Stage {
    pub fn name(self) -> &'static str {
        ["infer", "resize", "launch", "settle"][self as usize]
    }
}

/// What happened in one run.
pub(super) struct Timeline {
    pub origin: Instant,
    /// The operation, or `None` for the whole graph.
    pub spans: Vec<(Option<usize>, Stage, Range<Instant>)>,
    /// The bytes held from a device's allocator, whenever that changed.
    pub allocated: Vec<(Instant, usize, u64)>,
}

impl Timeline {
    pub fn add(&mut self, operation: Option<usize>, stage: Stage, time: Range<Instant>) {
        self.spans.push((operation, stage, time));
    }

    pub fn to_chrome_trace(
        &self,
        schedule: &Schedule,
        sizes: &[u64],
        devices: &[String],
    ) -> String {
        let microseconds = |time: Instant| (time - self.origin).as_secs_f64() * 1e6;
        let (mut trace, live) = (Trace::default(), live_bytes(schedule, sizes));
        for stage in [Stage::Infer, Stage::Resize, Stage::Launch] {
            trace.name_track(stage as usize, stage.name());
        }
        for &(operation, stage, ref time) in &self.spans {
            let (start, end) = (microseconds(time.start), microseconds(time.end));
            let Some(index) = operation else {
                trace.span(stage as usize, "graph", start, end - start, json!({}));
                continue;
            };
            let lane = schedule.operations[index].lane;
            let place = json!({"device": devices[lane.device], "stream": lane.stream});
            trace.span(
                stage as usize,
                &schedule.graph.kernels()[index].name,
                start,
                end - start,
                place,
            );
            for (device, live) in devices.iter().zip(&live).filter(|_| stage == Stage::Launch) {
                trace.counter(&format!("{device}: live bytes"), start, live[index] as f64);
            }
        }
        for &(time, device, bytes) in &self.allocated {
            trace.counter(
                &format!("{}: allocated bytes", devices[device]),
                microseconds(time),
                bytes as f64,
            );
        }
        trace.into_json()
    }
}
