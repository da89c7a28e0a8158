//! Dynamic shapes: the launching end of the pipeline, which gives memory just before a kernel needs
//! it and takes it back when the last kernel that refers to it has been launched.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::call::Call;
use super::lower::Action;
use super::pipeline::{Pipeline, Shared};
use super::ports::{Ports, copy_across};
use super::program::Options;
use super::report::Stage;
use super::schedule::{Keeping, Schedule};
use super::stages::{Task, ask};
use super::store::Store;
use crate::Result;
use crate::base::error::{bail, ensure};

pub(super) struct Dynamic {
    pipeline: Pipeline,
    /// Where the pipeline drains: the first task after each such place, and last their number.
    drains: Vec<usize>,
    /// The kernels that have yet to be launched for each unit, and how many that is at the start.
    references: Vec<u32>,
    all_references: Vec<u32>,
    lifelong: Vec<usize>,
    replay: bool,
}

impl Dynamic {
    pub fn new(schedule: &Arc<Schedule>, actions: Vec<Action>, options: &Options) -> Result<Self> {
        let has_work = |(index, action): &(usize, Action)| {
            action.is_launched()
                || !schedule.operations[*index].waits.is_empty()
                || matches!(action, Action::Host(kernel) if kernel.is_dynamic() || kernel.reads_values)
        };
        let tasks = actions.into_iter().enumerate().filter(has_work);
        let tasks: Vec<Task> =
            tasks.map(|(index, action)| Task::new(schedule, index, action)).collect();
        let drains = (1..=tasks.len()).filter(|&next| {
            tasks.get(next).is_none_or(Task::reads_values) || tasks[next - 1].settles()
        });
        let mut references = vec![0; schedule.units.len()];
        for task in &tasks {
            memory_arguments(schedule, task)
                .for_each(|(_, placement)| references[schedule.homes[placement].0] += 1);
        }
        Ok(Self {
            drains: drains.collect(),
            all_references: references.clone(),
            lifelong: (0..references.len())
                .filter(|&unit| schedule.units[unit].keeping == Keeping::Lifelong)
                .collect(),
            references,
            pipeline: Pipeline::new(schedule.clone(), tasks, options.pipelined)?,
            replay: options.replay,
        })
    }

    /// A run has been cut short.
    pub fn forget(&mut self) {
        self.pipeline.notice_fork();
        self.pipeline.finish();
        for task in &self.pipeline.shared.tasks {
            let mut task = task.lock();
            (task.failure, task.spans) = (None, [None, None]);
        }
    }

    fn load_input_shapes(&self, ports: &Ports) {
        let mut shapes = self.pipeline.shared.shapes.lock();
        ports.shapes().for_each(|(tensor, view)| shapes[tensor] = view);
    }

    pub fn run(&mut self, store: &mut Store, ports: &mut Ports) -> Result<()> {
        self.pipeline.notice_fork();
        let shared = self.pipeline.shared.clone();
        let schedule = &*shared.schedule;
        shared.is_traced.store(store.devices.timeline.is_some(), Relaxed);
        self.references.copy_from_slice(&self.all_references);
        self.load_input_shapes(ports);
        ports.open(schedule, store, |_, _| ())?;
        for &unit in &self.lifelong {
            store.acquire(schedule, unit, schedule.units[unit].bytes)?;
        }
        let mut start = 0;
        for drain in 0..self.drains.len() {
            let end = self.drains[drain];
            show_values(&shared, &mut shared.tasks[start].lock(), store)?;
            self.pipeline.admit(end);
            for index in start..end {
                self.pipeline.prepare(index);
                let task = &mut shared.tasks[index].lock();
                self.launch(&shared, task, store)
                    .map_err(|error| schedule.blame(task.operation, error))?;
            }
            start = end;
        }
        self.pipeline.finish();
        let shapes = shared.shapes.lock();
        ports.close(schedule, store, |tensor| shapes[tensor])?;
        if self.replay { store.record(schedule) } else { Ok(()) }
    }

    fn launch(&mut self, shared: &Shared, task: &mut Task, store: &mut Store) -> Result<()> {
        let (schedule, index) = (&*shared.schedule, task.operation);
        let operation = &schedule.operations[index];
        if let Some(timeline) = &mut store.devices.timeline {
            for (stage, span) in [Stage::Infer, Stage::Resize].into_iter().zip(&mut task.spans) {
                timeline.spans.extend(span.take().map(|span| (Some(index), stage, span)));
            }
        }
        task.failure.take().map_or(Ok(()), Err)?;
        operation.waits.iter().try_for_each(|&on| store.devices.wait(operation.lane, on))?;
        for_new_memory(schedule, task, |unit, bytes| store.acquire(schedule, unit, bytes))?;
        for (position, placement) in memory_arguments(schedule, task) {
            let view = &mut task.views[position];
            view.data = store.address(schedule, placement, view.bytes)?;
        }

        let started = store.devices.timeline.is_some().then(Instant::now);
        store.devices.set_busy(operation.lane.device);
        let launched = match &mut task.action {
            Action::Copy(tensor) => copy_across(schedule, store, index, *tensor, &task.views),
            Action::Host(kernel) => kernel.launch.as_mut().map_or(Ok(()), |launch| {
                launch(&mut Call { views: &mut task.views, frame: &operation.frame })
                    .map_err(|error| error.at("launch"))
            }),
        };
        store.devices.end_span(index, started);
        launched?;
        if task.settles() {
            settle(shared, task, store)?;
        }

        for (_, placement) in memory_arguments(schedule, task) {
            let unit = schedule.homes[placement].0;
            self.references[unit] -= 1;
            if self.references[unit] == 0 && schedule.units[unit].keeping == Keeping::Pooled {
                store.release(schedule, unit)?;
            }
        }
        Ok(())
    }

    /// Sets `sizes` to those of a run with the bound shapes, with no launch. Outputs that depend on
    /// results count at their largest.
    pub fn measure(&mut self, ports: &Ports, sizes: &mut [u64]) -> Result<()> {
        self.load_input_shapes(ports);
        let (shared, schedule) = (&*self.pipeline.shared, &*self.pipeline.shared.schedule);
        let mut measure = |task: &mut Task| {
            if task.reads_values() {
                bail!("its shapes depend on values, which a dry run does not have");
            }
            task.is_stale = true;
            task.infer(schedule, &mut shared.shapes.lock())?;
            task.resize(schedule)?;
            for_new_memory(schedule, task, |unit, bytes| {
                sizes[unit] = bytes;
                Ok(())
            })
        };
        shared.tasks.iter().try_for_each(|task| {
            let task = &mut task.lock();
            measure(task).map_err(|error| schedule.blame(task.operation, error))
        })
    }
}

/// The positions and placements of the arguments whose memory a task uses.
fn memory_arguments<'a>(
    schedule: &'a Schedule,
    task: &Task,
) -> impl Iterator<Item = (usize, usize)> + use<'a> {
    let operation = &schedule.operations[task.operation];
    let end = if task.action.is_launched() { operation.frame.end } else { operation.frame.outputs };
    operation.addressed().take_while(move |&(position, _)| position < end as usize)
}

/// Visits each unit whose life starts with this task, with the size it needs.
fn for_new_memory(
    schedule: &Schedule,
    task: &Task,
    mut visit: impl FnMut(usize, u64) -> Result<()>,
) -> Result<()> {
    let outputs = schedule.operations[task.operation].frame.outputs as usize;
    for (position, placement) in
        memory_arguments(schedule, task).filter(|&(position, _)| position >= outputs)
    {
        let (index, bytes) = (schedule.homes[placement].0, task.views[position].bytes);
        let unit = &schedule.units[index];
        if unit.is_group {
            let declared = schedule.declared[placement].bytes;
            ensure!(
                bytes == declared,
                "{}: in a contiguous group it must keep its {declared} bytes, and it has {bytes}",
                schedule.name(placement)
            );
        }
        let is_first =
            unit.life.start == task.operation && (unit.is_group || unit.root == placement);
        if is_first && matches!(unit.keeping, Keeping::Pooled | Keeping::Output) {
            visit(index, if unit.is_group { unit.bytes } else { bytes })?;
        }
    }
    Ok(())
}

/// Before a kernel whose `infer` reads values: waits for them, and gives it their addresses.
fn show_values(shared: &Shared, task: &mut Task, store: &mut Store) -> Result<()> {
    if !task.reads_values() {
        return Ok(());
    }
    let (schedule, shapes, index) = (&*shared.schedule, shared.shapes.lock(), task.operation);
    let operation = &schedule.operations[index];
    let inputs = operation.arguments[..operation.shape_only.start].iter();
    let shown = store.devices.synchronize().and_then(|()| {
        inputs.zip(&mut task.views).try_for_each(|(&tensor, view)| {
            view.data = store.address(schedule, tensor, shapes[tensor].bytes)?;
            Ok(())
        })
    });
    shown.map_err(|error| schedule.blame(index, error))
}

/// After a kernel whose shapes depend on its results: waits for those, and takes the true shapes.
fn settle(shared: &Shared, task: &mut Task, store: &mut Store) -> Result<()> {
    let operation = &shared.schedule.operations[task.operation];
    store.devices.synchronize()?;
    if let Action::Host(kernel) = &mut task.action {
        ask(&mut kernel.settle, Stage::Settle, &mut task.views, &operation.frame)?;
    }
    let mut shapes = shared.shapes.lock();
    for position in operation.frame.outputs as usize..operation.frame.workspaces as usize {
        let (tensor, view) = (operation.arguments[position], task.views[position]);
        let largest = shapes[tensor].bytes;
        ensure!(
            view.bytes <= largest,
            "settle: {}: {} bytes is more than the {largest} it was given",
            shared.schedule.name(tensor),
            view.bytes
        );
        shapes[tensor] = view;
    }
    Ok(())
}
