//! Moving a model's state: from a trainer's layout to another's, and to the host and back.

use super::VALUE_BYTES;
use super::collectives::Links;
use crate::llm::{Constants, Hardware, Model, Setup};

/// The rate at which a cluster's shared file system is written or read. It is not fitted.
const DISK_RATE: f64 = 2e9;

/// How new weights travel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    /// Each tensor is gathered whole and handed to every GPU of a serving engine, which keeps its slice.
    Gathered,
    /// Each GPU is sent its own part alone.
    Direct,
    /// Through a checkpoint.
    Disk,
}

pub(crate) struct Transfer<'a> {
    pub(crate) model: &'a Model,
    pub(crate) hardware: &'a Hardware,
    pub(crate) constants: &'a Constants,
    pub(crate) route: Route,
    /// Whether some of the bytes have to take the network.
    pub(crate) crosses_nodes: bool,
}

impl Transfer<'_> {
    /// Seconds, where the two layouts have `gpus` GPUs and the second splits a replica into `pieces`.
    pub(crate) fn time_s(&self, gpus: [u32; 2], pieces: u32) -> f64 {
        let (links, node) =
            (Links::new(self.hardware, self.constants), self.hardware.gpus_per_node);
        let weights = VALUE_BYTES * self.model.parameters();
        let sharers = f64::from(node.min(gpus[0]).min(gpus[1]));
        let link = match self.crosses_nodes {
            true => links.node_rate.min(sharers * links.network_rate),
            false => links.node_rate,
        };
        match self.route {
            Route::Gathered => weights / link.min(self.constants.rl.sync_rate),
            Route::Disk => 2.0 * weights / DISK_RATE,
            Route::Direct => {
                let (sent, received) = (weights / f64::from(gpus[0]), weights / f64::from(pieces));
                let into_node = weights.min(sharers * received);
                (sent.max(received) / links.node_rate).max(into_node.max(sharers * sent) / link)
            }
        }
    }
}

/// The GPUs among which one copy of the weights is split.
pub(crate) fn pieces(setup: &Setup) -> u32 {
    let parallelism = setup.parallelism;
    let replicas = if setup.zero_stage == 3 { setup.shard_gpus } else { 1 };
    (replicas * parallelism.tp).max(parallelism.expert_gpus()) * parallelism.pp
}

/// One trip of so many bytes between a GPU and its host.
pub(crate) fn offload_s(hardware: &Hardware, constants: &Constants, bytes: f64) -> f64 {
    bytes / (hardware.gpu.host_link * constants.rl.offload_share)
}
