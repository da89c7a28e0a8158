//! Dynamic shapes: the launching end of the pipeline, which gives memory just before a kernel needs
//! it and takes it back when the last kernel that refers to it has been launched.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::call::LaunchRow;
use super::lower::Action;
use super::pace::Pace;
use super::pipeline::{Pipeline, PipelineState};
use super::ports::Ports;
use super::program::{Options, RowLauncher};
use super::schedule::{Keeping, Schedule};
use super::stages::Batch;
use super::store::Store;
use crate::Result;
use crate::base::error::ensure;

/// A graph is cut into about this many batches, so that the stages overlap for most of a run.
const BATCHES: usize = 24;
/// More kernels would push a batch out of the first cache.
const LARGEST_BATCH: usize = 64;

pub(super) struct Dynamic {
    pipeline: Pipeline,
    pace: Pace,
    /// The runs of batches between the places where the pipeline drains.
    stretches: Vec<Range<usize>>,
    /// For each unit that the host can move, the batches and views that point into it.
    pointers: Vec<Vec<(u32, u32)>>,
    lifelong: Vec<usize>,
    outputs: Vec<usize>,
    rows: Option<RowLauncher>,
    replay: bool,
    /// Whether some shape can change although no input's does.
    depends_on_values: bool,
    is_inferred: bool,
    /// Whether the views hold the addresses of a run with the same shapes.
    is_addressed: bool,
}

impl Dynamic {
    pub fn new(
        schedule: &Arc<Schedule>,
        actions: Vec<Action>,
        rows: Option<RowLauncher>,
        options: &Options,
    ) -> Result<Self> {
        let size = (actions.len() / BATCHES).clamp(1, LARGEST_BATCH);
        let (mut batches, mut stretches) = (Vec::<Batch>::new(), Vec::<Range<usize>>::new());
        let (mut drains, mut depends_on_values) = (true, false);
        for (index, action) in actions.into_iter().enumerate() {
            let (is_dynamic, reads_values, settles) = match &action {
                Action::Host(kernel) => {
                    (kernel.is_dynamic(), kernel.reads_values, kernel.settle.is_some())
                }
                Action::Copy(_) => Default::default(),
            };
            if !(action.is_launched() || is_dynamic || reads_values)
                && schedule.operations[index].waits.is_empty()
            {
                continue;
            }
            if drains || reads_values {
                stretches.push(batches.len()..batches.len());
            }
            if drains || reads_values || batches[batches.len() - 1].tasks.len() == size {
                batches.push(Batch::default());
            }
            let (batch, stretch) = (batches.len() - 1, stretches.len() - 1);
            batches[batch].push(schedule, index, action);
            stretches[stretch].end = batches.len();
            drains = settles;
            depends_on_values |= reads_values || settles;
        }
        let mut pointers = vec![Vec::new(); schedule.units.len()];
        for (index, batch) in (0..).zip(&batches) {
            for (view, argument) in
                (0..).zip(&batch.arguments).filter(|(_, argument)| argument.has_memory)
            {
                if matches!(
                    schedule.units[argument.unit as usize].keeping,
                    Keeping::Bound | Keeping::Output
                ) {
                    pointers[argument.unit as usize].push((index, view));
                }
            }
        }
        let kept = |keeping| {
            (0..pointers.len()).filter(|&unit| schedule.units[unit].keeping == keeping).collect()
        };
        Ok(Self {
            lifelong: kept(Keeping::Lifelong),
            outputs: kept(Keeping::Output),
            pipeline: Pipeline::new(schedule.clone(), batches, options.pipelined)?,
            pace: Pace::default(),
            stretches,
            pointers,
            rows,
            replay: options.replay,
            depends_on_values,
            is_inferred: false,
            is_addressed: false,
        })
    }

    /// A run has been cut short, or nothing that one has worked out is to be trusted.
    pub fn forget(&mut self) {
        self.pipeline.notice_fork();
        self.pipeline.finish();
        for batch in &self.pipeline.shared.batches {
            let batch = &mut *batch.lock();
            batch.tasks.iter_mut().for_each(|task| task.is_stale = true);
            batch.spans.clear();
            batch.failure = None;
        }
        (self.is_inferred, self.is_addressed) = (false, false);
    }

    /// The arenas have been given back.
    pub fn forget_addresses(&mut self) {
        self.is_addressed = false;
    }

    /// Returns whether any has changed.
    fn load_input_shapes(&self, ports: &Ports) -> bool {
        let mut shapes = self.pipeline.shared.shapes.lock();
        ports
            .shapes()
            .fold(false, |changed, (tensor, view)| changed | shapes[tensor].take_shape(view))
    }

    fn point(&self, store: &Store, unit: usize) {
        for &(batch, view) in &self.pointers[unit] {
            let (batch, view) =
                (&mut *self.pipeline.shared.batches[batch as usize].lock(), view as usize);
            batch.views[view].data =
                store.start(unit).wrapping_byte_add(batch.arguments[view].offset as usize);
        }
    }

    pub fn run(&mut self, store: &mut Store, ports: &mut Ports) -> Result<()> {
        let shared = self.pipeline.shared.clone();
        let (schedule, is_traced) = (&*shared.schedule, store.devices.timeline.is_some());
        let is_new = self.load_input_shapes(ports) || !self.is_inferred || self.depends_on_values;
        let repeats = !is_new && self.is_addressed && !is_traced;
        store.open_arenas(schedule)?;
        ports.open(schedule, store, |store, unit| {
            if repeats {
                self.point(store, unit);
            }
        })?;
        if repeats {
            self.repeat(&shared, store)?;
        } else {
            for &unit in &self.lifelong {
                store.acquire(schedule, unit, schedule.units[unit].bytes)?;
            }
            shared.is_traced.store(is_traced, Relaxed);
            let is_threaded = is_new && self.pace.wants_threads() && self.pipeline.has_threads();
            let started = Instant::now();
            self.step(&shared, store, is_threaded)?;
            if is_new && !is_traced {
                self.pace.note(is_threaded, started.elapsed());
            }
        }
        (self.is_inferred, self.is_addressed) = (true, !store.has_overflowed());
        let shapes = shared.shapes.lock();
        ports.close(schedule, store, |tensor| shapes[tensor])?;
        if self.replay { store.record(schedule) } else { Ok(()) }
    }

    /// With the last run's shapes and addresses, only the launches are left.
    fn repeat(&mut self, shared: &PipelineState, store: &mut Store) -> Result<()> {
        let schedule = &*shared.schedule;
        for &unit in &self.outputs {
            let placed = store.acquire(schedule, unit, store.size(unit));
            placed.map_err(|error| schedule.blame(schedule.units[unit].life.start, error))?;
            self.point(store, unit);
        }
        (0..schedule.analysis.devices.len()).for_each(|device| store.devices.set_busy(device));
        for batch in &shared.batches {
            let batch = &mut *batch.lock();
            let launched = if batch.is_plain {
                let row = LaunchRow { views: &mut batch.views, frames: &batch.frames };
                let launched = match &mut self.rows {
                    Some(launcher) => launcher(row),
                    None => row.launch(|position, call| match &mut batch.tasks[position].action {
                        Action::Host(kernel) => {
                            kernel.launch.as_mut().map_or(Ok(()), |launch| launch(call))
                        }
                        Action::Copy(_) => Ok(()),
                    }),
                };
                launched.map_err(|(position, error)| (position, error.at("launch")))
            } else {
                (0..batch.tasks.len()).try_for_each(|at| {
                    batch.launch(at, schedule, store).map_err(|error| (at, error))
                })
            };
            launched.map_err(|(position, error)| {
                schedule.blame(batch.tasks[position].operation, error)
            })?;
        }
        Ok(())
    }

    fn step(&mut self, shared: &PipelineState, store: &mut Store, is_threaded: bool) -> Result<()> {
        let schedule = &*shared.schedule;
        for stretch in &self.stretches {
            let mut first = shared.batches[stretch.start].lock();
            if first.tasks[0].reads_values {
                let shown = first.show_values(schedule, store, &shared.shapes.lock());
                shown.map_err(|error| schedule.blame(first.tasks[0].operation, error))?;
            }
            drop(first);
            if is_threaded {
                self.pipeline.admit(stretch.end);
            }
            for index in stretch.clone() {
                let is_prepared = is_threaded || store.devices.timeline.is_some();
                if is_prepared {
                    self.pipeline.prepare(index, is_threaded);
                }
                let batch = &mut *shared.batches[index].lock();
                let launched = if is_prepared {
                    launch_prepared(batch, schedule, store)
                } else {
                    run_in_turn(batch, shared, store)
                };
                let last = batch.tasks.len() - 1;
                let published = launched.and_then(|()| match batch.tasks[last].settles {
                    true => batch
                        .publish(schedule, &mut shared.shapes.lock())
                        .map_err(|error| (last, error)),
                    false => Ok(()),
                });
                published.map_err(|(position, error)| {
                    schedule.blame(batch.tasks[position].operation, error)
                })?;
            }
        }
        self.pipeline.finish();
        Ok(())
    }

    /// Sets `sizes` to those of a run with the bound shapes, with no launch. Outputs that depend on
    /// results count at their largest.
    pub fn measure(&mut self, ports: &Ports, sizes: &mut [u64]) -> Result<()> {
        self.forget();
        self.load_input_shapes(ports);
        let (shared, schedule) = (&*self.pipeline.shared, &*self.pipeline.shared.schedule);
        let mut measure = |batch: &mut Batch, index: usize| {
            ensure!(
                !batch.tasks[index].reads_values,
                "its shapes depend on values, which a dry run does not have"
            );
            batch.infer(index, schedule, &mut shared.shapes.lock())?;
            batch.resize(index)?;
            batch.for_new_memory(index, schedule, |unit, bytes| {
                sizes[unit] = bytes;
                Ok(())
            })
        };
        let measured = shared.batches.iter().try_for_each(|batch| {
            let batch = &mut *batch.lock();
            (0..batch.tasks.len()).try_for_each(|index| {
                measure(batch, index)
                    .map_err(|error| schedule.blame(batch.tasks[index].operation, error))
            })
        });
        self.forget();
        measured
    }
}

/// A failure, and the position of its task.
type Launched = Result<(), (usize, crate::Error)>;

fn launch_prepared(batch: &mut Batch, schedule: &Schedule, store: &mut Store) -> Launched {
    if let Some(timeline) = &mut store.devices.timeline {
        timeline.spans.append(&mut batch.spans);
    }
    let failure = batch.failure.take();
    for index in 0..failure.as_ref().map_or(batch.tasks.len(), |failure| failure.0) {
        batch.launch(index, schedule, store).map_err(|error| (index, error))?;
    }
    failure.map_or(Ok(()), Err)
}

/// Takes each task through all stages while its views are in the cache.
fn run_in_turn(batch: &mut Batch, shared: &PipelineState, store: &mut Store) -> Launched {
    let (schedule, shapes) = (&*shared.schedule, &mut shared.shapes.lock()[..]);
    for index in 0..batch.tasks.len() {
        batch.infer(index, schedule, shapes).map_err(|error| (index, error))?;
        batch.resize(index).map_err(|error| (index, error))?;
        batch.launch(index, schedule, store).map_err(|error| (index, error))?;
    }
    Ok(())
}
