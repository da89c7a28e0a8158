//! The accelerator: an array of compute units under a hierarchy of storage levels.

use std::collections::BTreeMap;

use super::names::{check_new_name, index_of};
use super::network::Network;
use crate::base::error::check_limit;
use crate::{Error, Result};

/// The most storage levels of an architecture.
pub(crate) const MAX_LEVELS: usize = 64;
/// The most instances of a level, or of the compute unit.
const MAX_INSTANCES: u64 = 1 << 24;
const MAX_METADATA_WIDTH: u64 = 1 << 16;

/// Picojoules for each action, under the names of Accelergy's tables.
pub(crate) type Actions = BTreeMap<String, f64>;

/// The multiply-accumulate units.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Compute {
    /// The name in reports.
    pub name: String,
    /// Units along X, over the whole chip.
    pub mesh_x: u64,
    /// Units along Y, over the whole chip.
    pub mesh_y: u64,
    /// Bits in an operand.
    pub word_bits: u64,
    /// Picojoules for each action (`compute`); without it the built-in figure applies.
    pub energy_pj: BTreeMap<String, f64>,
    /// The area of one unit in square micrometres.
    pub area_um2: f64,
    /// The `energy` attribute, which a table overrides.
    pub(crate) stated_energy_pj: Option<f64>,
    pub(crate) is_estimated: bool,
    /// The area, over the whole chip, of the components that neither store nor compute.
    pub(crate) other_area_um2: f64,
}

/// One level of storage. Sizes and bandwidths are for one instance.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Level {
    /// The name that mappings and reports use.
    pub name: String,
    /// Capacity in words; `None` is unbounded.
    pub entries: Option<u64>,
    /// Instances along X, over the whole chip.
    pub mesh_x: u64,
    /// Instances along Y, over the whole chip.
    pub mesh_y: u64,
    /// Bits in a word.
    pub word_bits: u64,
    /// Words moved by one access.
    pub block_size: u64,
    /// Instances that share one physical memory.
    pub cluster_size: u64,
    /// Whether the built-in energy is DRAM's rather than SRAM's.
    pub is_dram: bool,
    /// Words read in a cycle; `None` is unbounded.
    pub read_bandwidth: Option<f64>,
    /// Words written in a cycle; `None` is unbounded.
    pub write_bandwidth: Option<f64>,
    /// Words read or written in a cycle; `None` is unbounded.
    pub shared_bandwidth: Option<f64>,
    /// Tiles held at once: 2 is double buffering.
    pub multiple_buffering: f64,
    /// Picojoules for each action (`read`, `write`, `update`, and `leak` for a cycle); a missing
    /// access takes the built-in figure. A sparse design also uses `gated_read`, `metadata_write`
    /// and their kin, which are otherwise free.
    pub energy_pj: BTreeMap<String, f64>,
    /// The area of one instance in square micrometres.
    pub area_um2: f64,
    /// Bits of metadata moved by one access; with 0, metadata costs nothing.
    pub metadata_width: u64,
    /// Rows of that width. They bound the metadata only if `entries` bounds the data.
    pub metadata_depth: u64,
    /// Bits in a coordinate or a pointer, where a format states none.
    pub metadata_word_bits: u64,
    /// Whether it can compress the outputs that it sends to a compressed level.
    pub compresses: bool,
    /// Whether it can decompress what it takes from a compressed level.
    pub decompresses: bool,
    pub(crate) allows_overbooking: bool,
    /// The `vector_access_energy` attribute, which overrides a table.
    pub(crate) stated_energy_pj: Option<f64>,
    pub(crate) address_energy_pj: f64,
    pub(crate) min_utilization: f64,
    /// Cycles to fill and drain the network below this level.
    pub(crate) network_latency: u64,
    pub(crate) bandwidth_scales: BTreeMap<String, f64>,
    pub(crate) power_gated_at: Option<String>,
    pub(crate) is_estimated: bool,
    /// The network to its children, and the one for their updates if that is another.
    pub(crate) network: Network,
    pub(crate) update_network: Option<Network>,
    /// Whether it adds up partial sums itself; by default all but DRAM do.
    pub(crate) reduces: Option<bool>,
}

/// Compute units and the levels above them.
#[derive(Clone, Debug, PartialEq)]
pub struct Architecture {
    pub(crate) compute: Compute,
    /// Innermost first.
    pub(crate) levels: Vec<Level>,
}

/// The energy of the first of `names` that the table has.
pub(crate) fn first_action(table: &Actions, names: &[&str]) -> Option<f64> {
    names.iter().find_map(|name| table.get(*name).copied())
}

fn check_component(
    name: &str,
    counts: &[(&str, u64)],
    amounts: &[(&str, f64)],
    table: &Actions,
) -> Result<()> {
    if let Some((key, _)) = counts.iter().find(|(_, count)| *count == 0) {
        return Err(Error::invalid(format!("{name}: {key} must be at least 1")));
    }
    let actions = table.iter().map(|(action, energy)| (action.as_str(), *energy));
    match amounts.iter().copied().chain(actions).find(|(_, amount)| !(0.0..=1e100).contains(amount))
    {
        Some((key, amount)) => {
            Err(Error::invalid(format!("{name}: {key} is {amount}; it must be from 0 to 1e100")))
        }
        None => Ok(()),
    }
}

fn check_mesh(name: &str, mesh_x: u64, mesh_y: u64) -> Result<()> {
    if mesh_x.saturating_mul(mesh_y) > MAX_INSTANCES {
        return Err(Error::limit(format!(
            "{name}: {mesh_x} × {mesh_y} instances pass the limit of {MAX_INSTANCES}"
        )));
    }
    Ok(())
}

impl Compute {
    /// One 16-bit unit with the built-in energy.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            mesh_x: 1,
            mesh_y: 1,
            word_bits: 16,
            energy_pj: Actions::new(),
            area_um2: 0.0,
            stated_energy_pj: None,
            is_estimated: false,
            other_area_um2: 0.0,
        }
    }

    pub(crate) fn instances(&self) -> u64 {
        self.mesh_x * self.mesh_y
    }

    pub(crate) fn table_energy(&self) -> Option<f64> {
        first_action(
            &self.energy_pj,
            &["mac_random", "mult_random", "mac", "mult", "compute", "access"],
        )
    }

    pub(crate) fn energy(&self) -> f64 {
        let built_in = (self.word_bits as f64 / 16.0).powi(2);
        self.table_energy().or(self.stated_energy_pj).unwrap_or(built_in)
    }
}

impl Level {
    /// One unbounded SRAM of 16-bit words with the built-in energy.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            entries: None,
            mesh_x: 1,
            mesh_y: 1,
            word_bits: 16,
            block_size: 1,
            cluster_size: 1,
            is_dram: false,
            read_bandwidth: None,
            write_bandwidth: None,
            shared_bandwidth: None,
            multiple_buffering: 1.0,
            energy_pj: Actions::new(),
            area_um2: 0.0,
            metadata_width: 0,
            metadata_depth: 0,
            metadata_word_bits: 0,
            compresses: false,
            decompresses: false,
            allows_overbooking: false,
            stated_energy_pj: None,
            address_energy_pj: 0.0,
            min_utilization: 0.0,
            network_latency: 0,
            bandwidth_scales: BTreeMap::new(),
            power_gated_at: None,
            is_estimated: false,
            network: Network::default(),
            update_network: None,
            reduces: None,
        }
    }

    pub(crate) fn instances(&self) -> u64 {
        self.mesh_x * self.mesh_y
    }

    /// The words that one tile of every kept tensor may take together.
    pub(crate) fn usable_entries(&self) -> u64 {
        let entries = self.entries.map_or(f64::INFINITY, |entries| entries as f64);
        (entries / self.multiple_buffering) as u64
    }

    /// The bits that the metadata of those tiles may take together.
    pub(crate) fn usable_metadata_bits(&self) -> u64 {
        let bits = self.metadata_depth as f64 * self.metadata_width as f64;
        self.entries.map_or(u64::MAX, |_| (bits / self.multiple_buffering) as u64)
    }

    /// The table's energy for the first of `names`, unless an attribute overrides the table.
    pub(crate) fn action(&self, names: &[&str]) -> Option<f64> {
        first_action(&self.energy_pj, names).filter(|_| self.stated_energy_pj.is_none())
    }

    /// The table's energy of a read, a fill and an update.
    pub(crate) fn table_energies(&self) -> [Option<f64>; 3] {
        [
            self.action(&["random_read", "read", "access"]),
            self.action(&["random_fill", "random_write", "fill", "write", "access"]),
            self.action(&["random_update", "random_write", "update", "write", "access"]),
        ]
    }

    /// The energy of reading, filling and updating one block.
    pub(crate) fn access_energies(&self) -> [f64; 3] {
        let otherwise = self.stated_energy_pj.unwrap_or_else(|| self.built_in_energy());
        self.table_energies().map(|energy| energy.unwrap_or(otherwise))
    }

    /// Timeloop's public figures for a 16-bit word: 200 pJ in DRAM, and in SRAM a line through
    /// 1 pJ at 0.5 KiB and 6 pJ at 100 KiB.
    fn built_in_energy(&self) -> f64 {
        let block_bits = self.word_bits as f64 * self.block_size as f64;
        let per_word = match self.entries {
            _ if self.is_dram => 200.0,
            None | Some(0) => 0.0,
            Some(entries) => {
                let kib = entries.div_ceil(self.block_size) as f64
                    * block_bits
                    * self.cluster_size as f64
                    / 8192.0;
                1.0 + (kib - 0.5) * 5.0 / 99.5
            }
        };
        per_word * block_bits / 16.0
    }

    fn check(&self) -> Result<()> {
        let name = &self.name;
        let counts = [
            ("meshX", self.mesh_x),
            ("meshY", self.mesh_y),
            ("word_bits", self.word_bits),
            ("block_size", self.block_size),
            ("cluster_size", self.cluster_size),
        ];
        let amounts = [
            ("area", self.area_um2),
            ("vector_access_energy", self.stated_energy_pj.unwrap_or(0.0)),
            ("min_utilization", self.min_utilization),
        ];
        check_component(name, &counts, &amounts, &self.energy_pj)?;
        check_component(name, &[], &[], &self.bandwidth_scales)?;
        check_mesh(name, self.mesh_x, self.mesh_y)?;
        check_limit("bits in a row of metadata", self.metadata_width, MAX_METADATA_WIDTH)
            .map_err(|error| error.at(name))?;
        let rates = [
            ("read_bandwidth", self.read_bandwidth),
            ("write_bandwidth", self.write_bandwidth),
            ("shared_bandwidth", self.shared_bandwidth),
            ("multiple_buffering", Some(self.multiple_buffering)),
        ];
        for (key, rate) in rates {
            if let Some(rate) = rate.filter(|rate| !(*rate > 0.0 && rate.is_finite())) {
                return Err(Error::invalid(format!(
                    "{name}: {key} is {rate}; it must be above 0 and finite"
                )));
            }
        }
        if !self.instances().is_multiple_of(self.cluster_size) {
            return Err(Error::invalid(format!(
                "{name}: {} instances do not form clusters of {} (width is block_size × word_bits × cluster_size)",
                self.instances(),
                self.cluster_size
            )));
        }
        Ok(())
    }
}

impl Architecture {
    /// An architecture with no storage yet.
    pub fn new(compute: Compute) -> Result<Self> {
        let counts = [
            ("meshX", compute.mesh_x),
            ("meshY", compute.mesh_y),
            ("word_bits", compute.word_bits),
        ];
        let amounts = [
            ("area", compute.area_um2),
            ("other_area", compute.other_area_um2),
            ("energy", compute.stated_energy_pj.unwrap_or(0.0)),
        ];
        check_component(&compute.name, &counts, &amounts, &compute.energy_pj)?;
        check_mesh(&compute.name, compute.mesh_x, compute.mesh_y)?;
        Ok(Self { compute, levels: Vec::new() })
    }

    /// `levels` run from the innermost.
    pub(crate) fn of(compute: Compute, levels: Vec<Level>) -> Result<Self> {
        let mut architecture = Self::new(compute)?;
        levels.into_iter().try_for_each(|level| architecture.add_level(level))?;
        Ok(architecture)
    }

    /// Adds a level above those added so far. Its mesh must divide the mesh below it.
    pub fn add_level(&mut self, level: Level) -> Result<()> {
        check_new_name("level", &level.name, self.level_names(), MAX_LEVELS)?;
        level.check()?;
        let (below, x, y) = self.below(self.levels.len());
        if !x.is_multiple_of(level.mesh_x) || !y.is_multiple_of(level.mesh_y) {
            return Err(Error::invalid(format!(
                "the {} × {} mesh of {} does not divide the {x} × {y} mesh of {below} below it",
                level.mesh_x, level.mesh_y, level.name
            )));
        }
        self.levels.push(level);
        Ok(())
    }

    /// The compute units.
    pub fn compute(&self) -> &Compute {
        &self.compute
    }

    /// The storage levels, innermost first.
    pub fn levels(&self) -> &[Level] {
        &self.levels
    }

    /// The area of every instance of every component, in square micrometres.
    pub fn area_um2(&self) -> f64 {
        let storage: f64 =
            self.levels.iter().map(|level| level.area_um2 * level.instances() as f64).sum();
        storage
            + self.compute.area_um2 * self.compute.instances() as f64
            + self.compute.other_area_um2
    }

    pub(crate) fn level_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.levels.iter().map(|level| level.name.as_str())
    }

    pub(crate) fn level(&self, name: &str) -> Result<usize> {
        index_of("level", name, self.level_names())
    }

    /// The name and mesh of whatever lies just below a level.
    fn below(&self, level: usize) -> (&str, u64, u64) {
        match level.checked_sub(1).map(|below| &self.levels[below]) {
            Some(below) => (&below.name, below.mesh_x, below.mesh_y),
            None => (&self.compute.name, self.compute.mesh_x, self.compute.mesh_y),
        }
    }

    /// How many children one instance of a level has along X and Y.
    pub(crate) fn fanout(&self, level: usize) -> [u64; 2] {
        let (_, x, y) = self.below(level);
        [x / self.levels[level].mesh_x, y / self.levels[level].mesh_y]
    }
}
