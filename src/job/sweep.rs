//! The same job on clusters of several sizes.

use std::cell::Cell;

use serde::Serialize;
use serde_json::json;

use super::offers::Enumerator;
use super::{Allocation, Job, Target};
use crate::base::monitor::Monitor;
use crate::llm::Cluster;
use crate::placement::Options;
use crate::{Control, Progress, Result, Status};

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
    /// How far off such estimates have been.
    pub accuracy: String,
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
        json!({"version": 1, "fewest_nodes": self.fewest_nodes, "sizes": self.sizes, "accuracy": self.accuracy}).to_string()
    }
}

impl Job {
    /// Searches sizes from one node to the job's own, and on from there until one fits; then finds
    /// the fewest nodes by bisection. The sizes share the time limit; each has the evaluation limit.
    pub fn sweep(&self, target: Option<Target>, control: &Control) -> Result<Sweep> {
        let monitor = Monitor::start(control)?;
        // The small sizes go first: they end early, and leave their time to the large.
        let mut planned: Vec<u32> = (1..self.cluster.nodes)
            .filter(|&it| Cluster::is_round(it))
            .chain([self.cluster.nodes])
            .rev()
            .collect();
        let planned_job = &self.corrected(&monitor)?.for_target(target)?;
        let enumerator = &mut Enumerator::new(planned_job, target)?;
        let mut sizes: Vec<Size> = Vec::new();
        let evaluations = Cell::new(0);
        let report = |progress: &Progress| {
            monitor.proceed(Progress {
                evaluations: evaluations.get() + progress.evaluations,
                ..*progress
            });
            !monitor.is_cancelled()
        };
        while let Some(nodes) =
            planned.pop().or_else(|| next_size(&sizes)).filter(|_| !monitor.is_cancelled())
        {
            let cluster = Cluster { nodes, ..self.cluster };
            let job = Self { cluster, current: None, ..planned_job.clone() };
            let offers = job.offers(enumerator, monitor.threads);
            // A size may be too small for any layout.
            let Ok(offers) = offers else {
                sizes.push(Size {
                    nodes,
                    gpus: job.gpus(),
                    status: Status::Infeasible,
                    allocation: None,
                });
                sizes.sort_by_key(|size| size.nodes);
                continue;
            };
            // Some time is kept for the sizes that bisection adds.
            let share = monitor.stop.seconds_left() / (planned.len() + 3) as f64;
            let seconds = share.max(LEAST_SECONDS.min(control.seconds));
            let own = Monitor::start(&Control { seconds, progress: Some(&report), ..*control })?;
            let answer = job.search_offers(offers, target, None, &Options::default(), &own)?;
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
            accuracy: self.accuracy(),
        })
    }
}

fn next_size(sizes: &[Size]) -> Option<u32> {
    match sizes.iter().position(|size| size.status.has_answer()) {
        None => Some(2 * sizes.last()?.nodes).filter(|&nodes| nodes <= Cluster::MAX_NODES),
        Some(first) => {
            let (too_few, enough) = (sizes[..first].last()?.nodes, sizes[first].nodes);
            Some(too_few.midpoint(enough)).filter(|&nodes| nodes > too_few)
        }
    }
}
