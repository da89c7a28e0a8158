//! The estimator's fitted constants. docs/estimate.md says what they were fitted to, and how.

/// Printed beside every estimate.
pub(crate) const ACCURACY: &str = "Times are estimates. Against measured runs on A100s and H100s their median \
    error was 3% to 18% for training and 11% for generation, and some single runs took several times longer.";

/// The share of the peak that large matrix products sustain, on an A100 and on an H100.
pub(super) const MATMUL_SHARES: [f64; 2] = [0.77, 0.67];
/// How much faster those products run in FP8.
pub(super) const FP8_GAIN: f64 = 1.37;
/// The speed of flash attention of an unstated version, beside that of FlashAttention-2.
pub(super) const UNSTATED_FLASH_SPEED: f64 = 0.55;

/// The share of the memory's bandwidth that kernels reach.
pub(super) const MEMORY_SHARE: f64 = 0.82;
/// How often a forward pass moves each value that it writes, and further each residual value.
pub(super) const PASSES_PER_VALUE: f64 = 1.5;
pub(super) const PASSES_PER_RESIDUAL: f64 = 10.0;
/// Bytes moved for each parameter to accumulate one micro-batch's gradient.
pub(super) const ACCUMULATION_BYTES: f64 = 6.0;

/// The share of a link's bandwidth that collectives reach, inside a node and between nodes.
pub(super) const NODE_LINK_SHARE: f64 = 0.64;
pub(super) const NETWORK_SHARE: f64 = 0.53;
/// The latency of a collective for each doubling of its ranks in a node, and for each hop between nodes.
pub(super) const NODE_LATENCY_S: f64 = 4.7e-6;
pub(super) const NETWORK_LATENCY_S: f64 = 60e-6;
/// Past this many hops a ring gives way to a tree, and its latency stops growing.
pub(super) const MAX_HOPS: f64 = 96.0;
/// The share of a transfer that still delays the computation that it overlaps.
pub(super) const OVERLAP_LOSS: f64 = 0.25;

/// The GPU's time to start and drain the kernels of one layer.
pub(super) const LAYER_LATENCY_S: f64 = 40e-6;
/// The host's time to launch one layer's forward pass, and further its tensor-parallel collectives.
pub(super) const LAUNCH_S: f64 = 0.46e-3;
pub(super) const COLLECTIVE_LAUNCH_S: f64 = 1.07e-3;
/// The host's time for one handover between a trainer's stages, and for the rest of a step.
pub(super) const HANDOVER_S: f64 = 2.6e-3;
pub(super) const STEP_S: f64 = 0.06;
/// A serving engine's time for each decoding step, and for each sequence in it.
pub(super) const PYTHON_ENGINE_S: [f64; 2] = [2.0e-3, 66e-6];
pub(super) const NATIVE_ENGINE_S: [f64; 2] = [1.1e-3, 9e-6];

/// The share by which a trainer's allocator holds more than its activations need.
pub(super) const FRAGMENTATION: f64 = 0.15;
