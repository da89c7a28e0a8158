//! A true lower bound on the cost of every plan that completes a partial one.
//!
//! List scheduling has anomalies (Graham, 1969), so replaying the fastest candidates proves nothing.
//! These bounds hold for any schedule at all: the critical path, the work of calls that must share a
//! GPU, and the work of all calls over the whole cluster. The last two are the one-machine bound with
//! heads and tails (Carlier, 1982).

use std::cmp::Reverse;

use crate::placement::Problem;
use crate::placement::problem::Step;
use crate::placement::problem::candidates::{Choice, Group};
use crate::placement::problem::graph::Phase;
use crate::placement::search::ranking::Cost;
use crate::placement::simulate::Outcome;

/// Cliques are sets of bits, so only this many calls, the heaviest, take part in them.
const CLIQUE_CALLS: usize = 64;
/// A large phase is bounded from only this many starting times, and with this many cliques.
const THRESHOLDS: usize = 12;
const CLIQUES: usize = 8;
/// Past this many pairs of groups, a reallocation's floor is not tabulated, and counts as 0.
const FLOOR_TABLE_CELLS: usize = 1 << 20;

pub(crate) const OPEN: u32 = u32::MAX;

/// What is decided about one call: nothing, its group, then its mesh, then its layout.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Partial {
    pub(crate) group: u32,
    pub(crate) choice: Choice,
}

impl Partial {
    pub(crate) const OPEN: Self = Self { group: OPEN, choice: Choice { mesh: OPEN, layout: OPEN } };
}

/// The least of each figure over some candidates.
#[derive(Debug, Clone, Copy)]
struct Floor {
    time: u64,
    gpus: u64,
    /// Time times the share of the cluster, rounded down.
    work: u64,
    /// Static bytes on one GPU, and in all while running.
    held: u64,
    running: u64,
    /// Static and active bytes averaged over the cluster, rounded down.
    spread_held: u64,
    spread_active: u64,
}

impl Floor {
    fn of(problem: &Problem, call: usize, layout: u32) -> Self {
        let layout = &problem.spec.calls[call].layouts[layout as usize];
        let cluster = problem.spec.cluster.gpus();
        let gpus = layout.gpus().min(cluster);
        let spread =
            |figure: u64| (u128::from(figure) * u128::from(gpus) / u128::from(cluster)) as u64;
        Self {
            time: layout.time_us,
            gpus,
            work: spread(layout.time_us),
            held: layout.static_memory_bytes,
            running: layout.memory_bytes,
            spread_held: spread(layout.static_memory_bytes),
            spread_active: spread(layout.memory_bytes - layout.static_memory_bytes),
        }
    }

    fn min(self, other: Self) -> Self {
        Self {
            time: self.time.min(other.time),
            gpus: self.gpus.min(other.gpus),
            work: self.work.min(other.work),
            held: self.held.min(other.held),
            running: self.running.min(other.running),
            spread_held: self.spread_held.min(other.spread_held),
            spread_active: self.spread_active.min(other.spread_active),
        }
    }
}

struct CallFloors {
    open: Floor,
    by_group: Vec<Floor>,
    by_layout: Vec<Floor>,
}

/// The tables that all islands share.
pub(crate) struct Floors {
    calls: Vec<CallFloors>,
    /// For each reallocation and pair of groups, the least time on the same GPUs and apart.
    reallocations: Vec<Vec<[u64; 2]>>,
    /// The calls, heaviest first.
    pub(crate) order: Vec<usize>,
}

impl Floors {
    pub(crate) fn new(problem: &Problem) -> Self {
        let calls: Vec<CallFloors> =
            (0..problem.steps.len()).map(|call| call_floors(problem, call)).collect();
        let mut reallocations = vec![Vec::new(); problem.spec.reallocations.len()];
        for step in problem.steps.iter().flatten() {
            if let Some(index) = step.reallocation {
                reallocations[index] = reallocation_floors(problem, step, index);
            }
        }
        let mut order: Vec<usize> = (0..calls.len()).collect();
        order.sort_by_key(|&call| Reverse(calls[call].open.work + calls[call].open.time));
        Self { calls, reallocations, order }
    }

    fn of(&self, call: usize, partial: Partial) -> &Floor {
        let floors = &self.calls[call];
        let by_layout = floors.by_layout.get(partial.choice.layout as usize);
        by_layout.or(floors.by_group.get(partial.group as usize)).unwrap_or(&floors.open)
    }
}

fn call_floors(problem: &Problem, call: usize) -> CallFloors {
    let layouts = problem.spec.calls[call].layouts.len() as u32;
    let by_layout: Vec<Floor> =
        (0..layouts).map(|layout| Floor::of(problem, call, layout)).collect();
    let groups = &problem.candidates.calls[call].groups;
    let least =
        |group: &Group| group.layouts.iter().map(|&at| by_layout[at as usize]).reduce(Floor::min);
    let by_group: Vec<Floor> = groups.iter().filter_map(least).collect();

    // A plan with a group that does not fit costs more than any makespan, whatever its times.
    let all = by_group.iter().fold(by_group[0], |least, &floor| least.min(floor));
    let fitting = problem.candidates.calls[call].usable_groups().len();
    let Floor { time, work, .. } =
        by_group[..fitting].iter().copied().reduce(Floor::min).unwrap_or(all);
    CallFloors { open: Floor { time, work, ..all }, by_group, by_layout }
}

fn reallocation_floors(problem: &Problem, step: &Step, index: usize) -> Vec<[u64; 2]> {
    let [from, to] = [step.from, step.to].map(|call| &problem.candidates.calls[call].groups);
    if from.len() * to.len() > FLOOR_TABLE_CELLS / problem.spec.reallocations.len() {
        return Vec::new();
    }
    let least = |from: &Group, to: &Group, apart| {
        let rows = from
            .layouts
            .iter()
            .map(|&at| &problem.spec.reallocations[index].matrix(apart)[at as usize]);
        rows.flat_map(|row| to.layouts.iter().map(|&at| row[at as usize])).min().unwrap_or(0)
    };
    from.iter()
        .flat_map(|from| to.iter().map(move |to| [false, true].map(|apart| least(from, to, apart))))
        .collect()
}

/// One island's scratch space.
pub(crate) struct Bounder<'a> {
    problem: &'a Problem,
    floors: &'a Floors,
    /// Each call's bit in a clique, or 0.
    bits: Vec<u64>,
    current: Vec<Floor>,
    /// By position in `floors.order`: the calls that surely share a GPU with this one.
    conflicts: Vec<u64>,
    cliques: Vec<u64>,
    durations: Vec<u64>,
    /// For each call, its time on each machine: the whole cluster, then the cliques.
    loads: Vec<[u64; CLIQUES + 1]>,
    heads: Vec<u64>,
    tails: Vec<u64>,
    by_tail: Vec<usize>,
}

impl<'a> Bounder<'a> {
    pub(crate) fn new(problem: &'a Problem, floors: &'a Floors) -> Self {
        let (calls, instances) = (problem.steps.len(), problem.graph.largest_phase());
        let mut bits = vec![0; calls];
        for (position, &call) in floors.order.iter().enumerate().take(CLIQUE_CALLS) {
            bits[call] = 1 << position;
        }
        Self {
            problem,
            floors,
            bits,
            current: Vec::new(),
            conflicts: vec![0; calls.min(CLIQUE_CALLS)],
            cliques: Vec::new(),
            durations: vec![0; calls],
            loads: vec![[0; CLIQUES + 1]; calls],
            heads: vec![0; instances],
            tails: vec![0; instances],
            by_tail: Vec::new(),
        }
    }

    pub(crate) fn bound(&mut self, plan: &[Partial]) -> Cost {
        let rule = self.problem.rule.as_ref();
        if rule.is_some_and(|rule| rule.violations(self.problem, &|call| plan[call]) > 0) {
            return Cost::WORST;
        }
        let floors = self.floors;
        self.current.clear();
        self.current
            .extend(plan.iter().enumerate().map(|(call, &partial)| floors.of(call, partial)));
        let capacity = self.problem.spec.cluster.gpu_memory_bytes;
        let peak_memory = self.least_peak(plan);
        let mut makespan = 0;
        if peak_memory <= capacity {
            self.find_cliques(plan);
            self.weigh_calls(plan);
            let phases = self.problem.graph.phases.iter();
            makespan = phases.map(|phase| self.least_length(phase) * phase.repeats()).sum();
        }
        Cost::new(Outcome { makespan, peak_memory }, capacity)
    }

    fn least_peak(&self, plan: &[Partial]) -> u64 {
        let spread_held: u64 = self.current.iter().map(|floor| floor.spread_held).sum();
        let mut peak = self
            .current
            .iter()
            .fold(0, |peak, floor| peak.max(floor.running).max(spread_held + floor.spread_active));
        let (spec, spans) = (&self.problem.spec, &self.problem.candidates.meshes.spans);
        let firsts = plan.iter().filter_map(|partial| spans.get(partial.choice.mesh as usize));
        for &[gpu, _] in firsts {
            let (mut held, mut active) = (0, 0);
            for (partial, floor) in plan.iter().zip(&self.current) {
                let is_here = match spans.get(partial.choice.mesh as usize) {
                    None => floor.gpus == spec.cluster.gpus(),
                    Some(&[first, end]) if u64::from(end - first) == floor.gpus => {
                        first <= gpu && gpu < end
                    }
                    Some(_) => spec.meshes[partial.choice.mesh as usize].contains(gpu.into()),
                };
                if is_here {
                    held += floor.held;
                    active = active.max(floor.running - floor.held);
                }
            }
            peak = peak.max(held + active);
        }
        peak
    }

    fn must_share(&self, plan: &[Partial], a: usize, b: usize) -> bool {
        let (spec, meshes) = (&self.problem.spec, &self.problem.candidates.meshes);
        let [mesh_a, mesh_b] = [a, b].map(|call| plan[call].choice.mesh as usize);
        let cluster = spec.cluster.gpus();
        // A range that is still to be placed needs room on one side of a placed one.
        let crowds = |&[first, end]: &[u32; 2], call: usize| {
            self.current[call].gpus > u64::from(first).max(cluster - u64::from(end))
        };
        match (meshes.spans.get(mesh_a), meshes.spans.get(mesh_b)) {
            (Some(a), Some(b)) if meshes.all_ranges => a[0] < b[1] && b[0] < a[1],
            (Some(_), Some(_)) => spec.meshes[mesh_a].overlaps(&spec.meshes[mesh_b]),
            (Some(placed), None) if meshes.all_ranges => crowds(placed, b),
            (None, Some(placed)) if meshes.all_ranges => crowds(placed, a),
            _ => self.current[a].gpus + self.current[b].gpus > cluster,
        }
    }

    /// Grows a clique from each conflict that no earlier clique covers, heaviest calls first.
    fn find_cliques(&mut self, plan: &[Partial]) {
        let order = &self.floors.order[..self.conflicts.len()];
        self.conflicts.fill(0);
        for (i, &a) in order.iter().enumerate() {
            for (j, &b) in order[..i].iter().enumerate() {
                let shared = u64::from(self.must_share(plan, a, b));
                self.conflicts[i] |= shared << j;
                self.conflicts[j] |= shared << i;
            }
        }
        self.cliques.clear();
        for seed in 0..order.len() {
            let with_seed = self.cliques.iter().filter(|&clique| clique >> seed & 1 == 1);
            let mut uncovered =
                with_seed.fold(self.conflicts[seed] | 1 << seed, |rest, clique| rest & !clique);
            while uncovered != 0 && self.cliques.len() < CLIQUES {
                let (mut clique, mut joinable) = (1 << seed, self.conflicts[seed]);
                while joinable != 0 {
                    let wanted = joinable & uncovered;
                    let next =
                        if wanted != 0 { wanted } else { joinable }.trailing_zeros() as usize;
                    clique |= 1 << next;
                    joinable &= self.conflicts[next];
                }
                uncovered &= !clique;
                self.cliques.push(clique);
            }
        }
    }

    fn least_time(&self, plan: &[Partial], step: &Step) -> u64 {
        let Some(index) = step.reallocation else { return self.current[step.to].time };
        let (from, to) = (plan[step.from], plan[step.to]);
        if from.choice.layout != OPEN && to.choice.layout != OPEN {
            return self.problem.duration(step, from.choice, to.choice);
        }
        if from.group == OPEN || to.group == OPEN {
            return 0;
        }
        let cell =
            from.group as usize * self.floors.calls[step.to].by_group.len() + to.group as usize;
        let [together, apart] =
            self.floors.reallocations[index].get(cell).copied().unwrap_or_default();
        if from.choice.mesh != OPEN && to.choice.mesh != OPEN {
            if from.choice.mesh == to.choice.mesh { together } else { apart }
        } else if self.current[step.from].gpus == self.current[step.to].gpus {
            together.min(apart)
        } else {
            apart
        }
    }

    fn weigh_calls(&mut self, plan: &[Partial]) {
        for (call, steps) in self.problem.steps.iter().enumerate() {
            let mut loads = [0; CLIQUES + 1];
            loads[0] = self.current[call].work;
            self.durations[call] = 0;
            for step in steps {
                let (time, holds) =
                    (self.least_time(plan, step), self.bits[step.from] | self.bits[step.to]);
                self.durations[call] += time;
                for (load, clique) in loads[1..].iter_mut().zip(&self.cliques) {
                    *load += if holds & clique != 0 { time } else { 0 };
                }
            }
            self.loads[call] = loads;
        }
    }

    fn least_length(&mut self, phase: &Phase) -> u64 {
        let count = phase.calls.len();
        let duration = |at: usize| self.durations[phase.calls[at]];
        let (heads, tails) = (&mut self.heads[..count], &mut self.tails[..count]);
        heads.fill(0);
        let mut length = 0;
        for &at in &phase.order {
            let end = heads[at] + duration(at);
            length = length.max(end);
            phase.children[at].iter().for_each(|&child| heads[child] = heads[child].max(end));
        }
        for &at in phase.order.iter().rev() {
            tails[at] = phase.children[at]
                .iter()
                .map(|&child| duration(child) + tails[child])
                .max()
                .unwrap_or(0);
        }

        // The instances that start no sooner than one time and have tails no shorter than another
        // must all get through each machine in between.
        self.by_tail.clear();
        self.by_tail.extend(0..count);
        self.by_tail.sort_unstable_by_key(|&at| Reverse(tails[at]));
        let mut tried = u64::MAX;
        for &first in phase.order.iter().step_by(count.div_ceil(THRESHOLDS)) {
            let head = heads[first];
            if std::mem::replace(&mut tried, head) == head {
                continue;
            }
            let mut sums = [0; CLIQUES + 1];
            for &at in self.by_tail.iter().filter(|&&at| heads[at] >= head) {
                let mut fullest = 0;
                for (sum, load) in sums.iter_mut().zip(&self.loads[phase.calls[at]]) {
                    *sum += load;
                    fullest = fullest.max(*sum);
                }
                length = length.max(head + fullest + tails[at]);
            }
        }
        length
    }
}
