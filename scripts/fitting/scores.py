"""The tables of accuracy that docs/accuracy.md holds."""

import itertools

import numpy as np
import pandas as pd

SORTS = {
    "plain": "training runs on other frameworks",
    "megatron": "Megatron training runs",
    "fsdp": "FSDP training runs",
    "torchtitan": "torchtitan training runs",
    "generation": "batches of generation",
}


def _errors(estimated: pd.Series, measured: pd.Series) -> str:
    errors = (estimated / measured - 1).abs().dropna()
    return f"{len(errors)} | {errors.median():.1%} | {errors.quantile(0.9):.0%}"


def tables(rows: pd.DataFrame) -> list[str]:
    """`rows` has the estimated `time`, `memory` and `fits` beside what was measured."""
    lines = [
        "| runs | timed | median error | 90th percentile | refused, of those that ran | ran out, of those said to fit |"
    ]
    modern = rows[rows.table == "today's runs"]
    for name, part in [*rows.groupby("table", sort=False), *modern.groupby("sort", sort=False)]:
        flash = part[part.is_flash]
        ran_out = f"{1 - part.ran[part.fits].mean():.1%}" if not part.ran.all() else ""
        refused = 1 - part.fits[part.ran].mean()
        lines.append(
            f"| {name} | {_errors(flash.time, flash.time_s)} | {refused:.1%} | {ran_out} |"
        )
    lines.append(f"| memory of today's runs | {_errors(modern.memory, modern.memory_bytes)} | | |")
    sweeps = rows[rows.ran & (rows.sweep != "")].groupby("sweep")
    behind = [part.time_s[part.time.idxmin()] / part.time_s.min() for _, part in sweeps]
    close = sum(ratio <= 1.1 for ratio in behind)
    return [*lines, f"First choice within 10% of the best: {close} of {len(behind)} sweeps."]


def steps(measured: pd.DataFrame, estimated: pd.DataFrame) -> list[str]:
    lines = ["| RL | steps | median error | 90th percentile |"]
    for phase in ["step_time_s", "gen_s", "train_s"]:
        lines.append(f"| {phase} | {_errors(estimated[phase], measured[phase])} |")
    ratios = measured.step_time_s / estimated.step_time_s
    right, carried = [], []
    for _, group in measured.groupby(["model", "gpu", "framework"]):
        for a, b in itertools.permutations(group.index, 2):
            carried.append(abs(ratios[a] / ratios[b] - 1))
            if group.step_time_s[a] > 1.15 * group.step_time_s[b]:
                right.append(estimated.step_time_s[a] > estimated.step_time_s[b])
    after = f"{np.median(carried):.1%} | {np.quantile(carried, 0.9):.0%}"
    return [
        *lines,
        f"| step, after one run of that model, GPU and framework | {len(carried)} | {after} |",
        f"Said to fit: {estimated.fits.sum()} of {len(estimated)}.",
        f"Pairs over 15% apart that are ordered rightly: {sum(right)} of {len(right)}.",
    ]
