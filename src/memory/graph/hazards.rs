//! Finds values that are used after an in-place write has destroyed them.
//!
//! It replays the kernels over the bytes of each storage, and shares no code with the search.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::order::Order;
use super::{Analysis, Graph, Role};

/// What the host's code for a kernel really does with its arguments.
#[derive(Clone, Copy)]
pub(crate) struct Effects {
    pub reads: bool,
    pub writes: bool,
}

impl Effects {
    pub const ALL: Self = Self { reads: true, writes: true };
}

/// Bytes of a storage that have had the same history.
#[derive(Clone)]
struct ByteRun {
    end: u64,
    /// The last kernel to write them, and the tensor as which it did.
    written: Option<(usize, usize)>,
    /// The last kernel of each stream to use them since, with its tensor.
    users: Vec<(usize, usize)>,
}

/// A memory, and bytes in it.
type Home = (usize, Range<u64>);

pub(super) struct Replay<'a> {
    graph: &'a Graph,
    /// Of each tensor and workspace that is followed.
    homes: Vec<Option<Home>>,
    /// `None` where kernels take effect in their listed order.
    order: Option<&'a Order>,
    /// The kernel that gave each tensor its value.
    born: Vec<Option<usize>>,
    spans: HashMap<usize, BTreeMap<u64, ByteRun>>,
}

impl Graph {
    /// The first hazard when kernels wait only for what the graph says.
    pub(super) fn hazard(&self, analysis: &Analysis, order: &Order) -> Option<String> {
        Replay::run(self, analysis, Some(order), false, |_| Effects::ALL).err()
    }

    /// The first hazard when kernels take effect one by one. With `sizes_vary`, a tensor that is
    /// declared as empty may yet hold something.
    pub(crate) fn hazard_in_sequence(
        &self,
        analysis: &Analysis,
        sizes_vary: bool,
        effects: impl Fn(usize) -> Effects,
    ) -> Option<String> {
        Replay::run(self, analysis, None, sizes_vary, effects).err()
    }
}

impl<'a> Replay<'a> {
    pub fn over(
        graph: &'a Graph,
        homes: Vec<Option<Home>>,
        order: Option<&'a Order>,
        effects: &dyn Fn(usize) -> Effects,
    ) -> Self {
        let mut born: Vec<Option<usize>> = Vec::new();
        for (tensor, writer) in graph.tensors.iter().zip(&graph.writers) {
            let writer = writer.filter(|&kernel| effects(kernel).writes);
            born.push(writer.or(tensor.base.and_then(|base| born[base])));
        }
        Self {
            graph,
            homes,
            order: order.filter(|order| order.streams.len() > 1),
            born,
            spans: HashMap::new(),
        }
    }

    /// Follows each storage that is written in place, as a memory of its own.
    fn run(
        graph: &'a Graph,
        analysis: &Analysis,
        order: Option<&'a Order>,
        sizes_vary: bool,
        effects: impl Fn(usize) -> Effects,
    ) -> Result<(), String> {
        let mut is_changed = vec![false; analysis.storages.len()];
        for (index, tensor) in graph.tensors.iter().enumerate() {
            is_changed[analysis.homes[index].0] |=
                tensor.base.is_some() && graph.writers[index].is_some();
        }
        let homes = graph.tensors.iter().zip(&analysis.homes).map(|(tensor, &(storage, start))| {
            is_changed[storage]
                .then(|| (storage, start..start + tensor.bytes.max(sizes_vary.into())))
        });
        let mut replay = Self::over(graph, homes.collect(), order, &effects);
        for (index, kernel) in graph.kernels.iter().enumerate() {
            let Effects { reads, writes } = effects(index);
            for &input in kernel.inputs.iter().filter(|_| reads) {
                replay.read(input, Some(index))?;
            }
            for &output in kernel.outputs.iter().filter(|_| writes) {
                replay.write(output, replay.homes[output].clone().unwrap_or_default().1, index)?;
            }
        }
        replay.read_outputs()
    }

    pub fn read_outputs(&mut self) -> Result<(), String> {
        let tensors = self.graph.tensors.iter().enumerate();
        let mut outputs = tensors.filter(|(_, tensor)| tensor.role == Role::Output);
        outputs.try_for_each(|(output, _)| self.read(output, None))
    }

    /// A memory's spans, cut at both ends of `bytes`.
    fn cut(&mut self, memory: usize, bytes: &Range<u64>) -> &mut BTreeMap<u64, ByteRun> {
        let untouched =
            || [(0, ByteRun { end: u64::MAX, written: None, users: Vec::new() })].into();
        let spans = self.spans.entry(memory).or_insert_with(untouched);
        for at in [bytes.start, bytes.end] {
            if let Some((_, span)) = spans.range_mut(..at).next_back().filter(|(_, s)| s.end > at) {
                let upper = span.clone();
                span.end = at;
                spans.insert(at, upper);
            }
        }
        spans
    }

    /// `reader` is `None` for the host, which reads the outputs at the end.
    pub fn read(&mut self, tensor: usize, reader: Option<usize>) -> Result<(), String> {
        let Some((memory, bytes)) = self.homes[tensor].clone() else { return Ok(()) };
        let (graph, order, born) = (self.graph, self.order, self.born[tensor]);
        for span in self.cut(memory, &bytes).range_mut(bytes).map(|(_, span)| span) {
            if let Some((writer, new)) = span.written.filter(|written| Some(written.0) > born) {
                let (old, new, writer) =
                    (name(graph, tensor), name(graph, new), &graph.kernels[writer].name);
                let used = match reader {
                    Some(reader) => format!("kernel {:?} reads {old}", graph.kernels[reader].name),
                    None => format!("the output {old} is needed"),
                };
                return Err(format!(
                    "{used} after kernel {writer:?} has overwritten it with {new}; give {new} \
                     memory of its own or, if it only renames those bytes, no writer"
                ));
            }
            if let (Some(order), Some(reader)) = (order, reader) {
                span.users.retain(|user| order.stream_of[user.0] != order.stream_of[reader]);
                span.users.push((reader, tensor));
            }
        }
        Ok(())
    }

    /// `bytes` are some or all of the tensor's.
    pub fn write(&mut self, tensor: usize, bytes: Range<u64>, writer: usize) -> Result<(), String> {
        let Some((memory, _)) = self.homes[tensor].clone().filter(|_| !bytes.is_empty()) else {
            return Ok(());
        };
        let (graph, order) = (self.graph, self.order);
        let spans = self.cut(memory, &bytes);
        while let Some((&start, span)) = spans.range(bytes.clone()).next() {
            let races = |&&(user, _): &&(usize, usize)| {
                user != writer && order.is_some_and(|order| !order.ends_before(user, writer))
            };
            if let Some(&(user, old)) = span.users.iter().chain(&span.written).find(races) {
                return Err(format!(
                    "kernel {:?} overwrites {} while kernel {:?}, on another stream, may still \
                     use it; name that kernel in its after",
                    graph.kernels[writer].name,
                    name(graph, old),
                    graph.kernels[user].name
                ));
            }
            spans.remove(&start);
        }
        let span = ByteRun { end: bytes.end, written: Some((writer, tensor)), users: Vec::new() };
        spans.insert(bytes.start, span);
        Ok(())
    }
}

fn name(graph: &Graph, placement: usize) -> String {
    graph.tensors.get(placement).map_or("a workspace".into(), |tensor| format!("{:?}", tensor.name))
}
