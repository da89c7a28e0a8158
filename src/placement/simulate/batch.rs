//! Eight plans replayed at once, one in each vector lane, with no branch on their data.
//!
//! A queue would branch differently for each plan. Here every turn takes the minimum over a fixed
//! window of tasks instead: those whose ancestors and descendants leave room for them to be next.

use fearless_simd::{Level, dispatch, i64x8, prelude::*};

use crate::placement::Problem;
use crate::placement::problem::Step;
use crate::placement::problem::candidates::Choice;
use crate::placement::problem::graph::Phase;
use crate::placement::simulate::Outcome;

pub(crate) const LANES: usize = 8;
/// A task's key is its ready time, then whether it exists, then its index. Times stay shifted.
pub(crate) const TAG_BITS: u32 = 8;
const EXISTS: i64 = 1 << (TAG_BITS - 1);
const TAG: i64 = (1 << TAG_BITS) - 1;
const NOT_YET: i64 = i64::MAX & !TAG;
const MAX_TASKS: usize = EXISTS as usize;
const MAX_CALLS: usize = 31;
/// With wider windows, a queue for each plan is faster.
const MAX_MEAN_WINDOW: usize = 48;

type Lanes = [i64; LANES];

struct LaneTask {
    /// Its index among the steps of all calls.
    step: usize,
    parents: Vec<u8>,
}

struct PhaseProgram {
    tasks: Vec<LaneTask>,
    windows: Vec<Vec<u8>>,
    /// The calls whose GPUs some task holds.
    calls: Vec<usize>,
    repeats: u64,
}

/// The part that all islands share.
pub(crate) struct LaneProgram {
    steps: Vec<Step>,
    phases: Vec<PhaseProgram>,
}

impl LaneProgram {
    /// `None` for a problem that is too large for this method, or has a mesh that is no range.
    pub(crate) fn new(problem: &Problem) -> Option<Self> {
        if problem.steps.len() > MAX_CALLS || !problem.candidates.meshes.all_ranges {
            return None;
        }
        let phases = problem.graph.phases.iter().map(|phase| PhaseProgram::new(problem, phase));
        Some(Self { steps: problem.steps.concat(), phases: phases.collect::<Option<_>>()? })
    }
}

impl PhaseProgram {
    fn new(problem: &Problem, phase: &Phase) -> Option<Self> {
        let mut tasks = Vec::new();
        let mut spans = Vec::new();
        for &call in &phase.calls {
            let first_step: usize = problem.steps[..call].iter().map(Vec::len).sum();
            let span = tasks.len()..tasks.len() + problem.steps[call].len();
            if span.end > MAX_TASKS {
                return None;
            }
            tasks.extend(span.clone().map(|task| LaneTask {
                step: first_step + task - span.start,
                parents: (task > span.start).then(|| task as u8 - 1).into_iter().collect(),
            }));
            spans.push(span);
        }
        let mut ancestors = vec![0u128; tasks.len()];
        for &at in &phase.order {
            for task in spans[at].clone() {
                let parents = tasks[task].parents.iter().map(|&parent| usize::from(parent));
                ancestors[task] =
                    parents.fold(0, |all, parent| all | ancestors[parent] | 1 << parent);
            }
            for &child in &phase.children[at] {
                tasks[spans[child].start].parents.push(spans[at].end as u8 - 1);
            }
        }

        let mut windows = vec![Vec::new(); tasks.len()];
        for task in 0..tasks.len() {
            let descendants =
                ancestors.iter().filter(|&&of_other| of_other >> task & 1 == 1).count();
            let turns = ancestors[task].count_ones() as usize..tasks.len() - descendants;
            windows[turns].iter_mut().for_each(|window| window.push(task as u8));
        }
        let steps = phase.calls.iter().flat_map(|&call| &problem.steps[call]);
        let mut calls: Vec<usize> = steps.flat_map(|step| [step.from, step.to]).collect();
        calls.sort_unstable();
        calls.dedup();
        let is_narrow =
            windows.iter().map(Vec::len).sum::<usize>() <= MAX_MEAN_WINDOW * tasks.len();
        is_narrow.then_some(Self { tasks, windows, calls, repeats: phase.repeats() })
    }
}

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct CallLanes {
    first: Lanes,
    end: Lanes,
    held: Lanes,
    active: Lanes,
    /// A bit for each call that shares a GPU with this one.
    shares: Lanes,
    /// When its GPUs are next free.
    free: Lanes,
}

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct StepLanes {
    time: Lanes,
    /// Low half: the calls whose GPUs it takes. High half: the calls that it thereby blocks.
    calls: Lanes,
    exists: Lanes,
}

#[repr(align(64))]
struct Ends([Lanes; MAX_TASKS]);

pub(crate) struct LaneReplay<'a> {
    problem: &'a Problem,
    program: &'a LaneProgram,
    level: Level,
    calls: Vec<CallLanes>,
    steps: Vec<StepLanes>,
    ends: Box<Ends>,
}

impl<'a> LaneReplay<'a> {
    pub(crate) fn new(problem: &'a Problem, program: &'a LaneProgram) -> Self {
        Self {
            problem,
            program,
            level: Level::new(),
            calls: vec![CallLanes::default(); problem.steps.len()],
            steps: vec![StepLanes::default(); program.steps.len()],
            ends: Box::new(Ends([[0; LANES]; MAX_TASKS])),
        }
    }

    pub(crate) fn run(&mut self, plans: &[Vec<Choice>; LANES]) -> [Outcome; LANES] {
        self.gather(plans);
        dispatch!(self.level, simd => self.replay(simd))
    }

    fn gather(&mut self, plans: &[Vec<Choice>; LANES]) {
        let problem = self.problem;
        for (call, lanes) in self.calls.iter_mut().enumerate() {
            let layouts = &problem.spec.calls[call].layouts;
            for (lane, plan) in plans.iter().enumerate() {
                let Choice { mesh, layout } = plan[call];
                let layout = &layouts[layout as usize];
                [lanes.first[lane], lanes.end[lane]] =
                    problem.candidates.meshes.spans[mesh as usize].map(i64::from);
                lanes.held[lane] = layout.static_memory_bytes as i64;
                lanes.active[lane] = (layout.memory_bytes - layout.static_memory_bytes) as i64;
            }
        }
        for (step, lanes) in self.program.steps.iter().zip(&mut self.steps) {
            for (time, plan) in lanes.time.iter_mut().zip(plans) {
                *time = (problem.duration(step, plan[step.from], plan[step.to]) as i64) << TAG_BITS;
            }
        }
    }

    #[inline(always)]
    fn replay<S: Simd>(&mut self, simd: S) -> [Outcome; LANES] {
        let peaks = self.share(simd);
        let mut outcomes = peaks.map(|peak| Outcome { makespan: 0, peak_memory: peak as u64 });
        for phase in &self.program.phases {
            for (outcome, length) in outcomes.iter_mut().zip(self.replay_phase(simd, phase)) {
                outcome.makespan += (length >> TAG_BITS) as u64 * phase.repeats;
            }
        }
        outcomes
    }

    /// Finds what shares GPUs with what, and returns the peak memory, which lies on the first GPU of
    /// some call.
    #[inline(always)]
    fn share<S: Simd>(&mut self, simd: S) -> Lanes {
        let zero = i64x8::splat(simd, 0);
        let mut peak = zero;
        for call in 0..self.calls.len() {
            let (first, end) =
                (load(simd, &self.calls[call].first), load(simd, &self.calls[call].end));
            let (mut shares, mut held, mut active) = (zero, zero, zero);
            for (index, other) in self.calls.iter().enumerate() {
                let other_first = load(simd, &other.first);
                let ends_later = first.simd_lt(load(simd, &other.end));
                shares =
                    (ends_later & other_first.simd_lt(end)).select(shares | (1 << index), shares);
                let is_here = ends_later & other_first.simd_le(first);
                held = is_here.select(held + load(simd, &other.held), held);
                active = is_here.select(active.max(load(simd, &other.active)), active);
            }
            self.calls[call].shares = *shares;
            peak = peak.max(held + active);
        }
        for (step, lanes) in self.program.steps.iter().zip(&mut self.steps) {
            let blocked =
                load(simd, &self.calls[step.from].shares) | load(simd, &self.calls[step.to].shares);
            // A reallocation that takes no time does not exist. Its task holds no GPU and goes ahead
            // of all others at its time, so that it only hands its parent's end on.
            let least_time = i64x8::splat(simd, step.reallocation.is_some().into());
            let exists = load(simd, &lanes.time).simd_ge(least_time);
            lanes.calls = *exists.select(blocked << 32 | (1 << step.from | 1 << step.to), zero);
            lanes.exists = *exists.select(zero | EXISTS, zero);
        }
        *peak
    }

    #[inline(always)]
    fn replay_phase<S: Simd>(&mut self, simd: S, phase: &PhaseProgram) -> Lanes {
        let zero = i64x8::splat(simd, 0);
        let not_yet = i64x8::splat(simd, NOT_YET);
        let ends = &mut self.ends.0;
        ends[..phase.tasks.len()].fill([NOT_YET; LANES]);
        for &call in &phase.calls {
            self.calls[call].free = [0; LANES];
        }
        let mut length = zero;
        for window in &phase.windows {
            let (mut next, mut time, mut calls) = (not_yet, zero, zero);
            for &index in window {
                let task = &phase.tasks[usize::from(index)];
                let step = &self.steps[task.step];
                let mut key = zero;
                for &parent in &task.parents {
                    key = key.max(load(simd, &ends[usize::from(parent) % MAX_TASKS]));
                }
                key |= load(simd, &step.exists) | i64::from(index);
                let is_waiting = load(simd, &ends[usize::from(index) % MAX_TASKS]).simd_eq(not_yet);
                let is_next = is_waiting & key.simd_lt(next);
                next = is_next.select(key, next);
                time = is_next.select(load(simd, &step.time), time);
                calls = is_next.select(load(simd, &step.calls), calls);
            }

            let mut start = next & !TAG;
            for &call in &phase.calls {
                let free = load(simd, &self.calls[call].free);
                start = (calls & (1 << call)).simd_eq(zero).select(start, start.max(free));
            }
            let end = start + time;
            for &call in &phase.calls {
                let free = load(simd, &self.calls[call].free);
                self.calls[call].free =
                    *(calls & (1 << (32 + call))).simd_eq(zero).select(free, free.max(end));
            }
            let taken = next & (EXISTS - 1);
            for &index in window {
                let slot = &mut ends[usize::from(index) % MAX_TASKS];
                *slot =
                    *taken.simd_eq(i64x8::splat(simd, index.into())).select(end, load(simd, slot));
            }
            length = length.max(end);
        }
        *length
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, lanes: &Lanes) -> i64x8<S> {
    (*lanes).simd_into(simd)
}
