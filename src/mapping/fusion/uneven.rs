//! One layer, with each tensor at a loop depth of its own.

use serde_json::{Value, json};

use super::machine::Machine;
use super::{Fused, input, search};
use crate::base::error::ensure;
use crate::base::monitor::Monitor;
use crate::mapping::search::{SearchOptions, Solution};
use crate::mapping::spec::Problem;
use crate::{Control, Report, Result, Status, Summary};

/// An uneven mapping must be better by this share, since the two models round differently.
const LEAST_GAIN: f64 = 1e-6;

/// The best mapping of a layer that Timeloop can state, and the best loop tree.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Uneven {
    /// The search of Timeloop's space.
    pub even: Solution,
    /// The search in which each tensor has a loop depth of its own.
    pub uneven: Fused,
}

impl Problem {
    /// Like [`Problem::search`], but each tensor may be stored at its own loop depth within a level,
    /// where that is better in the first objective. Half of the time is for Timeloop's space.
    pub fn search_uneven(&self, options: &SearchOptions, control: &Control) -> Result<Uneven> {
        let monitor = Monitor::start(control)?;
        let (machine, cascade) = (Machine::for_layer(self)?, input::from_layer(&self.workload)?);
        let objectives = self.objectives(options)?;
        ensure!(!options.pareto, "uneven tiles have no Pareto front");
        super::solve::check_objective(objectives[0])?;
        let even = monitor.share(0.5, |control| self.search(options, control))?;
        let uneven =
            monitor.share(1.0, |control| search(&cascade, &machine, objectives[0], control))?;
        Ok(Uneven { even, uneven })
    }
}

impl Uneven {
    /// Whether the best mapping is one that Timeloop's directives can state.
    pub fn has_timeloop_form(&self) -> bool {
        let [even, uneven] = [self.even.objective, self.uneven.summary.objective]
            .map(|it| it.unwrap_or(f64::INFINITY));
        uneven >= even * (1.0 - LEAST_GAIN)
    }

    /// The better of the two, and a bound on both spaces.
    pub fn summary(&self) -> Summary {
        let (even, uneven) = (self.even.summary(), self.uneven.summary);
        let objective = if self.has_timeloop_form() { even.objective } else { uneven.objective };
        let bound_of = |it: Summary| {
            if it.status == Status::Infeasible { Some(f64::INFINITY) } else { it.bound }
        };
        let is_closed = |it: &Summary| matches!(it.status, Status::Optimal | Status::Infeasible);
        let bound = bound_of(even)
            .zip(bound_of(uneven))
            .zip(objective)
            .map(|((a, b), best)| a.min(b).min(best));
        let is_proved = [even, uneven]
            .iter()
            .all(|it| is_closed(it) || objective.is_some() && it.bound >= objective);
        let status = Status::of(objective.is_some(), is_proved);
        Summary::new(
            status,
            objective,
            if is_proved { objective } else { bound },
            even.evaluations + uneven.evaluations,
        )
    }

    /// What `plansmith map search --uneven --json` prints: the keys of the better search, with
    /// `timeloop_form`, and the best of Timeloop's space under `even`.
    pub fn to_report(&self) -> Report {
        let (even, summary) = (self.even.to_value(), self.summary());
        let mut keys = if self.has_timeloop_form() { even.clone() } else { json!(self.uneven) };
        if let Value::Object(keys) = &mut keys {
            let first = json!(summary);
            keys.retain(|key, _| first.get(key).is_none() && !key.starts_with("unfused"));
            keys.extend([
                ("timeloop_form".into(), self.has_timeloop_form().into()),
                ("even".into(), even),
            ]);
        }
        Report::of(&summary.followed_by(keys))
    }
}
