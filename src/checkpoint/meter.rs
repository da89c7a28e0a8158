//! One count of work for all the tables of a solve.

use std::cell::Cell;

use crate::base::monitor::Monitor;
use crate::{Control, Progress, Result};

pub(super) struct Meter<'a> {
    pub(super) monitor: Monitor<'a>,
    progress: Cell<Progress>,
}

impl<'a> Meter<'a> {
    pub(super) fn start(control: &Control<'a>) -> Result<Self> {
        Ok(Self { monitor: Monitor::start(control)?, progress: Cell::default() })
    }

    /// The table rows filled so far.
    pub(super) fn evaluations(&self) -> u64 {
        self.progress.get().evaluations
    }

    pub(super) fn proceed(&self) -> bool {
        self.monitor.proceed(self.progress.get())
    }

    /// Runs `work` with a function that reports its rows and says whether it may go on.
    pub(super) fn counting<T>(&self, work: impl FnOnce(&dyn Fn(u64) -> bool) -> T) -> T {
        let before = self.progress.get();
        work(&|rows| {
            self.progress.set(Progress { evaluations: before.evaluations + rows, ..before });
            self.proceed()
        })
    }

    /// Reports the time of a schedule that fits.
    pub(super) fn offer(&self, time: f64) {
        let progress = self.progress.get();
        let best = Some(progress.best.map_or(time, |best| best.min(time)));
        self.progress.set(Progress { best, ..progress });
    }

    pub(super) fn set_bound(&self, bound: f64) {
        self.progress.set(Progress { bound: Some(bound), ..self.progress.get() });
    }
}
