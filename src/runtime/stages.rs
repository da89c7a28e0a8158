//! One kernel of a dynamic graph, and the two stages that can run ahead of its launch.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::time::Instant;

use super::call::{Call, Frame, View};
use super::lower::Action;
use super::program::Callback;
use super::report::Stage;
use super::schedule::Schedule;
use crate::{Error, ErrorKind, Result};

pub(super) struct Task {
    pub operation: usize,
    pub action: Action,
    pub views: Vec<View>,
    /// Whether a shape has changed since the last `resize`.
    pub is_stale: bool,
    /// Left by a stage for the launching thread to report.
    pub failure: Option<Error>,
    /// When `infer` and `resize` ran, while tracing.
    pub spans: [Option<Range<Instant>>; 2],
}

/// Calls one of a kernel's callbacks, if it has that one, and checks the views that it may have set.
pub(super) fn ask(
    callback: &mut Option<Callback>,
    stage: Stage,
    views: &mut [View],
    frame: &Frame,
) -> Result<()> {
    let Some(callback) = callback else { return Ok(()) };
    // A panic must not end a thread that others wait for.
    let asked = catch_unwind(AssertUnwindSafe(|| callback(&mut Call { views, frame })));
    let asked =
        asked.unwrap_or_else(|_| Err(Error::new(ErrorKind::Callback, "the callback panicked")));
    let settable = &views[frame.outputs as usize..];
    asked
        .and_then(|()| settable.iter().try_for_each(View::validate))
        .map_err(|error| error.at(stage.name()))
}

impl Task {
    pub fn new(schedule: &Schedule, operation: usize, action: Action) -> Self {
        let views = schedule.operations[operation]
            .arguments
            .iter()
            .map(|&placement| schedule.declared[placement]);
        Self {
            operation,
            action,
            views: views.collect(),
            is_stale: true,
            failure: None,
            spans: [None, None],
        }
    }

    pub fn reads_values(&self) -> bool {
        matches!(&self.action, Action::Host(kernel) if kernel.reads_values)
    }

    pub fn settles(&self) -> bool {
        matches!(&self.action, Action::Host(kernel) if kernel.settle.is_some())
    }

    /// Takes the inputs' shapes from `shapes`, and puts the outputs' there.
    pub fn infer(&mut self, schedule: &Schedule, shapes: &mut [View]) -> Result<()> {
        let operation = &schedule.operations[self.operation];
        let (frame, reads_values) = (&operation.frame, self.reads_values());
        let outputs = frame.outputs as usize..frame.workspaces as usize;
        for (view, &tensor) in self.views[..outputs.start].iter_mut().zip(&operation.arguments) {
            self.is_stale |= !view.has_shape_of(&shapes[tensor]);
            *view = shapes[tensor].at(if reads_values { view.data } else { ptr::null_mut() });
        }
        for position in outputs.clone() {
            self.views[position] = schedule.declared[operation.arguments[position]];
        }
        self.views[outputs.end..].iter_mut().for_each(|view| view.data = ptr::null_mut());
        match &mut self.action {
            Action::Host(kernel) => ask(&mut kernel.infer, Stage::Infer, &mut self.views, frame)?,
            Action::Copy(_) => self.views[1] = self.views[0],
        }
        self.is_stale |= reads_values;
        for position in outputs {
            let known = &mut shapes[operation.arguments[position]];
            self.is_stale |= !known.has_shape_of(&self.views[position]);
            *known = self.views[position];
        }
        Ok(())
    }

    pub fn resize(&mut self, schedule: &Schedule) -> Result<()> {
        if let (true, Action::Host(kernel)) = (self.is_stale, &mut self.action) {
            ask(
                &mut kernel.resize,
                Stage::Resize,
                &mut self.views,
                &schedule.operations[self.operation].frame,
            )?;
        }
        self.is_stale = false;
        Ok(())
    }

    /// Runs a stage, keeping its times and its failure. Returns whether it succeeded.
    pub fn attempt(
        &mut self,
        stage: Stage,
        is_traced: bool,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> bool {
        let started = is_traced.then(Instant::now);
        self.failure = work(self).err();
        self.spans[stage as usize] = started.map(|started| started..Instant::now());
        self.is_stale |= self.failure.is_some();
        self.failure.is_none()
    }
}
