//! The replay of one plan, for a problem of any size, with no allocation.
//!
//! Its state is kept by call, not by GPU, so its cost does not grow with the cluster: for each call,
//! when its GPUs are next free.

pub(crate) mod batch;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fearless_simd::{Level, dispatch};

use crate::placement::Problem;
use crate::placement::problem::candidates::Choice;
use crate::placement::problem::graph::Phase;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Outcome {
    pub(crate) makespan: u64,
    pub(crate) peak_memory: u64,
}

/// A task as it is replayed. Its times count from the start of its phase.
pub(crate) struct Event {
    pub(crate) phase: usize,
    pub(crate) instance: usize,
    /// Its index among its call's steps.
    pub(crate) step: usize,
    pub(crate) start: u64,
    pub(crate) end: u64,
}

/// A step that exists under the plan at hand.
#[derive(Clone, Copy, Default)]
struct ActiveStep {
    time: i64,
    from: u8,
    to: u8,
    is_last: bool,
    step: u16,
}

#[derive(Clone, Copy, Default)]
struct InstanceState {
    ready: i64,
    waiting: u32,
    next_work: u32,
}

pub(crate) struct Simulator<'a> {
    problem: &'a Problem,
    level: Level,
    /// For each call, a row that is all ones where another call shares a GPU with it.
    shares: Vec<i64>,
    free: Vec<i64>,
    works: Vec<ActiveStep>,
    first_work: Vec<u32>,
    instances: Vec<InstanceState>,
    /// Ready instances: the time, then the index.
    queue: BinaryHeap<Reverse<i64>>,
    /// Static and largest active bytes on the first GPU of each call, where the peak lies if every
    /// mesh is a range; otherwise on every GPU.
    memory: Vec<[u64; 2]>,
    spans: Vec<[u32; 2]>,
}

impl<'a> Simulator<'a> {
    pub(crate) fn new(problem: &'a Problem) -> Self {
        let (calls, largest) = (problem.steps.len(), problem.graph.largest_phase());
        let all_ranges = problem.candidates.meshes.all_ranges;
        Self {
            problem,
            level: Level::new(),
            shares: vec![0; calls * calls],
            free: vec![0; calls],
            works: vec![ActiveStep::default(); problem.steps.iter().map(Vec::len).sum()],
            first_work: vec![0; calls],
            instances: vec![InstanceState::default(); largest],
            queue: BinaryHeap::with_capacity(largest),
            memory: vec![
                [0; 2];
                if all_ranges { calls } else { problem.spec.cluster.gpus() as usize }
            ],
            spans: vec![[0; 2]; calls],
        }
    }

    /// Roughly the work of one replay, in tasks of a small problem.
    pub(crate) fn effort(problem: &Problem) -> u64 {
        let calls = problem.steps.len() as u64;
        let by_gpu = if problem.candidates.meshes.all_ranges {
            0
        } else {
            problem.spec.cluster.gpus() * calls / 8
        };
        let steps = problem.steps.iter().map(Vec::len).sum::<usize>() as u64;
        (problem.graph.replayed_instances() as u64 * steps / calls + calls) * (1 + calls / 32)
            + by_gpu
    }

    pub(crate) fn run(&mut self, plan: &[Choice]) -> Outcome {
        dispatch!(self.level, _ => self.replay(plan, |_| {}))
    }

    /// Replays each distinct phase once, reporting its tasks.
    #[inline(always)]
    pub(crate) fn replay(&mut self, plan: &[Choice], mut record: impl FnMut(Event)) -> Outcome {
        let problem = self.problem;
        if problem.candidates.meshes.all_ranges {
            self.share_ranges(plan);
        } else {
            self.share_sets(plan);
        }
        let peak_memory = self.memory.iter().map(|[held, active]| held + active).max().unwrap_or(0);
        self.list_works(plan);
        let mut makespan = 0;
        for (index, phase) in problem.graph.phases.iter().enumerate() {
            let length = self.replay_phase(phase, |instance, work, end| {
                let (start, end) = ((end - work.time) as u64, end as u64);
                record(Event { phase: index, instance, step: work.step.into(), start, end });
            });
            makespan += length as u64 * phase.repeats();
        }
        Outcome { makespan, peak_memory }
    }

    #[inline(always)]
    fn share_ranges(&mut self, plan: &[Choice]) {
        for (span, choice) in self.spans.iter_mut().zip(plan) {
            *span = self.problem.candidates.meshes.spans[choice.mesh as usize];
        }
        self.memory.fill([0; 2]);
        for (call, row) in self.shares.chunks_exact_mut(plan.len()).enumerate() {
            let [first, end] = self.spans[call];
            let layout = self.problem.chosen(call, plan[call]);
            let (always, running) =
                (layout.static_memory_bytes, layout.memory_bytes - layout.static_memory_bytes);
            for ((shared, [held, active]), other) in
                row.iter_mut().zip(&mut self.memory).zip(&self.spans)
            {
                *shared = -i64::from((other[0] < end) & (first < other[1]));
                let here = -i64::from((other[0] < end) & (first <= other[0])) as u64;
                *held += always & here;
                *active = (*active).max(running & here);
            }
        }
    }

    fn share_sets(&mut self, plan: &[Choice]) {
        let mesh = |choice: &Choice| &self.problem.spec.meshes[choice.mesh as usize];
        for (row, ours) in self.shares.chunks_mut(plan.len()).zip(plan) {
            for (shared, theirs) in row.iter_mut().zip(plan) {
                *shared = -i64::from(mesh(ours).overlaps(mesh(theirs)));
            }
        }
        memory_by_gpu(self.problem, plan, &mut self.memory);
    }

    #[inline(always)]
    fn list_works(&mut self, plan: &[Choice]) {
        let mut count = 0;
        for (steps, first) in self.problem.steps.iter().zip(&mut self.first_work) {
            *first = count as u32;
            for (index, step) in steps.iter().enumerate() {
                let time = self.problem.duration(step, plan[step.from], plan[step.to]) as i64;
                let (from, to) = (step.from as u8, step.to as u8);
                self.works[count] =
                    ActiveStep { time, from, to, is_last: false, step: index as u16 };
                // A reallocation that takes no time does not exist.
                count += usize::from(time > 0 || step.reallocation.is_none());
            }
            self.works[count - 1].is_last = true;
        }
    }

    #[inline(always)]
    fn replay_phase(
        &mut self,
        phase: &Phase,
        mut record: impl FnMut(usize, ActiveStep, i64),
    ) -> i64 {
        let bits = self.problem.graph.index_bits;
        let (instances, queue, free) =
            (&mut self.instances[..], &mut self.queue, &mut self.free[..]);
        for ((state, &call), &waiting) in
            instances.iter_mut().zip(&phase.calls).zip(&phase.parent_counts)
        {
            *state = InstanceState { ready: 0, waiting, next_work: self.first_work[call] };
        }
        phase.order[..phase.roots].iter().for_each(|&root| queue.push(Reverse(root as i64)));
        free.fill(0);

        let mut length = 0;
        while let Some(Reverse(key)) = queue.pop() {
            let (ready, at) = (key >> bits, (key & ((1 << bits) - 1)) as usize);
            let work = self.works[instances[at].next_work as usize];
            let (from, to) = (usize::from(work.from), usize::from(work.to));
            let end = ready.max(free[from]).max(free[to]) + work.time;
            let [from_row, to_row] = [from, to].map(|call| &self.shares[call * free.len()..]);
            for ((free, from_shares), to_shares) in free.iter_mut().zip(from_row).zip(to_row) {
                *free = (*free).max(end & (from_shares | to_shares));
            }
            record(at, work, end);
            if !work.is_last {
                instances[at].next_work += 1;
                queue.push(Reverse(end << bits | at as i64));
                continue;
            }
            length = length.max(end);
            for &child in &phase.children[at] {
                let state = &mut instances[child];
                state.ready = state.ready.max(end);
                state.waiting -= 1;
                if state.waiting == 0 {
                    queue.push(Reverse(state.ready << bits | child as i64));
                }
            }
        }
        length
    }
}

/// Writes the static bytes and the largest active part on each GPU.
pub(crate) fn memory_by_gpu(problem: &Problem, plan: &[Choice], gpus: &mut [[u64; 2]]) {
    gpus.fill([0; 2]);
    for (call, &choice) in plan.iter().enumerate() {
        let layout = problem.chosen(call, choice);
        for run in problem.spec.meshes[choice.mesh as usize].runs() {
            for [held, active] in &mut gpus[run.start as usize..run.end as usize] {
                *held += layout.static_memory_bytes;
                *active = (*active).max(layout.memory_bytes - layout.static_memory_bytes);
            }
        }
    }
}
