//! Which failures are tried again, and when a run in which all fail is given up.

use std::collections::{HashSet, VecDeque};

use super::{Strategy, Trial};

/// Trials that fail alike, with no success, before the program is taken to be broken.
const PATIENCE: usize = 10;
/// The same where a run of failures says less: for lack of memory, or along a grid.
const LONG_PATIENCE: usize = 30;

pub(super) const TIMED_OUT: &str = "timed out";

#[derive(Default)]
pub(super) struct Failures {
    /// Failures of an earlier run, whose cause may have been mended since.
    stale: HashSet<usize>,
    /// Those of them that are not pending, oldest first.
    queue: VecDeque<usize>,
    /// While set, they come before untried configurations.
    retry_first: bool,
    /// The cause of this run's failures so far without its figures, and their number.
    streak: (String, usize),
}

impl Failures {
    /// A failure with no cause is the host's verdict on its configuration, and stands.
    pub fn resume(trials: &[Trial]) -> Self {
        let repeated: HashSet<_> =
            trials.iter().filter(|it| it.repeat > 0).map(|it| it.index).collect();
        let failed = trials.iter().filter(|trial| trial.value.is_none() && trial.error.is_some());
        let failed = failed.filter(|trial| !repeated.contains(&trial.index));
        let queue: VecDeque<usize> = failed.map(|trial| trial.index).collect();
        Self {
            stale: queue.iter().copied().collect(),
            queue,
            retry_first: trials.iter().all(|trial| trial.value.is_none()),
            streak: Default::default(),
        }
    }

    pub fn is_stale(&self, index: usize) -> bool {
        self.stale.contains(&index)
    }

    /// The failure to try again, if one is due.
    pub fn next(&mut self, others_are_left: bool) -> Option<usize> {
        (self.retry_first || !others_are_left).then(|| self.queue.pop_front())?
    }

    pub fn claim(&mut self, index: usize) {
        self.queue.retain(|&queued| queued != index);
    }

    pub fn release(&mut self, index: usize) {
        self.queue.push_front(index);
    }

    /// Notes a result of this run, and says whether it replaces a stale failure.
    pub fn note(&mut self, trial: &Trial, cause: Option<&str>) -> bool {
        self.retry_first &= trial.value.is_some();
        let cause = cause.map(|cause| cause.replace(|c: char| c.is_ascii_digit(), ""));
        match cause {
            Some(cause) if self.streak.1 == 0 => self.streak = (cause, 1),
            Some(cause) if cause == self.streak.0 => self.streak.1 += 1,
            // No later cause equals this, since each has had its digits removed.
            _ => self.streak = ("0".into(), 1),
        }
        let was_stale = self.stale.remove(&trial.index);
        if was_stale {
            self.claim(trial.index);
        }
        was_stale
    }

    /// Whether enough trials of this run have failed, all in the same way.
    pub fn are_all_alike(&self, strategy: Strategy) -> bool {
        let (cause, count) = (self.streak.0.to_lowercase(), self.streak.1);
        let lacks_memory = ["memory", "oom", "sigkill"].iter().any(|word| cause.contains(word));
        count >= if lacks_memory || strategy == Strategy::Grid { LONG_PATIENCE } else { PATIENCE }
    }

    /// Whether a trial shows what its configuration gives. One that was cut short does not.
    pub fn is_final(&self, trial: &Trial) -> bool {
        let cause = trial.error.as_deref().unwrap_or_default().to_lowercase();
        !self.is_stale(trial.index) && !cause.contains(TIMED_OUT) && !cause.contains("timeout")
    }
}
