"""Hydra composes verl's own configuration with our settings, and refuses a key that it lacks."""

from importlib.util import find_spec
from pathlib import Path

import pytest
from hydra import compose, initialize_config_dir

ON_FSDP = {"actor": {"config": "qwen2.5-7b", "zero_stage": 3, "offload": True}}
ON_MEGATRON = {"actor": {"config": "qwen2.5-32b", "zero_stage": 1, "offload": True}}


@pytest.mark.parametrize("algorithm", ["ppo", "grpo", "remax"])
@pytest.mark.parametrize("models", [ON_FSDP, ON_MEGATRON])
@pytest.mark.parametrize("lag", [0, 1])
def test_the_composed_configuration_is_the_plan(export, algorithm, models, lag):
    calls, words = export("verl", algorithm, {**models, "reward": "qwen2.5-3b"}, 4, lag)
    folder = Path(find_spec("verl").origin).parent / "trainer" / "config"
    with initialize_config_dir(str(folder), version_base=None):
        config = compose("ppo_trainer", words)

    train, actor = calls["actor_train"], config.actor_rollout_ref.actor
    assert config.trainer.nnodes * config.trainer.n_gpus_per_node == len(train.placement.gpu_ids)
    assert actor.ppo_micro_batch_size_per_gpu == train.micro_batch
    if models is ON_FSDP:
        assert (actor.strategy, actor.fsdp_config.fsdp_size) == ("fsdp", train.placement.dp)
    else:
        assert actor.megatron.tensor_model_parallel_size == train.placement.tp
        assert actor.megatron.pipeline_model_parallel_size == train.placement.pp
    rollout = config.actor_rollout_ref.rollout
    assert rollout.tensor_model_parallel_size == calls["actor_gen"].placement.tp
    if lag:
        assert rollout.nnodes * rollout.n_gpus_per_node == len(calls["actor_gen"].placement.gpu_ids)
