//! What each fitted constant means. `scripts/fit` writes their values to `fitted.rs`.

use serde::Deserialize;

/// What single kernels reach on one GPU. Rates are shares of the data sheet's.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Kernels {
    /// Matrix products, all as shares of the 16-bit peak; 0 where the type is absent.
    pub(crate) products: f64,
    pub(crate) fp8_products: f64,
    pub(crate) fp4_products: f64,
    pub(crate) expert_products: f64,
    /// The best causal attention kernel.
    pub(crate) attention: f64,
    /// The memory's bandwidth, in products and in decoding's attention.
    pub(crate) memory: f64,
    pub(crate) cache_reads: f64,
    /// The time of an empty product, of decoding's attention, and of routing to experts.
    pub(crate) kernel_s: f64,
    pub(crate) decode_attention_s: f64,
    pub(crate) routing_s: f64,
    /// NCCL inside a node: the share of the link, and the latency.
    pub(crate) gather: f64,
    pub(crate) gather_s: f64,
    pub(crate) all_to_all: f64,
    pub(crate) all_to_all_s: f64,
    /// The latency of a serving engine's own all-reduce.
    pub(crate) all_reduce_s: f64,
}

/// What whole runs add to single kernels. It is public so that `scripts/fit` can try other values.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Constants {
    /// The speed of products in training, beside the measured kernels'.
    pub(crate) fp8_speed: f64,
    pub(crate) mxfp8_speed: f64,
    pub(crate) fp4_speed: f64,
    pub(crate) expert_speed: f64,
    /// What is left of that speed under a limit on power: on Hopper at 700 W, further at 500 W, and
    /// in 16 bits on the B200.
    pub(crate) hopper_speed: f64,
    pub(crate) low_power_speed: f64,
    pub(crate) b200_speed: f64,
    /// The share of the peak that a scan sustains, in linear attention and Mamba.
    pub(crate) scan_share: f64,
    /// How often a value between blocks crosses the memory's bus, for each time that an inner one does.
    pub(crate) residual_passes: f64,
    /// The passes over a product's inputs and outputs to cast them, or to run a LoRA adapter.
    pub(crate) cast_passes: f64,
    pub(crate) adapter_passes: f64,
    /// The passes over each copy of a token that goes to an expert.
    pub(crate) routing_passes: f64,
    /// The share of the network's rate that collectives reach, and the latency of each hop on it.
    pub(crate) network_share: f64,
    pub(crate) hop_s: f64,
    /// The same on Amazon's EFA.
    pub(crate) efa_share: f64,
    pub(crate) efa_hop_s: f64,
    /// The share of a ring's transfers that delays the attention which it overlaps.
    pub(crate) ring_exposed: f64,
    /// Likewise for the handovers of an interleaved pipeline.
    pub(crate) interleaved_exposed: f64,
    /// The share of a GPU's memory that a run must leave free.
    pub(crate) headroom: f64,
    pub(crate) plain: Trainer,
    pub(crate) plain_sharded: Trainer,
    pub(crate) megatron: Trainer,
    pub(crate) fsdp: Trainer,
    pub(crate) torchtitan: Trainer,
    /// vLLM and SGLang, which schedule in Python, and TensorRT-LLM.
    pub(crate) python_engine: Engine,
    pub(crate) native_engine: Engine,
    pub(crate) rl: Rl,
}

/// The overheads and efficiencies of one training framework.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Trainer {
    /// Its speed beside the measured kernels'.
    pub(crate) products: f64,
    pub(crate) attention: f64,
    /// How often a forward pass moves each value that it writes, and the bytes moved for a logit.
    pub(crate) passes: f64,
    pub(crate) logit_traffic: f64,
    /// The bytes moved for each parameter to add one micro-batch's gradient.
    pub(crate) accumulation_bytes: f64,
    /// The host's time to launch a layer's forward pass; further, its collectives and its routing.
    pub(crate) launch_s: f64,
    pub(crate) collective_launch_s: f64,
    pub(crate) routing_launch_s: f64,
    /// The share of each sort of transfer that computation does not hide.
    pub(crate) tp_exposed: f64,
    pub(crate) ep_exposed: f64,
    pub(crate) dp_exposed: f64,
    /// The share of the last micro-batch under which a step's gradients are reduced.
    pub(crate) step_overlap: f64,
    /// The host's time for a handover between stages, and for the rest of a step.
    pub(crate) handover_s: f64,
    pub(crate) step_s: f64,
    /// What it keeps for the backward pass, beside fused kernels; and the bytes held for a logit.
    pub(crate) kept: f64,
    pub(crate) logit_bytes: f64,
    /// Further bytes for each logit of the whole vocabulary, without sequence parallelism.
    pub(crate) gathered_logit_bytes: f64,
    /// Further bytes for each parameter that a GPU holds whole, such as gradient buckets, and for
    /// each that it updates.
    pub(crate) buffer_bytes: f64,
    pub(crate) update_bytes: f64,
}

/// The overheads and efficiencies of one serving engine.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Engine {
    /// The host's time for each decoding step, and for each sequence in it.
    pub(crate) step_s: f64,
    pub(crate) sequence_s: f64,
    /// A layer's small kernels; and further, when a replica spans nodes, each of its all-reduces.
    pub(crate) layer_s: f64,
    pub(crate) across_nodes_s: f64,
    /// The rate of reading the cache, beside the measured kernel's.
    pub(crate) cache_speed: f64,
}

/// RL frameworks run the same trainers, on packed sequences and without pretraining's tuning.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rl {
    /// The deviation of the logarithm of a response's length.
    pub(crate) length_spread: f64,
    /// As in [`Trainer`].
    pub(crate) products: f64,
    pub(crate) passes: f64,
    pub(crate) logit_traffic: f64,
    pub(crate) launch_s: f64,
    pub(crate) collective_launch_s: f64,
    pub(crate) routing_launch_s: f64,
    /// The tokens of the busiest expert-parallel GPU, over the mean.
    pub(crate) imbalance: f64,
    /// How much longer the host's work takes on a Grace CPU.
    pub(crate) grace_slowdown: f64,
    pub(crate) engine: Engine,
    /// New weights reach the generator at this many bytes a second.
    pub(crate) sync_rate: f64,
    /// The share of the link to the host that offloading reaches.
    pub(crate) offload_share: f64,
    /// Putting a generator to sleep and waking it, where it shares the trainer's GPUs.
    pub(crate) wake_s: f64,
    pub(crate) verl: Driver,
    pub(crate) nemo_rl: Driver,
}

/// What one RL framework adds.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Driver {
    /// Its time for each step, for rewards, advantages and the start of the move of weights.
    pub(crate) step_s: f64,
    /// How much longer its trainers take for the same work.
    pub(crate) slowdown: f64,
}
