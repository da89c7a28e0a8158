"""Estimates for DeepSpeed's experiments, where the training command names its model."""

import argparse
import csv
import importlib
import io
import sys
from typing import Any

from .._ffi import Error
from ..estimate import Estimates


def run_of(resource_manager: Any) -> dict[str, Any] | None:
    """The model, length and GPU of a script with the arguments of Transformers' examples."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--model_name_or_path", "--model-name-or-path", dest="model", nargs="?")
    lengths = "--block_size", "--max_seq_length", "--max_length", "--model_max_length"
    parser.add_argument(*lengths, dest="seq_len", nargs="?")
    parser.add_argument("--gradient_checkpointing", dest="recompute", nargs="?", const="true")
    words = getattr(getattr(resource_manager, "args", None), "user_args", None) or []
    given = parser.parse_known_args([str(word) for word in words])[0]
    if not (given.model and given.seq_len):
        return None
    cuda = importlib.import_module("torch").cuda
    if not cuda.is_available():
        return None
    return {
        "model": given.model,
        "seq_len": given.seq_len,
        "activation_checkpointing": given.recompute or "false",
        "gpu": cuda.get_device_name(),
    }


def _row(run: dict[str, Any], experiment: dict[str, Any]) -> dict[str, Any]:
    config = experiment["ds_config"]
    gpus = experiment["num_gpus"] * experiment["num_nodes"]
    micro_batch, zero = config["train_micro_batch_size_per_gpu"], config.get("zero_optimization")
    return {
        **run,
        "framework": "deepspeed",
        "gpus": gpus,
        "gpus_per_node": experiment["num_gpus"],
        "micro_batch": micro_batch,
        "global_batch": gpus * micro_batch * config.get("gradient_accumulation_steps", 1),
        "zero_stage": (zero or {}).get("stage", 0),
    }


def prior(run: dict[str, Any], experiments: list[dict[str, Any]], metric: str) -> list[float]:
    """A step's seconds for `latency`, and otherwise samples a second. What does not fit is worst."""
    try:
        rows = [_row(run, experiment) for experiment in experiments]
    except KeyError as cause:
        raise Error(f"an experiment has no {cause}") from None
    table = io.StringIO()
    writer = csv.DictWriter(table, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    estimates = Estimates.parse(table.getvalue()).rows
    times = [it.time_s if it.fits else sys.float_info.max for it in estimates]
    if metric == "latency":
        return times
    return [row["global_batch"] / time for row, time in zip(rows, times, strict=True)]
