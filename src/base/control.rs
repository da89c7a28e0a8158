//! What every search is told, and how it ends.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How a search ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// The answer is proved best.
    Optimal,
    /// The answer is valid; a better one may exist.
    Feasible,
    /// It is proved that no valid answer exists.
    Infeasible,
    /// No valid answer was found; one may exist.
    Unknown,
}

impl Status {
    /// `is_proved` is of the answer if there is one, and else of its absence.
    pub(crate) fn of(has_answer: bool, is_proved: bool) -> Self {
        match (has_answer, is_proved) {
            (true, true) => Self::Optimal,
            (true, false) => Self::Feasible,
            (false, true) => Self::Infeasible,
            (false, false) => Self::Unknown,
        }
    }

    /// Whether the result holds a valid answer.
    pub fn has_answer(self) -> bool {
        matches!(self, Self::Optimal | Self::Feasible)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Optimal => "optimal",
            Self::Feasible => "feasible",
            Self::Infeasible => "infeasible",
            Self::Unknown => "unknown",
        })
    }
}

/// The state of a running search. `best` and `bound` are in the unit of its objective.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// Time since the search began.
    pub seconds: f64,
    /// Work done so far.
    pub evaluations: u64,
    /// The best valid answer so far.
    pub best: Option<f64>,
    /// No answer is better than this.
    pub bound: Option<f64>,
}

/// Limits, seed, threads and progress callback of a search.
///
/// A search that ends at its evaluation limit or with a proof repeats exactly for one seed,
/// whatever the number of threads.
///
/// ```
/// let control = plansmith::Control::default().with_seconds(1.0).with_seed(7);
/// ```
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Control<'a> {
    /// The time limit: 5 by default, `f64::INFINITY` for none.
    pub seconds: f64,
    /// The evaluation limit; none by default.
    pub evaluations: Option<u64>,
    /// Seeds every random choice.
    pub seed: u64,
    /// How many threads to use; 0, the default, means one for each core.
    pub threads: usize,
    /// Runs on the caller's thread, about every 20 ms. Returning `false` cancels the search.
    pub progress: Option<&'a dyn Fn(&Progress) -> bool>,
}

impl Default for Control<'_> {
    fn default() -> Self {
        Self { seconds: 5.0, evaluations: None, seed: 0, threads: 0, progress: None }
    }
}

impl<'a> Control<'a> {
    /// Sets the time limit.
    pub fn with_seconds(self, seconds: f64) -> Self {
        Self { seconds, ..self }
    }

    /// Sets the evaluation limit. The time limit still holds.
    pub fn with_evaluations(self, evaluations: u64) -> Self {
        Self { evaluations: Some(evaluations), ..self }
    }

    /// Sets the seed.
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets the number of threads.
    pub fn with_threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Sets the progress callback.
    pub fn with_progress(self, progress: &'a dyn Fn(&Progress) -> bool) -> Self {
        Self { progress: Some(progress), ..self }
    }
}

impl fmt::Debug for Control<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Control")
            .field("seconds", &self.seconds)
            .field("evaluations", &self.evaluations)
            .field("seed", &self.seed)
            .field("threads", &self.threads)
            .finish_non_exhaustive()
    }
}
