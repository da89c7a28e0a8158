//! Everything about one plan: its timeline and the memory of each GPU.

use serde::Serialize;

use crate::Result;
use crate::base::error::check_limit;
use crate::formats::json;
use crate::placement::problem::candidates::Choice;
use crate::placement::problem::plan::RESULT_VERSION;
use crate::placement::simulate::{Event, Simulator, memory_by_gpu};
use crate::placement::{Plan, Problem};

const MAX_TASKS: usize = 1 << 22;

/// What a plan does.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Score {
    /// When the last task ends.
    pub makespan_us: u64,
    /// What the fullest GPU needs.
    pub peak_memory_bytes: u64,
    /// The plan, in the order of the problem's calls.
    pub plan: Plan,
    /// Present when the plan does not fit.
    pub overflow: Option<Overflow>,
    /// What each GPU of the cluster needs.
    pub gpu_memory_bytes: Vec<u64>,
    /// Every task, in the order in which it was scheduled.
    pub timeline: Vec<Task>,
}

/// A call's instance, or a reallocation, on the timeline.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Task {
    /// The call; for a reallocation, the one that receives the weights.
    pub call: String,
    /// For a reallocation, the call that sends the weights.
    pub weights_from: Option<String>,
    /// Counted from 0.
    pub iteration: u32,
    /// When it starts.
    pub start_us: u64,
    /// When it ends.
    pub end_us: u64,
}

/// The fullest GPU of a plan that does not fit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Overflow {
    /// Its number.
    pub gpu: u32,
    /// The calls that need memory on it.
    pub calls: Vec<String>,
    /// What they need together.
    pub needed_bytes: u64,
    /// How much more that is than the GPU has.
    pub excess_bytes: u64,
}

impl std::fmt::Display for Overflow {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { gpu, calls, needed_bytes, excess_bytes } = self;
        let calls = calls.join(", ");
        write!(f, "GPU {gpu} needs {needed_bytes} bytes for {calls}: {excess_bytes} bytes too many")
    }
}

impl Score {
    /// The score as JSON: what `plansmith place --score PLAN --json` prints.
    pub fn to_json(&self) -> String {
        #[derive(Serialize)]
        struct Stored<'a> {
            version: u64,
            fits: bool,
            #[serde(flatten)]
            score: &'a Score,
        }
        json::to_string(&Stored {
            version: RESULT_VERSION,
            fits: self.overflow.is_none(),
            score: self,
        })
    }
}

impl Problem {
    /// Replays a plan. One that does not fit has a score too.
    pub fn score(&self, plan: &Plan) -> Result<Score> {
        self.score_choices(&self.choices(plan)?)
    }

    pub(crate) fn score_choices(&self, choices: &[Choice]) -> Result<Score> {
        let mut phases: Vec<Vec<Event>> = self.graph.phases.iter().map(|_| Vec::new()).collect();
        let steps = |phase: usize| {
            self.graph.phases[phase].calls.iter().map(|&call| self.steps[call].len())
        };
        let tasks = self.graph.sequence.iter().flat_map(|&(phase, _)| steps(phase)).sum();
        check_limit("tasks on a timeline", tasks, MAX_TASKS)?;
        let outcome = Simulator::new(self).replay(choices, |event| phases[event.phase].push(event));

        let name = |call: usize| self.spec.calls[call].name.clone();
        let mut timeline = Vec::new();
        let mut origin = 0;
        for (phase, iterations) in &self.graph.sequence {
            timeline.extend(phases[*phase].iter().map(|event| {
                let step = self.steps[self.graph.phases[*phase].calls[event.instance]][event.step];
                Task {
                    call: name(step.to),
                    weights_from: step.reallocation.map(|_| name(step.from)),
                    iteration: iterations[event.instance],
                    start_us: origin + event.start,
                    end_us: origin + event.end,
                }
            }));
            origin += phases[*phase].iter().map(|event| event.end).max().unwrap_or(0);
        }
        Ok(Score {
            makespan_us: outcome.makespan,
            peak_memory_bytes: outcome.peak_memory,
            plan: self.plan(choices),
            overflow: self.overflow(choices),
            gpu_memory_bytes: self.gpu_memory(choices),
            timeline,
        })
    }

    fn gpu_memory(&self, choices: &[Choice]) -> Vec<u64> {
        let mut gpus = vec![[0; 2]; self.spec.cluster.gpus() as usize];
        memory_by_gpu(self, choices, &mut gpus);
        gpus.iter().map(|[held, active]| held + active).collect()
    }

    pub(crate) fn overflow(&self, choices: &[Choice]) -> Option<Overflow> {
        let memory = self.gpu_memory(choices).into_iter().enumerate();
        let (gpu, needed_bytes) = memory.rev().max_by_key(|&(_, bytes)| bytes)?;
        let excess_bytes = needed_bytes.saturating_sub(self.spec.cluster.gpu_memory_bytes);
        let is_here = |&(call, _): &(usize, &str)| {
            self.spec.meshes[choices[call].mesh as usize].contains(gpu as u64)
                && self.chosen(call, choices[call]).memory_bytes > 0
        };
        let calls = self.calls().enumerate().filter(is_here).map(|(_, name)| name.into()).collect();
        (excess_bytes > 0).then_some(Overflow {
            gpu: gpu as u32,
            calls,
            needed_bytes,
            excess_bytes,
        })
    }
}
