"""Robust least squares on the logarithms of times and memories, under priors."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import brentq, least_squares
from scipy.stats import norm

from . import priors
from .data import Constants, Runs

# Errors up to about these sizes count by their square. Beyond, the first pass counts them by their
# size, and the second, which starts from there, by their logarithm: some runs were simply broken.
SOFT_ERRORS = (0.05, 0.1)
# The rows of one table are far from independent, so each table counts as so many.
TABLE_WEIGHTS = {"today's runs": 128, "Megatron-LM, 2021": 30, "nanotron": 200, "Aleph Alpha": 30}
OTHER_TABLE_WEIGHT = 60
PHASE_WEIGHTS = {
    "step_time_s": 1.0,
    "gen_s": 0.5,
    "train_s": 0.5,
    "old_log_prob_s": 0.15,
    "ref_s": 0.15,
    "old_and_ref_s": 0.25,
    "weight_sync_s": 0.05,
}
# Only a table that has runs which ran out says where the limit lies.
VERDICT_WEIGHTS = {"Aleph Alpha": 1.0, "nanotron": 0.2}
# A launch that runs out costs its user more than a layout that is passed over.
RAN_OUT_WEIGHT = 2
# The verdict on fitting is blurred over this share of the memory.
VERDICT_BLUR = 0.03
# One constant of two frameworks is so correlated, so that a framework with few runs learns from the rest.
KINSHIP = 0.5
# RL's engines are later releases of those whose batches were measured, and lie about this near them.
ENGINE_SPREAD = 0.4


class Fit:
    """`values` of every constant, each with its standard error as a share in `errors`."""

    def __init__(self, start: Constants | None = None) -> None:
        self.values = dict(start or {name: prior[0] for name, prior in priors.ALL.items()})
        self.errors = {name: prior[1] for name, prior in priors.ALL.items()}

    def solve(
        self,
        free: priors.Priors,
        residuals: Callable[[Constants], np.ndarray],
        kinship: float = KINSHIP,
    ) -> None:
        centres, spreads = np.array(list(free.values())).T

        def values(scores: np.ndarray) -> Constants:
            return self.values | dict(zip(free, centres * np.exp(scores * spreads), strict=True))

        def jacobian(scores: np.ndarray) -> np.ndarray:
            here, step = residuals(values(scores)), 0.02
            columns = [(residuals(values(scores + step * unit)) - here) / step for unit in units]
            return np.vstack([np.transpose(columns), whitening])

        units = np.eye(len(free))
        kinds = np.array([name.rpartition(".")[2] for name in free])
        correlations = np.maximum(units, kinship * (kinds[:, None] == kinds))
        whitening = np.linalg.inv(np.linalg.cholesky(correlations))
        found = least_squares(
            lambda scores: np.concatenate([residuals(values(scores)), whitening @ scores]),
            np.log([self.values[name] for name in free] / centres) / spreads,
            jacobian,
            ftol=5e-4,
            max_nfev=25,
        )
        self.values = values(found.x)
        deviations = np.sqrt(np.diag(np.linalg.inv(found.jac.T @ found.jac))) * spreads
        self.errors |= dict(zip(free, deviations, strict=True))


def _robust(ratios: np.ndarray, weights: np.ndarray, is_second: bool = False) -> np.ndarray:
    squares = (np.log(ratios) / SOFT_ERRORS[is_second]) ** 2
    losses = 2 * np.log1p(squares) if is_second else 2 * (np.sqrt(1 + squares) - 1)
    return np.sign(ratios - 1) * np.sqrt(weights * losses)


def _weights(rows: pd.DataFrame, all_rows: pd.DataFrame) -> np.ndarray:
    whole = rows.table.map(lambda table: TABLE_WEIGHTS.get(table, OTHER_TABLE_WEIGHT))
    return (whole / rows.table.map(all_rows.table.value_counts())).to_numpy()


def length_spread(reference: Path) -> tuple[float, float]:
    """The log-normal deviation that gives each logged rollout its share of responses at the cap."""
    logged = pd.read_csv(reference / "llm-modern/response_lengths.csv").query("share_at_cap > 0")

    def spread(mean_over_cap: float, share: float) -> float:
        cut = norm.isf(share)

        def mean(spread: float) -> float:
            return share + np.exp(spread * spread / 2 - spread * cut) * norm.cdf(cut - spread)

        return brentq(lambda spread: mean(spread) - mean_over_cap, 0.05, 3.0)

    logs = np.log([*map(spread, logged["mean"] / logged.cap, logged.share_at_cap)])
    return float(np.exp(np.median(logs))), float(np.std(logs) / np.sqrt(len(logs)))


def _time_residuals(
    runs: Runs, rows: pd.DataFrame, weights: np.ndarray, is_second: bool, values: Constants
) -> np.ndarray:
    ratios = runs.estimate_rows(values, rows)[:, 0] / rows.time_s.to_numpy()
    return _robust(ratios, weights, is_second)


def fit_tables(fit: Fit, runs: Runs, rows: pd.DataFrame) -> None:
    timed = runs.rows[runs.rows.time_s.notna()]
    for free, is_generation in [(priors.TRAINING, False), (priors.GENERATION, True)]:
        part = rows[rows.time_s.notna() & ((rows["sort"] == "generation") == is_generation)]
        weights = _weights(part, timed)
        for is_second in [False, True]:
            fit.solve(free, partial(_time_residuals, runs, part, weights, is_second))

    trained = rows[rows["sort"] != "generation"]
    is_measured = trained.memory_bytes.notna().to_numpy()
    sides, weights = (
        np.where(trained.ran, 1, -1),
        trained.table.map(VERDICT_WEIGHTS).fillna(0.1).to_numpy(),
    )
    weights = weights * np.where(trained.ran, 1, RAN_OUT_WEIGHT)

    def residuals(values: Constants) -> np.ndarray:
        _, memory, usable = runs.estimate_rows(values, trained).T
        wrong = np.logaddexp(0, sides * np.log(memory / usable) / VERDICT_BLUR)
        ratios = (memory / trained.memory_bytes.to_numpy())[is_measured]
        verdicts = np.sqrt(2 * weights * np.log1p(wrong))
        return np.concatenate([_robust(ratios, np.array(2.0)), verdicts])

    # One framework's habits with memory say little of another's.
    fit.solve(priors.MEMORY, residuals, kinship=0)


def fit_steps(fit: Fit, runs: Runs, steps: pd.DataFrame) -> None:
    measured = steps[list(PHASE_WEIGHTS)].to_numpy()
    is_known = ~np.isnan(measured)
    weights = np.broadcast_to(list(PHASE_WEIGHTS.values()), measured.shape)[is_known]

    def residuals(values: Constants) -> np.ndarray:
        estimated = runs.estimate_steps(values, steps)[list(PHASE_WEIGHTS)].to_numpy()
        return _robust((estimated / measured)[is_known], 0.5 * weights)

    engine = {
        f"rl.engine.{name}": (fit.values[f"python_engine.{name}"], ENGINE_SPREAD)
        for name in priors.ENGINE
    }
    fit.values |= {name: centre for name, (centre, _) in engine.items()}
    fit.solve(priors.RL | engine, residuals)
