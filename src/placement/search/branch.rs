//! Branch and bound: the sizes of the calls, then their meshes, then their layouts.
//!
//! The open node with the least bound is taken first, so the bound that can be reported rises as
//! fast as it can. Once its share of memory is spent, an island finishes subtrees depth first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::placement::Problem;
use crate::placement::problem::candidates::Choice;
use crate::placement::search::bound::{Bounder, Floors, OPEN, Partial};
use crate::placement::search::ranking::{Cost, Ranking};
use crate::placement::simulate::Simulator;

const BYTES_PER_ISLAND: usize = 2 << 20;
/// How many of its best nodes an island hands over when the islands meet.
const NODES_SHARED: usize = 8;

/// Of equal bounds, the deepest comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Node {
    bound: Cost,
    decisions_left: u32,
    plan: Box<[Partial]>,
}

#[derive(Clone, Copy)]
enum Decision {
    Group,
    Mesh,
    Layout,
}

/// A node whose children are being made, one in each step.
struct Expansion {
    node: Node,
    next_child: usize,
    stack_height: usize,
}

pub(crate) struct Tree<'a> {
    problem: &'a Problem,
    bounder: Bounder<'a>,
    /// The first decision is the last.
    decisions: Vec<(usize, Decision)>,
    heap: BinaryHeap<Reverse<Node>>,
    heap_capacity: usize,
    stack: Vec<Node>,
    expanding: Option<Expansion>,
    leaf: Vec<Choice>,
    followers: Vec<(usize, usize)>,
}

impl<'a> Tree<'a> {
    pub(crate) fn new(problem: &'a Problem, floors: &'a Floors) -> Self {
        let levels = [Decision::Group, Decision::Mesh, Decision::Layout];
        let mut decisions: Vec<_> = levels
            .iter()
            .flat_map(|&level| floors.order.iter().map(move |&call| (call, level)))
            .collect();
        decisions.retain(|&(call, _)| problem.spec.calls[call].leader.is_none());
        decisions.reverse();
        let calls = floors.order.len();
        Self {
            problem,
            bounder: Bounder::new(problem, floors),
            decisions,
            heap: BinaryHeap::new(),
            heap_capacity: BYTES_PER_ISLAND
                / (2 * size_of::<Node>() + calls * size_of::<Partial>()),
            stack: Vec::new(),
            expanding: None,
            leaf: vec![Choice::default(); calls],
            followers: problem.followers(),
        }
    }

    /// Gives this island the whole space; the others get their work from it.
    pub(crate) fn add_root(&mut self) {
        let plan: Box<[Partial]> = vec![Partial::OPEN; self.leaf.len()].into();
        let bound = self.bounder.bound(&plan);
        self.heap.push(Reverse(Node { bound, decisions_left: self.decisions.len() as u32, plan }));
    }

    /// No plan that this island has yet to visit costs less.
    pub(crate) fn bound(&self) -> Cost {
        let top = self.heap.peek().map(|Reverse(node)| node);
        let open =
            top.into_iter().chain(&self.stack).chain(self.expanding.as_ref().map(|at| &at.node));
        open.map(|node| node.bound).min().unwrap_or(Cost::WORST)
    }

    /// Bounds or scores one child. Returns false when there is nothing left to do.
    pub(crate) fn step(&mut self, simulator: &mut Simulator, ranking: &mut Ranking) -> bool {
        let Some(mut expansion) =
            self.expanding.take().or_else(|| self.next_node(ranking.threshold()))
        else {
            return false;
        };
        let node = &mut expansion.node;
        let decisions_left = node.decisions_left - 1;
        if !self.decide(&mut node.plan, decisions_left, expansion.next_child) {
            self.stack[expansion.stack_height..].sort_unstable_by(|a, b| b.cmp(a));
            return true;
        }
        if decisions_left == 0 {
            self.leaf
                .iter_mut()
                .zip(&node.plan)
                .for_each(|(choice, partial)| *choice = partial.choice);
            let capacity = self.problem.spec.cluster.gpu_memory_bytes;
            ranking.offer(Cost::new(simulator.run(&self.leaf), capacity), &self.leaf);
        } else {
            let bound = self.bounder.bound(&node.plan).max(node.bound);
            if bound < ranking.threshold() {
                let child = Node { bound, decisions_left, plan: node.plan.clone() };
                if self.stack.is_empty() && self.heap.len() < self.heap_capacity {
                    self.heap.push(Reverse(child));
                } else {
                    self.stack.push(child);
                }
            }
        }
        expansion.next_child += 1;
        self.expanding = Some(expansion);
        true
    }

    fn next_node(&mut self, threshold: Cost) -> Option<Expansion> {
        loop {
            let node = self.stack.pop().or_else(|| self.heap.pop().map(|Reverse(node)| node))?;
            if node.bound < threshold {
                return Some(Expansion { node, next_child: 0, stack_height: self.stack.len() });
            }
            if self.stack.is_empty() && self.heap.peek().is_some_and(|top| top.0.bound >= threshold)
            {
                self.heap.clear();
            }
        }
    }

    /// Turns `plan` into a node's child of this number, if it has that many.
    fn decide(&self, plan: &mut [Partial], decision: u32, child: usize) -> bool {
        let (call, decision) = self.decisions[decision as usize];
        let candidates = &self.problem.candidates;
        let (groups, partial) = (&candidates.calls[call].groups, &mut plan[call]);
        let (slot, option) = match decision {
            Decision::Group => (&mut partial.group, (child < groups.len()).then_some(child as u32)),
            Decision::Mesh => {
                let meshes = &candidates.classes[groups[partial.group as usize].class];
                (&mut partial.choice.mesh, meshes.get(child).copied())
            }
            Decision::Layout => (
                &mut partial.choice.layout,
                groups[partial.group as usize].layouts.get(child).copied(),
            ),
        };
        *slot = option.unwrap_or(OPEN);
        let Partial { group, choice } = plan[call];
        for &(follower, _) in self.followers.iter().filter(|&&(_, leader)| leader == call) {
            let class = groups.get(group as usize).map(|group| group.class);
            let group = class.and_then(|class| candidates.calls[follower].group_in(class));
            plan[follower] = Partial { group: group.unwrap_or(OPEN), choice };
        }
        option.is_some()
    }

    /// Deals the islands' most promising nodes out evenly.
    pub(crate) fn share(trees: &mut [&mut Self]) {
        let mut pool = Vec::new();
        for tree in trees.iter_mut() {
            pool.extend(
                std::iter::from_fn(|| tree.heap.pop()).take(NODES_SHARED).map(|Reverse(node)| node),
            );
        }
        pool.sort_unstable();
        // The emptiest islands are served first.
        trees.sort_by_key(|tree| {
            tree.heap.len() + tree.stack.len() + usize::from(tree.expanding.is_some())
        });
        for (index, node) in pool.into_iter().enumerate() {
            let count = trees.len();
            trees[index % count].heap.push(Reverse(node));
        }
    }
}
