//! A batch of a dynamic graph's kernels, and the stages that each goes through.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::time::Instant;

use super::call::{Call, Frame, View};
use super::lower::Action;
use super::ports::copy_across;
use super::program::Callback;
use super::report::Stage;
use super::schedule::{Keeping, Schedule};
use super::store::Store;
use crate::base::error::ensure;
use crate::{Error, ErrorKind, Result};

pub(super) struct Task {
    pub operation: usize,
    pub action: Action,
    pub reads_values: bool,
    pub settles: bool,
    has_waits: bool,
    device: usize,
    /// Whether `infer` must run even if no input's shape has changed.
    pub is_stale: bool,
    needs_resize: bool,
}

/// All that a launch must know of a view, worked out beforehand.
#[derive(Clone, Copy)]
pub(super) struct Argument {
    pub placement: u32,
    pub unit: u32,
    pub offset: u64,
    pub has_memory: bool,
    /// Whether its unit's life starts here, or ends here.
    pub acquires: bool,
    pub releases: bool,
    /// An output in a contiguous group.
    is_rigid: bool,
}

/// Kernels that pass from stage to stage together, so that threads meet once for many of them.
#[derive(Default)]
pub(super) struct Batch {
    pub tasks: Vec<Task>,
    pub frames: Vec<Frame>,
    pub views: Vec<View>,
    pub arguments: Vec<Argument>,
    /// Whether every task is a launch with nothing before it.
    pub is_plain: bool,
    /// The first task that has failed in a stage, for the launching thread to report.
    pub failure: Option<(usize, Error)>,
    /// When each operation was in a stage, while tracing.
    pub spans: Vec<(Option<usize>, Stage, Range<Instant>)>,
}

/// Calls one of a kernel's callbacks, if it has that one, and checks the views that it may have set.
#[inline(always)]
fn ask(
    callback: &mut Option<Callback>,
    stage: Stage,
    views: &mut [View],
    frame: &Frame,
) -> Result<()> {
    let Some(callback) = callback else { return Ok(()) };
    // A panic must not end a thread that others wait for.
    match catch_unwind(AssertUnwindSafe(|| callback(&mut Call { views, frame }))) {
        Ok(Ok(())) => {}
        Ok(Err(error)) => return Err(error.at(stage.name())),
        Err(_) => {
            return Err(Error::new(ErrorKind::Callback, "the callback panicked").at(stage.name()));
        }
    }
    match views[frame.outputs as usize..frame.end as usize].iter().find(|view| !view.is_valid()) {
        Some(view) => view.validate().map_err(|error| error.at(stage.name())),
        None => Ok(()),
    }
}

impl Batch {
    pub fn push(&mut self, schedule: &Schedule, index: usize, action: Action) {
        let operation = &schedule.operations[index];
        self.frames.push(operation.frame.moved(self.views.len() as u32));
        for (position, &placement) in operation.arguments.iter().enumerate() {
            let (home, offset) = schedule.homes[placement];
            let (unit, is_result) =
                (&schedule.units[home], position >= operation.frame.outputs as usize);
            let has_memory =
                !operation.shape_only.contains(&position) && (action.is_launched() || !is_result);
            let is_first = unit.life.start == index && (unit.is_group || unit.root == placement);
            let is_ours = matches!(unit.keeping, Keeping::Pooled | Keeping::Output);
            self.views.push(schedule.declared[placement]);
            self.arguments.push(Argument {
                placement: placement as u32,
                unit: home as u32,
                offset,
                has_memory,
                acquires: has_memory && is_result && is_first && is_ours,
                releases: has_memory
                    && unit.life.end == index + 1
                    && unit.keeping == Keeping::Pooled,
                is_rigid: has_memory && is_result && unit.is_group,
            });
        }
        let has_waits = !operation.waits.is_empty();
        let is_plain =
            !has_waits && matches!(&action, Action::Host(kernel) if kernel.launch.is_some());
        self.is_plain = is_plain && (self.is_plain || self.tasks.is_empty());
        let device = operation.lane.device;
        let (reads_values, settles) = match &action {
            Action::Host(kernel) => (kernel.reads_values, kernel.settle.is_some()),
            Action::Copy(_) => (false, false),
        };
        self.tasks.push(Task {
            operation: index,
            action,
            reads_values,
            settles,
            has_waits,
            device,
            is_stale: true,
            needs_resize: true,
        });
    }

    /// Takes the inputs' shapes from `shapes` and, if one has changed, puts the outputs' there.
    #[inline(always)]
    pub fn infer(&mut self, index: usize, schedule: &Schedule, shapes: &mut [View]) -> Result<()> {
        let (task, frame) = (&mut self.tasks[index], &self.frames[index]);
        let all = frame.inputs as usize..frame.end as usize;
        let (inputs, outputs) =
            ((frame.outputs - frame.inputs) as usize, (frame.workspaces - frame.outputs) as usize);
        let (given, made) = self.views[all.clone()].split_at_mut(inputs);
        let (sources, results) = self.arguments[all].split_at(inputs);
        let (results, mut has_changed) = (&results[..outputs], task.is_stale | task.reads_values);
        for (view, argument) in given.iter_mut().zip(sources) {
            has_changed |= view.take_shape(&shapes[argument.placement as usize]);
        }
        // The last run's `settle` has replaced what `infer` gave.
        if !has_changed && !task.settles {
            return Ok(());
        }
        (task.is_stale, task.needs_resize) = (false, has_changed);
        let hidden = if task.reads_values { &mut [] } else { &mut *given };
        hidden.iter_mut().for_each(|view| view.data = ptr::null_mut());
        made[outputs..].iter_mut().for_each(|view| view.data = ptr::null_mut());
        for (view, argument) in made.iter_mut().zip(results) {
            view.data = ptr::null_mut();
            view.take_shape(&schedule.declared[argument.placement as usize]);
        }
        match &mut task.action {
            Action::Host(kernel) => ask(&mut kernel.infer, Stage::Infer, &mut self.views, frame)?,
            Action::Copy(_) => made[0] = given[0],
        }
        for (view, argument) in self.views[frame.outputs as usize..].iter().zip(results) {
            shapes[argument.placement as usize].take_shape(view);
        }
        Ok(())
    }

    #[inline(always)]
    pub fn resize(&mut self, index: usize) -> Result<()> {
        let task = &mut self.tasks[index];
        match (std::mem::take(&mut task.needs_resize), &mut task.action) {
            (true, Action::Host(kernel)) => {
                ask(&mut kernel.resize, Stage::Resize, &mut self.views, &self.frames[index])
            }
            _ => Ok(()),
        }
    }

    /// Runs a stage of every task before the first that has failed. Returns whether none has.
    pub fn prepare(
        &mut self,
        stage: Stage,
        is_traced: bool,
        mut work: impl FnMut(&mut Self, usize) -> Result<()>,
    ) -> bool {
        for index in 0..self.failure.as_ref().map_or(self.tasks.len(), |failure| failure.0) {
            let started = is_traced.then(Instant::now);
            let outcome = work(self, index);
            let operation = Some(self.tasks[index].operation);
            self.spans.extend(started.map(|started| (operation, stage, started..Instant::now())));
            if let Err(error) = outcome {
                self.failure = Some((index, error));
                break;
            }
        }
        self.failure.is_none()
    }

    /// Visits each unit whose life starts with a task, with the size that it needs.
    #[inline(always)]
    pub fn for_new_memory(
        &self,
        index: usize,
        schedule: &Schedule,
        mut visit: impl FnMut(usize, u64) -> Result<()>,
    ) -> Result<()> {
        let results = self.frames[index].outputs as usize..self.frames[index].end as usize;
        for (view, argument) in self.views[results.clone()].iter().zip(&self.arguments[results]) {
            let (placement, unit, mut bytes) =
                (argument.placement as usize, argument.unit as usize, view.bytes);
            if argument.is_rigid {
                let declared = schedule.declared[placement].bytes;
                ensure!(
                    bytes == declared,
                    "{}: in a contiguous group it must keep its {declared} bytes, and it has {bytes}",
                    schedule.name(placement)
                );
                bytes = schedule.units[unit].bytes;
            }
            if argument.acquires {
                visit(unit, bytes)?;
            }
        }
        Ok(())
    }

    /// Gives a task its memory, launches it, and takes back what it was the last to use.
    #[inline(always)]
    pub fn launch(&mut self, index: usize, schedule: &Schedule, store: &mut Store) -> Result<()> {
        if self.tasks[index].has_waits {
            let operation = &schedule.operations[self.tasks[index].operation];
            operation.waits.iter().try_for_each(|&on| store.devices.wait(operation.lane, on))?;
        }
        self.for_new_memory(index, schedule, |unit, bytes| store.acquire(schedule, unit, bytes))?;
        let (task, frame) = (&mut self.tasks[index], &self.frames[index]);
        let all = frame.inputs as usize..frame.end as usize;
        let arguments = &self.arguments[all.clone()];
        for (view, argument) in self.views[all.clone()].iter_mut().zip(arguments) {
            if argument.has_memory {
                view.data = match store.within(argument.unit as usize, argument.offset, view.bytes)
                {
                    Some(data) => data,
                    None => store.address(schedule, argument.placement as usize, view.bytes)?,
                };
            }
        }

        let started = store.devices.timeline.is_some().then(Instant::now);
        store.devices.set_busy(task.device);
        let launched = match &mut task.action {
            Action::Copy(tensor) => {
                copy_across(schedule, store, task.operation, *tensor, &self.views[all])
            }
            Action::Host(kernel) => kernel.launch.as_mut().map_or(Ok(()), |launch| {
                launch(&mut Call { views: &mut self.views, frame })
                    .map_err(|error| error.at("launch"))
            }),
        };
        if started.is_some() {
            store.devices.end_span(task.operation, started);
        }
        launched?;
        if let (true, Action::Host(kernel)) = (task.settles, &mut task.action) {
            store.devices.synchronize()?;
            ask(&mut kernel.settle, Stage::Settle, &mut self.views, frame)?;
        }
        if store.has_overflowed() {
            let mut last = arguments.iter().filter(|argument| argument.releases);
            last.try_for_each(|argument| store.release(schedule, argument.unit as usize))?;
        }
        Ok(())
    }

    /// Before a first task whose `infer` reads values: waits for them, and gives it their addresses.
    pub fn show_values(
        &mut self,
        schedule: &Schedule,
        store: &mut Store,
        shapes: &[View],
    ) -> Result<()> {
        store.devices.synchronize()?;
        let inputs = self.views[..self.frames[0].outputs as usize].iter_mut().zip(&self.arguments);
        for (view, argument) in inputs.filter(|(_, argument)| argument.has_memory) {
            let tensor = argument.placement as usize;
            view.data = store.address(schedule, tensor, shapes[tensor].bytes)?;
        }
        Ok(())
    }

    /// After a last task whose shapes depend on its results: passes on those that it has settled.
    pub fn publish(&self, schedule: &Schedule, shapes: &mut [View]) -> Result<()> {
        let frame = &self.frames[self.frames.len() - 1];
        for position in frame.outputs as usize..frame.workspaces as usize {
            let (tensor, view) =
                (self.arguments[position].placement as usize, &self.views[position]);
            let largest = shapes[tensor].bytes;
            ensure!(
                view.bytes <= largest,
                "settle: {}: {} bytes is more than the {largest} it was given",
                schedule.name(tensor),
                view.bytes
            );
            shapes[tensor].take_shape(view);
        }
        Ok(())
    }
}
