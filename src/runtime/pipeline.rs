//! The threads on which `infer` and `resize` run ahead of the launches, each in the kernels' order.
//!
//! Three counters of tasks, which only rise from run to run, say how far each stage may go.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};

use parking_lot::{Condvar, Mutex};

use super::call::View;
use super::report::Stage;
use super::schedule::Schedule;
use super::stages::Task;
use crate::{Error, ErrorKind, Result};

/// A count that tells the threads to end.
const CLOSED: u64 = u64::MAX;

#[derive(Default)]
#[repr(align(128))]
struct Counter {
    count: Mutex<u64>,
    risen: Condvar,
}

impl Counter {
    fn raise(&self, to: u64) {
        *self.count.lock() = to;
        self.risen.notify_one();
    }

    /// The count, once it is above `seen`.
    fn above(&self, seen: u64) -> u64 {
        let mut count = self.count.lock();
        self.risen.wait_while(&mut count, |count| *count <= seen);
        *count
    }
}

/// What the stages share. A task's lock is never contended: the counters pass it on.
pub(super) struct Shared {
    pub schedule: Arc<Schedule>,
    pub tasks: Vec<Mutex<Task>>,
    /// Each tensor's shape in this run; `infer` holds it while it has work.
    pub shapes: Mutex<Vec<View>>,
    pub is_traced: AtomicBool,
    /// The stages pass over the tasks from this one on, after a failure.
    halt_at: AtomicUsize,
    admitted: Counter,
    inferred: Counter,
    resized: Counter,
}

impl Shared {
    /// Runs a stage of one task, unless the run has failed before it.
    fn work(&self, index: usize, stage: Stage, work: impl FnOnce(&mut Task) -> Result<()>) {
        if index < self.halt_at.load(Relaxed)
            && !self.tasks[index].lock().attempt(stage, self.is_traced.load(Relaxed), work)
        {
            self.halt_at.fetch_min(index, Relaxed);
        }
    }

    fn serve(&self, stage: Stage) {
        let (from, to) = if stage == Stage::Infer {
            (&self.admitted, &self.inferred)
        } else {
            (&self.inferred, &self.resized)
        };
        let mut done = 0;
        loop {
            let allowed = from.above(done);
            if allowed == CLOSED {
                return to.raise(CLOSED);
            }
            let mut shapes = (stage == Stage::Infer).then(|| self.shapes.lock());
            while done < allowed {
                self.work(
                    (done % self.tasks.len() as u64) as usize,
                    stage,
                    |task| match &mut shapes {
                        Some(shapes) => task.infer(&self.schedule, shapes),
                        None => task.resize(&self.schedule),
                    },
                );
                done += 1;
                // The host may fork as soon as its run has ended, and no lock may be held then.
                shapes.take_if(|_| done == allowed);
                to.raise(done);
            }
        }
    }
}

pub(super) struct Pipeline {
    pub shared: Arc<Shared>,
    /// Empty when the stages run on the caller's thread.
    threads: Vec<JoinHandle<()>>,
    /// The counters' value at the start of this run.
    base: u64,
    resized: u64,
    /// The process that has the threads.
    owner: u32,
}

impl Pipeline {
    pub fn new(schedule: Arc<Schedule>, tasks: Vec<Task>, is_threaded: bool) -> Result<Self> {
        let shared = Shared {
            tasks: tasks.into_iter().map(Mutex::new).collect(),
            shapes: Mutex::new(schedule.declared.clone()),
            schedule,
            is_traced: AtomicBool::new(false),
            halt_at: AtomicUsize::new(usize::MAX),
            admitted: Counter::default(),
            inferred: Counter::default(),
            resized: Counter::default(),
        };
        let mut pipeline = Self {
            shared: Arc::new(shared),
            threads: Vec::new(),
            base: 0,
            resized: 0,
            owner: std::process::id(),
        };
        for stage in [Stage::Infer, Stage::Resize].into_iter().filter(|_| is_threaded) {
            let shared = pipeline.shared.clone();
            let builder = thread::Builder::new().name(format!("plansmith {}", stage.name()));
            let thread = without_signals(|| builder.spawn(move || shared.serve(stage)));
            let thread = thread.map_err(|cause| {
                Error::new(ErrorKind::OutOfMemory, format!("starting a thread: {cause}"))
            });
            pipeline.threads.push(thread?);
        }
        Ok(pipeline)
    }

    /// In a forked child the threads are gone, and the stages run on the caller's from then on.
    pub fn notice_fork(&mut self) {
        if !self.threads.is_empty() && self.owner != std::process::id() {
            self.threads.drain(..).for_each(std::mem::forget);
        }
    }

    /// Lets the stages work on this run's tasks below `end`.
    pub fn admit(&self, end: usize) {
        if !self.threads.is_empty() {
            self.shared.admitted.raise(self.base + end as u64);
        }
    }

    /// Returns once an admitted task has been through both stages, or has failed in one.
    pub fn prepare(&mut self, index: usize) {
        let shared = &*self.shared;
        if self.threads.is_empty() {
            shared.work(index, Stage::Infer, |task| {
                task.infer(&shared.schedule, &mut shared.shapes.lock())
            });
            shared.work(index, Stage::Resize, |task| task.resize(&shared.schedule));
        } else if self.resized <= self.base + index as u64 {
            self.resized = shared.resized.above(self.base + index as u64);
        }
    }

    /// Ends a run, wherever it has got to. The threads are idle afterwards.
    pub fn finish(&mut self) {
        let count = self.shared.tasks.len();
        if !self.threads.is_empty() && count > 0 {
            if self.resized < self.base + count as u64 {
                self.shared.halt_at.store(0, Relaxed);
                self.admit(count);
                self.prepare(count - 1);
            }
            self.base += count as u64;
        }
        self.shared.halt_at.store(usize::MAX, Relaxed);
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.notice_fork();
        if !self.threads.is_empty() {
            self.shared.admitted.raise(CLOSED);
        }
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}

/// Runs `spawn` with signals blocked, which its thread inherits, so that the host's go to the host.
#[allow(unsafe_code)]
fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: both sets are plain data, and only this thread's mask changes, until it is put back.
    unsafe {
        let [mut blocked, mut before]: [libc::sigset_t; 2] = std::mem::zeroed();
        libc::sigfillset(&mut blocked);
        // A callback's own fault must still reach the host's handler.
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL] {
            libc::sigdelset(&mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        let spawned = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        spawned
    }
}
