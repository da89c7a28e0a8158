//! Where the host's memory meets a run: inputs, weights and outputs.

use std::ffi::c_void;

use super::call::View;
use super::devices::{End, Lane};
use super::host::Allocation;
use super::schedule::{Keeping, Schedule};
use super::store::Store;
use crate::Result;
use crate::base::error::{bail, ensure};
use crate::memory::Role;

/// The host's memory for an input, a weight or an output.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Binding<'a> {
    /// The address, size and shape. For an output, the size is the room there is. A null address
    /// unbinds; a dry run still takes its shape.
    pub view: View,
    /// By default, the tensor's own.
    pub device: Option<&'a str>,
    /// A number of the host's for the layout; 0 by default.
    pub format: u32,
}

impl<'a> Binding<'a> {
    /// Memory on the tensor's own device, in format 0.
    pub fn new(data: *mut c_void, bytes: u64) -> Self {
        Self { view: View::new(data, bytes), device: None, format: 0 }
    }

    /// Sets the shape.
    pub fn with_shape(mut self, shape: &[i64]) -> Result<Self> {
        self.view.set_shape(shape, self.view.bytes)?;
        Ok(self)
    }

    /// Sets the device.
    pub fn with_device(self, device: &'a str) -> Self {
        Self { device: Some(device), ..self }
    }

    /// Sets the format.
    pub fn with_format(self, format: u32) -> Self {
        Self { format, ..self }
    }
}

struct Port {
    tensor: usize,
    unit: usize,
    role: Role,
    /// Whether the tensor is all there is to its unit, so that the host's memory can be the unit.
    is_whole: bool,
    bound: Option<End>,
    in_place: bool,
    /// Whether the memory has the tensor's device and format.
    is_native: bool,
    /// For a weight, whether our copy is up to date. For an output, whether it can be read.
    is_current: bool,
}

/// The addresses of a binding.
#[derive(Clone, Copy)]
struct Extent {
    device: usize,
    start: usize,
    end: usize,
    tensor: usize,
    is_written: bool,
}

pub(super) struct Ports {
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    /// The outputs of the last run, in the order of `outputs`.
    pub results: Vec<View>,
    /// The inputs that a run has to attend to: the newly bound, and those that are copied.
    pending: Vec<usize>,
    /// Whether no binding has moved since they were last compared.
    are_apart: bool,
    /// Kept so that comparing them allocates nothing.
    extents: [Vec<Extent>; 2],
}

impl Ports {
    pub fn new(schedule: &Schedule) -> Self {
        let tensors = schedule.graph.tensors();
        let mut sharers = vec![0; schedule.units.len()];
        for (tensor, _) in
            tensors.iter().enumerate().filter(|(_, tensor)| tensor.role == Role::Output)
        {
            sharers[schedule.homes[tensor].0] += 1;
        }
        let port = |tensor: usize| {
            let ((unit, offset), role) = (schedule.homes[tensor], tensors[tensor].role);
            let home = &schedule.units[unit];
            let is_alone = home.keeping == Keeping::Output && !home.is_group && sharers[unit] == 1;
            let is_whole =
                role.is_hosts() || (is_alone && offset == 0 && tensors[tensor].bytes == home.bytes);
            Port {
                tensor,
                unit,
                role,
                is_whole,
                bound: None,
                in_place: false,
                is_native: false,
                is_current: false,
            }
        };
        let with = |wanted: fn(Role) -> bool| {
            (0..tensors.len()).filter(|&at| wanted(tensors[at].role)).map(port).collect::<Vec<_>>()
        };
        let (inputs, outputs) = (with(Role::is_hosts), with(|role| role == Role::Output));
        Self {
            results: vec![View::sized(0); outputs.len()],
            pending: (0..inputs.len()).collect(),
            inputs,
            outputs,
            are_apart: false,
            extents: Default::default(),
        }
    }

    pub fn bind(
        &mut self,
        schedule: &Schedule,
        store: &mut Store,
        tensor: usize,
        binding: &Binding,
        is_static: bool,
    ) -> Result<()> {
        let (view, declared) = (binding.view, &schedule.declared[tensor]);
        view.validate()?;
        ensure!(
            !self.outputs.iter().any(|output| store.owns(output.unit, view.data)
                && schedule.units[output.unit].keeping == Keeping::Output),
            "the memory is an output's, which the next run overwrites; take that output first"
        );
        let home = schedule.device_of(tensor);
        let device = binding.device.map_or(Ok(home), |name| store.devices.index(name))?;
        let input = find(&self.inputs, tensor);
        let port = match (input, find(&self.outputs, tensor)) {
            (Some(index), _) => &mut self.inputs[index],
            (_, Some(index)) => &mut self.outputs[index],
            _ => bail!("only inputs, weights and outputs can be bound"),
        };
        if is_static && !view.data.is_null() {
            let fits =
                view.bytes == declared.bytes || (input.is_none() && view.bytes > declared.bytes);
            ensure!(fits, "it has {} bytes, and the memory has {}", declared.bytes, view.bytes);
            let agrees = view.shape().is_empty()
                || declared.shape().is_empty()
                || view.shape() == declared.shape();
            ensure!(
                agrees,
                "its shape is {:?}, and that of the memory {:?}",
                declared.shape(),
                view.shape()
            );
        }
        let keeps_shape = view.bytes == declared.bytes && (is_static || view.shape().is_empty());
        let place = |end: End| (end.view.data, end.view.bytes, end.device);
        self.are_apart &= port.bound.map(place) == Some((view.data, view.bytes, device));
        port.bound = Some(End {
            view: if keeps_shape || is_static { declared.at(view.data) } else { view },
            device,
            format: binding.format,
        })
        .filter(|_| input.is_some() || !view.data.is_null());
        let was_pending = !port.is_current || !port.in_place;
        port.is_native = (device, binding.format) == (home, schedule.formats[tensor]);
        port.in_place = port.is_whole
            && port.bound.is_some()
            && port.is_native
            && (view.data.addr() as u64).is_multiple_of(schedule.units[port.unit].alignment);
        if let Some(index) = input {
            port.is_current = false;
            self.pending.extend((!was_pending).then_some(index));
        }
        Ok(())
    }

    /// Each bound input and weight, with its size and shape.
    pub fn shapes(&self) -> impl Iterator<Item = (usize, &View)> {
        self.inputs.iter().filter_map(|port| Some((port.tensor, &port.bound.as_ref()?.view)))
    }

    /// Fails if something that a run needs is not bound.
    pub fn ensure_bound(&self, schedule: &Schedule) -> Result<()> {
        for port in self.pending.iter().map(|&index| &self.inputs[index]) {
            let view = port.bound.map_or(schedule.declared[port.tensor], |end| end.view);
            let is_needed = || {
                !schedule.units[port.unit].life.is_empty()
                    || self.outputs.iter().any(|output| output.unit == port.unit)
            };
            ensure!(
                !view.data.is_null() || view.bytes == 0 || !is_needed(),
                "{}: no memory is bound to it",
                schedule.name(port.tensor)
            );
        }
        Ok(())
    }

    /// Fails if a run would write memory that is bound to another tensor too. This cannot be done
    /// in `bind`, since a host that swaps two buffers binds one of them twice for a moment.
    pub fn ensure_apart(&mut self, schedule: &Schedule) -> Result<()> {
        if self.are_apart {
            return Ok(());
        }
        let extent = |port: &Port| {
            let End { view, device, .. } = port.bound.filter(|end| !end.view.data.is_null())?;
            let is_written = port.role == Role::Output || schedule.units[port.unit].is_written;
            let (start, tensor) = (view.data.addr(), port.tensor);
            let end = start.saturating_add(view.bytes as usize);
            (start < end).then_some(Extent { device, start, end, tensor, is_written })
        };
        // Two tensors are meant to overlap if their bindings put their one unit at one address.
        let anchor = |extent: &Extent| {
            let (unit, offset) = schedule.homes[extent.tensor];
            (unit, extent.start.wrapping_sub(offset as usize))
        };
        let [extents, open] = &mut self.extents;
        extents.clear();
        extents.extend(self.inputs.iter().chain(&self.outputs).filter_map(extent));
        extents.sort_unstable_by_key(|extent| (extent.device, extent.start));
        open.clear();
        for next in extents.iter() {
            open.retain(|other| other.device == next.device && other.end > next.start);
            let clashes = |other: &&Extent| {
                (other.is_written || next.is_written) && anchor(other) != anchor(next)
            };
            if let Some(other) = open.iter().find(clashes) {
                let [a, b] = [other.tensor, next.tensor].map(|tensor| schedule.name(tensor));
                bail!("{a} and {b} are bound to overlapping memory, and the run writes it");
            }
            open.push(*next);
        }
        self.are_apart = true;
        Ok(())
    }

    /// Gives the inputs and weights their addresses, copying those that cannot be used in place.
    /// Tells `moved` each unit whose address may have changed.
    pub fn open(
        &mut self,
        schedule: &Schedule,
        store: &mut Store,
        mut moved: impl FnMut(&Store, usize),
    ) -> Result<()> {
        for &index in &self.pending {
            let port = &mut self.inputs[index];
            let Some(bound) = port.bound.filter(|end| !end.view.data.is_null()) else { continue };
            // Memory that is only misaligned acts as if it were used in place.
            if port.is_current && port.role == Role::Weight && !port.is_native {
                continue;
            }
            store.lend(port.unit, port.in_place.then_some(&bound.view));
            store.acquire(schedule, port.unit, bound.view.bytes)?;
            if !port.in_place {
                copy(
                    schedule,
                    store,
                    port.tensor,
                    bound,
                    ours(schedule, port.tensor, bound.view.at(store.start(port.unit))),
                )?;
            }
            port.is_current = true;
            moved(store, port.unit);
        }
        self.pending
            .retain(|&index| !self.inputs[index].in_place || !self.inputs[index].is_current);
        for port in &mut self.outputs {
            port.is_current = false;
            if port.is_whole {
                store.lend(
                    port.unit,
                    port.bound.as_ref().filter(|_| port.in_place).map(|end| &end.view),
                );
            }
        }
        // Kernels on any stream may read what was copied.
        store.devices.synchronize()
    }

    /// Waits for the kernels, copies back what they wrote to our copies, and delivers the outputs.
    pub fn close(
        &mut self,
        schedule: &Schedule,
        store: &mut Store,
        shape: impl Fn(usize) -> View,
    ) -> Result<()> {
        store.devices.synchronize()?;
        for port in self.pending.iter().map(|&index| &self.inputs[index]) {
            if let Some(bound) =
                port.bound.filter(|_| port.is_current && schedule.units[port.unit].is_written)
            {
                copy(
                    schedule,
                    store,
                    port.tensor,
                    ours(schedule, port.tensor, bound.view.at(store.start(port.unit))),
                    bound,
                )?;
            }
        }
        for (port, result) in self.outputs.iter_mut().zip(&mut self.results) {
            let view = shape(port.tensor);
            *result = view.at(store.address(schedule, port.tensor, view.bytes)?);
            if let Some(bound) = port.bound.filter(|_| !port.in_place) {
                let room = bound.view.bytes;
                ensure!(
                    view.bytes <= room,
                    "{}: it needs {} bytes, and {room} are bound to it",
                    schedule.name(port.tensor),
                    view.bytes
                );
                copy(schedule, store, port.tensor, ours(schedule, port.tensor, *result), bound)?;
            }
            port.is_current = true;
        }
        store.devices.synchronize()
    }

    /// The outputs have moved.
    pub fn follow(&mut self, schedule: &Schedule, store: &Store) -> Result<()> {
        for (port, result) in
            self.outputs.iter().zip(&mut self.results).filter(|(port, _)| port.is_current)
        {
            result.data = store.address(schedule, port.tensor, result.bytes)?;
        }
        Ok(())
    }

    /// Our memory is gone, with the copies and outputs in it.
    pub fn forget(&mut self) {
        self.inputs.iter_mut().chain(&mut self.outputs).for_each(|port| port.is_current = false);
        self.pending.clear();
        self.pending.extend(0..self.inputs.len());
    }

    fn readable(&self, tensor: usize) -> Result<usize> {
        let Some(index) = find(&self.outputs, tensor) else { bail!("it is not an output") };
        ensure!(
            self.outputs[index].is_current,
            "it has no value: no run has ended since it was last taken or freed"
        );
        Ok(index)
    }

    pub fn output(&self, tensor: usize) -> Result<View> {
        Ok(self.results[self.readable(tensor)?])
    }

    /// Hands over the output's own block or, where it shares its memory, a copy.
    pub fn take(
        &mut self,
        schedule: &Schedule,
        store: &mut Store,
        tensor: usize,
    ) -> Result<Allocation> {
        let index = self.readable(tensor)?;
        let (port, view) = (&mut self.outputs[index], self.results[index]);
        let unit = &schedule.units[port.unit];
        let block = match port.is_whole.then(|| store.hand_over(schedule, port.unit)).flatten() {
            Some(block) => block,
            None => {
                let block = store.devices.allocate(unit.device, view.bytes, unit.alignment)?;
                let copied = copy(
                    schedule,
                    store,
                    tensor,
                    ours(schedule, tensor, view),
                    ours(schedule, tensor, view.at(block.data)),
                );
                if let Err(error) = copied.and(store.devices.synchronize()) {
                    store.devices.free_idle(unit.device, block);
                    return Err(error);
                }
                store.devices.disown(unit.device, block);
                block
            }
        };
        port.is_current = false;
        Ok(block)
    }
}

fn find(ports: &[Port], tensor: usize) -> Option<usize> {
    ports.binary_search_by_key(&tensor, |port| port.tensor).ok()
}

/// A tensor as the kernels see it.
fn ours(schedule: &Schedule, tensor: usize, view: View) -> End {
    End { view, device: schedule.device_of(tensor), format: schedule.formats[tensor] }
}

fn copy(schedule: &Schedule, store: &mut Store, tensor: usize, from: End, to: End) -> Result<()> {
    let lane = Lane { device: schedule.device_of(tensor), stream: 0 };
    store.devices.copy(tensor, from, to, lane).map_err(|error| error.at(schedule.name(tensor)))
}

/// Runs an operation that copies the user's `tensor` between devices; `views` are its two arguments.
pub(super) fn copy_across(
    schedule: &Schedule,
    store: &mut Store,
    operation: usize,
    tensor: usize,
    views: &[View],
) -> Result<()> {
    let operation = &schedule.operations[operation];
    let [from, to] = [0, 1].map(|at| End {
        view: views[at],
        device: schedule.device_of(operation.arguments[at]),
        format: schedule.formats[tensor],
    });
    store
        .devices
        .copy(tensor, from, to, operation.lane)
        .map_err(|error| error.at(schedule.name(tensor)))
}
