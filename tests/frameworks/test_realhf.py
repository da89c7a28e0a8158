"""ReaLHF needs PyTorch to install, so its reading of each mesh's name is recorded."""

import json
from pathlib import Path

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

RECORDED = json.loads(Path(__file__).with_name("realhf_meshes.json").read_text())["meshes"]


@pytest.mark.parametrize("algorithm", ["ppo", "grpo", "dpo"])
@pytest.mark.parametrize("model", ["qwen2.5-0.5b", "llama-2-13b"])
@pytest.mark.parametrize("nodes", [2, 4])
def test_the_meshes_and_degrees_are_the_plan(export, algorithm, model, nodes):
    models = {"actor": model} if algorithm == "dpo" else {"actor": model, "reward": model}
    calls, words = export("realhf", algorithm, models, nodes)
    overrides = OverridesParser.create().parse_overrides(words)
    config = {override.key_or_group: override.value() for override in overrides}

    assert RECORDED[config["nodelist"]] == [0, 8 * config["n_nodes"]]
    for name, call in calls.items():
        name, placed = name.replace("reward", "rew"), call.placement
        assert RECORDED[config[f"{name}.device_mesh"]] == [placed.gpu_ids[0], len(placed.gpu_ids)]
        keys = [f"{name}.parallel.{kind}_parallel_size" for kind in ["data", "model", "pipeline"]]
        assert [config[key] for key in keys] == [placed.dp, placed.tp, placed.pp]
