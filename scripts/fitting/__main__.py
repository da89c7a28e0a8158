"""`kernels` fits single kernels; `runs ESTIMATOR FOLDER OUT` fits whole runs and scores them.

OUT gets the constants that were fitted without each family, for the tuner's benchmark.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import pandas as pd

from . import kernels, rust, scores
from .data import Runs, nested
from .fit import Fit, fit_steps, fit_tables, length_spread


def fitted(estimator: str, reference: Path, without: str | None) -> Fit:
    """Each fit starts from the priors, so a family that is left out has no say in it."""
    fit = Fit()
    fit.values["rl.length_spread"], fit.errors["rl.length_spread"] = length_spread(reference)
    with tempfile.TemporaryDirectory() as scratch:
        runs = Runs(estimator, reference, Path(scratch))
        fit_tables(fit, runs, runs.rows[runs.rows.family != without])
        if without is None or without in set(runs.steps.family):
            fit_steps(fit, runs, runs.steps[runs.steps.family != without])
    return fit


def estimated(runs: Runs, fit: Fit, rows: pd.DataFrame) -> pd.DataFrame:
    time, memory, usable = runs.estimate_rows(fit.values, rows).T
    return rows.assign(time=time, memory=memory, fits=memory <= usable)


def fit_runs(runs: Runs, fit_without: Callable[[str | None], Fit], out: Path) -> None:
    families = [None, *runs.rows.family.unique()]
    with ProcessPoolExecutor(4) as pool:
        fits = dict(zip(families, pool.map(fit_without, families), strict=True))
    fit = fits[None]
    print("Of the runs that were fitted, which is no measure of accuracy:")
    print(*scores.tables(estimated(runs, fit, runs.rows)), sep="\n")
    print(
        *scores.steps(runs.steps, runs.estimate_steps(fit.values, runs.steps)), sep="\n", flush=True
    )

    held_rows, held_steps = [], []
    out.mkdir(parents=True, exist_ok=True)
    for family, part in runs.rows.groupby("family"):
        blind = fits[family]
        (out / f"{family}.json").write_text(json.dumps(nested(blind.values)))
        held_rows.append(estimated(runs, blind, part))
        if len(own := runs.steps[runs.steps.family == family]):
            held_steps.append(runs.estimate_steps(blind.values, own))
    rows, steps = pd.concat(held_rows).sort_index(), pd.concat(held_steps).sort_index()
    print("\nLeaving each model family out in turn:")
    print(*scores.tables(rows), *scores.steps(runs.steps, steps), sep="\n")

    timed = rows[rows.time_s.notna() & rows.is_flash]
    accuracies = [
        rust.accuracy(sort.upper(), scores.SORTS[sort], part.gpu, part.time_s / part.time)
        for sort, part in timed.groupby("sort")
    ]
    ratios = runs.steps.step_time_s / steps.step_time_s
    rust.write_runs(
        fit, [*accuracies, rust.accuracy("RL_STEPS", "published RL steps", runs.steps.gpu, ratios)]
    )


if __name__ == "__main__":
    if sys.argv[1] == "kernels":
        rust.write_kernels(kernels.fit())
    else:
        estimator, reference, out = sys.argv[2], *map(Path, sys.argv[3:])
        with tempfile.TemporaryDirectory() as scratch:
            runs = Runs(estimator, reference, Path(scratch))
            fit_runs(runs, partial(fitted, estimator, reference), out)
