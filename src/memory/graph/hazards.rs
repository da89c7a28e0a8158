//! Finds values that are used after an in-place write has destroyed them.
//!
//! It replays the kernels over the bytes of each storage, and shares no code with the search.

use std::collections::BTreeMap;
use std::ops::Range;

use super::order::Order;
use super::{Analysis, Graph, Role};

/// What the host's code for a kernel really does with its arguments.
#[derive(Clone, Copy)]
pub(crate) struct Effects {
    pub reads: bool,
    pub writes: bool,
}

/// Bytes of a storage that have had the same history.
#[derive(Clone)]
struct Span {
    end: u64,
    /// The last kernel to write them, and the tensor as which it did.
    written: Option<(usize, usize)>,
    /// The last kernel of each stream to use them since, with its tensor.
    users: Vec<(usize, usize)>,
}

struct Replay<'a> {
    graph: &'a Graph,
    analysis: &'a Analysis,
    /// `None` where kernels take effect in their listed order.
    order: Option<&'a Order>,
    /// The kernel that gave each tensor its value.
    born: Vec<Option<usize>>,
    /// Empty for a storage that is never written in place.
    spans: Vec<BTreeMap<u64, Span>>,
    /// Sizes are not known yet, so that a tensor declared as empty may hold something.
    sizes_vary: bool,
}

impl Graph {
    /// The first hazard when kernels wait only for what the graph says.
    pub(super) fn hazard(&self, analysis: &Analysis, order: &Order) -> Option<String> {
        let order = Some(order).filter(|order| order.streams.len() > 1);
        Replay::run(self, analysis, order, false, |_| Effects { reads: true, writes: true }).err()
    }

    /// The first hazard when kernels take effect one by one.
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
    fn run(
        graph: &'a Graph,
        analysis: &'a Analysis,
        order: Option<&'a Order>,
        sizes_vary: bool,
        effects: impl Fn(usize) -> Effects,
    ) -> Result<(), String> {
        let spans = vec![BTreeMap::new(); analysis.storages.len()];
        let mut replay = Self { graph, analysis, order, born: Vec::new(), spans, sizes_vary };
        for (index, tensor) in graph.tensors.iter().enumerate() {
            let writer = graph.writers[index].filter(|&kernel| effects(kernel).writes);
            replay.born.push(writer.or(tensor.base.and_then(|base| replay.born[base])));
            if writer.is_some() && tensor.base.is_some() {
                let all = Span { end: u64::MAX, written: None, users: Vec::new() };
                replay.spans[analysis.homes[index].0].insert(0, all);
            }
        }
        for (index, kernel) in graph.kernels.iter().enumerate() {
            let Effects { reads, writes } = effects(index);
            for &input in kernel.inputs.iter().filter(|_| reads) {
                replay.read(input, Some(index))?;
            }
            for &output in kernel.outputs.iter().filter(|_| writes) {
                replay.write(output, index)?;
            }
        }
        let outputs = (0..graph.tensors.len()).filter(|&at| graph.tensors[at].role == Role::Output);
        outputs.into_iter().try_for_each(|output| replay.read(output, None))
    }

    /// A tensor's storage and bytes, with the spans cut at both ends of them.
    fn cut(&mut self, tensor: usize) -> (usize, Range<u64>) {
        let (storage, start) = self.analysis.homes[tensor];
        let bytes = self.graph.tensors[tensor].bytes.max(self.sizes_vary.into());
        let spans = &mut self.spans[storage];
        for at in [start, start + bytes] {
            if let Some((_, span)) = spans.range_mut(..at).next_back().filter(|(_, s)| s.end > at) {
                let upper = span.clone();
                span.end = at;
                spans.insert(at, upper);
            }
        }
        (storage, start..start + bytes)
    }

    /// `reader` is `None` for the host, which reads the outputs at the end.
    fn read(&mut self, tensor: usize, reader: Option<usize>) -> Result<(), String> {
        let (storage, bytes) = self.cut(tensor);
        let (tensors, kernels) = (&self.graph.tensors, &self.graph.kernels);
        for span in self.spans[storage].range_mut(bytes).map(|(_, span)| span) {
            if let Some((writer, new)) = span.written.filter(|w| Some(w.0) > self.born[tensor]) {
                let (old, new, writer) =
                    (&tensors[tensor].name, &tensors[new].name, &kernels[writer].name);
                let used = match reader {
                    Some(reader) => format!("kernel {:?} reads {old:?}", kernels[reader].name),
                    None => format!("the output {old:?} is needed"),
                };
                return Err(format!(
                    "{used} after kernel {writer:?} has overwritten it with {new:?}; give {new:?} \
                     memory of its own or, if it only renames those bytes, no writer"
                ));
            }
            if let (Some(order), Some(reader)) = (self.order, reader) {
                span.users.retain(|user| order.stream_of[user.0] != order.stream_of[reader]);
                span.users.push((reader, tensor));
            }
        }
        Ok(())
    }

    fn write(&mut self, tensor: usize, writer: usize) -> Result<(), String> {
        let (storage, bytes) = self.cut(tensor);
        let (tensors, kernels) = (&self.graph.tensors, &self.graph.kernels);
        let spans = &mut self.spans[storage];
        if spans.is_empty() || bytes.is_empty() {
            return Ok(());
        }
        while let Some((&start, span)) = spans.range(bytes.clone()).next() {
            let races = |&&(user, _): &&(usize, usize)| {
                user != writer && self.order.is_some_and(|order| !order.ends_before(user, writer))
            };
            if let Some(&(user, old)) = span.users.iter().chain(&span.written).find(races) {
                return Err(format!(
                    "kernel {:?} overwrites {:?} while kernel {:?}, on another stream, may still \
                     use it; name that kernel in its after",
                    kernels[writer].name, tensors[old].name, kernels[user].name
                ));
            }
            spans.remove(&start);
        }
        let span = Span { end: bytes.end, written: Some((writer, tensor)), users: Vec::new() };
        spans.insert(bytes.start, span);
        Ok(())
    }
}
