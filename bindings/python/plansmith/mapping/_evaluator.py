"""Scoring NumPy arrays of mappings, for those who bring their own search."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._ffi import Error, call, ffi, handle, lib, value
from ._parts import Mapping
from ._problem import AnyMapping, Problem

Rows = NDArray[np.uint32]

VIOLATIONS = (
    None,
    "capacity",
    "fanout",
    "factors",
    "bypass",
    "underused",
    "malformed",
    "overflow",
    "format",
)
"""What each value of a score's `invalid` means."""

_SCORE = np.dtype(
    [("cycles", "u8"), ("energy_pj", "f8"), ("utilization", "f8"), ("invalid", "i4")], align=True
)


@dataclass(frozen=True, kw_only=True)
class Fields:
    """Writable views of rows, indexed [..., level, dimension] with the innermost level first.

    An order lists the dimensions' indices from the innermost loop outwards. `split` ([..., level])
    counts the spatial order's dimensions along X, and `keep` has bit i on if tensor i is kept.
    """

    temporal: Rows
    temporal_order: Rows
    spatial: Rows
    spatial_order: Rows
    split: Rows
    keep: Rows


class Evaluator:
    """A problem made ready to score mappings that are rows of `row_length` numbers."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._handle = handle(
            "plansmith_mapping_evaluator", lib.plansmith_mapping_evaluator_new, problem._handle
        )
        self.row_length: int = value(
            "size_t", lib.plansmith_mapping_evaluator_row_length, self._handle
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Evaluator, (self.problem,)

    def encode(self, mapping: AnyMapping) -> Rows:
        """The row of a mapping."""
        row = np.empty(self.row_length, np.uint32)
        nest, cells = self.problem._nest(mapping), ffi.from_buffer("uint32_t[]", row)
        call(lib.plansmith_mapping_evaluator_encode, self._handle, nest, cells, row.size)
        return row

    def decode(self, row: ArrayLike) -> Mapping:
        """The mapping in a row."""
        cells = ffi.from_buffer("uint32_t[]", self._rows(row))
        return Mapping._made_by(
            lib.plansmith_mapping_evaluator_decode, self._handle, cells, len(cells)
        )

    def fields(self, rows: Rows) -> Fields:
        """The parts of a row, or of an array of rows, as views that write through."""
        if self._rows(rows) is not rows:
            raise Error(
                "the rows must be a C-contiguous uint32 array, so that views can write to it"
            )
        count = len(self.problem.dimensions)
        levels = rows.reshape(*rows.shape[:-1], len(self.problem.levels), 4 * count + 2)
        lists = [levels[..., part * count : (part + 1) * count] for part in range(4)]
        return Fields(
            temporal=lists[0],
            temporal_order=lists[1],
            spatial=lists[2],
            spatial_order=lists[3],
            split=levels[..., -2],
            keep=levels[..., -1],
        )

    def score(
        self, rows: ArrayLike, *, threads: int = 0, out: NDArray[np.void] | None = None
    ) -> NDArray[np.void]:
        """A record for each row: `cycles`, `energy_pj`, `utilization` and `invalid`.

        `invalid` indexes VIOLATIONS; an invalid row has infinite energy and the most cycles.
        C-contiguous uint32 rows are not copied, and `out` takes an earlier result to write over.
        `threads=0` means one for each core.
        """
        cells = self._rows(rows)
        scores = np.empty(cells.shape[:-1], _SCORE) if out is None else out
        is_usable = scores.flags.c_contiguous and scores.flags.writeable
        if scores.dtype != _SCORE or scores.shape != cells.shape[:-1] or not is_usable:
            raise Error("out must be the result of scoring as many rows")
        source = ffi.from_buffer("uint32_t[]", cells)
        target = ffi.from_buffer("plansmith_mapping_score[]", scores)
        call(
            lib.plansmith_mapping_evaluator_score,
            self._handle,
            source,
            scores.size,
            threads,
            target,
        )
        return scores

    def _rows(self, rows: ArrayLike) -> Rows:
        given = np.asarray(rows)
        if given.shape[-1:] != (self.row_length,):
            raise Error(f"a row has {self.row_length} numbers; the array has shape {given.shape}")
        if given.dtype.kind not in "iu":
            raise Error(f"rows hold whole numbers, not {given.dtype}")
        cells = np.ascontiguousarray(given, np.uint32)
        if given.dtype != np.uint32 and not np.array_equal(cells, given):
            raise Error("rows hold numbers from 0 to 2**32 - 1")
        return cells
