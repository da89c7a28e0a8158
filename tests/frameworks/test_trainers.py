"""Megatron-LM, torchtitan and DeepSpeed read the settings of `plansmith train`."""

import json
import shlex
import sys
from types import SimpleNamespace

import pytest

# The flags that a user's script has for each model.
SHAPES = {
    "qwen2.5-1.5b": (28, 1536, 12, 2, 0),
    "qwen3-8b": (36, 4096, 32, 8, 0),
    "llama-3.1-8b": (32, 4096, 32, 8, 0),
    "qwen2.5-32b": (64, 5120, 40, 8, 0),
    "qwen3-30b-a3b": (48, 2048, 32, 4, 128),
}


@pytest.mark.parametrize("seed", range(60))
def test_megatron(training, checkout, seed, monkeypatch):
    monkeypatch.syspath_prepend(checkout("MEGATRON_LM"))
    from megatron.training import arguments

    job, gpus, plan = training("megatron", seed)
    layers, hidden, heads, groups, experts = SHAPES[job["model"]]
    shape = f"""--num-layers {layers} --hidden-size {hidden} --num-attention-heads {heads} --swiglu
        --group-query-attention --num-query-groups {groups} --max-position-embeddings 32768
        --disable-bias-linear --no-gradient-accumulation-fusion {f"--num-experts {experts}" if experts else ""}"""
    monkeypatch.setattr(
        sys, "argv", ["", *shlex.split(shape + " " + plan.settings.replace("\\\n", ""))]
    )
    monkeypatch.setenv("WORLD_SIZE", str(gpus))
    monkeypatch.setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1")
    # There is no GPU and no Transformer Engine to ask.
    monkeypatch.setattr("torch.cuda.get_device_capability", lambda *_: (9, 0))
    monkeypatch.setattr(arguments, "get_device_arch_version", lambda: 9)
    monkeypatch.setattr(arguments, "is_te_min_version", lambda *_, **__: True)
    monkeypatch.setattr(
        "megatron.core.transformer.transformer_config.is_te_min_version", lambda *_, **__: True
    )
    given = arguments.validate_args(arguments.parse_args())
    given.moe_permute_fusion = False
    config = arguments.core_transformer_config_from_args(given)

    layout = plan.layout
    names = "tensor_model", "pipeline_model", "context", "expert_model"
    degrees = [getattr(config, f"{name}_parallel_size") for name in names]
    assert [given.data_parallel_size, *degrees] == [
        layout.dp,
        layout.tp,
        layout.pp,
        layout.cp,
        layout.ep,
    ]
    assert (config.virtual_pipeline_model_parallel_size or 1) == layout.virtual_stages
    assert given.global_batch_size % (layout.dp * given.micro_batch_size) == 0
    assert (config.recompute_granularity is None) == (layout.recompute == "none")
    assert (config.fp8 is None) == (job["dtype"] == "bf16")


@pytest.mark.parametrize("seed", range(60))
def test_torchtitan(training, seed):
    from torchtitan.config import TrainingConfig
    from torchtitan.config.parallelism import ParallelismConfig
    from torchtitan.distributed import ParallelismContext

    job, gpus, plan = training("torchtitan", seed)
    # These classes have slots, so they refuse a key that they lack.
    config = SimpleNamespace(parallelism=ParallelismConfig(), training=TrainingConfig())
    exec(plan.settings, {"config": config})  # noqa: S102
    config.parallelism.__post_init__()
    config.training.__post_init__()
    topology = SimpleNamespace(world_size=gpus, real_pp_group_for_fake_spmd=None)
    mesh = ParallelismContext.from_config(config.parallelism, topology, dump_folder="")

    layout = plan.layout
    degrees = mesh.dp_replicate * mesh.dp_shard, mesh.tp, mesh.pp, mesh.cp, mesh.ep
    assert degrees == (layout.dp, layout.tp, layout.pp, layout.cp, layout.ep)
    tokens = (
        config.training.num_tokens_per_microbatch_per_dp_rank
        * config.parallelism.num_pp_microbatches
    )
    assert config.training.num_tokens_per_train_step % (tokens * layout.dp) == 0
    assert (config.activation_remat is None) == (layout.recompute == "none")
    if layout.pp > 1:
        pieces = config.parallelism.pipeline_parallel_module_fqns_per_model_part
        layers = [f"layers.{layer}" for layer in range(SHAPES[job["model"]][0])]
        assert len(pieces) == layout.pp * layout.virtual_stages
        assert [name for piece in pieces for name in piece] == [
            "tok_embeddings",
            *layers,
            "norm",
            "lm_head",
        ]


@pytest.mark.parametrize("seed", range(40))
def test_deepspeed(training, seed, monkeypatch):
    from deepspeed.runtime import config as parser

    job, _, plan = training("deepspeed", seed)
    layout = plan.layout
    monkeypatch.setattr(parser.dist, "get_rank", lambda: 0)
    replicas = SimpleNamespace(get_data_parallel_world_size=lambda: layout.dp)
    config = parser.DeepSpeedConfig(json.loads(plan.settings), mpu=replicas)
    assert (config.world_size, config.train_batch_size) == (layout.dp, job["batch"]["global_batch"])
    assert config.train_micro_batch_size_per_gpu == layout.micro_batch
    assert config.zero_optimization_stage == layout.zero_stage
    assert (config.zero_config.offload_optimizer.device == "cpu") == layout.optimizer_on_cpu
    assert max(config.tensor_parallel_config.autotp_size, 1) == layout.tp
