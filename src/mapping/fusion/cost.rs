//! The accesses, energy and cycles of a loop tree, in closed form.

use std::ops::Range;

use super::cascade::{Cascade, MAX_OPERANDS, Role};
use super::machine::{Accesses, Machine, PORTS};
use super::nest::{Nest, TreeNode};
use super::solve::{RESOURCES, first_port, shared_tile};
use crate::mapping::spec::Axis;
use crate::mapping::spec::names::has;

/// A mapping's figures, over all repeats and all instances.
#[derive(Clone, Debug, Default)]
pub struct Figures {
    /// With leakage.
    pub energy_pj: f64,
    /// A transfer may take part of a cycle.
    pub cycles: f64,
    /// For each level, in words.
    pub accesses: Vec<Accesses>,
    pub level_energies: Vec<f64>,
    /// The most words in one instance of each level at once.
    pub peaks: Vec<u64>,
    /// The words of each tensor that cross the chip's edge.
    pub off_chip: Vec<f64>,
    pub einsum_energies: Vec<f64>,
    /// The cycles of each outermost block, and the resource that sets them.
    pub blocks: Vec<(f64, usize)>,
}

/// The level from which an operand is served, and how the loops since have changed that.
#[derive(Clone, Copy)]
struct Server {
    level: usize,
    /// The children that share one access.
    multicast: f64,
    /// The instances of that level in use.
    instances: f64,
    /// How many of those add to each output.
    copies: f64,
}

/// One einsum, part of the way down the tree.
#[derive(Clone)]
struct Descent {
    extents: Vec<u64>,
    /// The extents above the last loop.
    before: Vec<u64>,
    instances: f64,
    copies: f64,
    servers: [Server; MAX_OPERANDS],
    /// The cycles at each port of each level.
    ports: Vec<[f64; PORTS]>,
}

struct Counter<'a> {
    cascade: &'a Cascade,
    machine: &'a Machine,
    descents: Vec<Descent>,
    figures: Figures,
}

impl Figures {
    pub fn of(cascade: &Cascade, machine: &Machine, root: &Nest) -> Self {
        let levels = machine.levels.len();
        let top = Server { level: machine.off_chip(), multicast: 1.0, instances: 1.0, copies: 1.0 };
        let start = |einsum: &super::cascade::Einsum| Descent {
            extents: einsum.sizes.clone(),
            before: Vec::new(),
            instances: 1.0,
            copies: 1.0,
            servers: [top; MAX_OPERANDS],
            ports: vec![[0.0; PORTS]; levels],
        };
        let figures = Self {
            accesses: vec![Accesses::default(); levels],
            level_energies: vec![0.0; levels],
            off_chip: vec![0.0; cascade.tensors.len()],
            einsum_energies: vec![0.0; cascade.einsums.len()],
            ..Self::default()
        };
        let mut counter = Counter {
            cascade,
            machine,
            descents: cascade.einsums.iter().map(start).collect(),
            figures,
        };
        let peaks = counter.count(root);
        let blocks: Vec<_> =
            root.children.iter().map(|block| counter.cycles(&block.einsums)).collect();
        let cycles = blocks.iter().map(|block| block.0).sum();
        let energy_pj =
            counter.figures.einsum_energies.iter().sum::<f64>() + machine.leakage * cycles;
        Self { energy_pj, cycles, peaks, blocks, ..counter.figures }
    }

    pub fn fits(&self, machine: &Machine) -> bool {
        self.peaks.iter().zip(&machine.levels).all(|(&peak, level)| peak <= level.capacity)
    }

    /// The reads, fills and updates of the outermost level.
    pub fn off_chip_words(&self) -> f64 {
        self.off_chip.iter().sum()
    }
}

impl Counter<'_> {
    /// Counts the accesses of a nest, and gives the most words that it has in each level.
    fn count(&mut self, nest: &Nest) -> Vec<u64> {
        // For each child, or for the compute: what this nest's stores take meanwhile.
        let mut taken = vec![vec![0_u64; self.machine.levels.len()]; nest.children.len().max(1)];
        let last_loop = nest.nodes.iter().rposition(|node| matches!(node, TreeNode::Loop { .. }));
        for (index, node) in nest.nodes.iter().enumerate() {
            match node {
                TreeNode::Loop { variables, count, axis, level } => {
                    let each = nest.einsums.clone().zip(variables);
                    each.for_each(|(einsum, &variable)| {
                        self.descend(einsum, variable, *count, (*axis, *level))
                    });
                }
                TreeNode::Store { tensor, level, einsums, slides } => {
                    let users = self.cascade.tensors[*tensor].users.iter().copied();
                    let users: Vec<usize> = users.filter(|user| einsums.contains(user)).collect();
                    let words = self.store(*tensor, *level, &users, *slides);
                    // Above a loop it stays throughout; under the last, from its first user to its last.
                    let child =
                        |user: usize| nest.children.partition_point(|it| it.einsums.end <= user);
                    let lives = match last_loop > Some(index) {
                        true => 0..=taken.len() - 1,
                        false => child(users[0])..=child(users[users.len() - 1]),
                    };
                    taken[lives]
                        .iter_mut()
                        .for_each(|all| all[*level] = all[*level].saturating_add(words));
                }
            }
        }
        if nest.children.is_empty() {
            self.compute(nest.einsums.start);
        }
        for (child, taken) in nest.children.iter().zip(&mut taken) {
            taken
                .iter_mut()
                .zip(self.count(child))
                .for_each(|(own, inner)| *own = own.saturating_add(inner));
        }
        (0..self.machine.levels.len())
            .map(|level| taken.iter().fold(0, |most, it| it[level].max(most)))
            .collect()
    }

    fn descend(&mut self, index: usize, variable: usize, count: u64, (axis, level): (Axis, usize)) {
        let (einsum, descent) = (&self.cascade.einsums[index], &mut self.descents[index]);
        descent.before.clone_from(&descent.extents);
        descent.extents[variable] /= count;
        if axis == Axis::Time {
            return;
        }
        descent.instances *= count as f64;
        for (at, operand) in einsum.operands.iter().enumerate() {
            if operand.ranks_with(variable).next().is_some() {
                continue;
            }
            if !has(self.machine.levels[level].no_multicast, self.machine.design_tensor(einsum, at))
            {
                descent.servers[at].multicast *= count as f64;
            }
            if operand.role == Role::Output {
                descent.copies *= count as f64;
            }
        }
    }

    /// Fetches a tensor's tiles for its `users`, and gives the words of one.
    fn store(&mut self, index: usize, level: usize, users: &[usize], slides: bool) -> u64 {
        let (tensor, einsum) = (&self.cascade.tensors[index], &self.cascade.einsums[users[0]]);
        let at = einsum.operand_of(index).unwrap_or_default();
        let (operand, descent) = (&einsum.operands[at], &self.descents[users[0]]);
        let tiles = |extents: &[u64]| (einsum.computes() / extents.iter().product::<u64>()) as f64;
        let (own, whole) = (operand.footprint(&descent.extents), operand.footprint(&einsum.sizes));
        let tile = if users.len() > 1 { shared_tile(tensor.size, own, whole) } else { own };
        let is_output = operand.role == Role::Output;
        let mut values = (if is_output { own } else { tile }) as f64 * tiles(&descent.extents);
        if slides {
            values = values.min(operand.footprint(&descent.before) as f64 * tiles(&descent.before));
        }
        let (instances, copies) = (descent.instances, descent.copies);
        let own_server = Server { level, multicast: 1.0, instances, copies };
        if !is_output || tensor.is_needed_after(users[users.len() - 1]) {
            self.serve(users[0], at, values);
            self.charge(users[0], at, own_server, |fresh| {
                Accesses::fetching(operand.role, values, fresh)
            });
        }
        for &user in users {
            let at = self.cascade.einsums[user].operand_of(index).unwrap_or_default();
            self.descents[user].servers[at] = own_server;
        }
        tile.saturating_mul(self.machine.levels[level].words_per_value(tensor.bits))
    }

    fn compute(&mut self, index: usize) {
        let einsum = &self.cascade.einsums[index];
        let computes = einsum.computes() as f64;
        (0..einsum.operands.len()).for_each(|operand| self.serve(index, operand, computes));
        self.figures.einsum_energies[index] +=
            computes * self.machine.compute_energy * einsum.repeats as f64;
    }

    /// Charges an operand's server for the `values` that those under it ask for.
    fn serve(&mut self, einsum: usize, operand: usize, values: f64) {
        let server = self.descents[einsum].servers[operand];
        let role = self.cascade.einsums[einsum].operands[operand].role;
        self.charge(einsum, operand, server, |fresh| {
            Accesses::serving(role, values / server.multicast, fresh)
        });
    }

    /// `accesses` gives values, from how many of them are first updates.
    fn charge(
        &mut self,
        index: usize,
        at: usize,
        server: Server,
        accesses: impl Fn(f64) -> Accesses,
    ) {
        let (einsum, storage) = (&self.cascade.einsums[index], &self.machine.levels[server.level]);
        let operand = &einsum.operands[at];
        let words = storage.words_per_value(self.cascade.tensors[operand.tensor].bits) as f64;
        let counted = accesses(operand.footprint(&einsum.sizes) as f64 * server.copies);
        let timed = if server.level < self.machine.above_array() { accesses(0.0) } else { counted };
        let cycles = storage.cycles(self.machine.design_tensor(einsum, at), timed);
        for (port, cycles) in self.descents[index].ports[server.level].iter_mut().zip(cycles) {
            *port += cycles * words / server.instances;
        }
        let (figures, times) = (&mut self.figures, words * einsum.repeats as f64);
        let energy = storage.energy(operand.role, counted) * times;
        figures.level_energies[server.level] += energy;
        figures.einsum_energies[index] += energy;
        let total = &mut figures.accesses[server.level];
        total.reads += counted.reads * times;
        total.fills += counted.fills * times;
        total.updates += counted.updates * times;
        if server.level == self.machine.off_chip() {
            figures.off_chip[operand.tensor] += (counted.reads + counted.updates) * times;
        }
    }

    /// The cycles of an outermost block, and the resource that sets them.
    fn cycles(&self, einsums: &Range<usize>) -> (f64, usize) {
        let (machine, mut busy) = (self.machine, [0.0; RESOURCES]);
        for (einsum, descent) in
            self.cascade.einsums[einsums.clone()].iter().zip(&self.descents[einsums.clone()])
        {
            let (inner, outer) = descent.ports.split_at(machine.above_array());
            busy[0] += inner
                .iter()
                .flatten()
                .copied()
                .fold(einsum.computes() as f64 / descent.instances, f64::max);
            for (level, ports) in (inner.len()..).zip(outer) {
                busy[first_port(machine, level)..]
                    .iter_mut()
                    .zip(ports)
                    .for_each(|(sum, own)| *sum += own);
            }
        }
        let busiest =
            (0..RESOURCES).fold(0, |most, at| if busy[at] > busy[most] { at } else { most });
        let repeats = self.cascade.einsums[einsums.start].repeats as f64;
        ((busy[busiest] + machine.start_cycles) * repeats, busiest)
    }
}
