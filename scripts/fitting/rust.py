"""Writes src/llm/fitted.rs, which has a part for the kernels and a part for whole runs."""

import subprocess
from pathlib import Path
from typing import Any

import pandas as pd

from .data import nested
from .fit import Fit
from .kernels import Fitted

PATH = Path("src/llm/fitted.rs")
HEAD = """\
//! Written by `scripts/fit`: do not edit. Beside each value is its standard error.

use super::accuracy::Accuracy;
use super::constants::{Constants, Driver, Engine, Kernels, Rl, Trainer};

// Single kernels, from the tables of NVIDIA's aiconfigurator (Apache-2.0).
"""
BORDER = "\n// Whole runs. docs/accuracy.md names their sources.\n"
TYPES = {"rl": "Rl", "verl": "Driver", "nemo_rl": "Driver"}


def _struct(name: str, fields: dict[str, Any]) -> str:
    def field(key: str, value: Any) -> str:
        if isinstance(value, dict):
            inner = TYPES.get(key, "Engine" if key.endswith("engine") else "Trainer")
            return f"{key}: {_struct(inner, value)},\n"
        return f"{key}: {float(f'{value[0]:.3g}')!r}, // ± {value[1]:.0%}\n"

    return f"{name} {{\n{''.join(field(*item) for item in fields.items())}}}"


def _write(part: int, text: str) -> None:
    parts = PATH.read_text().split(BORDER) if PATH.exists() else ["", ""]
    parts[part] = text
    PATH.write_text(BORDER.join(parts))
    subprocess.run(["rustfmt", "--edition", "2024", PATH], check=True)


def write_kernels(kernels: dict[str, Fitted]) -> None:
    items = [
        f"pub(super) const {gpu}: Kernels = {_struct('Kernels', it)};"
        for gpu, it in kernels.items()
    ]
    _write(0, HEAD + "\n" + "\n\n".join(items) + "\n")


def accuracy(name: str, of: str, gpus: pd.Series, ratios: pd.Series) -> str:
    """`ratios` are of measured over estimated time."""
    names = ", ".join(f'"{gpu}"' for gpu in sorted(set(gpus)))
    low, high = ratios.quantile([0.1, 0.9])
    return (
        f'pub(super) const {name}: Accuracy = Accuracy {{ of: "{of}", runs: {len(ratios)}, '
        f"gpus: &[{names}], median_error: {(1 / ratios - 1).abs().median():.3f}, "
        f"range: [{low:.2f}, {high:.2f}] }};"
    )


def write_runs(fit: Fit, accuracies: list[str]) -> None:
    tree = nested({name: (value, fit.errors[name]) for name, value in fit.values.items()})
    constants = f"pub(crate) const FITTED: Constants = {_struct('Constants', tree)};"
    note = "// Each run was estimated by a fit that left out its model's family."
    _write(1, "\n" + "\n\n".join([constants, note, *accuracies]) + "\n")
