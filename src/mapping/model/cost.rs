//! From accesses to cycles and energy.

use super::{Accesses, Fault, Model, Scratch};
use crate::mapping::spec::names::members;
use crate::mapping::spec::{Architecture, Workload};

/// The totals of a valid mapping.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// Cycles from start to finish.
    pub cycles: u64,
    /// Energy in picojoules, leakage included.
    pub energy_pj: f64,
    /// The share of the compute units' cycles that do work.
    pub utilization: f64,
}

/// A level's figures.
#[derive(Clone, Debug)]
pub struct LevelModel {
    pub mesh: [u64; 2],
    pub fanout: [u64; 2],
    pub capacity: u64,
    pub least_use: u64,
    pub block_size: u64,
    pub clusters: u64,
    /// Picojoules to read, fill and update one block.
    pub access_energy: [f64; 3],
    pub address_energy: f64,
    pub leak_energy: f64,
    /// The level that switches this one off, and how many of these each of its instances switches.
    pub power_gate: Option<(usize, f64)>,
    /// Words a cycle for reads, writes and both together; infinite if unbounded.
    pub bandwidth: [f64; 3],
    pub bandwidth_scale: Vec<f64>,
}

impl LevelModel {
    pub fn new(architecture: &Architecture, workload: &Workload, index: usize) -> Self {
        let level = &architecture.levels[index];
        let gate = level.power_gated_at.as_deref().and_then(|name| architecture.level(name).ok());
        let sharing = |gate: usize| {
            (gate, level.instances() as f64 / architecture.levels[gate].instances() as f64)
        };
        Self {
            mesh: [level.mesh_x, level.mesh_y],
            fanout: architecture.fanout(index),
            capacity: level.usable_entries(),
            least_use: level.entries.map_or(0, |_| {
                (level.usable_entries() as f64 * level.min_utilization).ceil() as u64
            }),
            block_size: level.block_size,
            clusters: level.instances() / level.cluster_size,
            access_energy: level.access_energies(),
            address_energy: level.address_energy_pj,
            leak_energy: level.action(&["leak"]).unwrap_or(0.0),
            power_gate: gate.map(sharing).filter(|(_, sharing)| *sharing > 1.0),
            bandwidth: [level.read_bandwidth, level.write_bandwidth, level.shared_bandwidth]
                .map(|limit| limit.unwrap_or(f64::INFINITY)),
            bandwidth_scale: workload
                .tensor_names()
                .map(|name| level.bandwidth_scales.get(name).copied().unwrap_or(1.0))
                .collect(),
        }
    }

    pub fn instances(&self) -> u64 {
        self.mesh[0] * self.mesh[1]
    }

    #[inline]
    pub fn blocks(&self, words: u64) -> f64 {
        (if self.block_size == 1 { words } else { words.div_ceil(self.block_size) }) as f64
    }

    /// No more than [`Self::cycles`], for an instance with so many reads and writes in all.
    #[inline]
    pub fn least_cycles(&self, [reads, writes]: [f64; 2]) -> f64 {
        let [read, write, shared] = self.bandwidth;
        let needed = (reads / read).max(writes / write).max((reads + writes) / shared);
        // The margin covers the rounding of a sum in another order.
        (needed * (1.0 - 1e-13)).ceil()
    }

    /// The cycles that the level needs, given its reads and writes in each compute cycle.
    ///
    /// The operations are in Timeloop's order, since rounding up makes their last bit visible.
    #[inline]
    pub fn cycles(&self, compute_cycles: u64, reads: f64, writes: f64) -> u64 {
        let mut speed = 1.0_f64;
        for (limit, demand) in self.bandwidth.into_iter().zip([reads, writes, writes + reads]) {
            if limit < demand {
                speed = speed.min(limit / demand);
            }
        }
        if speed == 1.0 { compute_cycles } else { (compute_cycles as f64 / speed).ceil() as u64 }
    }
}

pub fn score(model: &Model, scratch: &mut Scratch) -> Result<Score, Fault> {
    let compute_cycles = scratch.nest.iterations_from[0];
    scratch.compute_cycles = compute_cycles;
    scratch.compute_energy = model.computes as f64 * model.compute_energy;
    let mut energy = scratch.compute_energy;
    for (level, (hardware, tier)) in model.levels.iter().zip(&scratch.nest.tiers).enumerate() {
        let memories = tier.instances.min(hardware.clusters) as f64;
        let is_throttled = hardware.bandwidth != [f64::INFINITY; 3];
        let (mut read_rate, mut write_rate) = (0.0, 0.0);
        for tensor in members(tier.keep) {
            let Accesses { reads, fills, updates } = scratch.accesses[model.cell(level, tensor)];
            let [read, fill, update] = hardware.access_energy;
            let addresses = fills + if model.tensors[tensor].is_output { updates } else { reads };
            let blocks = hardware.blocks(reads) * read
                + hardware.blocks(fills) * fill
                + hardware.blocks(updates) * update;
            let spent = (blocks + addresses as f64 * hardware.address_energy) * memories;
            scratch.energies[model.cell(level, tensor)] = spent;
            energy += spent;
            if is_throttled {
                read_rate +=
                    reads as f64 / compute_cycles as f64 * hardware.bandwidth_scale[tensor];
                write_rate += (fills + updates) as f64 / compute_cycles as f64
                    * hardware.bandwidth_scale[tensor];
            }
        }
        scratch.cycles[level] = hardware.cycles(compute_cycles, read_rate, write_rate);
    }
    finish(model, scratch, energy, model.computes, |scratch, level| {
        scratch.nest.tiers[level].instances as f64
    })
}

/// Adds leakage and the networks, once the cycles of every level are known.
#[inline]
pub fn finish(
    model: &Model,
    scratch: &mut Scratch,
    mut energy: f64,
    busy_computes: u64,
    instances_in_use: impl Fn(&Scratch, usize) -> f64,
) -> Result<Score, Fault> {
    let busy = scratch.cycles.iter().fold(scratch.compute_cycles, |most, &cycles| most.max(cycles));
    for (level, hardware) in model.levels.iter().enumerate() {
        let (switch, sharing) = hardware.power_gate.unwrap_or((level, 1.0));
        scratch.leakage[level] =
            hardware.leak_energy * busy as f64 * sharing * instances_in_use(scratch, switch);
        energy += scratch.leakage[level] + scratch.network_energies[level];
    }
    let cycles = busy.saturating_add(model.network_latency);
    if cycles == u64::MAX {
        return Err(Fault::Overflow);
    }
    let utilization =
        busy_computes as f64 / model.compute_instances() as f64 / cycles.max(1) as f64;
    Ok(Score { cycles, energy_pj: energy, utilization })
}
