"""Plansmith's sampler beside Optuna's TPE and GPSampler: regret after 50 trials, and time.

OMP_NUM_THREADS=1 python benches/tuning/samplers.py [--seeds N] [--cache FILE] [--development]
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import optuna
import problems
from cache import Cache

from plansmith.optuna import Sampler

TRIALS = 50
# Both peers draw their first ten trials at random, which takes no time.
UNTIMED = 10
# Smaller regrets count as this, so that one problem's last digits cannot decide the mean.
LEAST_REGRET = 1e-6
PEERS = {"TPE": optuna.samplers.TPESampler, "GPSampler": optuna.samplers.GPSampler}


def run(sampler: Any, objective: problems.Objective, seed: int) -> tuple[float, float]:
    """The regret, and the CPU seconds of a trial, nearly all of which go to the sampler."""
    study = optuna.create_study(sampler=sampler(seed=seed))
    study.optimize(objective, n_trials=UNTIMED + 1)
    started = time.process_time()
    study.optimize(objective, n_trials=TRIALS - UNTIMED - 1)
    seconds = (time.process_time() - started) / (TRIALS - UNTIMED - 1)
    return max(study.best_value, LEAST_REGRET), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=7)
    parser.add_argument("--cache", type=Path, help="keeps the peers' runs")
    parser.add_argument("--development", action="store_true", help="the defaults' own problems")
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    cache, seeds = Cache(arguments.cache), range(arguments.seeds)

    print(f"median regret of {len(seeds)} seeds, and ms for a trial: Plansmith, {', '.join(PEERS)}")
    rows = []
    for objective in problems.DEVELOPMENT if arguments.development else problems.HELD_OUT:
        name = objective.__name__
        runs = [[run(Sampler, objective, seed) for seed in seeds]] + [
            [cache.get(f"{name} {peer} {s}", partial(run, sampler, objective, s)) for s in seeds]
            for peer, sampler in PEERS.items()
        ]
        rows.append([[median(column) for column in zip(*each, strict=True)] for each in runs])
        print(f"  {name:18}", *(f"{regret:10.2e} {s * 1e3:6.1f}" for regret, s in rows[-1]))
    for what, peer, column, target in [
        ("regret over TPE's", 1, 0, 0.5),
        ("regret over GPSampler's", 2, 0, 1),
        ("time over GPSampler's", 2, 1, 0.1),
    ]:
        ratio = geometric_mean(row[0][column] / row[peer][column] for row in rows)
        print(f"{what}: {ratio:.3f} (target {target}: {'met' if ratio <= target else 'MISSED'})")
    if cache.was_used:
        print("The peers' figures are from an earlier run.")


if __name__ == "__main__":
    main()
