"""AReaL's own configuration classes and backend grammar read our settings."""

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
    """Its two modules of configuration, without the rest, which needs PyTorch."""
    folder = Path(find_spec("areal").origin).parent
    for name, path in [("areal", folder), ("areal.api", folder / "api")]:
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(path)]
    siblings = ["utils", "utils.constants", "utils.seqpack", "engine.fsdp_utils.attn_impl"]
    sys.modules.update({f"areal.{name}": MagicMock() for name in siblings}, uvloop=MagicMock())
    sys.modules["areal.utils.constants"].PROX_LOGP_METHOD_RECOMPUTE = "recompute"
    sys.modules["areal.utils.seqpack"].PACKING_ALGORITHMS = {"ffd"}
    return [importlib.import_module(f"areal.api.{name}") for name in ["cli_args", "alloc_mode"]]


@pytest.mark.parametrize("algorithm", ["ppo", "grpo"])
@pytest.mark.parametrize("actor", ["qwen2.5-7b", {"config": "qwen2.5-32b", "offload": True}])
@pytest.mark.parametrize("lag", [0, 2])
def test_the_engines_are_the_plan(export, areal, algorithm, actor, lag):
    cli_args, alloc_mode = areal
    calls, words = export("areal", algorithm, {"actor": actor}, 4, lag)
    given = OmegaConf.create()
    for override in OverridesParser.create().parse_overrides(words):
        OmegaConf.update(given, override.key_or_group, override.value())
    config = OmegaConf.merge(OmegaConf.structured(cli_args.PPOConfig), given)

    taken = 0
    for engine, call in ENGINES.items():
        if call in calls:
            parallel = alloc_mode.ModelAllocation.from_str(config[engine].backend).parallel
            placed = calls[call].placement
            degrees = parallel.dp_size, parallel.tp_size, parallel.pp_size
            assert degrees == (placed.dp, placed.tp, placed.pp)
            if config[engine].scheduling_strategy.type == "colocation":
                assert placed.gpu_ids == calls["actor_train"].placement.gpu_ids
            else:
                taken += parallel.world_size
    assert taken <= config.cluster.n_nodes * config.cluster.n_gpus_per_node
