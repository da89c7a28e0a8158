"""The stand-in inside DeepSpeed's own `Autotuner` and scheduler. Only the launcher is a mock."""

import argparse
import copy
import json
import os
import sys

import pytest

from plansmith.compat.deepspeed import ModelBasedTuner
from plansmith.tuning import Space

autotuner = pytest.importorskip("deepspeed.autotuning.autotuner")

# Gets the configuration in base64 as its last word, and reports as DeepSpeed's engine does.
LAUNCHER = """
import base64, json, sys
config = json.loads(base64.urlsafe_b64decode(sys.argv[-1]))
if path := config["autotuning"].get("model_info_path"):
    with open(path, "w") as file:
        json.dump({"num_params": 10**6, "activation_mem_per_gpu": 10**6}, file)
    sys.exit()
batch, zero = config["train_micro_batch_size_per_gpu"], config["zero_optimization"]
reduce, gather = (zero.get(name + "_bucket_size", 5e8) for name in ("reduce", "allgather"))
if batch == 8 and reduce == 1e9:
    sys.exit("RuntimeError: CUDA out of memory")
throughput = batch * (10 + reduce / 1e8 - gather / 1e9)
with open(config["autotuning"]["metric_path"], "w") as file:
    json.dump({"throughput": throughput, "latency": 1000 / throughput}, file)
"""


@pytest.fixture
def tuned(tmp_path, monkeypatch):
    """Runs a whole autotuning of ZeRO stage 1, and returns the Autotuner and its tuner."""
    launcher = tmp_path / "deepspeed"
    launcher.write_text(f"#!{sys.executable} -S{LAUNCHER}")
    launcher.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    # It would log in to each host, and kill processes there by name.
    monkeypatch.setattr("deepspeed.autotuning.scheduler.clean_up", lambda *_: None)
    monkeypatch.setattr("deepspeed.autotuning.scheduler.TIMEOUT", 0.01)
    monkeypatch.setattr(autotuner.Autotuner, "get_gpu_memory_info", lambda _: 2**30)
    space = copy.deepcopy(autotuner.DEFAULT_TUNING_SPACE_ZERO_1)
    monkeypatch.setattr(autotuner, "DEFAULT_TUNING_SPACE_ZERO_1", space)
    made = []

    def make(*arguments):
        made.append(ModelBasedTuner(*arguments))
        return made[-1]

    monkeypatch.setattr(autotuner, "ModelBasedTuner", make)

    def run(**settings):
        config = {
            "train_micro_batch_size_per_gpu": [2, 4, 8],
            "zero_optimization": {"stage": 1},
            "autotuning": {
                "enabled": True,
                "fast": False,
                "tuner_type": "model_based",
                "tuner_early_stopping": 99,
                **settings,
            },
        }
        (tmp_path / "ds.json").write_text(json.dumps(config))
        args = argparse.Namespace(
            user_script="train.py",
            user_args=["--deepspeed_config", "ds.json"],
            hostfile="hostfile",
            master_port=29500,
            num_nodes=1,
            num_gpus=1,
        )
        whole = autotuner.Autotuner(args, {"localhost": [0]})
        whole.tune()
        return whole, *made

    return run


def test_the_autotuner_writes_the_best_configuration(tuned):
    whole, tuner = tuned(tuner_num_trials=14)
    whole.write_optimal_config()
    best = whole.optimal_ds_config
    assert best["train_micro_batch_size_per_gpu"] == 8
    assert best["zero_optimization"]["reduce_bucket_size"] == 5e8
    assert best["zero_optimization"]["allgather_bucket_size"] == 5e7
    assert tuner.has_next() and "xgboost" not in sys.modules


def test_all_are_tried_and_a_failure_is_not_the_lowest_latency(tuned, tmp_path):
    whole, tuner = tuned(metric="latency")
    folders = [tmp_path / "autotuning_results" / exp["name"] for exp in tuner.all_exps]
    assert len(folders) == 27 and all((folder / "stderr.log").exists() for folder in folders)
    assert sum((folder / "metrics.json").exists() for folder in folders) == 24
    assert tuner.best_metric_val == pytest.approx(1000 / (8 * 14.95))
    whole.write_optimal_config()
    best = whole.optimal_ds_config
    assert best["train_micro_batch_size_per_gpu"] == 8
    assert best["zero_optimization"]["allgather_bucket_size"] == 5e7


def test_the_fast_mode_writes_the_lowest_latency_too(tuned):
    (whole,) = tuned(metric="latency", fast=True)
    whole.write_optimal_config()
    assert whole.optimal_ds_config["train_micro_batch_size_per_gpu"] == 8


@pytest.mark.parametrize("stage", [1, 2, 3])
def test_a_config_expands_as_in_deepspeed(stage):
    config = {
        "train_micro_batch_size_per_gpu": [1, 2, 6],
        "gradient_accumulation_steps": 2,
        "fp16": {"enabled": [False, True]},
        "optimizer": {"type": "AdamW", "params": {"lr": "auto", "betas": [0.9, 0.999]}},
        "zero_optimization": {"stage": stage, "reduce_bucket_size": 2e8},
        "autotuning": {"enabled": True, "fast": False},
    }
    whole = object.__new__(autotuner.Autotuner)
    whole.user_config, whole.model_info, whole.mp_size = copy.deepcopy(config), None, lambda: 1
    whole.exp_num_gpus = whole.exp_num_nodes = 1
    space = copy.deepcopy(getattr(autotuner, f"DEFAULT_TUNING_SPACE_ZERO_{stage}"))
    space["train_micro_batch_size_per_gpu"] = [1, 2, 6]
    theirs = [exp["ds_config"] for exp in whole._generate_experiments(space, 6 * 2)]
    for each in theirs:
        # It depends on the number of GPUs, so we leave it to the engine.
        del each["train_batch_size"]

    def texts(configs):
        as_floats = (json.loads(json.dumps(each), parse_int=float) for each in configs)
        return sorted(json.dumps(each, sort_keys=True) for each in as_floats)

    assert texts(Space(config)) == texts(theirs)
