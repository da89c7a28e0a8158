//! Looks for the order of kernels with the lowest peak: dynamic programming over the sets of kernels
//! that have run (as in Serenity: Ahn et al., 2020), which becomes a beam search where there are too many.

use rand::Rng;

use super::liveness::Liveness;
use super::{Analysis, Graph};
use crate::Result;
use crate::base::error::{bail, ensure};
use crate::base::monitor::{Stop, generator};

/// The steps that one search may weigh.
const WORK: usize = 2_000_000;
const WIDEST_BEAM: usize = 2000;

pub(super) struct Reordering {
    /// An order with a lower peak than the listed one.
    pub order: Option<Vec<usize>>,
    /// No order has a lower peak.
    pub bound: u64,
}

#[derive(Clone)]
struct State {
    done: Vec<u64>,
    ready: Vec<usize>,
    live: u64,
    peak: u64,
    /// The sum of the keys of the kernels that have run.
    key: u128,
    /// Its last step in the trail.
    last: usize,
}

impl State {
    fn has_run(&self, kernel: usize) -> bool {
        self.done[kernel / 64] >> (kernel % 64) & 1 == 1
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Move {
    peak: u64,
    live: u64,
    kernel: usize,
    from: usize,
    key: u128,
}

impl Graph {
    /// The kernels that must come before each. Those that use memory which is changed in place stay in order.
    fn prerequisites(&self, analysis: &Analysis) -> Vec<Vec<usize>> {
        let of = |index: usize| {
            let shapes = self.kernels[index]
                .shape_inputs
                .iter()
                .filter_map(|&input| analysis.sources[input]);
            analysis.predecessors(self, index).chain(shapes).collect()
        };
        let mut before: Vec<Vec<usize>> = (0..self.kernels.len()).map(of).collect();
        let mut is_changed = vec![false; analysis.storages.len()];
        for (index, tensor) in self.tensors.iter().enumerate() {
            is_changed[analysis.homes[index].0] |=
                tensor.base.is_some() && self.writers[index].is_some();
        }
        for (storage, _) in
            analysis.storages.iter().zip(is_changed).filter(|(_, is_changed)| *is_changed)
        {
            storage.users.windows(2).for_each(|pair| before[pair[1]].push(pair[0]));
        }
        for list in &mut before {
            list.sort_unstable();
            list.dedup();
        }
        before
    }

    pub(super) fn search_orders(
        &self,
        analysis: &Analysis,
        model: &Liveness,
        stop: &Stop,
    ) -> Reordering {
        let (listed, floor, count) = (model.peak(), model.floor(), self.kernels.len());
        let (before, mut after) = (self.prerequisites(analysis), vec![Vec::new(); count]);
        for (kernel, list) in before.iter().enumerate() {
            list.iter().for_each(|&earlier| after[earlier].push(kernel));
        }
        let keys: Vec<u128> = generator(0, 0).random_iter().take(count).collect();
        let ready = (0..count).filter(|&kernel| before[kernel].is_empty()).collect();
        let done = vec![0; count.div_ceil(64)];
        let mut beam =
            vec![State { done, ready, live: model.initial, peak: floor, key: 0, last: 0 }];
        // Every order is at least as high as the listed one, or passes a state that is kept or dropped.
        let (mut trail, mut bound, mut work) = (vec![(0, 0)], listed, WORK);
        for level in 0..count {
            let (mut moves, mut weighed) = (Vec::new(), 0);
            for (from, state) in beam.iter().enumerate() {
                let first = moves.len();
                for &kernel in &state.ready {
                    weighed += 1;
                    let (during, live) =
                        model.step(kernel, state.live, |other| state.has_run(other));
                    let next = Move {
                        peak: during.max(state.peak),
                        live,
                        kernel,
                        from,
                        key: state.key ^ keys[kernel],
                    };
                    // A step that raises neither figure can be moved to the front of any order.
                    if next.peak == state.peak && live <= state.live {
                        moves.truncate(first);
                        moves.push(next);
                        break;
                    }
                    moves.push(next);
                }
            }
            moves.retain(|next| next.peak < listed);
            moves.sort_unstable_by_key(|next| (next.key, *next));
            moves.dedup_by_key(|next| next.key);
            moves.sort_unstable();
            work = work.saturating_sub(weighed);
            let fair =
                work / (count - level) / weighed.div_ceil(beam.len()).max(count / 512).max(1);
            let width =
                if work == 0 || stop.is_due() { 0 } else { (4 * fair).clamp(1, WIDEST_BEAM) };
            bound = moves.get(width).map_or(bound, |dropped| bound.min(dropped.peak));
            moves.truncate(width);
            let take = |&Move { peak, live, kernel, from, key }: &Move| {
                trail.push((beam[from].last, kernel));
                let mut state =
                    State { peak, live, key, last: trail.len() - 1, ..beam[from].clone() };
                state.done[kernel / 64] |= 1 << (kernel % 64);
                state.ready.retain(|&other| other != kernel);
                for &next in &after[kernel] {
                    if before[next].iter().all(|&earlier| state.has_run(earlier)) {
                        state
                            .ready
                            .insert(state.ready.partition_point(|&other| other < next), next);
                    }
                }
                state
            };
            beam = moves.iter().map(take).collect();
            if beam.is_empty() {
                return Reordering { order: None, bound };
            }
        }
        let steps = std::iter::successors(Some(beam[0].last), |&step| Some(trail[step].0));
        let mut order: Vec<usize> = steps.take(count).map(|step| trail[step].1).collect();
        order.reverse();
        Reordering { order: Some(order), bound: bound.min(beam[0].peak) }
    }

    /// The graph with its kernels in this order, which is then fixed. Tensors keep their indices.
    pub(crate) fn reordered(&self, order: &[usize]) -> Result<Self> {
        let mut positions = vec![None; self.kernels.len()];
        ensure!(
            order.len() == positions.len(),
            "it has {} of the {} kernels",
            order.len(),
            positions.len()
        );
        ensure!(self.may_reorder || order.is_sorted(), "the graph does not let its order change");
        let mut graph = Self {
            kernels: Vec::new(),
            kernel_names: Default::default(),
            writers: vec![None; self.tensors.len()],
            may_reorder: false,
            ..self.clone()
        };
        for &index in order {
            let mut kernel = self.kernels[index].clone();
            for earlier in &mut kernel.after {
                let Some(position) = positions[*earlier] else {
                    bail!(
                        "kernel {:?} comes before {:?}, for which it waits",
                        kernel.name,
                        self.kernels[*earlier].name
                    )
                };
                *earlier = position;
            }
            positions[index] = Some(graph.add_kernel(kernel)?);
        }
        Ok(graph)
    }

    /// For each placement of the reordered graph, its index among this one's.
    pub(super) fn placements_in(&self, order: &[usize]) -> Vec<usize> {
        let mut starts = vec![self.tensors.len()];
        self.kernels
            .iter()
            .for_each(|kernel| starts.push(starts[starts.len() - 1] + kernel.workspaces.len()));
        (0..self.tensors.len())
            .chain(order.iter().flat_map(|&kernel| starts[kernel]..starts[kernel + 1]))
            .collect()
    }
}
