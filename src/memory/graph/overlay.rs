//! Checks a plan in which outputs may lie on inputs, by running the kernels over the arena's bytes.
//!
//! It knows only the offsets and what each kernel allows, and shares no code with the search.

use std::ops::Range;

use super::hazards::{Effects, Replay};
use super::order::Order;
use super::{Analysis, Graph, Role};
use crate::graph::Share;

pub(super) struct Overlay<'a> {
    pub graph: &'a Graph,
    pub analysis: &'a Analysis,
    pub offsets: &'a [u64],
    /// The name and size of each tensor and workspace.
    pub placed: Vec<(String, u64)>,
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

impl Overlay<'_> {
    pub fn check(&self, order: &Order, effects: &dyn Fn(usize) -> Effects) -> Result<(), String> {
        self.residents()?;
        let graph = self.graph;
        let homes = (0..self.placed.len()).map(|at| Some((self.device(at)?, self.bytes(at))));
        let mut replay = Replay::over(graph, homes.collect(), Some(order), effects);
        let mut next_workspace = graph.tensors.len();
        for (index, kernel) in graph.kernels.iter().enumerate() {
            let workspaces = next_workspace..next_workspace + kernel.workspaces.len();
            next_workspace = workspaces.end;
            kernel.inputs.iter().try_for_each(|&input| replay.read(input, Some(index)))?;
            let results: Vec<usize> = kernel.outputs.iter().copied().chain(workspaces).collect();
            for &result in results.iter().filter(|_| effects(index).writes) {
                for bytes in self.written(index, result) {
                    let clashes = |&&other: &&usize| self.clashes(index, result, &bytes, other);
                    if let Some(&other) = kernel.inputs.iter().chain(&results).find(clashes) {
                        let (new, old) = (&self.placed[result].0, &self.placed[other].0);
                        return Err(format!(
                            "kernel {:?} writes {new:?} over {old:?}, which it does not allow",
                            kernel.name
                        ));
                    }
                    replay.write(result, bytes, index)?;
                }
            }
        }
        replay.read_outputs()
    }

    /// `None` for the host's memory.
    fn device(&self, placement: usize) -> Option<usize> {
        let storage = self.analysis.storage_of(placement);
        (!storage.role.is_hosts()).then_some(storage.device)
    }

    fn bytes(&self, placement: usize) -> Range<u64> {
        self.offsets[placement]..self.offsets[placement].saturating_add(self.placed[placement].1)
    }

    fn meet(&self, a: usize, bytes: &Range<u64>, b: usize) -> bool {
        self.analysis.homes[a].0 != self.analysis.homes[b].0
            && self.device(a).is_some()
            && self.device(a) == self.device(b)
            && overlap(bytes, &self.bytes(b))
    }

    /// Inputs are all there at the start, and lifelong tensors at all times.
    fn residents(&self) -> Result<(), String> {
        let storages = &self.analysis.storages;
        for own in storages.iter().filter(|own| own.is_preloaded || own.role == Role::Lifelong) {
            let others =
                storages.iter().filter(|other| other.is_preloaded || own.role == Role::Lifelong);
            if let Some(other) = others
                .map(|other| other.root)
                .find(|&other| self.meet(own.root, &self.bytes(own.root), other))
            {
                let (own, other) = (&self.placed[own.root].0, &self.placed[other].0);
                return Err(format!("{own:?} and {other:?} share bytes, and are in use at once"));
            }
        }
        Ok(())
    }

    /// The bytes of a result, but for those that hold the right contents already.
    fn written(&self, kernel: usize, result: usize) -> Vec<Range<u64>> {
        let all = self.bytes(result);
        let mut kept = Vec::new();
        for way in self.analysis.ways(self.graph, kernel).filter(|way| way.output == result) {
            let input = self.bytes(way.input);
            match way.kind {
                Share::View if all.start == input.start + way.offset => kept.push(all.clone()),
                Share::Part if input.start == all.start + way.offset => kept.push(input),
                _ => {}
            }
        }
        kept.sort_by_key(|bytes| bytes.start);
        let starts = [all.start].into_iter().chain(kept.iter().map(|bytes| bytes.end));
        let ends = kept.iter().map(|bytes| bytes.start).chain([all.end]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|bytes| !bytes.is_empty()).collect()
    }

    fn clashes(&self, kernel: usize, result: usize, written: &Range<u64>, other: usize) -> bool {
        let mut ways = self.analysis.ways(self.graph, kernel);
        self.meet(result, written, other)
            && !(self.offsets[result] == self.offsets[other]
                && ways.any(|way| {
                    (way.kind, way.output, way.input) == (Share::InPlace, result, other)
                }))
    }
}
