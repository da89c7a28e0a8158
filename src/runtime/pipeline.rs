//! The threads on which `infer` and `resize` run ahead of the launches, each in the kernels' order.
//!
//! Three counters of batches, which only rise from run to run, say how far each stage may go.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};

use parking_lot::{Condvar, Mutex};

use super::call::View;
use super::report::Stage;
use super::schedule::Schedule;
use super::stages::Batch;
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

/// What the stages share. A batch's lock is never contended: the counters pass it on.
pub(super) struct PipelineState {
    pub schedule: Arc<Schedule>,
    pub batches: Vec<Mutex<Batch>>,
    /// Each tensor's shape in this run; `infer` holds it while it has work.
    pub shapes: Mutex<Vec<View>>,
    pub is_traced: AtomicBool,
    /// The stages pass over the batches from this one on, after a failure.
    halt_at: AtomicUsize,
    admitted: Counter,
    inferred: Counter,
    resized: Counter,
}

impl PipelineState {
    /// Runs a stage of one batch, unless the run has failed before it.
    fn work(&self, index: usize, stage: Stage) {
        if index >= self.halt_at.load(Relaxed) {
            return;
        }
        let (batch, is_traced) = (&mut *self.batches[index].lock(), self.is_traced.load(Relaxed));
        let has_succeeded = if stage == Stage::Infer {
            let shapes = &mut self.shapes.lock()[..];
            batch.prepare(stage, is_traced, |batch, at| batch.infer(at, &self.schedule, shapes))
        } else {
            batch.prepare(stage, is_traced, Batch::resize)
        };
        if !has_succeeded {
            self.halt_at.fetch_min(index + 1, Relaxed);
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
            while done < allowed {
                self.work((done % self.batches.len() as u64) as usize, stage);
                done += 1;
                to.raise(done);
            }
        }
    }
}

pub(super) struct Pipeline {
    pub shared: Arc<PipelineState>,
    /// Empty when the stages run on the caller's thread.
    threads: Vec<JoinHandle<()>>,
    /// The counters' value at the start of this run.
    base: u64,
    resized: u64,
    /// Whether this run has given the threads any work.
    has_admitted: bool,
    /// The process that has the threads.
    owner: u32,
}

impl Pipeline {
    pub fn new(schedule: Arc<Schedule>, batches: Vec<Batch>, is_threaded: bool) -> Result<Self> {
        let shared = PipelineState {
            batches: batches.into_iter().map(Mutex::new).collect(),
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
            has_admitted: false,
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

    pub fn has_threads(&mut self) -> bool {
        self.notice_fork();
        !self.threads.is_empty()
    }

    /// Lets the threads work on this run's batches below `end`.
    pub fn admit(&mut self, end: usize) {
        self.has_admitted = true;
        self.shared.admitted.raise(self.base + end as u64);
    }

    /// Returns once a batch has been through both stages, or has failed in one.
    pub fn prepare(&mut self, index: usize, is_admitted: bool) {
        if !is_admitted {
            [Stage::Infer, Stage::Resize]
                .into_iter()
                .for_each(|stage| self.shared.work(index, stage));
        } else if self.resized <= self.base + index as u64 {
            self.resized = self.shared.resized.above(self.base + index as u64);
        }
    }

    /// Ends a run, wherever it has got to. The threads are idle afterwards.
    pub fn finish(&mut self) {
        let count = self.shared.batches.len();
        if self.has_admitted && !self.threads.is_empty() {
            if self.resized < self.base + count as u64 {
                self.shared.halt_at.store(0, Relaxed);
                self.admit(count);
                self.prepare(count - 1, true);
            }
            self.base += count as u64;
        }
        self.has_admitted = false;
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
