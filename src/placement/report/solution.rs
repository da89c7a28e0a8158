//! What a search found.

use serde::Serialize;
use serde_json::{Value, json};

use crate::placement::problem::candidates::Choice;
use crate::placement::problem::plan::RESULT_VERSION;
use crate::placement::{Overflow, Plan};
use crate::{Status, Summary};

/// The result of a search.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Solution {
    /// How the search ended; `Optimal` speaks of the first plan.
    pub status: Status,
    /// The best distinct plans that fit, best first; empty when none was found.
    pub plans: Vec<RankedPlan>,
    /// No plan that fits is faster. `None` when it is proved that none fits.
    pub lower_bound_us: Option<u64>,
    /// How many plans the chains scored.
    pub evaluations: u64,
    /// Each time that the best makespan fell.
    pub improvements: Vec<Improvement>,
    /// When no plan was found to fit: the one that came nearest.
    pub nearest_miss: Option<RankedPlan>,
    /// What does not fit in that plan.
    pub overflow: Option<Overflow>,
    /// Under an evaluation limit the JSON leaves the clock out, and so repeats byte for byte.
    pub(crate) is_timed: bool,
}

/// A plan with its two figures.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RankedPlan {
    /// When its last task ends.
    pub makespan_us: u64,
    /// What its fullest GPU needs.
    pub peak_memory_bytes: u64,
    /// Where each call runs.
    pub plan: Plan,
    #[serde(skip)]
    pub(crate) choices: Vec<Choice>,
}

/// A point at which the search had a better plan.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Improvement {
    /// Time since the search began.
    pub seconds: f64,
    /// Plans scored by then.
    pub evaluations: u64,
    /// The new best plan.
    pub best: RankedPlan,
}

impl Solution {
    /// The share of the best plan's makespan by which the lower bound falls short of it.
    pub fn gap(&self) -> Option<f64> {
        self.summary().gap
    }

    /// How the search ended, with the makespan in microseconds as its objective.
    pub fn summary(&self) -> Summary {
        let best = self.plans.first().map(|best| best.makespan_us as f64);
        let bound = self.lower_bound_us.map(|bound| bound as f64);
        Summary::new(self.status, best, bound, self.evaluations)
    }

    /// What `plansmith place --json` prints.
    pub fn to_json(&self) -> String {
        self.to_value().to_string()
    }

    pub(crate) fn to_value(&self) -> Value {
        let best = self.plans.first();
        let improvements = self.improvements.iter().map(|found| {
            let seconds = self.is_timed.then_some(found.seconds);
            json!({"seconds": seconds, "evaluations": found.evaluations, "best": found.best})
        });
        self.summary().followed_by(json!({
            "version": RESULT_VERSION,
            "makespan_us": best.map(|best| best.makespan_us),
            "lower_bound_us": self.lower_bound_us,
            "peak_memory_bytes": best.map(|best| best.peak_memory_bytes),
            "plan": best.map(|best| &best.plan),
            "plans": self.plans,
            "improvements": improvements.collect::<Vec<_>>(),
            "nearest_miss": self.nearest_miss,
            "overflow": self.overflow,
        }))
    }
}
