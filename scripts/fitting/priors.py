"""Where each constant starts, and how far it is expected to move: a deviation of its logarithm.

src/llm/constants.rs says what each means. A constant that no run bears on stays here.
"""

Priors = dict[str, tuple[float, float]]
TRAINERS = ("plain", "plain_sharded", "megatron", "fsdp", "torchtitan")


def _under(owners: tuple[str, ...], priors: Priors) -> Priors:
    return {f"{owner}.{name}": prior for owner in owners for name, prior in priors.items()}


TRAINING: Priors = {
    "fp8_speed": (1.2, 0.1),
    "mxfp8_speed": (1.2, 0.1),
    "fp4_speed": (1.2, 0.2),
    "expert_speed": (1.5, 0.4),
    "hopper_speed": (0.9, 0.1),
    "low_power_speed": (0.9, 0.15),
    "b200_speed": (0.9, 0.2),
    "scan_share": (0.05, 1.0),
    "residual_passes": (3.0, 0.6),
    "cast_passes": (0.5, 0.8),
    "adapter_passes": (1.0, 0.8),
    "routing_passes": (3.0, 0.8),
    "network_share": (0.7, 0.3),
    "hop_s": (10e-6, 1.0),
    "efa_share": (0.5, 0.5),
    "efa_hop_s": (30e-6, 1.0),
    "ring_exposed": (0.3, 0.5),
    "interleaved_exposed": (0.3, 0.7),
    **_under(
        TRAINERS,
        {
            "products": (0.9, 0.08),
            "attention": (0.8, 0.4),
            "passes": (1.2, 0.6),
            "logit_traffic": (12.0, 0.6),
            "accumulation_bytes": (3.0, 0.8),
            "launch_s": (0.4e-3, 0.8),
            "collective_launch_s": (0.3e-3, 1.0),
            "routing_launch_s": (1e-3, 0.8),
            "tp_exposed": (0.7, 0.5),
            "ep_exposed": (0.7, 0.6),
            "dp_exposed": (0.25, 0.6),
            "step_overlap": (0.5, 0.8),
            "handover_s": (1e-3, 1.2),
            "step_s": (0.03, 1.0),
        },
    ),
}

MEMORY: Priors = {
    "headroom": (0.02, 0.7),
    **_under(
        TRAINERS,
        {
            "kept": (1.0, 0.1),
            "logit_bytes": (8.0, 0.6),
            "gathered_logit_bytes": (2.0, 0.8),
            "buffer_bytes": (0.3, 1.2),
            "update_bytes": (1.0, 1.2),
        },
    ),
}

ENGINE: Priors = {
    "step_s": (1.5e-3, 1.0),
    "sequence_s": (20e-6, 1.0),
    "layer_s": (20e-6, 1.0),
    "across_nodes_s": (40e-6, 1.0),
    "cache_speed": (0.85, 0.3),
}
GENERATION: Priors = _under(("python_engine", "native_engine"), ENGINE)

RL: Priors = {
    **_under(("rl.engine",), ENGINE),
    **_under(("rl.verl", "rl.nemo_rl"), {"step_s": (3.0, 0.7), "slowdown": (1.2, 0.2)}),
    **_under(
        ("rl",),
        {
            "products": (0.8, 0.15),
            "passes": (1.8, 0.5),
            "logit_traffic": (40.0, 0.6),
            "launch_s": (1e-3, 0.7),
            "collective_launch_s": (0.5e-3, 0.7),
            "routing_launch_s": (2e-3, 0.7),
            "imbalance": (1.4, 0.2),
            "grace_slowdown": (1.3, 0.3),
            "sync_rate": (40e9, 0.8),
            "offload_share": (0.3, 0.7),
            "wake_s": (3.0, 0.8),
        },
    ),
}

ALL: Priors = {**TRAINING, **MEMORY, **GENERATION, **RL, "rl.length_spread": (0.8, 0.3)}
