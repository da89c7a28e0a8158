//! The most promising layouts, for the tuner to measure.

use serde_json::{Value, json};

use super::{Job, Plan};
use crate::base::error::ensure;
use crate::base::monitor::Monitor;
use crate::tuning::{Goal, Options, Space};
use crate::{Control, Result};

/// Past this many, the estimates are seldom wrong enough for a layout to be worth a trial.
const LAYOUTS: usize = 64;

impl Job {
    /// A space of the most promising layouts, each with its `settings`; and the tuner's options,
    /// which minimise the step's seconds with the estimates as their prior.
    pub fn tuning(&self, control: &Control) -> Result<(Space, Options)> {
        let estimates = self.estimate_all(&Monitor::start(control)?, 0);
        self.require_candidates(&estimates)?;
        let differing = estimates
            .best_by(|it| (it.parallelism, it.micro_batch, it.zero_stage, it.recompute as u8));
        let plans: Vec<Plan> = differing.take(LAYOUTS).map(|setup| self.plan(setup)).collect();
        ensure!(!plans.is_empty(), "no layout is estimated to fit, so there is none to measure");
        let config = |plan: &Plan| {
            let mut config = json!(plan.layout);
            // In a space, a list is an axis.
            let [first, last] = plan.layout.end_stage_layers;
            config["end_stage_layers"] = json!({"first": first, "last": last});
            config["settings"] = json!(plan.settings);
            config
        };
        let space = Space::parse(&plans.iter().map(config).collect::<Value>().to_string())?;
        let prior = plans.iter().map(|plan| plan.step_time_s).collect();
        Ok((space, Options::default().with_goal(Goal::Min).with_prior(prior)))
    }
}
