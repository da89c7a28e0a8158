"""Estimate the time and memory of LLM training and generation runs."""

import json
from dataclasses import dataclass
from typing import Any

from ._ffi import StrPath, handle, lib, text

__all__ = ["Estimate", "Estimates"]


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """What one training step, or one batch of generation, should take.

    `assumed` has each empty or absent column that mattered, with what stood in for it.
    """

    line: int
    time_s: float
    memory_bytes: int
    fits: bool
    parameters: int
    time_breakdown_s: dict[str, float]
    memory_breakdown_bytes: dict[str, float]
    assumed: dict[str, str]


class Estimates:
    """An estimate in `rows` for each row of a table; `accuracy` says how far off they have been.

    `labels` has the columns that were not read.
    """

    def __init__(self, result: str) -> None:
        self._json = result
        keys = json.loads(result)
        self.rows = [Estimate(**row) for row in keys["rows"]]
        self.accuracy: str = keys["accuracy"]
        self.labels: list[str] = keys["labels"]

    @classmethod
    def _made(cls, function: Any, source: StrPath) -> "Estimates":
        owned = handle("plansmith_estimate_table", function, source)
        return cls(text(lib.plansmith_estimate_table_to_json, owned))

    @classmethod
    def load(cls, path: StrPath) -> "Estimates":
        """Estimate each row of a CSV file."""
        return cls._made(lib.plansmith_estimate_table_load, path)

    @classmethod
    def parse(cls, csv: str) -> "Estimates":
        """Estimate each row of CSV text."""
        return cls._made(lib.plansmith_estimate_table_parse, csv)

    def to_json(self) -> str:
        """What `plansmith estimate --json` prints."""
        return self._json
