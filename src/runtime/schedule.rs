//! What compiling works out once: each operation's arguments and waits, and the units of memory.

use std::collections::HashMap;
use std::ops::Range;

use super::call::{Frame, View};
use super::devices::Lane;
use super::lower::{Action, Lowered};
use crate::base::error::check_limit;
use crate::memory::{Analysis, Graph, Role};
use crate::{Error, Result};

/// A kernel of the rewritten graph.
pub(super) struct Operation {
    /// Counts from the start of `arguments`.
    pub frame: Frame,
    /// Tensors and workspaces, by their index among the plan's placements.
    pub arguments: Vec<usize>,
    /// The arguments that are given without an address.
    pub shape_only: Range<usize>,
    pub lane: Lane,
    /// The streams to wait for first.
    pub waits: Vec<Lane>,
}

impl Operation {
    /// The positions and placements of the arguments that have an address.
    pub fn addressed(&self) -> impl Iterator<Item = (usize, usize)> {
        self.arguments
            .iter()
            .copied()
            .enumerate()
            .filter(|(position, _)| !self.shape_only.contains(position))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Keeping {
    /// Shares the arena, or is allocated and freed within a run.
    Pooled,
    /// Has a block of its own that outlives the run, so that it can be handed over.
    Output,
    /// Has a block of its own, whose contents last from run to run.
    Lifelong,
    /// The host's, or a copy of the host's.
    Bound,
}

/// What is allocated as one: a storage, or a contiguous group of them.
pub(super) struct Unit {
    pub keeping: Keeping,
    pub device: usize,
    pub alignment: u64,
    /// As declared.
    pub bytes: u64,
    pub is_group: bool,
    /// The placement at its start.
    pub root: usize,
    /// The operations from the first that needs its memory to the last; empty if none does.
    pub life: Range<usize>,
    pub is_written: bool,
}

pub(super) struct Schedule {
    pub graph: Graph,
    pub analysis: Analysis,
    pub operations: Vec<Operation>,
    pub units: Vec<Unit>,
    /// The unit of each placement, and where in it that starts.
    pub homes: Vec<(usize, u64)>,
    /// The size and shape of each placement.
    pub declared: Vec<View>,
    /// Of the user's tensors.
    pub formats: Vec<u32>,
    /// The names of the user's kernels.
    pub kernel_names: Vec<String>,
}

impl Schedule {
    pub fn new(source: &Graph, lowered: Lowered, formats: Vec<u32>) -> Result<(Self, Vec<Action>)> {
        let Lowered { graph, origins, actions, declared } = lowered;
        let mut schedule = Self {
            analysis: Analysis::new(&graph)?,
            graph,
            operations: Vec::new(),
            units: Vec::new(),
            homes: Vec::new(),
            declared,
            formats,
            kernel_names: source.kernels().iter().map(|kernel| kernel.name.clone()).collect(),
        };
        schedule.add_operations(&origins)?;
        schedule.add_waits();
        schedule.add_units();
        schedule.add_lives(&actions);
        Ok((schedule, actions))
    }

    /// Names the user's kernel behind an operation in front of its error.
    pub fn blame(&self, operation: usize, error: Error) -> Error {
        error.at(format!(
            "kernel {:?}",
            self.kernel_names[self.operations[operation].frame.kernel as usize]
        ))
    }

    pub fn name(&self, placement: usize) -> String {
        self.graph
            .tensors()
            .get(placement)
            .map_or("a workspace".into(), |tensor| format!("tensor {:?}", tensor.name))
    }

    pub fn device_of(&self, placement: usize) -> usize {
        self.units[self.homes[placement].0].device
    }

    fn add_operations(&mut self, origins: &[usize]) -> Result<()> {
        let mut all_arguments = 0;
        for (index, kernel) in self.graph.kernels().iter().enumerate() {
            let mut arguments =
                [&kernel.inputs[..], &kernel.shape_inputs, &kernel.outputs].concat();
            let (outputs, workspaces) = (arguments.len() - kernel.outputs.len(), arguments.len());
            arguments.extend((self.declared.len()..).take(kernel.workspaces.len()));
            self.declared.extend(kernel.workspaces.iter().map(|&bytes| View::sized(bytes)));
            all_arguments += arguments.len();
            check_limit("arguments of kernels", all_arguments, 1 << 28)?;
            let [outputs, workspaces, end, origin] =
                [outputs, workspaces, arguments.len(), origins[index]].map(|n| n as u32);
            self.operations.push(Operation {
                frame: Frame {
                    inputs: 0,
                    outputs,
                    workspaces,
                    end,
                    kernel: origin,
                    stream: kernel.stream,
                },
                arguments,
                shape_only: kernel.inputs.len()..outputs as usize,
                lane: Lane { device: self.analysis.kernel_devices[index], stream: kernel.stream },
                waits: Vec::new(),
            });
        }
        Ok(())
    }

    /// A wait for each edge between streams that no earlier wait covers.
    fn add_waits(&mut self) {
        let mut covered_below: HashMap<(Lane, Lane), usize> = HashMap::new();
        for index in 0..self.operations.len() {
            let lane = self.operations[index].lane;
            for earlier in self.analysis.predecessors(&self.graph, index) {
                let on = self.operations[earlier].lane;
                if on != lane
                    && covered_below.get(&(lane, on)).is_none_or(|&below| below <= earlier)
                {
                    covered_below.insert((lane, on), index);
                    self.operations[index].waits.push(on);
                }
            }
        }
    }

    fn add_units(&mut self) {
        let analysis = &self.analysis;
        let mut homes = vec![None; analysis.storages.len()];
        for (index, storage) in analysis.storages.iter().enumerate() {
            if homes[index].is_some() {
                continue;
            }
            let members =
                storage.group.map_or(std::slice::from_ref(&index), |group| &analysis.groups[group]);
            let starts = analysis.member_offsets(&self.graph, members);
            let storages = members.iter().map(|&member| &analysis.storages[member]);
            let any = |role| storages.clone().any(|storage| storage.role == role);
            let last = &analysis.storages[members[members.len() - 1]];
            let padded_to = if storage.group.is_some() { self.graph.alignment() } else { 1 };
            self.units.push(Unit {
                keeping: match storage.role {
                    Role::Input | Role::Weight => Keeping::Bound,
                    _ if any(Role::Lifelong) => Keeping::Lifelong,
                    _ if any(Role::Output) => Keeping::Output,
                    _ => Keeping::Pooled,
                },
                device: storage.device,
                alignment: storages.clone().map(|storage| storage.alignment).fold(1, u64::max),
                bytes: starts[members.len() - 1] + last.bytes.next_multiple_of(padded_to),
                is_group: storage.group.is_some(),
                root: analysis.storages[members[0]].root,
                life: 0..0,
                is_written: false,
            });
            for (&member, start) in members.iter().zip(starts) {
                homes[member] = Some((self.units.len() - 1, start));
            }
        }
        let home = |&(storage, start): &(usize, u64)| {
            homes[storage].map(|(unit, member)| (unit, member + start))
        };
        self.homes = analysis.homes.iter().filter_map(home).collect();
    }

    fn add_lives(&mut self, actions: &[Action]) {
        for (index, (operation, action)) in self.operations.iter().zip(actions).enumerate() {
            let outputs = operation.frame.outputs as usize;
            for (position, placement) in
                operation.addressed().filter(|&(at, _)| action.is_launched() || at < outputs)
            {
                let unit = &mut self.units[self.homes[placement].0];
                unit.life = if unit.life.is_empty() { index } else { unit.life.start }..index + 1;
                unit.is_written |= position >= outputs;
            }
        }
    }
}
