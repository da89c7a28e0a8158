//! A running search's clock, threads and random streams.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rand::SeedableRng;

use crate::base::error::{check_limit, ensure};
use crate::{Control, Progress, Result};

const MAX_THREADS: usize = 1024;
const REPORT_EVERY: Duration = Duration::from_millis(20);

/// The generator behind every random choice; named, so that seeds outlive upgrades of `rand`.
pub(crate) type Generator = rand_pcg::Pcg64Mcg;

/// The generator of one of a search's streams.
pub(crate) fn generator(seed: u64, stream: u64) -> Generator {
    Generator::seed_from_u64(seed ^ stream.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// The number of threads that a user's setting stands for.
pub(crate) fn thread_count(asked: usize) -> Result<usize> {
    check_limit("threads", asked, MAX_THREADS)?;
    Ok(if asked > 0 { asked } else { thread::available_parallelism().map_or(1, usize::from) })
}

/// The part of a [`Monitor`] that worker threads share.
pub(crate) struct Stop {
    deadline: Option<Instant>,
    cancelled: AtomicBool,
}

impl Stop {
    /// Whether time is up or the caller has cancelled. It reads the clock: ask about once in 100 µs.
    pub(crate) fn is_due(&self) -> bool {
        self.cancelled.load(Relaxed) || self.deadline.is_some_and(|end| Instant::now() >= end)
    }

    /// The seconds until it is due.
    pub(crate) fn seconds_left(&self) -> f64 {
        if self.cancelled.load(Relaxed) {
            return 0.0;
        }
        let until = |end: Instant| end.saturating_duration_since(Instant::now()).as_secs_f64();
        self.deadline.map_or(f64::INFINITY, until)
    }
}

/// A [`Control`] from the moment its search starts. It stays on the caller's thread.
pub(crate) struct Monitor<'a> {
    pub(crate) control: Control<'a>,
    pub(crate) threads: usize,
    pub(crate) stop: Stop,
    started: Instant,
    next_report: Cell<Instant>,
}

impl<'a> Monitor<'a> {
    pub(crate) fn start(control: &Control<'a>) -> Result<Self> {
        let seconds = control.seconds;
        ensure!(seconds >= 0.0, "the time limit is {seconds} seconds; it must be 0 or more");
        ensure!(control.evaluations != Some(0), "the evaluation limit must be 1 or more");
        let started = Instant::now();
        let limit = Duration::try_from_secs_f64(seconds).ok();
        Ok(Self {
            control: *control,
            threads: thread_count(control.threads)?,
            stop: Stop {
                deadline: limit.and_then(|limit| started.checked_add(limit)),
                cancelled: AtomicBool::new(false),
            },
            started,
            next_report: Cell::new(started),
        })
    }

    pub(crate) fn seconds(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    /// Whether the progress callback has asked to stop.
    pub(crate) fn is_cancelled(&self) -> bool {
        self.stop.cancelled.load(Relaxed)
    }

    /// Calls the progress callback if a report is due, and says whether the search may go on.
    /// The report's `seconds` is filled in here.
    pub(crate) fn proceed(&self, progress: Progress) -> bool {
        if let Some(callback) = self.control.progress
            && !self.is_cancelled()
            && Instant::now() >= self.next_report.get()
        {
            if !callback(&Progress { seconds: self.seconds(), ..progress }) {
                self.stop.cancelled.store(true, Relaxed);
            }
            self.next_report.set(Instant::now() + REPORT_EVERY);
        }
        !self.stop.is_due()
            && self.control.evaluations.is_none_or(|limit| progress.evaluations < limit)
    }

    /// Runs one of several searches under a share of the time that is left. If it is cancelled, so
    /// are those after it.
    pub(crate) fn share<T>(&self, share: f64, search: impl FnOnce(&Control) -> T) -> T {
        let relay = |progress: &Progress| {
            self.proceed(*progress);
            !self.is_cancelled()
        };
        let progress = self.control.progress.map(|_| &relay as _);
        search(&Control { seconds: self.stop.seconds_left() * share, progress, ..self.control })
    }

    /// Runs `work` once on every item, across the threads, reporting `progress()` meanwhile.
    pub(crate) fn run<T: Send>(
        &self,
        items: &mut [T],
        work: impl Fn(&mut T, &Stop) + Sync,
        progress: impl Fn() -> Progress,
    ) {
        let stop = &self.stop;
        let threads = self.threads;
        let mut run_all = || for_each(items, threads, |item| work(item, stop));
        if self.control.progress.is_none() {
            return run_all();
        }
        let (done, finished) = mpsc::channel::<()>();
        let spawned = thread::scope(|scope| {
            let worker = thread::Builder::new().spawn_scoped(scope, || {
                let _done = done;
                run_all();
            });
            while finished.recv_timeout(REPORT_EVERY) == Err(RecvTimeoutError::Timeout) {
                self.proceed(progress());
            }
            worker.is_ok()
        });
        if !spawned {
            run_all();
        }
    }
}

/// Runs `work` once on every item, on up to `threads` threads of which the caller's is one.
pub(crate) fn for_each<T: Send>(items: &mut [T], threads: usize, work: impl Fn(&mut T) + Sync) {
    let helpers = threads.min(items.len()).saturating_sub(1);
    let queue = Mutex::new(items.iter_mut());
    let next = || queue.lock().next();
    let drain = || std::iter::from_fn(next).for_each(&work);
    thread::scope(|scope| {
        for _ in 0..helpers {
            // A thread that cannot start leaves its share to the others.
            let _ = thread::Builder::new().spawn_scoped(scope, drain);
        }
        drain();
    });
}
