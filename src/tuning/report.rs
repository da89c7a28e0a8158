//! What a tuner has found, as JSON and as a plot.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Trial, Tuner};
use crate::formats::plot::{Chart, Marks};
use crate::{Status, Summary};

impl Tuner {
    /// `Optimal` and `Infeasible` only once every configuration has a result, and none timed out.
    pub fn status(&self) -> Status {
        let is_proved = self.trials().len() == self.space().count()
            && self.trials().iter().all(|trial| self.failed.is_final(trial));
        match (self.best().is_some(), is_proved) {
            (true, true) => Status::Optimal,
            (true, false) => Status::Feasible,
            (false, true) => Status::Infeasible,
            (false, false) => Status::Unknown,
        }
    }

    /// The best metric so far. It has a bound only once it is proved best.
    pub fn summary(&self) -> Summary {
        let (status, best) = (self.status(), self.best().and_then(|trial| trial.value));
        let bound = best.filter(|_| status == Status::Optimal);
        Summary::new(status, best, bound, self.trials().len() as u64)
    }

    /// What `plansmith tune --json` prints.
    pub fn to_json(&self) -> String {
        let described = |trial: &Trial| {
            let mut entry = json!(trial);
            entry["config"] = self.space().value(trial.index);
            entry
        };
        let failure = |(cause, count)| json!({"cause": cause, "count": count});
        let report = json!({
            "goal": self.options.goal,
            "configurations": self.space().count(),
            "best": self.best().map(described),
            "failures": self.failures().into_iter().map(failure).collect::<Value>(),
            "trials": self.trials().iter().map(described).collect::<Value>(),
        });
        self.summary().followed_by(report).to_string()
    }

    /// A plot of each result, and of the best so far.
    pub fn to_svg(&self) -> String {
        let numbered = (1..).map(f64::from).zip(self.trials());
        let results: Vec<_> = numbered.filter_map(|(at, trial)| Some((at, trial.value?))).collect();
        let sign = self.options.goal.sign();
        let mut leaders = results.clone();
        leaders.dedup_by(|later, leader| sign * later.1 <= sign * leader.1);
        leaders.extend(leaders.last().map(|&(_, best)| (self.trials().len() as f64, best)));
        let failed = self.trials().len() - results.len();
        let mut chart = Chart::new("Convergence", &format!("trial ({failed} failed)"), "metric");
        chart.add("best so far", Marks::Steps(leaders)).add("each trial", Marks::Points(results));
        chart.to_svg()
    }

    /// The causes of failure with their counts, the most common first.
    pub(crate) fn failures(&self) -> Vec<(&str, usize)> {
        let mut counts = BTreeMap::new();
        for trial in self.trials().iter().filter(|trial| trial.value.is_none()) {
            *counts.entry(trial.error.as_deref().unwrap_or("no cause was told")).or_insert(0) += 1;
        }
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_by_key(|&(_, count)| Reverse(count));
        counts
    }

    /// The successes, the best first.
    #[cfg(feature = "cli")]
    pub(crate) fn ranked(&self) -> Vec<(&Trial, f64)> {
        let successes = self.trials().iter().filter_map(|trial| Some((trial, trial.value?)));
        let (mut ranked, sign): (Vec<_>, _) = (successes.collect(), self.options.goal.sign());
        ranked.sort_by(|a, b| (sign * b.1).total_cmp(&(sign * a.1)));
        ranked
    }
}
