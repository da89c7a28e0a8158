"""AReaL's own configuration classes, backend grammar and batch splitting read our settings."""

import importlib
import sys
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from unittest.mock import MagicMock

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

ENGINES = {
    "actor": "actor_train",
    "rollout": "actor_gen",
    "critic": "critic_train",
    "ref": "ref_inf",
}


@pytest.fixture(scope="module")
def areal():
    """The three modules that we need, without the rest and its many needs."""
    folder = Path(find_spec("areal").origin).parent
    for name, path in [("areal", ""), ("areal.api", "api"), ("areal.utils", "utils")]:
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(folder / path)]
    siblings = ["utils.logging", "utils.name_resolve", "utils.pkg_version", "utils.constants"]
    siblings += ["engine.fsdp_utils.attn_impl"]
    sys.modules.update({f"areal.{name}": MagicMock() for name in siblings}, uvloop=MagicMock())
    sys.modules["areal.utils.constants"].PROX_LOGP_METHOD_RECOMPUTE = "recompute"
    modules = ["api.cli_args", "api.alloc_mode", "utils.seqpack"]
    return [importlib.import_module(f"areal.{name}") for name in modules]


@pytest.mark.parametrize("seed", range(100))
def test_the_engines_are_the_plan(export, areal, seed):
    cli_args, alloc_mode, seqpack = areal
    plan = export("areal", seed)
    calls, batch, given = plan.calls, plan.job["batch"], OmegaConf.create()
    for override in OverridesParser.create().parse_overrides(plan.words):
        OmegaConf.update(given, override.key_or_group, override.value())
    config = OmegaConf.merge(OmegaConf.structured(cli_args.PPOConfig), given)

    prompts, samples = config.train_dataset.batch_size, config.gconfig.n_samples
    assert (prompts, samples) == (batch["prompts"], batch["samples_per_prompt"])
    assert config.gconfig.max_new_tokens == batch["max_response_tokens"]
    assert config.actor.ppo_n_minibatches == batch["minibatches"]
    assert config.rollout.max_head_offpolicyness == plan.job["lag"]
    assert (config.actor.kl_ctl > 0) == ("ref_inf" in calls)
    if config.rollout.scheduling_strategy.type == "colocation":
        assert config.sglang.enable_memory_saver and config.actor.weight_update_mode == "disk"

    taken = 0
    for engine, call in (
        (engine, calls[name]) for engine, name in ENGINES.items() if name in calls
    ):
        parallel = alloc_mode.ModelAllocation.from_str(config[engine].backend).parallel
        placed = call.placement
        degrees = [getattr(parallel, f"{name}_size") for name in ["dp", "tp", "pp", "cp", "ep"]]
        assert degrees == [placed.dp, placed.tp, placed.pp, placed.cp, placed.ep]
        if config[engine].scheduling_strategy.type == "colocation":
            assert placed.gpu_ids == calls["actor_train"].placement.gpu_ids
        else:
            assert parallel.world_size % config.cluster.n_gpus_per_node == 0
            taken += parallel.world_size
        if engine != "rollout":
            share = seqpack.balanced_greedy_partition(plan.lengths(prompts), placed.dp)[0]
            steps = batch["minibatches"] if call.kind == "train" else 1
            room = config[engine].mb_spec.max_tokens_per_mb
            least = 2 * placed.pp if placed.pp > 1 else 1
            lengths = plan.lengths(len(share) * samples // steps)
            assert room == call.micro_batch * plan.longest
            assert all(seqpack.ffd_allocate(lengths, room, least, placed.pp))
    assert taken <= config.cluster.n_nodes * config.cluster.n_gpus_per_node
