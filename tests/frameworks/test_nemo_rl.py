"""NeMo-RL's own loader lays our settings over its examples."""

import runpy

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

EXAMPLES = ["grpo_math_1B.yaml", "grpo_math_8B_megatron.yaml", "grpo_math_qwen30ba3b_megatron.yaml"]


@pytest.mark.parametrize("seed", range(60))
def test_the_composed_configuration_is_the_plan(export, checkout, seed):
    root, plan = checkout("NEMO_RL"), export("nemo-rl", seed)
    loader = runpy.run_path(str(root / "nemo_rl/utils/config.py"))
    loader["register_omegaconf_resolvers"]()
    example = loader["load_config"](root / "examples/configs" / EXAMPLES[seed % 3])
    config = loader["parse_hydra_overrides"](example, plan.words)
    OmegaConf.resolve(config)

    # A key that it does not know would be added in silence.
    source = "".join(path.read_text() for path in root.glob("nemo_rl/**/*.py"))
    for override in OverridesParser.create().parse_overrides(plan.words):
        assert (
            ".vllm_kwargs." in override.key_or_group
            or override.key_or_group.split(".")[-1] in source
        )

    train, serving, policy = (
        plan.calls["actor_train"],
        plan.calls["actor_gen"].placement,
        config.policy,
    )
    placed, sequences = (
        train.placement,
        config.grpo.num_prompts_per_step * config.grpo.num_generations_per_prompt,
    )
    assert sequences == policy.train_global_batch_size * plan.job["batch"]["minibatches"]
    assert policy.train_global_batch_size % placed.dp == 0
    assert (
        policy.sequence_packing.train_mb_tokens >= policy.max_total_sequence_length == plan.longest
    )
    assert (policy.dtensor_cfg.enabled, policy.megatron_cfg.enabled) == (
        train.zero_stage == 3,
        train.zero_stage != 3,
    )
    if policy.megatron_cfg.enabled:
        names = "tensor_model", "pipeline_model", "context", "expert_model"
        degrees = [policy.megatron_cfg[f"{name}_parallel_size"] for name in names]
        assert degrees == [placed.tp, placed.pp, placed.cp, placed.ep]
    assert policy.generation.vllm_cfg.tensor_parallel_size == serving.tp
    assert policy.generation.colocated.enabled == (serving.gpu_ids == placed.gpu_ids)
    gpus = config.cluster.num_nodes * config.cluster.gpus_per_node
    assert gpus == len({*placed.gpu_ids, *serving.gpu_ids})
    assert config.grpo.async_grpo.enabled == (plan.job["lag"] > 0)
