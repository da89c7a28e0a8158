"""ReaLHF splits batches with our settings. Its reading of each mesh's name is recorded."""

import json
import runpy
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

RECORDED = json.loads(Path(__file__).with_name("realhf_meshes.json").read_text())["meshes"]


@pytest.fixture(scope="module")
def datapack():
    """That module alone; the package needs CUDA."""
    path = Path(find_spec("realhf").origin).parent / "base/datapack.py"
    return SimpleNamespace(**runpy.run_path(str(path)))


@pytest.mark.parametrize("seed", range(60))
def test_the_meshes_degrees_and_pieces_are_the_plan(export, datapack, seed):
    plan = export("realhf", seed)
    calls, words = plan.calls, plan.words
    overrides = OverridesParser.create().parse_overrides(words)
    config = {override.key_or_group: override.value() for override in overrides}

    assert RECORDED[config["nodelist"]] == [0, 8 * config["n_nodes"]]
    for name, call in calls.items():
        name, placed = name.replace("reward", "rew"), call.placement
        assert RECORDED[config[f"{name}.device_mesh"]] == [placed.gpu_ids[0], len(placed.gpu_ids)]
        keys = [f"{name}.parallel.{kind}_parallel_size" for kind in ["data", "model", "pipeline"]]
        assert [config[key] for key in keys] == [placed.dp, placed.tp, placed.pp]

        steps = config.get("ppo.ppo_n_minibatches", 1) if call.kind == "train" else 1
        share = plan.lengths(config["dataset.train_bs_n_seqs"] // placed.dp // steps)
        cut = 2 * placed.pp if call.kind == "train" and placed.pp > 1 else placed.pp
        # It raises an error if a piece has too few sequences to fill the pipeline.
        datapack.min_abs_diff_partition(share, config[f"{name}.n_mbs"], cut)
