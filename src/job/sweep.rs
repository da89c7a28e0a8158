//! The same job on clusters of several sizes.

use std::cell::Cell;

use serde::Serialize;
use serde_json::json;

use super::file::MAX_NODES;
use super::offers::Enumerator;
use super::{Allocation, Job, Target};
use crate::base::watch::Watch;
use crate::estimate::ACCURACY;
use crate::placement::Options;
use crate::{Control, Progress, Result, Status};

/// Up to this many nodes, every size is tried.
const EVERY_SIZE: u32 = 8;
/// Each size gets this long even when the time is up, so that it is not passed over unsearched.
const LEAST_SECONDS: f64 = 0.05;

/// The fewest nodes that fit, and the throughput of each size tried.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Sweep {
    /// The smallest size for which a plan was found.
    pub fewest_nodes: Option<u32>,
    /// Ascending.
    pub sizes: Vec<Size>,
}

/// The job on one size of cluster.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Size {
    /// Its nodes.
    pub nodes: u32,
    /// Its GPUs.
    pub gpus: u32,
    /// How its search ended.
    pub status: Status,
    /// The best plan or, with its `overflow`, the nearest miss.
    pub allocation: Option<Allocation>,
}

impl Sweep {
    /// What `plansmith place JOB --sweep --json` prints.
    pub fn to_json(&self) -> String {
        json!({"version": 1, "fewest_nodes": self.fewest_nodes, "sizes": self.sizes, "accuracy": ACCURACY}).to_string()
    }
}

impl Job {
    /// Searches sizes from one node to the job's own, and on from there until one fits; then finds
    /// the fewest nodes by bisection. The sizes share the time limit; each has the evaluation limit.
    pub fn sweep(&self, target: Option<Target>, control: &Control) -> Result<Sweep> {
        let watch = Watch::start(control)?;
        let is_round = |&nodes: &u32| {
            nodes <= EVERY_SIZE
                || nodes.is_power_of_two()
                || (nodes % 3 == 0 && (nodes / 3).is_power_of_two())
        };
        // The small sizes go first: they end early, and leave their time to the large.
        let mut planned: Vec<u32> =
            (1..self.nodes).filter(is_round).chain([self.nodes]).rev().collect();
        let enumerator = &mut Enumerator::new(self, target)?;
        let mut sizes: Vec<Size> = Vec::new();
        let evaluations = Cell::new(0);
        let report = |progress: &Progress| {
            watch.proceed(Progress {
                evaluations: evaluations.get() + progress.evaluations,
                ..*progress
            });
            !watch.is_cancelled()
        };
        while let Some(nodes) =
            planned.pop().or_else(|| next_size(&sizes)).filter(|_| !watch.is_cancelled())
        {
            let job = Self { nodes, current: None, ..self.clone() };
            let offers = job.offers(enumerator)?;
            // Some time is kept for the sizes that bisection adds.
            let share = watch.stop.seconds_left() / (planned.len() + 3) as f64;
            let seconds = share.max(LEAST_SECONDS.min(control.seconds));
            let own = Watch::start(&Control { seconds, progress: Some(&report), ..*control })?;
            let answer = job.search_offers(offers, enumerator, &Options::default(), &own)?;
            evaluations.set(evaluations.get() + answer.solution.evaluations);
            let allocation = answer.allocations.into_iter().next().or(answer.nearest_miss);
            sizes.push(Size {
                nodes,
                gpus: job.gpus(),
                status: answer.solution.status,
                allocation,
            });
            sizes.sort_by_key(|size| size.nodes);
        }
        Ok(Sweep {
            fewest_nodes: sizes.iter().find(|size| size.status.has_answer()).map(|size| size.nodes),
            sizes,
        })
    }
}

fn next_size(sizes: &[Size]) -> Option<u32> {
    match sizes.iter().position(|size| size.status.has_answer()) {
        None => Some(2 * sizes.last()?.nodes).filter(|&nodes| nodes <= MAX_NODES),
        Some(first) => {
            let (too_few, enough) = (sizes[..first].last()?.nodes, sizes[first].nodes);
            Some(too_few.midpoint(enough)).filter(|&nodes| nodes > too_few)
        }
    }
}
