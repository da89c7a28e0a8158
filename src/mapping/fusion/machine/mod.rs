//! An architecture and its constraints, as the flat figures that a cascade is priced by.

mod rules;

pub use rules::role;

use super::cascade::{Einsum, Role};
use crate::Result;
use crate::base::error::{bail, ensure};
use crate::mapping::spec::Problem;
use crate::mapping::spec::constraints::LoopRules;
use crate::mapping::spec::names::{has, members};
use crate::mapping::spec::row::Kind;
use rules::{FREE, GroupRule, Naming, group_rule, indexes, roles, unkept_constraints};

/// The limits on a level's bandwidth: reads, writes, and both together.
pub const PORTS: usize = 3;

/// Words that one level reads, takes from above, and takes from below.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Accesses {
    pub reads: f64,
    pub fills: f64,
    pub updates: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Storage {
    pub name: String,
    /// Words in one instance.
    pub capacity: u64,
    pub word_bits: u64,
    /// The children of one instance along X and Y.
    pub fanout: [u64; 2],
    /// Picojoules to read, fill and update a word.
    energy: [f64; 3],
    address_energy: f64,
    /// Words in a cycle at each port; infinite if unbounded.
    pub bandwidth: [f64; PORTS],
    bandwidth_scales: Vec<f64>,
    /// Sets of the design's tensors.
    pub keep: u32,
    pub bypass: u32,
    pub no_multicast: u32,
    pub groups: Vec<GroupRule>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    /// Innermost first. The last is off chip.
    pub levels: Vec<Storage>,
    /// The level at which einsums meet: the outermost one on chip, if there is only one of it.
    pub buffer: Option<usize>,
    pub compute_name: String,
    pub compute_energy: f64,
    /// Picojoules in every cycle.
    pub leakage: f64,
    /// Cycles to fill and drain the networks.
    pub start_cycles: f64,
    pub warnings: Vec<String>,
    naming: Naming,
    has_loop_rules: bool,
}

impl Accesses {
    /// A level's share in serving `words` to those below it. The first update of each of `fresh`
    /// output words starts from zero, and needs no read.
    pub fn serving(role: Role, words: f64, fresh: f64) -> Self {
        match role {
            Role::Output => Self { reads: words - fresh, fills: 0.0, updates: words },
            _ => Self { reads: words, ..Self::default() },
        }
    }

    /// A level's share in fetching `words` from above.
    pub fn fetching(role: Role, words: f64, fresh: f64) -> Self {
        Self { fills: if role == Role::Output { words - fresh } else { words }, ..Self::default() }
    }
}

impl Storage {
    /// A value wider than a word takes several, and a narrower one is not packed.
    pub fn words_per_value(&self, bits: Option<u64>) -> u64 {
        bits.map_or(1, |bits| bits.div_ceil(self.word_bits))
    }

    pub fn energy(&self, role: Role, words: Accesses) -> f64 {
        let addressed = if role == Role::Output { words.updates } else { words.reads };
        words.reads * self.energy[0]
            + words.fills * self.energy[1]
            + words.updates * self.energy[2]
            + (words.fills + addressed) * self.address_energy
    }

    /// The cycles that these accesses of one of the design's tensors take at each port.
    pub fn cycles(&self, tensor: usize, words: Accesses) -> [f64; PORTS] {
        let (reads, writes) = (words.reads, words.fills + words.updates);
        let loads = [reads, writes, reads + writes];
        std::array::from_fn(|port| {
            loads[port] * self.bandwidth_scales[tensor] / self.bandwidth[port]
        })
    }

    pub fn may_keep(&self, tensor: usize) -> bool {
        self.capacity > 0 && !has(self.bypass, tensor)
    }

    pub fn children(&self) -> u64 {
        self.fanout[0] * self.fanout[1]
    }
}

impl Machine {
    /// For a cascade. The design's own layer only gives its constraints their meaning.
    pub fn for_cascades(design: &Problem) -> Result<Self> {
        let mut machine = Self::new(design, Naming::ByRole(roles(&design.workload)))?;
        machine.warnings.extend(unkept_constraints(design, false).into_iter().map(|what| {
            format!("{what} is written for one layer's loop nest, and does not bind a cascade")
        }));
        if machine.buffer.is_none() {
            let why = "nothing can stay on chip, since no one buffer lies between the outermost level and the array";
            machine.warnings.push(why.into());
        }
        Ok(machine)
    }

    /// For the design's own layer.
    pub fn for_layer(design: &Problem) -> Result<Self> {
        if let Some(what) = unkept_constraints(design, true).first() {
            bail!("uneven tiles cannot keep {what}");
        }
        Self::new(design, Naming::Same)
    }

    /// One buffer of any size, on which only a word that crosses the chip's edge costs anything.
    pub fn traffic_only(&self) -> Self {
        let on_chip = &self.levels[self.buffer.unwrap_or(self.off_chip())];
        let level = |like: &Storage, price: f64| Storage {
            capacity: u64::MAX / 4,
            fanout: [1, 1],
            energy: [price; 3],
            address_energy: 0.0,
            bandwidth: [f64::INFINITY; PORTS],
            keep: 0,
            bypass: 0,
            groups: vec![FREE; like.groups.len()],
            ..like.clone()
        };
        Self {
            levels: vec![level(on_chip, 0.0), level(&self.levels[self.off_chip()], 1.0)],
            buffer: Some(0),
            compute_energy: 0.0,
            leakage: 0.0,
            has_loop_rules: false,
            ..self.clone()
        }
    }

    fn new(design: &Problem, naming: Naming) -> Result<Self> {
        let Problem { architecture, workload, constraints, .. } = design;
        ensure!(design.optimizations.is_empty(), "`sparse_optimizations` are not supported here");
        ensure!(
            design.model(design.reuse()).networks.is_none(),
            "networks that cost energy are not supported here"
        );
        let group_of = |dimension| match naming {
            Naming::Same => dimension,
            Naming::ByRole(tensors) => (0..3)
                .filter(|&role| indexes(workload, tensors[role], dimension))
                .fold(0, |group, role| group | 1 << role),
        };
        let groups: Vec<usize> = (0..workload.sizes.len()).map(group_of).collect();
        let mut extents = vec![1_u64; groups.len().max(8)];
        let mut levels = Vec::new();
        for (index, (level, rules)) in
            architecture.levels.iter().zip(&constraints.levels).enumerate()
        {
            let reuse = rules.reuse;
            ensure!(
                (reuse.no_temporal | reuse.no_coalescing | reuse.reads_first_update)
                    & !rules.bypass
                    == 0,
                "{}: `no_reuse`, `no_coalesce` and `rmw_first_update` are not supported here",
                level.name
            );
            let fanout = architecture.fanout(index);
            let rule = |group: usize| {
                let dimensions = (0..groups.len()).filter(|&each| groups[each] == group);
                let dimensions = dimensions.fold(0, |set, each| set | 1 << each);
                let mut rule = group_rule(&rules.loops, workload, dimensions, naming);
                let spread = rule.spatial.1.min(fanout[0] * fanout[1]);
                extents[group] = extents[group].saturating_mul(rule.extent).saturating_mul(spread);
                rule.extent = extents[group];
                rule
            };
            let words_per_access = (level.block_size * level.cluster_size) as f64;
            let scale = |name| level.bandwidth_scales.get(name).copied().unwrap_or(1.0);
            levels.push(Storage {
                name: level.name.clone(),
                capacity: level.usable_entries().min(u64::MAX / 4),
                word_bits: level.word_bits,
                fanout,
                energy: level.access_energies().map(|energy| energy / words_per_access),
                address_energy: level.address_energy_pj / level.cluster_size as f64,
                bandwidth: [level.read_bandwidth, level.write_bandwidth, level.shared_bandwidth]
                    .map(|limit| limit.unwrap_or(f64::INFINITY)),
                bandwidth_scales: workload.tensor_names().map(scale).collect(),
                keep: rules.keep,
                bypass: rules.bypass,
                no_multicast: reuse.no_multicast,
                groups: (0..groups.len().max(8)).map(rule).collect(),
            });
        }
        let top = levels.len() - 1;
        ensure!(
            levels[top].bypass == 0 && architecture.levels[top].instances() == 1,
            "{}: the outermost level must be one memory that keeps every tensor",
            levels[top].name
        );
        let keeps =
            |level: &usize| members(workload.all_tensors()).any(|t| levels[*level].may_keep(t));
        let buffer = (0..top).rfind(keeps).filter(|&at| architecture.levels[at].instances() == 1);
        let is_free = |rules: &LoopRules| *rules == LoopRules::default();
        let all = architecture.levels.iter();
        Ok(Self {
            levels,
            buffer,
            compute_name: architecture.compute.name.clone(),
            compute_energy: architecture.compute.energy(),
            leakage: all
                .clone()
                .map(|it| it.action(&["leak"]).unwrap_or(0.0) * it.instances() as f64)
                .sum(),
            start_cycles: all.map(|level| level.network_latency as f64).sum(),
            warnings: design.warnings.clone(),
            naming,
            has_loop_rules: constraints.levels.iter().any(|rules| {
                !is_free(&rules.loops[Kind::Spatial as usize])
                    || rules.bypass != workload.all_tensors() && !is_free(&rules.loops[0])
            }),
        })
    }

    pub fn off_chip(&self) -> usize {
        self.levels.len() - 1
    }

    /// The level that feeds the array.
    pub fn above_array(&self) -> usize {
        self.buffer.unwrap_or(self.off_chip())
    }

    /// The words in the buffer; 0 without one.
    pub fn buffer_capacity(&self) -> u64 {
        self.buffer.map_or(0, |buffer| self.levels[buffer].capacity)
    }

    /// The design's tensor whose constraints an operand follows.
    pub fn design_tensor(&self, einsum: &Einsum, operand: usize) -> usize {
        match self.naming {
            Naming::Same => operand,
            Naming::ByRole(tensors) => tensors[einsum.operands[operand].role as usize],
        }
    }

    /// The index of the [`GroupRule`] that a variable follows.
    pub fn group(&self, einsum: &Einsum, variable: usize) -> usize {
        let indexed = einsum.operands.iter().filter(|it| it.ranks_with(variable).next().is_some());
        match self.naming {
            _ if !self.has_loop_rules => 0,
            Naming::Same => variable,
            Naming::ByRole(_) => indexed.fold(0, |group, it| group | 1 << it.role as usize),
        }
    }
}
