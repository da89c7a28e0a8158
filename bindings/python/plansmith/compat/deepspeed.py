"""Stands in for DeepSpeed's `ModelBasedTuner`, without xgboost.

import deepspeed.autotuning.autotuner as autotuner
autotuner.ModelBasedTuner = plansmith.compat.deepspeed.ModelBasedTuner

The `Autotuner` takes the highest value of any metric for the best. Importing this module makes it
take the lowest `latency`.
"""

import contextlib
import importlib
import json
from functools import wraps
from pathlib import Path
from typing import Any, Literal

from .._ffi import Error
from ..tuning import Tuner
from . import _deepspeed_prior

__all__ = ["ModelBasedTuner"]

Experiment = dict[str, Any]


def _speed(latency: float) -> float:
    """DeepSpeed writes 0 or -1 for a run that gave no result."""
    return 1 / latency if latency > 0 else 0


class _Latency(float):
    """Prints as the time that it is, and compares as a speed."""

    def __lt__(self, other: float) -> bool:
        return _speed(float(self)) < _speed(float(other))

    def __gt__(self, other: float) -> bool:
        return _speed(float(self)) > _speed(float(other))

    def __le__(self, other: float) -> bool:
        return not self > other

    def __ge__(self, other: float) -> bool:
        return not self < other


def _rank_latency_as_speed() -> None:
    """Every result that the Autotuner chooses among, its own too, passes `update_records`."""
    try:
        autotuner = importlib.import_module("deepspeed.autotuning.autotuner").Autotuner
    except ImportError:
        return
    original = autotuner.update_records

    @wraps(original)
    def update_records(
        self: Any, space_name: str, exp: Any, metric_val: Any, num_exps: int
    ) -> None:
        if self.metric() == "latency" and metric_val is not None:
            metric_val = _Latency(metric_val)
        original(self, space_name, exp, metric_val, num_exps)

    autotuner.update_records = update_records


_rank_latency_as_speed()


class ModelBasedTuner:
    """Chooses among `exps`, and runs them through DeepSpeed's `ResourceManager`.

    `latency` is minimised, and any other metric maximised. `tuning_space` is only kept: the
    experiments say all that it does. Estimates guide the choice if `run` has the `model`, `seq_len`
    and `gpu` of a table of runs, or if the training command names a model that is known.
    """

    def __init__(
        self,
        exps: list[Experiment],
        resource_manager: Any,
        metric: str | None,
        tuning_space: dict[str, Any],
        *,
        seed: int = 0,
        run: dict[str, Any] | None = None,
    ) -> None:
        self.all_exps, self.rm, self.tuning_space = exps, resource_manager, tuning_space
        self.metric = metric or "throughput"
        self.best_iter = 0
        self.best_exp: Experiment | None = None
        self.best_metric_val: float | None = None
        # The autotuning section holds the experiments' paths, and is no part of what is tuned.
        configs = [{**exp["ds_config"], "autotuning": None} for exp in exps]
        goal: Literal["max", "min"] = "min" if self.metric == "latency" else "max"
        prior = _deepspeed_prior.prior(run, exps, self.metric) if run and exps else None
        if not run and exps and (named := _deepspeed_prior.run_of(resource_manager)):
            # A model or a GPU that is not known leaves the search as it is without estimates.
            with contextlib.suppress(Error):
                prior = _deepspeed_prior.prior(named, exps, self.metric)
        self._tuner = Tuner(configs or [{}], goal, seed, prior=prior, noise="none")
        self._pending: list[int] = []
        self._asked = 0

    def has_next(self) -> bool:
        return self._asked < len(self.all_exps)

    def next_batch(self, sample_size: int) -> list[Experiment]:
        batch: list[Experiment] = []
        while len(batch) < sample_size and self.has_next():
            index = self._tuner.ask()
            assert index is not None
            self._asked += 1
            self._pending.append(index)
            batch.append(self.all_exps[index])
        return batch

    def update(self) -> None:
        """Learns from the experiments that the resource manager has finished."""
        finished = {
            exp["name"]: (exp, error) for exp, error in self.rm.finished_experiments.values()
        }
        for index in [i for i in self._pending if self.all_exps[i]["name"] in finished]:
            self._pending.remove(index)
            exp, error = finished[self.all_exps[index]["name"]]
            self._tuner.tell(index, None if error else self._metric_of(exp))
            best = self._tuner.best
            if best is not None and best.index == index:
                self.best_exp, self.best_metric_val = exp, best.value
                self.best_iter = self._asked - len(self._pending) - 1

    def _metric_of(self, exp: Experiment) -> float | None:
        """None if the run wrote no metrics. A file without this metric is the user's mistake."""
        try:
            results = json.loads(Path(exp["ds_config"]["autotuning"]["metric_path"]).read_bytes())
        except (OSError, ValueError):
            return None
        exp["results"] = results
        value = results[self.metric]
        # DeepSpeed writes 0 for what it could not measure.
        return float(value) if value else None

    def tune(
        self, sample_size: int = 1, n_trials: int = 1000, early_stopping: int | None = None
    ) -> int:
        """Runs batches of experiments, and returns how many were run."""
        count = 0
        while batch := self.next_batch(min(max(sample_size, 1), n_trials - count)):
            paths = [Path(self.rm.exps_dir, f"{exp['name']}.json") for exp in batch]
            # The scheduler needs a hostfile, which the Autotuner leaves out of these experiments.
            hostfile = getattr(getattr(self.rm, "args", None), "hostfile", None)
            for path, exp in zip(paths, batch, strict=True):
                path.write_text(json.dumps({"hostfile": hostfile, **exp}))
            self.rm.schedule_experiments([str(path) for path in paths])
            self.rm.run()
            self.update()
            while self._pending:
                self._tuner.tell(self._pending.pop(), None)
            self.rm.clear()
            count += len(batch)
            stalled = early_stopping and self._asked >= self.best_iter + early_stopping
            if stalled and self.best_exp is not None:
                break
        return count
