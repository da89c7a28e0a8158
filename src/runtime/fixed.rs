//! Static shapes: every address is worked out beforehand, so a run is a walk down a list of calls.

use std::ops::Range;
use std::time::Instant;

use super::call::{Frame, LaunchRow, View};
use super::layout::ArenaLayout;
use super::lower::Action;
use super::ports::{Ports, copy_across};
use super::program::{Callback, RowLauncher};
use super::report::Stage;
use super::schedule::{Keeping, Schedule};
use super::store::Store;
use crate::Result;

/// The rare things that interrupt a row of launches.
enum Instruction {
    Launches(Range<usize>),
    Waits { operation: usize },
    Copy { operation: usize, tensor: usize, views: usize },
}

pub(super) struct Fixed {
    pub layout: ArenaLayout,
    steps: Vec<Instruction>,
    launches: Vec<Callback>,
    frames: Vec<Frame>,
    rows: Option<RowLauncher>,
    /// The operation behind each launch; empty when the graph is launched whole.
    operations: Vec<usize>,
    views: Vec<View>,
    /// For each unit, the views that point into it, and how far.
    pointers: Vec<Vec<(u32, u64)>>,
    outputs: Vec<usize>,
    has_arenas: bool,
}

impl Fixed {
    /// With `whole`, that one callback is launched in place of the actions.
    pub fn new(
        schedule: &Schedule,
        actions: Vec<Action>,
        whole: Option<Callback>,
        rows: Option<RowLauncher>,
        layout: ArenaLayout,
    ) -> Self {
        let mut fixed = Self {
            layout,
            steps: Vec::new(),
            launches: Vec::new(),
            frames: Vec::new(),
            rows: rows.filter(|_| whole.is_none()),
            operations: Vec::new(),
            views: Vec::new(),
            pointers: vec![Vec::new(); schedule.units.len()],
            outputs: (0..schedule.units.len())
                .filter(|&unit| schedule.units[unit].keeping == Keeping::Output)
                .collect(),
            has_arenas: false,
        };
        if let Some(callback) = whole {
            let (tensors, end) =
                (schedule.graph.tensors().len() as u32, schedule.declared.len() as u32);
            (0..end as usize).for_each(|placement| fixed.add_view(schedule, placement, true));
            fixed.add_launch(
                callback,
                Frame { outputs: tensors, workspaces: tensors, end, ..Frame::default() },
            );
            return fixed;
        }
        for (index, (operation, action)) in schedule.operations.iter().zip(actions).enumerate() {
            if !operation.waits.is_empty() {
                fixed.steps.push(Instruction::Waits { operation: index });
            }
            let views = fixed.views.len();
            match action {
                Action::Copy(tensor) => {
                    fixed.steps.push(Instruction::Copy { operation: index, tensor, views })
                }
                Action::Host(kernel) => {
                    let Some(callback) = kernel.launch else { continue };
                    fixed.add_launch(callback, operation.frame.moved(views as u32));
                    fixed.operations.push(index);
                }
            }
            for (position, &placement) in operation.arguments.iter().enumerate() {
                fixed.add_view(schedule, placement, !operation.shape_only.contains(&position));
            }
        }
        fixed
    }

    fn add_view(&mut self, schedule: &Schedule, placement: usize, is_addressed: bool) {
        if is_addressed {
            let (unit, offset) = schedule.homes[placement];
            self.pointers[unit].push((self.views.len() as u32, offset));
        }
        self.views.push(schedule.declared[placement]);
    }

    fn add_launch(&mut self, callback: Callback, frame: Frame) {
        match self.steps.last_mut() {
            Some(Instruction::Launches(row)) => row.end += 1,
            _ => {
                self.steps.push(Instruction::Launches(self.launches.len()..self.launches.len() + 1))
            }
        }
        self.launches.push(callback);
        self.frames.push(frame);
    }

    /// The arenas have been given back.
    pub fn forget(&mut self) {
        self.has_arenas = false;
    }

    fn point(&mut self, store: &Store, unit: usize) {
        for &(view, offset) in &self.pointers[unit] {
            self.views[view as usize].data = store.start(unit).wrapping_byte_add(offset as usize);
        }
    }

    fn place(&mut self, schedule: &Schedule, store: &mut Store, index: usize) -> Result<()> {
        let unit = &schedule.units[index];
        let acquired = store.acquire(schedule, index, unit.bytes);
        acquired.map_err(|error| {
            if unit.life.is_empty() { error } else { schedule.blame(unit.life.start, error) }
        })?;
        self.point(store, index);
        Ok(())
    }

    pub fn run(&mut self, schedule: &Schedule, store: &mut Store, ports: &mut Ports) -> Result<()> {
        if !self.has_arenas {
            store.take_arenas(schedule, &self.layout)?;
            for (index, unit) in schedule.units.iter().enumerate() {
                if unit.keeping == Keeping::Lifelong
                    || (unit.keeping == Keeping::Pooled && !unit.life.is_empty())
                {
                    self.place(schedule, store, index)?;
                }
            }
            self.has_arenas = true;
        }
        ports.open(schedule, store, |store, unit| self.point(store, unit))?;
        for index in 0..self.outputs.len() {
            self.place(schedule, store, self.outputs[index])?;
        }
        (0..self.layout.arena_bytes.len()).for_each(|device| store.devices.set_busy(device));
        for index in 0..self.steps.len() {
            self.step(index, schedule, store)?;
        }
        ports.close(schedule, store, |tensor| schedule.declared[tensor])
    }

    fn step(&mut self, index: usize, schedule: &Schedule, store: &mut Store) -> Result<()> {
        match self.steps[index] {
            Instruction::Launches(ref row) => {
                let row = row.clone();
                let Some(timeline) = &mut store.devices.timeline else {
                    return self.launch(row, schedule);
                };
                row.into_iter().try_for_each(|index| {
                    let (started, launched) =
                        (Instant::now(), self.launch(index..index + 1, schedule));
                    timeline.add(
                        self.operations.get(index).copied(),
                        Stage::Launch,
                        started..Instant::now(),
                    );
                    launched
                })
            }
            Instruction::Waits { operation: index } => {
                let operation = &schedule.operations[index];
                let waited = operation
                    .waits
                    .iter()
                    .try_for_each(|&on| store.devices.wait(operation.lane, on));
                waited.map_err(|error| schedule.blame(index, error))
            }
            Instruction::Copy { operation, tensor, views } => {
                let started = store.devices.timeline.is_some().then(Instant::now);
                let copied = copy_across(schedule, store, operation, tensor, &self.views[views..]);
                store.devices.end_span(operation, started);
                copied.map_err(|error| schedule.blame(operation, error))
            }
        }
    }

    fn launch(&mut self, range: Range<usize>, schedule: &Schedule) -> Result<()> {
        let row = LaunchRow { views: &mut self.views, frames: &self.frames[range.clone()] };
        let launches = &mut self.launches[range.clone()];
        let launched = match &mut self.rows {
            Some(launcher) => launcher(row),
            None => row.launch(|position, call| launches[position](call)),
        };
        launched.map_err(|(position, error)| match self.operations.get(range.start + position) {
            Some(&operation) => schedule.blame(operation, error.at("launch")),
            None => error.at("launching the graph"),
        })
    }
}
