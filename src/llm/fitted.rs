//! Written by `scripts/fit`: do not edit. Beside each value is its standard error.

use super::accuracy::Accuracy;
use super::constants::{Constants, Driver, Engine, Kernels, Rl, Trainer};

// Single kernels, from the tables of NVIDIA's aiconfigurator (Apache-2.0).

pub(super) const A100: Kernels = Kernels {
    products: 0.839,              // ± 0%
    memory: 0.762,                // ± 1%
    kernel_s: 6.91e-06,           // ± 2%
    fp8_products: 0.0,            // ± 0%
    fp4_products: 0.0,            // ± 0%
    attention: 0.541,             // ± 0%
    cache_reads: 0.745,           // ± 1%
    decode_attention_s: 2.21e-05, // ± 3%
    expert_products: 0.242,       // ± 3%
    routing_s: 5.17e-05,          // ± 11%
    gather: 0.54,                 // ± 13%
    gather_s: 1.78e-05,           // ± 9%
    all_to_all: 0.566,            // ± 12%
    all_to_all_s: 1.53e-05,       // ± 9%
    all_reduce_s: 5.99e-06,       // ± 10%
};

pub(super) const H100: Kernels = Kernels {
    products: 0.837,              // ± 0%
    memory: 0.896,                // ± 0%
    kernel_s: 3.68e-06,           // ± 1%
    fp8_products: 1.11,           // ± 2%
    fp4_products: 0.0,            // ± 0%
    attention: 0.58,              // ± 0%
    cache_reads: 0.914,           // ± 0%
    decode_attention_s: 1.35e-05, // ± 2%
    expert_products: 0.359,       // ± 4%
    routing_s: 4.88e-05,          // ± 5%
    gather: 0.63,                 // ± 9%
    gather_s: 1.21e-05,           // ± 7%
    all_to_all: 0.61,             // ± 15%
    all_to_all_s: 1.1e-05,        // ± 21%
    all_reduce_s: 4.95e-06,       // ± 4%
};

pub(super) const H200: Kernels = Kernels {
    products: 0.824,              // ± 0%
    memory: 0.87,                 // ± 0%
    kernel_s: 4.03e-06,           // ± 1%
    fp8_products: 1.27,           // ± 1%
    fp4_products: 0.0,            // ± 0%
    attention: 0.575,             // ± 0%
    cache_reads: 0.899,           // ± 0%
    decode_attention_s: 1.45e-05, // ± 1%
    expert_products: 0.406,       // ± 4%
    routing_s: 4.78e-05,          // ± 5%
    gather: 0.655,                // ± 10%
    gather_s: 1.3e-05,            // ± 6%
    all_to_all: 0.606,            // ± 10%
    all_to_all_s: 1.03e-05,       // ± 11%
    all_reduce_s: 4.91e-06,       // ± 4%
};

pub(super) const B200: Kernels = Kernels {
    products: 0.729,              // ± 0%
    memory: 0.852,                // ± 0%
    kernel_s: 3.96e-06,           // ± 1%
    fp8_products: 1.05,           // ± 1%
    fp4_products: 1.85,           // ± 1%
    attention: 0.492,             // ± 1%
    cache_reads: 0.913,           // ± 1%
    decode_attention_s: 9.49e-06, // ± 3%
    expert_products: 0.356,       // ± 3%
    routing_s: 1.84e-05,          // ± 4%
    gather: 0.588,                // ± 24%
    gather_s: 1.86e-05,           // ± 8%
    all_to_all: 0.52,             // ± 14%
    all_to_all_s: 1.35e-05,       // ± 9%
    all_reduce_s: 7.54e-06,       // ± 2%
};

pub(super) const B300: Kernels = Kernels {
    products: 0.803,              // ± 0%
    memory: 0.838,                // ± 0%
    kernel_s: 3.7e-06,            // ± 1%
    fp8_products: 1.12,           // ± 1%
    fp4_products: 2.03,           // ± 1%
    attention: 0.6,               // ± 1%
    cache_reads: 0.89,            // ± 1%
    decode_attention_s: 8.57e-06, // ± 3%
    expert_products: 0.363,       // ± 3%
    routing_s: 1.7e-05,           // ± 4%
    gather: 0.583,                // ± 24%
    gather_s: 1.75e-05,           // ± 8%
    all_to_all: 0.551,            // ± 10%
    all_to_all_s: 1.28e-05,       // ± 6%
    all_reduce_s: 7.28e-06,       // ± 2%
};

pub(super) const GB200: Kernels = Kernels {
    products: 0.71,               // ± 0%
    memory: 0.845,                // ± 0%
    kernel_s: 4.05e-06,           // ± 1%
    fp8_products: 1.02,           // ± 1%
    fp4_products: 1.74,           // ± 2%
    attention: 0.455,             // ± 1%
    cache_reads: 0.917,           // ± 1%
    decode_attention_s: 1.01e-05, // ± 3%
    expert_products: 0.341,       // ± 3%
    routing_s: 1.81e-05,          // ± 4%
    gather: 0.565,                // ± 16%
    gather_s: 1.29e-05,           // ± 7%
    all_to_all: 0.488,            // ± 10%
    all_to_all_s: 1.27e-05,       // ± 9%
    all_reduce_s: 5.36e-06,       // ± 2%
};

pub(super) const GB300: Kernels = Kernels {
    products: 0.802,              // ± 0%
    memory: 0.82,                 // ± 0%
    kernel_s: 3.79e-06,           // ± 1%
    fp8_products: 1.14,           // ± 1%
    fp4_products: 1.99,           // ± 1%
    attention: 0.602,             // ± 1%
    cache_reads: 0.882,           // ± 1%
    decode_attention_s: 9.49e-06, // ± 3%
    expert_products: 0.349,       // ± 3%
    routing_s: 1.74e-05,          // ± 4%
    gather: 0.573,                // ± 16%
    gather_s: 1.24e-05,           // ± 8%
    all_to_all: 0.507,            // ± 10%
    all_to_all_s: 1.24e-05,       // ± 9%
    all_reduce_s: 1.38e-05,       // ± 27%
};

pub(super) const L40S: Kernels = Kernels {
    products: 0.651,           // ± 0%
    memory: 0.792,             // ± 0%
    kernel_s: 1e-06,           // ± 17%
    fp8_products: 1.04,        // ± 0%
    fp4_products: 0.0,         // ± 0%
    attention: 0.489,          // ± 0%
    cache_reads: 0.811,        // ± 2%
    decode_attention_s: 1e-06, // ± 600%
    expert_products: 0.295,    // ± 5%
    routing_s: 1.48e-05,       // ± 18%
    gather: 0.54,              // ± 13%
    gather_s: 1.78e-05,        // ± 9%
    all_to_all: 0.566,         // ± 12%
    all_to_all_s: 1.53e-05,    // ± 9%
    all_reduce_s: 5.99e-06,    // ± 10%
};

// Whole runs. docs/accuracy.md names their sources.

pub(crate) const FITTED: Constants = Constants {
    fp8_speed: 1.41,            // ± 6%
    mxfp8_speed: 1.23,          // ± 6%
    fp4_speed: 1.44,            // ± 13%
    expert_speed: 1.59,         // ± 11%
    hopper_speed: 0.873,        // ± 3%
    low_power_speed: 0.889,     // ± 9%
    b200_speed: 0.631,          // ± 5%
    scan_share: 0.00855,        // ± 11%
    residual_passes: 2.16,      // ± 31%
    cast_passes: 0.359,         // ± 70%
    adapter_passes: 0.835,      // ± 62%
    routing_passes: 1.84,       // ± 72%
    network_share: 0.499,       // ± 12%
    hop_s: 1e-05,               // ± 100%
    efa_share: 0.401,           // ± 10%
    efa_hop_s: 5.94e-05,        // ± 9%
    ring_exposed: 0.304,        // ± 50%
    interleaved_exposed: 0.168, // ± 62%
    plain: Trainer {
        products: 0.886,               // ± 4%
        attention: 0.782,              // ± 22%
        passes: 4.37,                  // ± 22%
        logit_traffic: 4.35,           // ± 39%
        accumulation_bytes: 5.94,      // ± 53%
        launch_s: 0.00044,             // ± 69%
        collective_launch_s: 0.000999, // ± 31%
        routing_launch_s: 0.00162,     // ± 69%
        tp_exposed: 0.874,             // ± 8%
        ep_exposed: 0.527,             // ± 51%
        dp_exposed: 0.366,             // ± 48%
        step_overlap: 0.257,           // ± 50%
        handover_s: 0.000654,          // ± 58%
        step_s: 0.107,                 // ± 13%
        kept: 1.49,                    // ± 3%
        logit_bytes: 15.8,             // ± 11%
        gathered_logit_bytes: 16.3,    // ± 9%
        buffer_bytes: 0.0854,          // ± 98%
        update_bytes: 6.69,            // ± 27%
    },
    plain_sharded: Trainer {
        products: 0.95,                // ± 4%
        attention: 0.563,              // ± 3%
        passes: 2.37,                  // ± 20%
        logit_traffic: 5.82,           // ± 42%
        accumulation_bytes: 4.11,      // ± 72%
        launch_s: 0.000455,            // ± 73%
        collective_launch_s: 0.000653, // ± 83%
        routing_launch_s: 0.00162,     // ± 69%
        tp_exposed: 0.761,             // ± 41%
        ep_exposed: 0.527,             // ± 51%
        dp_exposed: 0.407,             // ± 28%
        step_overlap: 0.343,           // ± 71%
        handover_s: 0.000521,          // ± 106%
        step_s: 0.0597,                // ± 40%
        kept: 0.954,                   // ± 9%
        logit_bytes: 5.13,             // ± 44%
        gathered_logit_bytes: 2.0,     // ± 80%
        buffer_bytes: 0.3,             // ± 120%
        update_bytes: 0.786,           // ± 113%
    },
    megatron: Trainer {
        products: 0.955,               // ± 5%
        attention: 0.829,              // ± 8%
        passes: 2.34,                  // ± 26%
        logit_traffic: 7.63,           // ± 52%
        accumulation_bytes: 3.36,      // ± 67%
        launch_s: 0.000536,            // ± 47%
        collective_launch_s: 0.000927, // ± 25%
        routing_launch_s: 0.00268,     // ± 9%
        tp_exposed: 0.566,             // ± 28%
        ep_exposed: 0.63,              // ± 18%
        dp_exposed: 0.327,             // ± 48%
        step_overlap: 0.313,           // ± 52%
        handover_s: 0.000212,          // ± 93%
        step_s: 0.0387,                // ± 35%
        kept: 0.924,                   // ± 7%
        logit_bytes: 4.68,             // ± 33%
        gathered_logit_bytes: 2.0,     // ± 80%
        buffer_bytes: 0.43,            // ± 34%
        update_bytes: 0.384,           // ± 73%
    },
    fsdp: Trainer {
        products: 0.922,               // ± 6%
        attention: 0.681,              // ± 27%
        passes: 2.22,                  // ± 42%
        logit_traffic: 6.83,           // ± 53%
        accumulation_bytes: 3.72,      // ± 73%
        launch_s: 0.000452,            // ± 73%
        collective_launch_s: 0.000653, // ± 83%
        routing_launch_s: 0.00159,     // ± 69%
        tp_exposed: 0.866,             // ± 39%
        ep_exposed: 0.331,             // ± 26%
        dp_exposed: 0.296,             // ± 43%
        step_overlap: 0.343,           // ± 71%
        handover_s: 0.000529,          // ± 106%
        step_s: 0.0545,                // ± 80%
        kept: 0.999,                   // ± 10%
        logit_bytes: 7.45,             // ± 59%
        gathered_logit_bytes: 2.0,     // ± 80%
        buffer_bytes: 0.285,           // ± 119%
        update_bytes: 0.862,           // ± 119%
    },
    torchtitan: Trainer {
        products: 0.937,               // ± 6%
        attention: 0.338,              // ± 5%
        passes: 2.19,                  // ± 34%
        logit_traffic: 6.95,           // ± 53%
        accumulation_bytes: 3.91,      // ± 73%
        launch_s: 0.000454,            // ± 73%
        collective_launch_s: 0.000653, // ± 83%
        routing_launch_s: 0.00162,     // ± 69%
        tp_exposed: 0.849,             // ± 19%
        ep_exposed: 0.527,             // ± 51%
        dp_exposed: 0.307,             // ± 51%
        step_overlap: 0.343,           // ± 71%
        handover_s: 0.000523,          // ± 106%
        step_s: 0.0531,                // ± 75%
        kept: 0.974,                   // ± 5%
        logit_bytes: 13.0,             // ± 5%
        gathered_logit_bytes: 2.0,     // ± 80%
        buffer_bytes: 1.8,             // ± 19%
        update_bytes: 2.61,            // ± 81%
    },
    headroom: 0.0175, // ± 65%
    python_engine: Engine {
        step_s: 0.001,         // ± 56%
        sequence_s: 7.51e-05,  // ± 13%
        layer_s: 4.55e-05,     // ± 36%
        across_nodes_s: 4e-05, // ± 100%
        cache_speed: 0.753,    // ± 10%
    },
    native_engine: Engine {
        step_s: 0.000509,      // ± 75%
        sequence_s: 2.36e-05,  // ± 35%
        layer_s: 3.51e-05,     // ± 34%
        across_nodes_s: 4e-05, // ± 100%
        cache_speed: 0.749,    // ± 10%
    },
    rl: Rl {
        engine: Engine {
            step_s: 0.000858,         // ± 38%
            sequence_s: 6.62e-05,     // ± 17%
            layer_s: 4.08e-05,        // ± 32%
            across_nodes_s: 5.03e-05, // ± 21%
            cache_speed: 1.27,        // ± 33%
        },
        verl: Driver {
            step_s: 3.06,   // ± 67%
            slowdown: 1.96, // ± 10%
        },
        nemo_rl: Driver {
            step_s: 2.17,   // ± 63%
            slowdown: 1.26, // ± 10%
        },
        products: 0.731,              // ± 12%
        passes: 1.58,                 // ± 49%
        logit_traffic: 37.8,          // ± 54%
        launch_s: 0.00116,            // ± 56%
        collective_launch_s: 0.00051, // ± 63%
        routing_launch_s: 0.00232,    // ± 29%
        imbalance: 1.68,              // ± 16%
        grace_slowdown: 1.17,         // ± 13%
        sync_rate: 51600000000.0,     // ± 21%
        offload_share: 0.325,         // ± 64%
        wake_s: 8.38,                 // ± 30%
        length_spread: 0.724,         // ± 20%
    },
};

// Each run was estimated by a fit that left out its model's family.

pub(super) const FSDP: Accuracy = Accuracy {
    of: "FSDP training runs",
    runs: 11,
    gpus: &["H100"],
    median_error: 0.069,
    range: [0.79, 1.07],
};

pub(super) const GENERATION: Accuracy = Accuracy {
    of: "batches of generation",
    runs: 796,
    gpus: &["A100", "H100"],
    median_error: 0.082,
    range: [0.84, 1.15],
};

pub(super) const MEGATRON: Accuracy = Accuracy {
    of: "Megatron training runs",
    runs: 97,
    gpus: &["B200", "B300", "GB200", "GB300", "H100"],
    median_error: 0.105,
    range: [0.74, 1.40],
};

pub(super) const PLAIN: Accuracy = Accuracy {
    of: "training runs on other frameworks",
    runs: 1822,
    gpus: &["A100", "H100"],
    median_error: 0.171,
    range: [0.88, 5.17],
};

pub(super) const TORCHTITAN: Accuracy = Accuracy {
    of: "torchtitan training runs",
    runs: 20,
    gpus: &["H100", "H200"],
    median_error: 0.098,
    range: [0.98, 1.96],
};

pub(super) const RL_STEPS: Accuracy = Accuracy {
    of: "published RL steps",
    runs: 32,
    gpus: &["A100", "GB200", "H100", "H20", "H800"],
    median_error: 0.162,
    range: [0.75, 1.45],
};
