"""verl composes, validates and splits batches with our settings."""

from pathlib import Path

import pytest
import torch
import verl
from hydra import compose, initialize_config_dir
from verl.trainer.ppo.utils import need_critic, need_reference_policy
from verl.utils.config import omega_conf_to_dataclass, validate_config
from verl.utils.seqlen_balancing import get_seqlen_balanced_partitions, rearrange_micro_batches
from verl.utils.tensordict_utils import get_tensordict

# What launch scripts set before our settings, and which must not change the plan.
SCRIPT = [
    "data.train_batch_size=1024",
    "data.max_response_length=512",
    "actor_rollout_ref.rollout.n=5",
    "actor_rollout_ref.actor.use_dynamic_bsz=False",
    "actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=32",
    "actor_rollout_ref.actor.ppo_max_token_len_per_gpu=24576",
    "actor_rollout_ref.actor.use_kl_loss=True",
    "actor_rollout_ref.model.enable_gradient_checkpointing=False",
    "actor_rollout_ref.rollout.name=sglang",
    "actor_rollout_ref.rollout.tensor_model_parallel_size=2",
    "trainer.nnodes=1",
    "trainer.n_gpus_per_node=8",
]


@pytest.mark.parametrize("seed", range(100))
def test_the_composed_configuration_is_the_plan(export, seed, monkeypatch):
    plan = export("verl", seed)
    calls, batch = plan.calls, plan.job["batch"]
    with initialize_config_dir(
        str(Path(verl.__file__).parent / "trainer/config"), version_base=None
    ):
        config = compose("ppo_trainer", (SCRIPT if seed % 2 else []) + plan.words)

    train, worker = calls["actor_train"], config.actor_rollout_ref
    has_reference, has_critic = need_reference_policy(config), need_critic(config)
    assert (has_reference, has_critic) == ("ref_inf" in calls, "critic_train" in calls)
    # With LoRA its check asks vLLM for the largest rank, and the critic's loads a model from the hub.
    with monkeypatch.context() as patch:
        patch.setattr(worker.rollout, "name", "sglang")
        validate_config(config, has_reference, use_critic=False)
    rollout = omega_conf_to_dataclass(worker.rollout)

    placed, actor = train.placement, worker.actor
    assert config.trainer.nnodes * config.trainer.n_gpus_per_node == len(placed.gpu_ids)
    assert (config.data.train_batch_size, rollout.n) == (
        batch["prompts"],
        batch["samples_per_prompt"],
    )
    assert config.data.max_prompt_length + config.data.max_response_length == plan.longest
    assert worker.model.enable_gradient_checkpointing == (train.recompute != "none")
    if train.zero_stage == 3:
        assert actor.strategy.startswith("fsdp") and actor.fsdp_config.fsdp_size == train.shard_gpus
        assert actor.fsdp_config.ulysses_sequence_parallel_size == placed.cp
    else:
        engines = [actor.megatron] + [worker.ref.megatron] * has_reference
        for engine in engines + ([config.critic.megatron] if has_critic else []):
            names = "tensor_model", "pipeline_model", "context", "expert_model"
            degrees = [engine[f"{name}_parallel_size"] for name in names]
            assert degrees == [placed.tp, placed.pp, placed.cp, placed.ep]
    serving = calls["actor_gen"].placement
    assert (rollout.tensor_model_parallel_size, rollout.expert_parallel_size) == (
        serving.tp,
        serving.ep,
    )
    if plan.job["lag"]:
        assert config.trainer.v1.separate_async.num_warmup_batches == plan.job["lag"]
        assert rollout.nnodes * rollout.n_gpus_per_node == len(serving.gpu_ids)

    lengths = plan.lengths(actor.ppo_mini_batch_size * rollout.n)
    share = get_seqlen_balanced_partitions(lengths, placed.dp, equal_size=True)[0]
    tokens = [torch.zeros(lengths[index], dtype=torch.int8) for index in share]
    room = actor.ppo_max_token_len_per_gpu * placed.cp
    rounds = placed.pp if train.virtual_stages > 1 else None
    replica = get_tensordict(
        {"input_ids": torch.nested.as_nested_tensor(tokens, layout=torch.jagged)}
    )
    _, pieces = rearrange_micro_batches(replica, room, num_batches_divided_by=rounds)
    assert (
        actor.use_dynamic_bsz
        and plan.longest <= room < train.micro_batch * plan.longest + placed.cp
    )
    assert all(pieces) and max(sum(len(tokens[at]) for at in piece) for piece in pieces) <= room
