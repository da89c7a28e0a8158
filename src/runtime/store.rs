//! Where each unit's memory is now: in an arena, in a block of its own, or with the host.

use std::ffi::c_void;

use super::call::View;
use super::devices::Devices;
use super::host::Allocation;
use super::schedule::{Keeping, Schedule};
use crate::base::error::{check_limit, ensure};
use crate::memory::{self, Role};
use crate::{Control, Result};

/// Memory that has been outgrown once is likely to be again, so it comes back this much larger.
const GROWTH: u64 = 2;

#[derive(Clone, Copy)]
struct Holding {
    /// The address, and the bytes in use from it on.
    current: Allocation,
    own: Allocation,
    /// Memory that the host has bound.
    lent: Option<Allocation>,
    /// Its offset and room in the arena.
    slot: Option<(u64, u64)>,
}

/// An arena for each device, and a slot in it for each pooled unit.
pub(super) struct Layout {
    pub arena_bytes: Vec<u64>,
    slots: Vec<Option<(u64, u64)>>,
}

impl Layout {
    /// Plans the arenas for units of these sizes.
    pub fn plan(schedule: &Schedule, sizes: &[u64], control: &Control) -> Result<Self> {
        let padded = sizes
            .iter()
            .zip(&schedule.units)
            .map(|(&bytes, unit)| u128::from(bytes) + u128::from(unit.alignment));
        check_limit("bytes in all", padded.sum::<u128>(), 1 << 60)?;
        let mut analysis = schedule.analysis.clone();
        for storage in &mut analysis.storages {
            let index = schedule.homes[storage.root].0;
            let unit = &schedule.units[index];
            if unit.keeping != Keeping::Pooled || unit.life.is_empty() {
                storage.role = Role::Weight;
            } else if !unit.is_group {
                storage.bytes = sizes[index];
            }
        }
        let plan = schedule.graph.plan_storages(&analysis, &memory::Options::default(), control)?;
        let slots = schedule
            .units
            .iter()
            .zip(sizes)
            .map(|(unit, &bytes)| Some((plan.placements[unit.root].offset?, bytes)));
        Ok(Self {
            arena_bytes: plan.arenas.iter().map(|arena| arena.bytes).collect(),
            slots: slots.collect(),
        })
    }

    /// Plans between two runs: briefly, on this thread, and the same every time.
    pub fn plan_quickly(schedule: &Schedule, sizes: &[u64]) -> Result<Self> {
        let evaluations = 10_000 + 8 * sizes.len() as u64;
        let control = Control::default().with_seconds(f64::INFINITY).with_evaluations(evaluations);
        Self::plan(schedule, sizes, &control.with_threads(1))
    }
}

pub(super) struct Store {
    pub devices: Devices,
    holdings: Vec<Holding>,
    arenas: Vec<Allocation>,
    /// The size that each unit last had.
    pub sizes: Vec<u64>,
    /// Whether a pooled unit has needed a block of its own since the arenas were taken.
    overflowed: bool,
}

impl Store {
    pub fn new(schedule: &Schedule, devices: Devices) -> Self {
        let empty =
            Holding { current: Allocation::NONE, own: Allocation::NONE, lent: None, slot: None };
        Self {
            arenas: vec![Allocation::NONE; devices.names.len()],
            devices,
            holdings: vec![empty; schedule.units.len()],
            sizes: schedule.units.iter().map(|unit| unit.bytes).collect(),
            overflowed: false,
        }
    }

    /// Replaces the arenas. No pooled unit may be in use.
    pub fn take_arenas(&mut self, schedule: &Schedule, layout: &Layout) -> Result<()> {
        let mut alignments = vec![1; self.arenas.len()];
        for unit in schedule.units.iter().filter(|unit| unit.keeping == Keeping::Pooled) {
            alignments[unit.device] = unit.alignment.max(alignments[unit.device]);
        }
        for (device, (arena, &bytes)) in self.arenas.iter_mut().zip(&layout.arena_bytes).enumerate()
        {
            self.devices.free(device, arena)?;
            *arena = self
                .devices
                .allocate(device, bytes, alignments[device])
                .map_err(|error| error.at("the arena"))?;
        }
        self.holdings
            .iter_mut()
            .zip(&layout.slots)
            .for_each(|(holding, &slot)| holding.slot = slot);
        self.overflowed = false;
        Ok(())
    }

    /// Merges the allocations of the run that has just ended into arenas, unless those sufficed.
    pub fn record(&mut self, schedule: &Schedule) -> Result<()> {
        if !self.overflowed {
            return Ok(());
        }
        let room = |(holding, &bytes): (&Holding, &u64)| match holding.slot {
            Some((_, room)) if bytes > room => GROWTH * bytes,
            Some((_, room)) => room,
            None => bytes,
        };
        let sizes: Vec<u64> = self.holdings.iter().zip(&self.sizes).map(room).collect();
        self.take_arenas(schedule, &Layout::plan_quickly(schedule, &sizes)?)
    }

    /// Says which of the host's memory a unit is to use, if any.
    pub fn lend(&mut self, unit: usize, memory: Option<&View>) {
        self.holdings[unit].lent =
            memory.map(|view| Allocation { data: view.data, bytes: view.bytes });
    }

    /// Gives a unit `bytes`. What it held before is lost if it has to move.
    #[inline]
    pub fn acquire(&mut self, schedule: &Schedule, unit: usize, bytes: u64) -> Result<()> {
        let holding = &self.holdings[unit];
        let data = match (holding.lent, holding.slot) {
            (Some(lent), _) if bytes <= lent.bytes => lent.data,
            (None, Some((offset, room))) if bytes <= room => {
                self.arenas[schedule.units[unit].device].data.wrapping_byte_add(offset as usize)
            }
            (None, _) if bytes <= holding.own.bytes => holding.own.data,
            _ => self
                .allocate(schedule, unit, bytes)
                .map_err(|error| error.at(schedule.name(schedule.units[unit].root)))?,
        };
        self.holdings[unit].current = Allocation { data, bytes };
        self.sizes[unit] = bytes;
        Ok(())
    }

    fn allocate(&mut self, schedule: &Schedule, index: usize, bytes: u64) -> Result<*mut c_void> {
        let (unit, holding) = (&schedule.units[index], &mut self.holdings[index]);
        let bound = holding.lent.map(|lent| lent.bytes);
        ensure!(
            bound.is_none(),
            "it needs {bytes} bytes, and {} are bound to it",
            bound.unwrap_or(0)
        );
        let growth = if holding.own.bytes > 0 { GROWTH } else { 1 };
        self.overflowed |= unit.keeping == Keeping::Pooled;
        self.devices.free(unit.device, &mut holding.own)?;
        holding.own = self.devices.allocate(unit.device, growth * bytes, unit.alignment)?;
        Ok(holding.own.data)
    }

    /// The last user of a pooled unit has been launched.
    #[inline]
    pub fn release(&mut self, schedule: &Schedule, unit: usize) -> Result<()> {
        let own = &mut self.holdings[unit].own;
        if own.bytes == 0 { Ok(()) } else { self.devices.free(schedule.units[unit].device, own) }
    }

    /// Gives up a unit's own block, if that is where it lies.
    pub fn hand_over(&mut self, schedule: &Schedule, unit: usize) -> Option<Allocation> {
        let holding = self.holdings.get_mut(unit).filter(|holding| holding.lent.is_none())?;
        let block = std::mem::replace(&mut holding.own, Allocation::NONE);
        self.devices.disown(schedule.units[unit].device, block);
        Some(block)
    }

    /// Whether an address lies in a unit's own block.
    pub fn owns(&self, unit: usize, data: *mut c_void) -> bool {
        let own = self.holdings[unit].own;
        (data.addr().wrapping_sub(own.data.addr()) as u64) < own.bytes
    }

    #[inline]
    pub fn start(&self, unit: usize) -> *mut c_void {
        self.holdings[unit].current.data
    }

    /// The address of a tensor or workspace that now has `bytes`, which must lie inside its unit.
    #[inline]
    pub fn address(
        &self,
        schedule: &Schedule,
        placement: usize,
        bytes: u64,
    ) -> Result<*mut c_void> {
        let (unit, offset) = schedule.homes[placement];
        let Allocation { data, bytes: room } = self.holdings[unit].current;
        ensure!(
            bytes == 0 || offset + bytes <= room,
            "{}: its {bytes} bytes from {offset} on do not fit in the {room} of its memory",
            schedule.name(placement)
        );
        Ok(data.wrapping_byte_add(offset as usize))
    }

    /// Frees everything, even if the devices cannot be synchronized first.
    pub fn clear(&mut self, schedule: &Schedule) -> Result<()> {
        let synchronized = self.devices.synchronize();
        for (holding, unit) in self.holdings.iter_mut().zip(&schedule.units) {
            self.devices
                .free_idle(unit.device, std::mem::replace(&mut holding.own, Allocation::NONE));
            holding.slot = None;
        }
        for (device, arena) in self.arenas.iter_mut().enumerate() {
            self.devices.free_idle(device, std::mem::replace(arena, Allocation::NONE));
        }
        synchronized
    }
}
