//! The time of collectives. Ranks are laid out with tp innermost, then cp, dp and pp.

use crate::llm::{Constants, Hardware};

/// Past this many hops a ring gives way to a tree, and its latency stops growing.
const MAX_HOPS: f64 = 96.0;

/// The links of a cluster, at the rates that collectives reach.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Links<'a> {
    hardware: &'a Hardware,
    pub(super) node_rate: f64,
    pub(super) network_rate: f64,
    hop_s: f64,
}

impl<'a> Links<'a> {
    pub(super) fn new(hardware: &'a Hardware, constants: &Constants) -> Self {
        let (share, hop_s) = match hardware.is_efa {
            true => (constants.efa_share, constants.efa_hop_s),
            false => (constants.network_share, constants.hop_s),
        };
        let gpu = &hardware.gpu;
        let (node_rate, network_rate) =
            (gpu.node_link * gpu.kernels.gather, gpu.network_link * share);
        Self { hardware, node_rate, network_rate, hop_s }
    }

    /// Of `ranks` GPUs that lie `stride` apart, how many share one NVLink domain.
    fn together(&self, ranks: u32, stride: u32) -> f64 {
        (self.hardware.domain_gpus / stride).clamp(1, ranks).into()
    }

    /// The rate of a ring: each of its GPUs in a node brings its own network card.
    fn ring_rate(&self, ranks: u32, stride: u32) -> f64 {
        match self.together(ranks, stride) {
            all if all == f64::from(ranks) => self.node_rate,
            some => self.node_rate.min(some * self.network_rate),
        }
    }

    /// An all-gather or a reduce-scatter of `bytes` in all. An all-reduce is two of them.
    pub(super) fn gather_s(&self, bytes: f64, ranks: u32, stride: u32) -> f64 {
        if ranks == 1 || bytes == 0.0 {
            return 0.0;
        }
        let count = f64::from(ranks);
        let hops = if self.together(ranks, stride) < count { count.min(MAX_HOPS) } else { 0.0 };
        bytes * (count - 1.0) / count / self.ring_rate(ranks, stride)
            + self.hardware.gpu.kernels.gather_s
            + hops * self.hop_s
    }

    /// An all-reduce in decoding, where latency counts: engines use one kernel inside a node, and
    /// a tree between nodes that adds `across_nodes_s`.
    pub(super) fn small_all_reduce_s(&self, bytes: f64, ranks: u32, across_nodes_s: f64) -> f64 {
        if ranks == 1 {
            return 0.0;
        }
        let count = f64::from(ranks);
        let depth =
            f64::from(ranks.div_ceil(self.hardware.gpus_per_node).next_power_of_two().ilog2());
        2.0 * bytes * (count - 1.0) / count / self.ring_rate(ranks, 1)
            + self.hardware.gpu.kernels.all_reduce_s
            + depth.sqrt() * across_nodes_s
    }

    /// An all-to-all in which each GPU sends `copies` of `bytes`, each to any rank. Copies for one
    /// node cross the network once, as DeepEP sends them.
    pub(super) fn all_to_all_s(&self, bytes: f64, copies: u32, ranks: u32, stride: u32) -> f64 {
        if ranks == 1 {
            return 0.0;
        }
        let (gpu, together) = (&self.hardware.gpu, self.together(ranks, stride));
        let reached = |places: f64| places * (1.0 - (1.0 - 1.0 / places).powi(copies as i32));
        let inside = bytes * reached(ranks.into()) * (together - 1.0) / together;
        let inside_s = inside / (gpu.node_link * gpu.kernels.all_to_all);
        let nodes = f64::from(ranks) / together;
        let outside_s = bytes * reached(nodes) * (nodes - 1.0) / nodes / self.network_rate;
        let hops = if nodes > 1.0 { 2.0 } else { 0.0 };
        inside_s.max(outside_s) + gpu.kernels.all_to_all_s + hops * self.hop_s
    }

    /// One message between neighbours in a group that spans `gpus` GPUs.
    pub(super) fn send_s(&self, bytes: f64, gpus: u32) -> f64 {
        if gpus <= self.hardware.domain_gpus {
            bytes / self.node_rate + self.hardware.gpu.kernels.kernel_s
        } else {
            bytes / self.network_rate + self.hop_s
        }
    }
}
