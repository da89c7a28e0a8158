//! The time of collectives and transfers. Ranks are laid out with tp innermost, then dp, then pp.

use super::constants::{
    MAX_HOPS, NETWORK_LATENCY_S, NETWORK_SHARE, NODE_LATENCY_S, NODE_LINK_SHARE,
};
use super::layer::{Degrees, VALUE_BYTES};
use super::{Hardware, Model};

impl Hardware {
    fn node_rate(&self) -> f64 {
        self.gpu.node_link * NODE_LINK_SHARE
    }

    fn network_rate(&self) -> f64 {
        self.gpu.network_link * NETWORK_SHARE
    }

    /// A ring all-gather or reduce-scatter of `bytes` in all, among `ranks` GPUs that lie `stride`
    /// apart. An all-reduce is two of them.
    pub(super) fn gather_s(&self, bytes: f64, ranks: u32, stride: u32) -> f64 {
        let in_node = f64::from((self.gpus_per_node / stride).clamp(1, ranks));
        let ranks = f64::from(ranks);
        let moved = bytes * (ranks - 1.0) / ranks;
        if in_node == ranks {
            return moved / self.node_rate() + ranks.log2() * NODE_LATENCY_S;
        }
        // Each of the group's GPUs in a node brings its own network card.
        moved / self.node_rate().min(in_node * self.network_rate())
            + (ranks - 1.0).min(MAX_HOPS) * NETWORK_LATENCY_S
    }

    /// One message between neighbouring stages of a layout of `gpus` GPUs.
    pub(super) fn send_s(&self, bytes: f64, gpus: u32) -> f64 {
        if gpus <= self.gpus_per_node {
            bytes / self.node_rate() + NODE_LATENCY_S
        } else {
            bytes / self.network_rate() + NETWORK_LATENCY_S
        }
    }
}

/// Moving a model's weights from a trainer's layout to another's. `stays` says that both are on the
/// same GPUs, and `crosses_nodes` that some of the bytes may have to take the network.
pub(crate) fn weight_transfer_s(
    model: &Model,
    hardware: &Hardware,
    [from, to]: [(Degrees, u8); 2],
    stays: bool,
    crosses_nodes: bool,
) -> f64 {
    let weights = model.parameters() * VALUE_BYTES;
    let pieces = |(degrees, zero_stage): (Degrees, u8)| {
        if zero_stage == 3 { degrees.gpus() } else { degrees.tp * degrees.pp }
    };
    let received = weights / f64::from(pieces(to));
    let local_copy = 2.0 * received / hardware.gpu.memory_rate;
    if stays && from.0 == to.0 && pieces(from) == pieces(to) {
        return local_copy;
    }
    let sent = weights / f64::from(from.0.gpus());
    let mut seconds = received.max(sent) / hardware.node_rate();
    if crosses_nodes {
        // A node takes each byte from the network once, and shares it inside.
        let sharers = f64::from(hardware.gpus_per_node.min(to.0.gpus()));
        let into_node = (weights / f64::from(to.0.pp)).min(sharers * received);
        seconds = seconds.max((into_node / sharers).max(sent) / hardware.network_rate());
    }
    local_copy + seconds + f64::from(model.layers) * NETWORK_LATENCY_S
}
