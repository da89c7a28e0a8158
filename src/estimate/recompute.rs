//! Which layers' activations a stage keeps, and how much it recomputes for that.

use std::collections::hash_map::{Entry, HashMap};

use super::Shard;
use super::layer::VALUE_BYTES;
use crate::checkpoint::{self, Chain};
use crate::{Control, Result};

/// The solver's sizes are whole numbers: a layer's input is this many units.
const INPUT_UNITS: f64 = 4.0;
/// Longer stages are solved in runs of several layers, which bounds the solver's time.
const MAX_STAGES: u32 = 32;

/// One way to run a stage's backward pass, for one token.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Recompute {
    /// How many layers' forward passes run a second time.
    pub(crate) layers: f64,
    /// Bytes held from the forward pass to the backward, for each micro-batch in flight.
    pub(super) held: f64,
    /// Further bytes that only the running micro-batch needs.
    pub(super) transient: f64,
}

impl Recompute {
    pub(crate) fn none(shard: &Shard, sequence: f64) -> Self {
        let kept = shard.kept_bytes(sequence);
        Self { layers: 0.0, held: f64::from(shard.stage_layers()) * kept, transient: kept }
    }

    /// Each layer keeps its input alone: what frameworks call gradient checkpointing.
    pub(crate) fn every_layer(shard: &Shard, sequence: f64) -> Self {
        let layers = f64::from(shard.stage_layers());
        let input = VALUE_BYTES * shard.residual_width();
        Self { layers, held: layers * input, transient: 2.0 * shard.kept_bytes(sequence) }
    }
}

/// Solves stages with the `checkpoint` planner, each shape once.
#[derive(Default)]
pub(crate) struct Recomputer {
    /// By stages and the units that each keeps: the peak in units, and the stages recomputed.
    curves: HashMap<(u32, u64), Vec<(f64, f64)>>,
}

impl Recomputer {
    /// The schedules that are fastest for their memory, the leanest first.
    pub(crate) fn choices(&mut self, shard: &Shard, sequence: f64) -> Result<Vec<Recompute>> {
        let run = shard.stage_layers().div_ceil(MAX_STAGES);
        let stages = shard.stage_layers().div_ceil(run);
        let (kept, unit) =
            (shard.kept_bytes(sequence), VALUE_BYTES * shard.residual_width() / INPUT_UNITS);
        let shape = (stages, (f64::from(run) * kept / unit).ceil() as u64);
        let curve = match self.curves.entry(shape) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(solve(shape.0 as usize, shape.1)?),
        };
        let recomputing = curve.iter().filter(|&&(_, again)| again > 0.0);
        let choices = recomputing.map(|&(peak, again)| Recompute {
            layers: again * f64::from(run),
            held: peak * unit,
            transient: kept,
        });
        Ok(choices.collect())
    }
}

/// A forward pass is the unit of time, so the time above that of one pass counts recomputations.
fn solve(stages: usize, kept: u64) -> Result<Vec<(f64, f64)>> {
    let input = INPUT_UNITS as u64;
    let mut all_kept = vec![kept.max(input); stages + 1];
    all_kept[0] = input;
    let chain = Chain::new(
        vec![1.0; stages],
        vec![0.0; stages + 1],
        vec![input; stages + 1],
        all_kept,
        vec![0; stages],
        vec![0; stages + 1],
    )?;
    let curve =
        checkpoint::curve(&chain, &Control::default().with_seconds(f64::INFINITY).with_threads(1))?;
    Ok(curve
        .points()
        .iter()
        .map(|point| (point.memory_bytes as f64, point.time_s - stages as f64))
        .collect())
}
