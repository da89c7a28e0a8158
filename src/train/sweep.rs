//! The same job on clusters of several sizes.

use serde::Serialize;
use serde_json::{Value, json};

use super::{Job, Plan};
use crate::base::monitor::Monitor;
use crate::llm::Cluster;
use crate::{Control, Report, Result, Status};

/// The best plan for each size of cluster.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Sweep {
    /// The smallest of these sizes that fits.
    pub fewest_nodes: Option<u32>,
    /// Ascending. Sizes on which the framework has no layout for the batch are left out.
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
    /// The best plan or, with its `excess_bytes`, the nearest miss.
    pub plan: Plan,
}

impl Sweep {
    fn to_value(&self) -> Value {
        json!({"version": 1, "fewest_nodes": self.fewest_nodes, "sizes": self.sizes, "accuracy": self.accuracy})
    }

    /// What `plansmith train --sweep --json` prints.
    pub fn to_json(&self) -> String {
        self.to_value().to_string()
    }

    /// The same, to be read by JSON pointer.
    pub fn to_report(&self) -> Report {
        Report::of(&self.to_value())
    }
}

impl Job {
    /// Searches round sizes from one node to twice the job's own, and on from there until one fits.
    pub fn sweep(&self, control: &Control) -> Result<Sweep> {
        let (monitor, own) = (Monitor::start(control)?, self.cluster.nodes);
        let (mut sizes, mut fewest_nodes, mut evaluations) = (Vec::new(), None, 0);
        for nodes in
            (1..=Cluster::MAX_NODES).filter(|&nodes| nodes == own || Cluster::is_round(nodes))
        {
            if monitor.is_cancelled() || (nodes > 2 * own && fewest_nodes.is_some()) {
                break;
            }
            let job = Self { cluster: Cluster { nodes, ..self.cluster }, ..self.clone() };
            let estimates = job.estimate_all(&monitor, evaluations);
            evaluations += estimates.count;
            let Some((_, setup)) = estimates.fitting.first().or(estimates.nearest.as_ref()) else {
                continue;
            };
            let status = estimates.status();
            fewest_nodes = fewest_nodes.or(status.has_answer().then_some(nodes));
            sizes.push(Size { nodes, gpus: job.cluster.gpus(), status, plan: job.plan(setup) });
        }
        Ok(Sweep {
            fewest_nodes,
            sizes,
            accuracy: self.accuracy().sentence(&self.cluster.hardware.gpu),
        })
    }
}
