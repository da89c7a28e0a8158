//! Every call to the host's allocator and devices, with the rule that work ends before memory goes.

use std::time::Instant;

use super::call::View;
use super::host::{Allocation, Host, Place, Stream, Transfer};
use super::report::{Stage, Timeline};
use crate::base::error::check_limit;
use crate::{Error, ErrorKind, Result};

const MAX_DEVICES: usize = 1024;

/// A stream of a device, by index.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Lane {
    pub device: usize,
    pub stream: u32,
}

/// One end of a copy, with its device by index.
#[derive(Clone, Copy)]
pub(super) struct End {
    pub view: View,
    pub device: usize,
    pub format: u32,
}

pub(super) struct Devices {
    host: Box<dyn Host>,
    /// The graph's devices, then those that only bindings name.
    pub names: Vec<String>,
    /// Whether work may be under way on each.
    busy: Vec<bool>,
    allocated: Vec<u64>,
    /// Present while tracing.
    pub timeline: Option<Timeline>,
}

impl Devices {
    pub fn new(host: Box<dyn Host>, names: Vec<String>) -> Self {
        Self {
            host,
            busy: vec![false; names.len()],
            allocated: vec![0; names.len()],
            names,
            timeline: None,
        }
    }

    pub fn index(&mut self, name: &str) -> Result<usize> {
        if let Some(index) = self.names.iter().position(|known| known == name) {
            return Ok(index);
        }
        check_limit("devices", self.names.len() + 1, MAX_DEVICES)?;
        self.names.push(name.into());
        self.busy.push(false);
        self.allocated.push(0);
        Ok(self.names.len() - 1)
    }

    #[inline]
    pub fn set_busy(&mut self, device: usize) {
        self.busy[device] = true;
    }

    /// Waits for every busy device, even after one has failed.
    pub fn synchronize(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        for (name, busy) in self.names.iter().zip(&mut self.busy).filter(|(_, busy)| **busy) {
            let ended = self.host.synchronize(name);
            *busy = ended.is_err();
            outcome =
                outcome.and(ended.map_err(|error| error.at(format!("synchronizing {name:?}"))));
        }
        outcome
    }

    pub fn wait(&mut self, lane: Lane, on: Lane) -> Result<()> {
        let [lane, on] = [lane, on].map(|lane| stream(&self.names, lane));
        let waited = self.host.wait(lane, on);
        waited.map_err(|error| {
            error.at(format!("waiting for stream {} of {:?}", on.index, on.device))
        })
    }

    pub fn allocate(&mut self, device: usize, bytes: u64, alignment: u64) -> Result<Allocation> {
        if bytes == 0 {
            return Ok(Allocation::NONE);
        }
        let failed =
            |error: Error, name: &str| error.at(format!("allocating {bytes} bytes on {name:?}"));
        let data = self.host.allocate(&self.names[device], bytes, alignment);
        let data = data.map_err(|error| failed(error, &self.names[device]))?;
        if data.is_null() {
            return Err(failed(
                Error::new(ErrorKind::OutOfMemory, "the allocator has no memory"),
                &self.names[device],
            ));
        }
        let block = Allocation { data, bytes };
        self.count(device, self.allocated[device] + bytes);
        if !(data.addr() as u64).is_multiple_of(alignment) {
            self.free_idle(device, block);
            let cause = format!("the allocator's address is no multiple of {alignment}");
            return Err(failed(Error::new(ErrorKind::Callback, cause), &self.names[device]));
        }
        Ok(block)
    }

    /// Frees a block once the devices are idle. On failure the block stays where it is.
    pub fn free(&mut self, device: usize, block: &mut Allocation) -> Result<()> {
        if block.bytes > 0 {
            self.synchronize()?;
            self.free_idle(device, std::mem::replace(block, Allocation::NONE));
        }
        Ok(())
    }

    /// Frees a block that no work uses.
    #[allow(unsafe_code)]
    pub fn free_idle(&mut self, device: usize, block: Allocation) {
        if block.bytes > 0 {
            // SAFETY: every block comes from `allocate`, and its holder has just given it up.
            unsafe { self.host.free(&self.names[device], block) };
            self.disown(device, block);
        }
    }

    /// Stops counting a block as the runtime's.
    pub fn disown(&mut self, device: usize, block: Allocation) {
        self.count(device, self.allocated[device] - block.bytes);
    }

    /// Copies what `from` holds; `to` has room for it.
    #[allow(unsafe_code)]
    pub fn copy(&mut self, tensor: usize, from: End, to: End, lane: Lane) -> Result<()> {
        if from.view.bytes == 0 {
            return Ok(());
        }
        for device in [from.device, to.device, lane.device] {
            self.busy[device] = true;
        }
        let to = End { view: from.view.at(to.view.data), ..to };
        let [from, to] = [from, to].map(|end| Place {
            view: end.view,
            device: &self.names[end.device],
            format: end.format,
        });
        // SAFETY: each end is a block of ours, or memory that the host vouched for when it bound it.
        let copied = unsafe {
            self.host.copy(&Transfer { tensor, from, to, stream: stream(&self.names, lane) })
        };
        copied
            .map_err(|error| error.at(format!("copying from {:?} to {:?}", from.device, to.device)))
    }

    pub fn start_timeline(&mut self) {
        let now = Instant::now();
        let samples =
            self.allocated.iter().enumerate().map(|(device, &bytes)| (now, device, bytes));
        self.timeline =
            Some(Timeline { origin: now, spans: Vec::new(), allocated: samples.collect() });
    }

    /// Notes a launch that began at `started`, which is `None` unless tracing.
    pub fn end_span(&mut self, operation: usize, started: Option<Instant>) {
        if let (Some(timeline), Some(started)) = (&mut self.timeline, started) {
            timeline.add(Some(operation), Stage::Launch, started..Instant::now());
        }
    }

    fn count(&mut self, device: usize, allocated: u64) {
        self.allocated[device] = allocated;
        if let Some(timeline) = &mut self.timeline {
            timeline.allocated.push((Instant::now(), device, allocated));
        }
    }
}

fn stream(names: &[String], lane: Lane) -> Stream<'_> {
    Stream { device: &names[lane.device], index: lane.stream }
}
