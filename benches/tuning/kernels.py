"""Plansmith beside Kernel Tuner's strategies, on the measured GPU kernels of the benchmark hub.

OMP_NUM_THREADS=1 python benches/tuning/kernels.py HUB [--seeds N] [--cache FILE]

HUB is a checkout of github.com/AutoTuningAssociation/benchmark_hub. Both tuners get the space from
the kernel's T1 file, and look each trial up. Only a configuration's first trial counts for Kernel
Tuner, and every trial for Plansmith.
"""

import argparse
import gzip
import json
import random
import tempfile
import warnings
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any
from unittest import mock

import kernel_tuner
import numpy as np
from cache import Cache
from kernel_tuner.runners.simulation import SimulationRunner

from plansmith.tuning import Space, Tuner

BUDGET = 200
# The reference tables have convolution on the A100 and dedispersion on the MI250X, and those
# helped to choose the defaults.
SPACES = {
    "convolution_milo": ["A4000", "A6000", "MI250X", "W6600", "W7800"],
    "dedispersion_milo": ["A100", "A4000", "A6000", "W6600", "W7800"],
    "currently_unused/convolution": ["RTX_2080_Ti", "RTX_3090"],
    "currently_unused/pnpoly": ["RTX_2080_Ti", "RTX_3090"],
}
STRATEGIES = [
    "bayes_opt",
    "genetic_algorithm",
    "diff_evo",
    "dual_annealing",
    "simulated_annealing",
    "pso",
    "firefly_algorithm",
    "greedy_ils",
    "greedy_mls",
    "mls",
    "ordered_greedy_mls",
    "basinhopping",
    "random_sample",
]


class Reached(Exception):
    """Ends a run of Kernel Tuner's."""


class Kernel:
    def __init__(self, hub: Path, name: str, gpu: str, scratch: Path) -> None:
        hub, name = (hub / name).parent, Path(name).name
        self.t1 = hub / "kernels" / f"{name}.json"
        with gzip.open(hub / "cachefiles" / name / f"{gpu}.json.gz") as file:
            self.measured = json.load(file)
        self.keys = self.measured["tune_params_keys"]
        entries = self.measured["cache"]
        self.times = {
            key: entry["time"] if isinstance(entry.get("time"), float) else None
            for key, entry in entries.items()
        }
        self.target = 1.05 * min(filter(None, self.times.values()))
        # Kernel Tuner reads the file for every run, and has no use for each launch's time.
        for entry in entries.values():
            entry.pop("times", None)
        self.file = scratch / "cache.json"
        self.file.write_text(json.dumps(self.measured))

    def time(self, values: Any) -> float | None:
        return self.times.get(",".join(map(str, values)))

    def ours(self, seed: int) -> int:
        tuner = Tuner(Space.load(self.t1), seed=seed, max_trials=BUDGET)
        for count, config in enumerate(iter(tuner.suggest, None), 1):
            time = self.time(config[key] for key in self.keys)
            if time is not None and time <= self.target:
                return count
            tuner.observe(config, time)
        return BUDGET + 1

    def theirs(self, strategy: str, seed: int) -> int:
        random.seed(seed)
        np.random.seed(seed)
        tried: set[tuple[Any, ...]] = set()
        original = SimulationRunner.run

        def counted(runner: Any, configs: Any, options: Any) -> Any:
            configs = list(configs)
            for values in configs:
                if ",".join(map(str, values)) in self.times:
                    tried.add(tuple(values))
                if len(tried) > BUDGET or (self.time(values) or np.inf) <= self.target:
                    raise Reached
            return original(runner, configs, options)

        conditions = json.loads(self.t1.read_text())["ConfigurationSpace"].get("Conditions", [])
        name = self.measured["kernel_name"]
        try:
            with mock.patch.object(SimulationRunner, "run", counted):
                kernel_tuner.tune_kernel(
                    name,
                    f"__global__ void {name}() {{}}",
                    self.measured["problem_size"],
                    [],
                    {key: self.measured["tune_params"][key] for key in self.keys},
                    restrictions=[condition["Expression"] for condition in conditions],
                    lang="CUDA",
                    cache=str(self.file),
                    simulation_mode=True,
                    quiet=True,
                    strategy=strategy,
                    strategy_options={"max_fevals": BUDGET},
                )
        except Reached:
            return len(tried)
        return BUDGET + 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hub", type=Path)
    parser.add_argument("--seeds", type=int, default=7)
    parser.add_argument("--cache", type=Path, help="keeps Kernel Tuner's runs")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    cache, seeds = Cache(arguments.cache), range(arguments.seeds)

    print(f"median trials of {len(seeds)} seeds to come within 5%; a miss counts {BUDGET + 1}")
    ours, theirs = [], []
    for name, gpu in ((name, gpu) for name, gpus in SPACES.items() for gpu in gpus):
        with tempfile.TemporaryDirectory() as scratch:
            kernel = Kernel(arguments.hub, name, gpu, Path(scratch))
            ours.append(median(map(kernel.ours, seeds)))
            row = {
                strategy: median(
                    cache.get(f"{name} {gpu} {strategy} {s}", partial(kernel.theirs, strategy, s))
                    for s in seeds
                )
                for strategy in STRATEGIES
            }
        theirs.append(row)
        best = min(row, key=row.__getitem__)
        print(f"  {name:28} {gpu:11} {ours[-1]:5}   {best} {row[best]}", flush=True)
    means = {each: geometric_mean(row[each] for row in theirs) for each in STRATEGIES}
    for strategy in sorted(means, key=means.__getitem__):
        print(f"  {strategy:20} {means[strategy]:6.1f}")
    mean, rival = geometric_mean(ours), min(means.values())
    verdict = "met" if mean < rival else "MISSED"
    print(f"Plansmith: {mean:.1f}, {mean / rival:.2f} of the best strategy's (target 1: {verdict})")
    hindsight = geometric_mean(min(row.values()) for row in theirs)
    print(f"the best strategy for each space, chosen afterwards: {hindsight:.1f}")


if __name__ == "__main__":
    main()
