//! Proposals for the chains. Good plans tile the cluster, and one call alone cannot move without
//! breaking the tiling, so most moves shift several.

use rand::RngCore;
use rand::seq::SliceRandom;

use crate::base::monitor::Generator;
use crate::placement::Problem;
use crate::placement::problem::candidates::{Candidates, Choice, Group};

const MANY_CALLS: usize = 24;

pub(crate) struct Mover<'a> {
    problem: &'a Problem,
    candidates: &'a Candidates,
    pub(crate) random: Generator,
    tiled: Vec<usize>,
    leaders: Vec<usize>,
    followers: Vec<(usize, usize)>,
}

impl<'a> Mover<'a> {
    pub(crate) fn new(problem: &'a Problem, random: Generator) -> Self {
        let (leaders, followers) = (problem.leaders().collect(), problem.followers());
        Self {
            problem,
            candidates: &problem.candidates,
            random,
            tiled: Vec::new(),
            leaders,
            followers,
        }
    }

    pub(crate) fn any_plan(&mut self) -> Vec<Choice> {
        let mut plan: Vec<Choice> =
            (0..self.problem.steps.len()).map(|call| self.any_choice(call)).collect();
        self.follow(&mut plan);
        plan
    }

    fn follow(&self, plan: &mut [Choice]) {
        self.followers.iter().for_each(|&(call, leader)| plan[call] = plan[leader]);
    }

    /// Unbiased enough for a proposal, and cheaper than rejection.
    pub(crate) fn below(&mut self, count: usize) -> usize {
        ((u128::from(self.random.next_u64()) * count as u128) >> 64) as usize
    }

    /// Mostly one of the first few.
    fn early(&mut self, count: usize) -> usize {
        let bits = self.random.next_u32();
        let rank = bits.trailing_zeros() as usize;
        if rank < count && bits >> 29 != 0 { rank } else { self.below(count) }
    }

    fn layout_in(&mut self, group: &Group) -> u32 {
        group.layouts[self.early(group.layouts.len())]
    }

    /// Any of a call's candidates; those that fit alone, if it has any.
    pub(crate) fn any_choice(&mut self, call: usize) -> Choice {
        let groups = self.candidates.calls[call].usable_groups();
        let group = &groups[self.below(groups.len())];
        let meshes = &self.candidates.classes[group.class];
        Choice { mesh: meshes[self.below(meshes.len())], layout: self.layout_in(group) }
    }

    fn span(&self, choice: Choice) -> [u32; 2] {
        self.candidates.meshes.spans[choice.mesh as usize]
    }

    /// Puts a call on a mesh if it can run there, with its layout if that still serves.
    fn put(&mut self, plan: &mut [Choice], call: usize, mesh: u32) {
        let Some(group) = self.candidates.group_on(call, mesh) else { return };
        let stays = self
            .candidates
            .group_on(call, plan[call].mesh)
            .is_some_and(|old| std::ptr::eq(old, group));
        plan[call] =
            Choice { mesh, layout: if stays { plan[call].layout } else { self.layout_in(group) } };
    }

    fn put_within(&mut self, plan: &mut [Choice], call: usize, [first, end]: [u32; 2]) {
        if let Some(mesh) = self.candidates.meshes.within(first, end) {
            self.put(plan, call, mesh);
        }
    }

    /// A GPU at which meshes start or end.
    fn any_border(&mut self, call: usize) -> u32 {
        let choice = self.any_choice(call);
        self.span(choice)[self.below(2)]
    }

    /// Changes several plans by the same kinds of move, which keeps the branches predictable.
    pub(crate) fn propose(&mut self, plans: &mut [Vec<Choice>]) {
        loop {
            let kind = self.below(16);
            plans.iter_mut().for_each(|plan| self.move_once(plan, kind));
            if self.below(4) > 0 {
                break;
            }
        }
    }

    /// Gives one call another candidate, if it has one.
    pub(crate) fn nudge(&mut self, plan: &mut [Choice]) {
        let call = self.below(self.leaders.len());
        let call = self.leaders[call];
        plan[call] = self.any_choice(call);
        self.follow(plan);
    }

    fn move_once(&mut self, plan: &mut [Choice], kind: usize) {
        let count = self.leaders.len();
        let (call, other) = (self.below(count), self.below(count.max(2) - 1));
        let other = (other + usize::from(other >= call)).min(count - 1);
        let (call, other) = (self.leaders[call], self.leaders[other]);
        let (ours, theirs) = (plan[call], plan[other]);
        // Among many calls, a move that shifts all of some kind is almost never taken.
        let is_local = count >= MANY_CALLS && self.below(8) > 0;
        match kind {
            0..3 | 7 | 10..12 if is_local => self.trade_places(plan, call),
            12.. if is_local => self.resize(plan, call),
            0..3 => {
                if let Some(group) = self.candidates.group_on(call, ours.mesh) {
                    plan[call].layout = self.layout_in(group);
                }
            }
            3 => self.nudge(plan),
            4 | 5 => self.put(plan, call, theirs.mesh),
            6 => {
                self.put(plan, call, theirs.mesh);
                self.put(plan, other, ours.mesh);
            }
            7 => self.move_roommates(plan, call),
            8 => self.fill_beside(plan, call, other),
            9 => {
                let ([a, b], [c, d]) = (self.span(ours), self.span(theirs));
                self.put_within(plan, call, [a.min(c), b.max(d)]);
                self.put_within(plan, other, [a.min(c), b.max(d)]);
            }
            10..12 => self.shift_border(plan, call),
            12..14 => self.tile_peers(plan, call),
            _ => self.split(plan, call, other),
        }
        self.follow(plan);
    }

    /// Swaps a call's mesh with that of one of its size, or moves it to any mesh of that size.
    fn trade_places(&mut self, plan: &mut [Choice], call: usize) {
        let ours = plan[call].mesh;
        let Some(group) = self.candidates.group_on(call, ours) else { return };
        let meshes = &self.candidates.classes[group.class];
        let (theirs, first) = (meshes[self.below(meshes.len())], self.below(plan.len()));
        let mate = (first..plan.len()).chain(0..first).find(|&mate| plan[mate].mesh == theirs);
        self.put(plan, call, theirs);
        if let Some(mate) = mate.filter(|_| self.below(4) > 0) {
            self.put(plan, mate, ours);
        }
    }

    /// Gives a call half its GPUs, or twice as many; one call on the other half may change with it.
    fn resize(&mut self, plan: &mut [Choice], call: usize) {
        let [first, end] = self.span(plan[call]);
        let (gpus, middle) = (end - first, first.midpoint(end));
        let wishes = [
            [first, middle],
            [middle, end],
            [first, end + gpus],
            [first.saturating_sub(gpus), end],
        ];
        let (which, start) = (self.below(4), self.below(plan.len()));
        self.put_within(plan, call, wishes[which]);
        let wide = if which < 2 { [first, end] } else { wishes[which] };
        let is_beside = |&mate: &usize| {
            let span = self.span(plan[mate]);
            mate != call
                && if which < 2 {
                    span == wide
                } else {
                    span != [first, end] && (span == [wide[0], first] || span == [end, wide[1]])
                }
        };
        let mate = (start..plan.len()).chain(0..start).find(is_beside);
        if let Some(mate) = mate.filter(|_| self.below(2) == 0) {
            self.put_within(plan, mate, if which < 2 { wishes[1 - which] } else { wide });
        }
    }

    /// Takes every call on one mesh to another.
    fn move_roommates(&mut self, plan: &mut [Choice], call: usize) {
        let (from, to) = (plan[call].mesh, self.any_choice(call).mesh);
        for mate in 0..plan.len() {
            if plan[mate].mesh == from {
                self.put(plan, mate, to);
            }
        }
    }

    /// Gives a call the GPUs between one side of another call and a third call's border.
    fn fill_beside(&mut self, plan: &mut [Choice], call: usize, other: usize) {
        let third = plan[self.below(plan.len())];
        let ([first, end], [outer_first, outer_end]) = (self.span(plan[other]), self.span(third));
        let beside = if self.below(2) == 0 { [outer_first, first] } else { [end, outer_end] };
        self.put_within(plan, call, beside);
    }

    /// Moves one of a call's borders, and with it all or some of the calls that share it.
    fn shift_border(&mut self, plan: &mut [Choice], call: usize) {
        let old = self.span(plan[call])[self.below(2)];
        let (one, another) = (self.any_border(call), self.any_border(call));
        let new =
            if one != old && one.abs_diff(old) < another.abs_diff(old) { one } else { another };
        let all = self.below(2) == 0;
        for mate in 0..plan.len() {
            let span = self.span(plan[mate]);
            if span.contains(&old) && (all || mate == call || self.below(2) == 0) {
                self.put_within(
                    plan,
                    mate,
                    span.map(|border| if border == old { new } else { border }),
                );
            }
        }
    }

    /// Sets calls that can run at once side by side, with GPUs about in proportion to their work.
    fn tile_peers(&mut self, plan: &mut [Choice], call: usize) {
        let problem = self.problem;
        let mut tiled = std::mem::take(&mut self.tiled);
        let peers = &problem.graph.peers[call];
        let all = self.below(2) == 0;
        tiled.clear();
        tiled.extend(peers.iter().filter(|&&peer| all || peer == call || self.below(2) == 0));
        tiled.shuffle(&mut self.random);

        let work = |call: usize, choice| {
            let layout = problem.chosen(call, choice);
            (layout.time_us as f64 + 1.0) * layout.gpus() as f64
        };
        let (mut first, mut end, mut work_left) = (u32::MAX, 0, 0.0);
        for &peer in &tiled {
            let span = self.span(plan[peer]);
            (first, end) = (first.min(span[0]), end.max(span[1]));
            work_left += work(peer, plan[peer]);
        }
        for (index, &peer) in tiled.iter().enumerate() {
            let own = work(peer, plan[peer]);
            // From 0.85 to 1.25, as a mesh is found by rounding down.
            let noise = 0.85 + 0.4 * self.below(1024) as f64 / 1024.0;
            let share =
                if index + 1 < tiled.len() { (own / work_left * noise).min(1.0) } else { 1.0 };
            let wish = first + (f64::from(end - first) * share) as u32;
            let Some(mesh) = self.candidates.meshes.within(first, wish) else { break };
            self.put(plan, peer, mesh);
            first = self.candidates.meshes.spans[mesh as usize][1];
            work_left -= own;
        }
        self.tiled = tiled;
    }

    /// Divides the GPUs of two calls between them anew; other calls may follow to either side.
    fn split(&mut self, plan: &mut [Choice], call: usize, other: usize) {
        let ([a, b], [c, d]) = (self.span(plan[call]), self.span(plan[other]));
        let (first, end) = (a.min(c), b.max(d));
        let wish = first + self.below((end - first) as usize) as u32;
        let Some(left) = self.candidates.meshes.within(first, wish) else { return };
        let Some(right) =
            self.candidates.meshes.within(self.candidates.meshes.spans[left as usize][1], end)
        else {
            return;
        };
        if self.below(2) == 0 {
            for mate in 0..plan.len() {
                if let side @ (0 | 1) = self.below(4) {
                    self.put(plan, mate, [left, right][side]);
                }
            }
        }
        self.put(plan, call, left);
        self.put(plan, other, right);
    }
}
