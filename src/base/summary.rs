//! The five figures with which every search's result starts.

use serde::Serialize;
use serde_json::Value;

use crate::Status;

/// How a search ended and how good its answer is, in the same words for every planner.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// How the search ended.
    pub status: Status,
    /// The answer's value, in the planner's unit; `None` without an answer.
    pub objective: Option<f64>,
    /// No answer is better than this.
    pub bound: Option<f64>,
    /// The distance from the objective to the bound, as a share of the objective.
    pub gap: Option<f64>,
    /// The work that the search did.
    pub evaluations: u64,
}

impl Summary {
    pub(crate) fn new(
        status: Status,
        objective: Option<f64>,
        bound: Option<f64>,
        evaluations: u64,
    ) -> Self {
        let gap = objective.zip(bound).map(|(objective, bound)| gap(objective, bound));
        Self { status, objective, bound, gap, evaluations }
    }

    /// A result's JSON object: these five keys, then those of `rest`.
    pub(crate) fn followed_by(&self, rest: Value) -> Value {
        let mut object = serde_json::json!(self);
        if let (Some(keys), Value::Object(rest)) = (object.as_object_mut(), rest) {
            keys.extend(rest);
        }
        object
    }
}

/// The distance from an objective to its bound, as a share of the objective.
pub(crate) fn gap(objective: f64, bound: f64) -> f64 {
    if objective == 0.0 { 0.0 } else { ((objective - bound) / objective).abs() }
}
