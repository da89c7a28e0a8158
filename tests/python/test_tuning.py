import json
import math
import os
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from plansmith import Error, tuning
from plansmith.compat.deepspeed import ModelBasedTuner

SPACE = {"batch": [1, 2, 4, 8, 16], "zero": {"stage": [1, 2, 3], "overlap": [False, True]}}
BEST = {"batch": 8, "zero": {"stage": 2, "overlap": True}}


def throughput(config):
    if config["batch"] > 4 * config["zero"]["stage"]:
        raise MemoryError("out of memory")
    return config["batch"] * (1 + config["zero"]["overlap"]) / (3 + config["zero"]["stage"])


def dying(config):
    if config["batch"] == 2:
        os._exit(1)
    return 1.0


def test_ask_and_tell():
    configs = [{"a": np.int64(1)}, {"a": 2, "b": "text"}, {"a": 3}]
    tuner = tuning.Tuner(configs, goal="min", seed=0)
    assert tuner.best is None
    for index in iter(tuner.ask, None):
        tuner.tell(np.int64(index), [np.float32(5), None, 4][index])
    assert tuner.best == (2, 4.0) and configs[tuner.best] == {"a": 3}
    assert sorted(tuner.trials) == [(0, 5.0), (1, None), (2, 4.0)]
    with pytest.raises(Error, match="already has a result"):
        tuner.tell(0, 1)
    with pytest.raises(Error, match="'most' is none of max, min"):
        tuning.Tuner(configs, "most")
    with pytest.raises(Error, match="0 estimates for 3"):
        tuning.Tuner(configs, prior=[])


@pytest.mark.parametrize("pool", [None, ThreadPoolExecutor, ProcessPoolExecutor])
def test_the_driver_finds_the_best_and_keeps_the_causes(pool):
    tuner = tuning.Tuner(SPACE)
    if pool is None:
        best = tuner.run(throughput)
    else:
        with pool(2) as executor:
            best = tuner.run(throughput, executor=executor, parallel=3)
    assert tuner.space[best] == BEST
    assert tuner.report()["failures"] == [{"cause": "MemoryError: out of memory", "count": 8}]


def test_a_broken_pool_blames_no_configuration(tmp_path):
    options = {"strategy": "grid", "journal": tmp_path / "journal.jsonl"}
    tuner = tuning.Tuner(SPACE, **options)
    with ProcessPoolExecutor(1) as executor, pytest.raises(BrokenExecutor):
        tuner.run(dying, executor=executor)
    assert tuner.ask() == 6
    tuner.close()
    with pytest.raises(Error):
        tuner.ask()
    assert tuning.Tuner(SPACE, **options).trials == [(index, 1.0) for index in range(6)]


def test_cancelling_a_command_releases_its_trial(tmp_path):
    tuner = tuning.Tuner(SPACE, strategy="grid")
    words = ["sh", "-c", "sleep 60"]
    assert tuner.run_command(words, tmp_path, progress=lambda now: now.seconds < 0.1) is None
    assert tuner.ask() == 0
    with pytest.raises(Error, match="its own progress callback"):
        tuner.run_command(words, tmp_path, progress=lambda _: tuner.ask())


class Manager:
    """The part of DeepSpeed's ResourceManager that a tuner uses."""

    def __init__(self, folder):
        self.exps_dir, self.finished_experiments, self.names = folder, {}, []

    def schedule_experiments(self, paths):
        self.queue = [json.loads(Path(path).read_text()) for path in paths]

    def run(self):
        for exp in self.queue:
            self.names.append(exp["name"])
            path = self.exps_dir / f"{exp['name']}.metrics"
            exp["ds_config"]["autotuning"]["metric_path"] = str(path)
            error = None
            try:
                rate = throughput(exp["ds_config"])
                path.write_text(json.dumps({"throughput": rate, "latency": 1 / rate}))
            except MemoryError as cause:
                # DeepSpeed finds an error only if the log has that word; else there is just no file.
                error = str(cause) if len(self.names) % 2 else None
            self.finished_experiments[len(self.names)] = exp, error

    def clear(self):
        self.finished_experiments = {}


def experiments():
    return [
        {"name": f"exp{index}", "ds_config": config | {"autotuning": {"enabled": True}}}
        for index, config in enumerate(tuning.Space(SPACE))
    ]


@pytest.mark.parametrize(("metric", "best"), [("throughput", 3.2), ("latency", 1 / 3.2)])
def test_the_deepspeed_tuner_tries_all_and_never_prefers_a_failure(tmp_path, metric, best):
    manager = Manager(tmp_path)
    tuner = ModelBasedTuner(experiments(), manager, metric, SPACE)
    assert tuner.tune(sample_size=4) == 30 and not tuner.has_next()
    assert sorted(manager.names) == sorted(exp["name"] for exp in experiments())
    assert tuner.best_metric_val == tuner.best_exp["results"][metric] == best
    assert tuner.next_batch(1) == []


def test_the_deepspeed_tuner_stops_at_its_limits(tmp_path):
    def make(exps):
        return ModelBasedTuner(exps, Manager(tmp_path), None, SPACE)

    assert make(experiments()).tune(sample_size=4, n_trials=6) == 6
    tuner = make(experiments())
    assert tuner.tune(early_stopping=5) == tuner.best_iter + 5 < 30
    assert make([]).tune() == 0


def test_ranges_named_metrics_and_the_result():
    space = {"plansmith_space": 2, "parameters": {"x": {"type": "float", "low": 0, "high": 4}}}
    tuner = tuning.Tuner(space, objectives={"speed": "max"}, limits=["heat <= 9"], max_trials=15)
    tuner.observe({"x": np.float32(0.5)}, {"speed": np.float32(0.5), "heat": math.nan})
    best = tuner.run(lambda config: {"speed": config["x"], "heat": config["x"] ** 2})
    result = tuner.result()
    assert 2.9 < result.best.value <= 3 and result.best.config == tuner.config(best)
    assert result.best.metrics["heat"] <= 9 and result.failures == {"heat is nan": 1}
    assert result.importance == {"x": 1} and "past a limit" in tuner.to_html()
    assert tuner.suggest() is None and not tuner.space.is_counted
    with pytest.raises(Error, match="tuner.config"):
        tuner.space[best]
    with pytest.raises(Error, match="no metric named speed"):
        tuner.observe({"x": 1}, 1.0)


def test_repeated_results_give_a_mean_and_an_interval():
    tuner = tuning.Tuner(SPACE)
    for value in (9, 10, 11):
        tuner.observe(BEST, value)
    result = tuner.result()
    assert (result.best.value, result.noise) == pytest.approx((10, 1), rel=0.01)
    # Student's interval for three results is 2.48 on each side.
    assert result.best.interval == pytest.approx((7.52, 12.48), abs=0.2)
