//! Where each unit's memory is now: in an arena, in a block of its own, or with the host.

use std::ffi::c_void;
use std::ptr;

use super::call::View;
use super::devices::{Devices, End, Lane};
use super::host::Allocation;
use super::layout::{ArenaLayout, Contents};
use super::schedule::{Keeping, Schedule};
use crate::Result;
use crate::base::error::{bail, ensure};

/// Memory that has been outgrown once is likely to be again, so it comes back this much larger.
const GROWTH: u64 = 2;

/// The memory that a unit has at hand, which is all that a launch looks at.
#[derive(Clone, Copy)]
struct HeldMemory {
    /// Null, with no room, once it has gone.
    memory: Allocation,
    /// The size that the unit last had.
    bytes: u64,
}

/// The places from which a unit can get its span.
#[derive(Clone, Copy)]
struct Holding {
    own: Allocation,
    /// Memory that the host has bound.
    lent: Option<Allocation>,
    /// Its offset and room in the arena.
    slot: Option<(u64, u64)>,
}

pub(super) struct Store {
    pub devices: Devices,
    spans: Vec<HeldMemory>,
    holdings: Vec<Holding>,
    arenas: Vec<Allocation>,
    /// The arenas that the slots need, and whether those are yet to be taken.
    arena_bytes: Vec<u64>,
    lacks_arenas: bool,
    /// Whether outputs and lifelong tensors have been moved out of their slots.
    is_parked: bool,
    /// Whether a pooled unit has needed a block of its own since the arenas were laid out.
    overflowed: bool,
}

impl Store {
    pub fn new(schedule: &Schedule, devices: Devices) -> Self {
        let span = |unit: &super::schedule::Unit| HeldMemory {
            memory: Allocation::NONE,
            bytes: unit.bytes,
        };
        Self {
            arenas: vec![Allocation::NONE; devices.names.len()],
            arena_bytes: vec![0; devices.names.len()],
            devices,
            spans: schedule.units.iter().map(span).collect(),
            holdings: vec![
                Holding { own: Allocation::NONE, lent: None, slot: None };
                schedule.units.len()
            ],
            lacks_arenas: false,
            is_parked: false,
            overflowed: false,
        }
    }

    /// Replaces the arenas. No pooled unit may be in use.
    pub fn take_arenas(&mut self, schedule: &Schedule, layout: &ArenaLayout) -> Result<()> {
        self.free_arenas()?;
        self.holdings
            .iter_mut()
            .zip(&layout.slots)
            .for_each(|(holding, &slot)| holding.slot = slot);
        self.arena_bytes.copy_from_slice(&layout.arena_bytes);
        self.overflowed = false;
        self.open_arenas(schedule)
    }

    /// Takes the arenas again if they have been given back, and moves the lifelong tensors home.
    pub fn open_arenas(&mut self, schedule: &Schedule) -> Result<()> {
        if !self.lacks_arenas {
            return Ok(());
        }
        let mut alignments = vec![1; self.arenas.len()];
        for (unit, _) in
            schedule.units.iter().zip(&self.holdings).filter(|(_, holding)| holding.slot.is_some())
        {
            alignments[unit.device] = unit.alignment.max(alignments[unit.device]);
        }
        for (device, (arena, &bytes)) in self.arenas.iter_mut().zip(&self.arena_bytes).enumerate() {
            *arena = self
                .devices
                .allocate(device, bytes, alignments[device])
                .map_err(|error| error.at("the arena"))?;
        }
        for (index, unit) in schedule.units.iter().enumerate() {
            let (Some(slot), own) = (self.slot(schedule, index), self.holdings[index].own) else {
                continue;
            };
            if self.is_parked && unit.keeping == Keeping::Lifelong {
                self.copy(schedule, index, own.data, slot.data)?;
            }
            self.devices.free(unit.device, &mut self.holdings[index].own)?;
            self.spans[index].memory = Allocation::NONE;
        }
        (self.lacks_arenas, self.is_parked) = (false, false);
        Ok(())
    }

    /// Gives the arenas back, once the outputs and lifelong tensors in them are in blocks of their own.
    pub fn release_arenas(&mut self, schedule: &Schedule) -> Result<()> {
        if self.lacks_arenas {
            return Ok(());
        }
        let is_kept = |&index: &usize| {
            let Holding { lent, slot, .. } = self.holdings[index];
            schedule.units[index].keeping != Keeping::Pooled && slot.is_some() && lent.is_none()
        };
        let kept: Vec<usize> = (0..self.spans.len()).filter(is_kept).collect();
        for &index in &kept {
            let unit = &schedule.units[index];
            self.devices.free(unit.device, &mut self.holdings[index].own)?;
            self.holdings[index].own =
                self.devices.allocate(unit.device, unit.bytes, unit.alignment)?;
            self.copy(schedule, index, self.start(index), self.holdings[index].own.data)?;
        }
        self.free_arenas()?;
        kept.iter().for_each(|&index| self.spans[index].memory = self.holdings[index].own);
        self.is_parked = !kept.is_empty();
        Ok(())
    }

    fn free_arenas(&mut self) -> Result<()> {
        if self.arenas.iter().any(|arena| arena.bytes > 0) {
            self.devices.synchronize()?;
        }
        for (device, arena) in self.arenas.iter_mut().enumerate() {
            self.devices.free_idle(device, std::mem::replace(arena, Allocation::NONE));
        }
        for (span, holding) in self.spans.iter_mut().zip(&self.holdings) {
            if holding.slot.is_some() && holding.lent.is_none() {
                span.memory = Allocation::NONE;
            }
        }
        self.lacks_arenas = true;
        Ok(())
    }

    /// Copies all of a unit within its device.
    fn copy(
        &mut self,
        schedule: &Schedule,
        index: usize,
        from: *mut c_void,
        to: *mut c_void,
    ) -> Result<()> {
        let unit = &schedule.units[index];
        let view =
            if unit.is_group { View::sized(unit.bytes) } else { schedule.declared[unit.root] };
        let [from, to] = [from, to].map(|data| End {
            view: view.at(data),
            device: unit.device,
            format: schedule.formats[unit.root],
        });
        let copied =
            self.devices.copy(unit.root, from, to, Lane { device: unit.device, stream: 0 });
        copied.map_err(|error| error.at(schedule.name(unit.root)))
    }

    #[inline]
    pub fn has_overflowed(&self) -> bool {
        self.overflowed
    }

    /// Merges the allocations of the run that has just ended into arenas, unless those sufficed.
    pub fn record(&mut self, schedule: &Schedule) -> Result<()> {
        if !self.overflowed {
            return Ok(());
        }
        let room =
            |(holding, &HeldMemory { bytes, .. }): (&Holding, &HeldMemory)| match holding.slot {
                Some((_, room)) if bytes > room => GROWTH * bytes,
                Some((_, room)) => room,
                None => bytes,
            };
        let sizes: Vec<u64> = self.holdings.iter().zip(&self.spans).map(room).collect();
        self.take_arenas(schedule, &Contents::new(schedule, &sizes, false)?.plan_quickly()?)
    }

    /// Says which of the host's memory a unit is to use, if any.
    pub fn lend(&mut self, unit: usize, memory: Option<&View>) {
        self.holdings[unit].lent =
            memory.map(|view| Allocation { data: view.data, bytes: view.bytes });
        self.spans[unit].memory = Allocation::NONE;
    }

    /// Gives a unit `bytes`. What it held before is lost if it has to move.
    #[inline]
    pub fn acquire(&mut self, schedule: &Schedule, unit: usize, bytes: u64) -> Result<()> {
        let span = &mut self.spans[unit];
        span.bytes = bytes;
        if bytes <= span.memory.bytes && !span.memory.data.is_null() {
            return Ok(());
        }
        self.find_memory(schedule, unit, bytes)
    }

    fn slot(&self, schedule: &Schedule, unit: usize) -> Option<Allocation> {
        let (offset, bytes) = self.holdings[unit].slot?;
        Some(Allocation {
            data: self.arenas[schedule.units[unit].device].data.wrapping_byte_add(offset as usize),
            bytes,
        })
    }

    fn find_memory(&mut self, schedule: &Schedule, unit: usize, bytes: u64) -> Result<()> {
        let Holding { own, lent, .. } = self.holdings[unit];
        self.spans[unit].memory = match (lent, self.slot(schedule, unit)) {
            (Some(memory), _) | (None, Some(memory)) if bytes <= memory.bytes => memory,
            (None, _) if bytes <= own.bytes => own,
            _ => self
                .allocate(schedule, unit, bytes)
                .map_err(|error| error.at(schedule.name(schedule.units[unit].root)))?,
        };
        Ok(())
    }

    fn allocate(&mut self, schedule: &Schedule, index: usize, bytes: u64) -> Result<Allocation> {
        let (unit, holding) = (&schedule.units[index], &mut self.holdings[index]);
        if let Some(lent) = holding.lent {
            bail!("it needs {bytes} bytes, and {} are bound to it", lent.bytes);
        }
        let growth = if holding.own.bytes > 0 { GROWTH } else { 1 };
        self.overflowed |= unit.keeping == Keeping::Pooled;
        self.devices.free(unit.device, &mut holding.own)?;
        holding.own = self.devices.allocate(unit.device, growth * bytes, unit.alignment)?;
        Ok(holding.own)
    }

    /// The last user of a pooled unit has been launched.
    #[inline]
    pub fn release(&mut self, schedule: &Schedule, unit: usize) -> Result<()> {
        let own = &mut self.holdings[unit].own;
        if own.bytes == 0 {
            return Ok(());
        }
        self.spans[unit].memory = Allocation::NONE;
        self.devices.free(schedule.units[unit].device, own)
    }

    /// Gives up a unit's own block, if that is where it lies.
    pub fn hand_over(&mut self, schedule: &Schedule, unit: usize) -> Option<Allocation> {
        let holding =
            self.holdings.get_mut(unit).filter(|holding| holding.own == self.spans[unit].memory)?;
        let block = std::mem::replace(&mut holding.own, Allocation::NONE);
        self.spans[unit].memory = Allocation::NONE;
        self.devices.disown(schedule.units[unit].device, block);
        Some(block)
    }

    /// Whether an address lies in memory of ours that a unit has.
    pub fn owns(&self, unit: usize, data: *mut c_void) -> bool {
        let Holding { own, lent, .. } = self.holdings[unit];
        let memory = if lent.is_some() { own } else { self.spans[unit].memory };
        (data.addr().wrapping_sub(memory.data.addr()) as u64) < memory.bytes
    }

    #[inline]
    pub fn start(&self, unit: usize) -> *mut c_void {
        self.spans[unit].memory.data
    }

    /// The size that a unit last had.
    pub fn size(&self, unit: usize) -> u64 {
        self.spans[unit].bytes
    }

    /// The address of some bytes of a unit, if it has them.
    #[inline]
    pub fn within(&self, unit: usize, offset: u64, bytes: u64) -> Option<*mut c_void> {
        let HeldMemory { memory, bytes: size } = self.spans[unit];
        (offset + bytes <= size.min(memory.bytes))
            .then(|| memory.data.wrapping_byte_add(offset as usize))
    }

    /// The address of a tensor or workspace that now has `bytes`, which must lie inside its unit.
    pub fn address(
        &self,
        schedule: &Schedule,
        placement: usize,
        bytes: u64,
    ) -> Result<*mut c_void> {
        let (unit, offset) = schedule.homes[placement];
        let data = self.within(unit, offset, bytes);
        ensure!(
            bytes == 0 || data.is_some(),
            "{}: its {bytes} bytes from {offset} on do not fit in the {} of its memory",
            schedule.name(placement),
            self.size(unit).min(self.spans[unit].memory.bytes)
        );
        Ok(data.unwrap_or(ptr::null_mut()))
    }

    /// Frees everything, even if the devices cannot be synchronized first.
    pub fn clear(&mut self, schedule: &Schedule) -> Result<()> {
        let synchronized = self.devices.synchronize();
        for ((holding, span), unit) in
            self.holdings.iter_mut().zip(&mut self.spans).zip(&schedule.units)
        {
            self.devices
                .free_idle(unit.device, std::mem::replace(&mut holding.own, Allocation::NONE));
            (holding.slot, span.memory) = (None, Allocation::NONE);
        }
        for (device, arena) in self.arenas.iter_mut().enumerate() {
            self.devices.free_idle(device, std::mem::replace(arena, Allocation::NONE));
        }
        self.arena_bytes.fill(0);
        (self.lacks_arenas, self.is_parked) = (false, false);
        synchronized
    }
}
