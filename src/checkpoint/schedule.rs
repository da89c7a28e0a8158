//! Schedules, and the replay that checks them. The replay shares nothing with the solvers.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Chain, StageOption};
use crate::Result;
use crate::base::error::ensure;
use crate::formats::json;

/// What an operation does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Op {
    /// A forward that keeps its input and all that its backward needs.
    ForwardAll,
    /// A forward that keeps its input only.
    ForwardInput,
    /// A forward that keeps nothing.
    ForwardNone,
    /// The loss and its gradient; its stage is the number of stages.
    Loss,
    /// A backward, which frees what its stage kept.
    Backward,
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One step of a schedule.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Operation {
    /// What is done.
    pub op: Op,
    /// To which stage, counted from 0.
    pub stage: usize,
}

impl Operation {
    /// An operation for [`Schedule::replay`].
    pub fn new(op: Op, stage: usize) -> Self {
        Self { op, stage }
    }
}

/// Stages that run as one checkpoint: only the input of the first is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Region {
    /// The first stage.
    pub first: usize,
    /// The last stage, included.
    pub last: usize,
    /// How many regions lie round this one.
    pub depth: usize,
}

/// Operations that are known to train a chain, with their time and their peak.
#[derive(Debug, Clone, PartialEq)]
pub struct Schedule {
    operations: Vec<Operation>,
    options: Vec<usize>,
    pub(super) time_s: f64,
    peak_memory_bytes: u64,
}

impl Schedule {
    /// Runs `operations` on `chain`, byte by byte. An error names the first that cannot run.
    pub fn replay(chain: &Chain, operations: Vec<Operation>) -> Result<Self> {
        Self::replay_with_options(chain, operations, vec![0; chain.stages()])
    }

    /// The same, where each stage is kept in the way that `options` gives for it.
    pub fn replay_with_options(
        chain: &Chain,
        operations: Vec<Operation>,
        options: Vec<usize>,
    ) -> Result<Self> {
        let (found, stages) = (options.len(), chain.stages());
        ensure!(found == stages, "options: the list has {found} entries, for {stages} stages");
        for (stage, &option) in options.iter().enumerate() {
            let last = chain.options(stage).len() - 1;
            ensure!(option <= last, "options[{stage}]: the stage has options 0 to {last}");
        }
        let mut step = Replay::new(chain, &options);
        for (index, &Operation { op, stage }) in operations.iter().enumerate() {
            step.run(op, stage).map_err(|e| e.at(format!("operation {index} ({op} {stage})")))?;
        }
        ensure!(step.gradient == Some(0), "the schedule ends before the backward of stage 0");
        let (time_s, peak_memory_bytes) = (step.time, step.peak);
        Ok(Self { operations, options, time_s, peak_memory_bytes })
    }

    /// Replays the `schedule` and `options` of a JSON object, such as a solution's.
    pub fn parse(chain: &Chain, text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct StoredSchedule {
            schedule: Vec<Operation>,
            options: Option<Vec<usize>>,
        }
        let StoredSchedule { schedule, options } = json::parse(text)?;
        ensure!(
            options.is_some() || !chain.has_options(),
            "options: the key is missing, and the chain's stages have several"
        );
        Self::replay_with_options(chain, schedule, options.unwrap_or(vec![0; chain.stages()]))
    }

    /// For each stage, the option by which it is kept.
    pub fn options(&self) -> &[usize] {
        &self.options
    }

    /// The operations, in order.
    pub fn operations(&self) -> &[Operation] {
        &self.operations
    }

    /// The time of all operations.
    pub fn time_s(&self) -> f64 {
        self.time_s
    }

    /// The replayed peak. It includes `x[0]` and leaves out parameters.
    pub fn peak_memory_bytes(&self) -> u64 {
        self.peak_memory_bytes
    }

    /// The nested checkpoint regions, in the order in which they begin to run.
    pub fn regions(&self) -> Vec<Region> {
        let mut regions: Vec<Region> = Vec::new();
        let mut earlier_runs = vec![0; self.operations.len()];
        for &Operation { op, stage } in &self.operations {
            match (op, regions.last_mut()) {
                (Op::ForwardNone, Some(open)) if open.last + 1 == stage => open.last = stage,
                (Op::ForwardInput | Op::ForwardNone, _) => {
                    regions.push(Region { first: stage, last: stage, depth: earlier_runs[stage] });
                }
                _ => continue,
            }
            earlier_runs[stage] += 1;
        }
        regions
    }

    /// The faster of two, or else the first.
    pub(super) fn faster(first: Option<Self>, second: Option<Self>) -> Option<Self> {
        first.into_iter().chain(second).min_by(|a, b| a.time_s.total_cmp(&b.time_s))
    }

    /// The operations before the loss, and those after it.
    pub(super) fn halves(&self) -> (&[Operation], &[Operation]) {
        let loss = self.operations.iter().position(|step| step.op == Op::Loss);
        let (before, rest) = self.operations.split_at(loss.expect("a schedule has its loss"));
        (before, &rest[1..])
    }

    /// This schedule of a [`Chain::part`], as a way to keep that part as one stage.
    pub(super) fn as_option(&self, part: &Chain) -> Result<StageOption> {
        let mut step = Replay::new(part, &self.options);
        self.halves().0.iter().try_for_each(|forward| step.run(forward.op, forward.stage))?;
        let (ftime, xbar, ftmp) = (step.time, step.held, step.peak - step.held);
        (step.time, step.peak) = (0.0, 0);
        step.run(Op::Loss, part.stages())?;
        self.halves().1.iter().try_for_each(|backward| step.run(backward.op, backward.stage))?;
        let btmp = step.peak - xbar - part.x()[part.stages()];
        Ok(StageOption { ftime, btime: step.time, xbar, ftmp, btmp })
    }
}

/// What is in memory between two operations.
struct Replay<'a> {
    chain: &'a Chain,
    options: &'a [usize],
    /// Whether `x[i]` is held by itself.
    plain: Vec<bool>,
    /// Whether `xbar[i]`, which contains `x[i]`, is held.
    saved: Vec<bool>,
    /// The `i` whose gradient is held.
    gradient: Option<usize>,
    held: u64,
    peak: u64,
    time: f64,
}

impl<'a> Replay<'a> {
    fn new(chain: &'a Chain, options: &'a [usize]) -> Self {
        let saved = vec![false; chain.stages() + 1];
        let mut plain = saved.clone();
        plain[0] = true;
        Self {
            chain,
            options,
            plain,
            saved,
            gradient: None,
            held: chain.x()[0],
            peak: 0,
            time: 0.0,
        }
    }

    fn run(&mut self, op: Op, stage: usize) -> Result<()> {
        let (chain, next) = (self.chain, stage.saturating_add(1));
        let stages = chain.stages();
        ensure!(op != Op::Loss || stage == stages, "the loss is stage {stages}");
        ensure!(op == Op::Loss || stage < stages, "the stages are 0 to {}", stages - 1);
        ensure!(self.plain[stage] || self.saved[stage], "its input is not in memory");
        let kept = chain.options(stage)[self.options.get(stage).copied().unwrap_or(0)];
        match op {
            Op::ForwardAll => {
                ensure!(!self.saved[next], "the stage is already kept");
                self.saved[next] = true;
                self.held += kept.xbar;
                self.spend(kept.ftime, kept.ftmp);
            }
            Op::ForwardInput | Op::ForwardNone => {
                ensure!(!self.plain[next], "its output is already in memory");
                self.plain[next] = true;
                self.held += chain.x()[next];
                self.spend(chain.ftime()[stage], chain.ftmp_nograd()[stage]);
                if op == Op::ForwardNone {
                    self.free_input(stage);
                }
            }
            Op::Loss => {
                ensure!(self.gradient.is_none(), "the loss has already run");
                self.spend(chain.btime()[stage], chain.btmp()[stage].max(chain.x()[stage]));
                self.pass_gradient(stage);
            }
            Op::Backward => {
                ensure!(self.gradient == Some(next), "its output's gradient is not in memory");
                ensure!(self.saved[next], "no forward_all has kept the stage");
                self.spend(kept.btime, kept.btmp);
                self.saved[next] = false;
                self.held -= kept.xbar + chain.x()[next];
                self.pass_gradient(stage);
            }
        }
        Ok(())
    }

    fn spend(&mut self, time: f64, temporary: u64) {
        self.time += time;
        self.peak = self.peak.max(self.held + temporary);
    }

    fn pass_gradient(&mut self, stage: usize) {
        self.gradient = Some(stage);
        self.held += self.chain.x()[stage];
        self.free_input(stage);
    }

    fn free_input(&mut self, stage: usize) {
        if std::mem::take(&mut self.plain[stage]) {
            self.held -= self.chain.x()[stage];
        }
    }
}
