//! Chooses among the ways in which kernels let an output share an input's memory.
//!
//! Storages that share are joined into a block, which the packer places as one. Sharing never adds
//! to the bytes in use, so each way is taken wherever it is safe, kernel by kernel.

use super::order::Order;
use super::{Analysis, Graph, Role};
use crate::graph::{Share, Sharing};

/// Storages, each with its start inside the block.
pub(super) type Block = Vec<(usize, u64)>;

pub(super) struct Blocks<'a> {
    graph: &'a Graph,
    analysis: &'a Analysis,
    /// Those that have joined another are empty.
    pub members: Vec<Block>,
    /// Each storage's block and its start there.
    homes: Vec<(usize, u64)>,
    /// The ways that were taken, with their kernels.
    pub taken: Vec<(usize, Sharing)>,
}

impl<'a> Blocks<'a> {
    /// The contiguous groups, and what sharing of these `kinds` joins.
    pub fn new(graph: &'a Graph, analysis: &'a Analysis, order: &Order, kinds: &[Share]) -> Self {
        let alone = |(index, storage): (usize, &super::Storage)| match storage.group {
            _ if storage.role.is_hosts() => Vec::new(),
            None => vec![(index, 0)],
            Some(group) if analysis.groups[group][0] == index => {
                let members = &analysis.groups[group];
                members.iter().copied().zip(analysis.member_offsets(graph, members)).collect()
            }
            Some(_) => Vec::new(),
        };
        let mut blocks = Self {
            graph,
            analysis,
            members: analysis.storages.iter().enumerate().map(alone).collect(),
            homes: (0..analysis.storages.len()).map(|storage| (storage, 0)).collect(),
            taken: Vec::new(),
        };
        for kernel in (0..graph.kernels.len()).filter(|_| !kinds.is_empty()) {
            let mut ways: Vec<Sharing> =
                analysis.ways(graph, kernel).filter(|way| kinds.contains(&way.kind)).collect();
            // Views first, since an in-place write must see them. Then the input that fills its
            // block, since only such a result can go on to be a part.
            ways.sort_by_key(|way| {
                (way.kind == Share::InPlace, !blocks.fills(blocks.of(way.input)))
            });
            for way in ways {
                if blocks.join(kernel, &way, order) {
                    blocks.taken.push((kernel, way));
                }
            }
        }
        blocks
    }

    fn of(&self, tensor: usize) -> usize {
        self.analysis.homes[tensor].0
    }

    fn bytes(&self, storage: usize) -> u64 {
        self.analysis.storages[storage].bytes.next_multiple_of(self.graph.alignment)
    }

    fn fills(&self, storage: usize) -> bool {
        let (block, start) = self.homes[storage];
        let is_within =
            |&(member, at): &(usize, u64)| at + self.bytes(member) <= self.bytes(storage);
        start == 0 && self.members[block].iter().all(is_within)
    }

    fn join(&mut self, kernel: usize, way: &Sharing, order: &Order) -> bool {
        let (output, input) = (self.of(way.output), self.of(way.input));
        let (guest, host) = if way.kind == Share::Part { (input, output) } else { (output, input) };
        let (from, (to, start)) = (self.homes[guest].0, self.homes[host]);
        let start = start + way.offset;
        let is_aligned = |&(member, at): &(usize, u64)| {
            (start + at).is_multiple_of(self.analysis.storages[member].alignment)
        };
        let is_allowed = match way.kind {
            Share::Part => self.fills(guest),
            Share::View => true,
            Share::InPlace => from == guest && self.may_overwrite(kernel, way, order),
        };
        if from == to || !is_allowed || !self.members[from].iter().all(is_aligned) {
            return false;
        }
        for (member, at) in std::mem::take(&mut self.members[from]) {
            self.homes[member] = (to, start + at);
            self.members[to].push((member, start + at));
        }
        true
    }

    /// Whether all that lies where the output would is dead once the kernel has read it.
    fn may_overwrite(&self, kernel: usize, way: &Sharing, order: &Order) -> bool {
        let (block, start) = self.homes[self.of(way.input)];
        let end = start + self.bytes(self.of(way.output));
        let overlaps = |&&(member, at): &&(usize, u64)| at < end && start < at + self.bytes(member);
        self.members[block].iter().rev().filter(overlaps).all(|&(member, at)| {
            let storage = &self.analysis.storages[member];
            let is_offered = || {
                let mut ways = self.analysis.ways(self.graph, kernel);
                at == start
                    && ways.any(|other| other.output == way.output && other.input == storage.root)
            };
            let is_done = |&user: &usize| match user == kernel {
                true => is_offered(),
                false => order.ends_before(user, kernel),
            };
            storage.role == Role::Intermediate && storage.users.iter().all(is_done)
        })
    }
}
