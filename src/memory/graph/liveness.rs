//! The fewest bytes that any choice of sharing leaves in use, as a function of the kernels that have run.
//!
//! Views and parts only rename bytes, so the distinct bytes are followed, in runs called atoms. An
//! output that may be written in place costs only what its input does not give up.

use std::ops::Range;

use super::order::Order;
use super::{Analysis, Graph, Role};
use crate::graph::Share;
use crate::memory::pack::{Item, Piece, Shapes, peak};

/// Past this many runs of bytes over all tensors, no bound is worked out.
const MAX_RUNS: usize = 4_000_000;

/// Some of a storage's own bytes.
type Run = (usize, Range<u64>);

struct Atom {
    bytes: u64,
    /// The storage that holds it first.
    root: usize,
    /// Ascending; `None` if it is needed to the end.
    users: Option<Vec<usize>>,
}

#[derive(Default, Clone)]
struct KernelEffect {
    born: u64,
    atoms: Vec<usize>,
    /// Each output that may be written in place: its bytes, and the storages that it may overwrite.
    overwrites: Vec<(u64, Vec<usize>)>,
}

pub(super) struct Liveness {
    atoms: Vec<Atom>,
    contents: Vec<Vec<usize>>,
    steps: Vec<KernelEffect>,
    /// In use before the first kernel, but for inputs that nothing reads.
    pub initial: u64,
}

impl Liveness {
    pub fn new(graph: &Graph, analysis: &Analysis, device: usize) -> Option<Self> {
        let runs = runs(graph, analysis, device)?;
        let mut cuts = vec![Vec::new(); runs.len()];
        runs.iter()
            .flatten()
            .for_each(|(root, bytes)| cuts[*root].extend([bytes.start, bytes.end]));
        let mut model = Self {
            atoms: Vec::new(),
            contents: Vec::new(),
            steps: vec![KernelEffect::default(); graph.kernels.len()],
            initial: 0,
        };
        let mut first_atoms = Vec::new();
        for (root, cuts) in cuts.iter_mut().enumerate() {
            cuts.sort_unstable();
            cuts.dedup();
            first_atoms.push(model.atoms.len());
            let atom =
                |ends: &[u64]| Atom { bytes: ends[1] - ends[0], root, users: Some(Vec::new()) };
            model.atoms.extend(cuts.windows(2).map(atom));
        }
        let mut left = MAX_RUNS;
        for (index, (storage, runs)) in analysis.storages.iter().zip(&runs).enumerate() {
            let mut atoms = Vec::new();
            for (root, bytes) in runs {
                let at = |end| first_atoms[*root] + cuts[*root].partition_point(|&cut| cut < end);
                left = left
                    .checked_sub((at(bytes.end) - at(bytes.start)) * (1 + storage.users.len()))?;
                atoms.extend(at(bytes.start)..at(bytes.end));
            }
            atoms.sort_unstable();
            atoms.dedup();
            for &atom in &atoms {
                let users = &mut model.atoms[atom].users;
                users.take_if(|_| storage.role != Role::Intermediate);
                users.iter_mut().for_each(|users| users.extend(&storage.users));
            }
            model.contents.push(atoms);
            let own = runs.iter().filter(|run| run.0 == index).map(|run| run.1.end - run.1.start);
            match storage.users.first() {
                None if storage.role == Role::Intermediate => {}
                Some(&writer) if storage.role != Role::Lifelong && !storage.is_preloaded => {
                    model.steps[writer].born += own.sum::<u64>();
                }
                _ => model.initial += own.sum::<u64>(),
            }
        }
        for (index, atom) in model.atoms.iter_mut().enumerate() {
            let Some(users) = &mut atom.users else { continue };
            users.sort_unstable();
            users.dedup();
            users.iter().for_each(|&user| model.steps[user].atoms.push(index));
        }
        for (kernel, step) in model.steps.iter_mut().enumerate() {
            let ways = analysis.ways(graph, kernel).filter(|way| way.kind == Share::InPlace);
            let mut ways: Vec<_> = ways.collect();
            ways.sort_by_key(|way| way.output);
            for ways in ways.chunk_by(|a, b| a.output == b.output) {
                let bytes = graph.tensors[ways[0].output].bytes.next_multiple_of(graph.alignment);
                step.overwrites
                    .push((bytes, ways.iter().map(|way| analysis.homes[way.input].0).collect()));
            }
        }
        Some(model)
    }

    /// The bytes in use while `kernel` runs and after it, given those in use before it.
    pub fn step(&self, kernel: usize, live: u64, has_run: impl Fn(usize) -> bool) -> (u64, u64) {
        let dying = |atoms: &[usize]| -> u64 {
            let dies = |atom: &&Atom| {
                let is_last = |users: &Vec<usize>| {
                    users.iter().rev().all(|&user| user == kernel || has_run(user))
                };
                atom.users.as_ref().is_some_and(is_last)
            };
            atoms.iter().map(|&atom| &self.atoms[atom]).filter(dies).map(|atom| atom.bytes).sum()
        };
        let step = &self.steps[kernel];
        let saved = |(bytes, inputs): &(u64, Vec<usize>)| {
            inputs.iter().map(|&input| dying(&self.contents[input])).max().unwrap_or(0).min(*bytes)
        };
        let with_outputs = live + step.born;
        (
            with_outputs - step.overwrites.iter().map(saved).sum::<u64>(),
            with_outputs - dying(&step.atoms),
        )
    }

    /// The peak in the kernels' listed order.
    pub fn peak(&self) -> u64 {
        let (mut live, mut peak) = (self.initial, self.initial);
        for kernel in 0..self.steps.len() {
            let during;
            (during, live) = self.step(kernel, live, |other| other < kernel);
            peak = peak.max(during);
        }
        peak
    }

    /// The peak when streams drift apart: the heaviest set of atoms that can be in use at once.
    ///
    /// Atoms that meet pair by pair must lie apart only if none can move, so each counts only in its
    /// first storage, and not in views or parts that may be copies.
    pub fn peak_on_streams(&self, analysis: &Analysis, order: &Order) -> u64 {
        let mut shapes = Shapes::with_streams(order.streams.len());
        for (index, atom) in self.atoms.iter().enumerate() {
            let (bytes, end) = (0..atom.bytes as i64, self.steps.len() as i64);
            let storage = &analysis.storages[atom.root];
            let is_written = storage.role != Role::Lifelong && !storage.is_preloaded;
            let born = storage.users.first().copied().filter(|_| is_written).unwrap_or(0);
            let users = (storage.role == Role::Intermediate).then_some(&storage.users[..]);
            let (time, free_from) = match users {
                Some([]) => continue,
                Some(users @ [.., last]) => {
                    // A kernel that may overwrite the atom can have its bytes as it starts.
                    let may_overwrite = |kernel: usize| {
                        let mut inputs =
                            self.steps[kernel].overwrites.iter().flat_map(|way| &way.1);
                        inputs.any(|&input| self.contents[input].binary_search(&index).is_ok())
                    };
                    let last_users = order.last_users(users);
                    let too_early = |&kernel: &usize| {
                        let is_done = |&user: &usize| {
                            order.ends_before(user, kernel)
                                || (user == kernel && may_overwrite(kernel))
                        };
                        !last_users.iter().all(is_done)
                    };
                    (
                        born as i64..*last as i64 + i64::from(!may_overwrite(*last)),
                        order.free_from(too_early),
                    )
                }
                None => (born as i64..end, vec![end; order.streams.len()]),
            };
            if !time.is_empty() {
                let horizon = free_from.iter().copied().fold(time.end, i64::max);
                let piece =
                    Piece { horizon, stream: order.stream_of[born], ..Piece::new(time, bytes) };
                shapes.add_item(Item { size: piece.to, alignment: 1, fixed: None, hint: None });
                shapes.add_piece(piece, &free_from);
            }
        }
        peak(&shapes).into_iter().map(|piece| shapes.pieces[piece].to as u64).sum()
    }

    /// What some kernel needs by itself, whatever the order.
    pub fn floor(&self) -> u64 {
        let alone = |step: &KernelEffect| {
            let used: u64 = step.atoms.iter().map(|&atom| self.atoms[atom].bytes).sum();
            used.saturating_sub(step.overwrites.iter().map(|overwrite| overwrite.0).sum())
        };
        self.steps.iter().map(alone).fold(self.initial, u64::max)
    }
}

/// For each storage in the device's arena, whose bytes it holds, from its start to its padded end.
fn runs(graph: &Graph, analysis: &Analysis, device: usize) -> Option<Vec<Vec<Run>>> {
    let padded =
        |storage: usize| analysis.storages[storage].bytes.next_multiple_of(graph.alignment);
    let own = |(index, storage): (usize, &super::Storage)| {
        let counts = !storage.role.is_hosts() && storage.device == device && storage.bytes > 0;
        if counts { vec![(index, 0..padded(index))] } else { Vec::new() }
    };
    let mut runs: Vec<Vec<Run>> = analysis.storages.iter().enumerate().map(own).collect();
    let mut left = MAX_RUNS;
    for kernel in 0..graph.kernels.len() {
        for way in analysis.ways(graph, kernel).filter(|way| way.kind != Share::InPlace) {
            let [output, input] = [way.output, way.input].map(|tensor| analysis.homes[tensor].0);
            runs[output] = match way.kind {
                Share::View => window(&runs[input], way.offset..way.offset + padded(output)),
                _ => [
                    window(&runs[output], 0..way.offset),
                    runs[input].clone(),
                    window(&runs[output], way.offset + padded(input)..padded(output)),
                ]
                .concat(),
            };
            left = left.checked_sub(runs[output].len())?;
        }
    }
    Some(runs)
}

/// A part of runs that lie end to end.
fn window(runs: &[Run], wanted: Range<u64>) -> Vec<Run> {
    let mut end = 0;
    let part = |(root, bytes): &Run| {
        let start = end;
        end += bytes.end - bytes.start;
        let (from, to) = (wanted.start.max(start), wanted.end.min(end));
        (from < to).then(|| (*root, bytes.start + (from - start)..bytes.start + (to - start)))
    };
    runs.iter().filter_map(part).collect()
}
