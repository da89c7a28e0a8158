"""What a search is asked for, and what it finds."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from .._control import Status
from .._ffi import Error, ffi, growable, handle, lib, text
from ._evaluation import Evaluation, from_report

Method = Literal["both", "genetic", "exact", "given"]
Objectives = str | Sequence[str]

_METHODS = ("both", "genetic", "exact", "given")


@dataclass(frozen=True, kw_only=True)
class Solution:
    """How a search ended, and what it found.

    `mapping` is a list of Timeloop's directives and `cost` its evaluation; without them `message`
    says why. `objective` is its figure in the first objective, no mapping beats `bound` there, and
    `gap` is their distance, as a share.
    """

    status: Status
    objectives: list[str]
    objective: float | None
    mapping: list[dict[str, Any]] | None = field(repr=False)
    cost: Evaluation | None
    message: str | None
    bound: float | None
    gap: float | None
    evaluations: int
    front: list[dict[str, Any]] = field(repr=False)
    """The Pareto front: `values`, `cycles`, `energy_pj`, `edp`, `utilization` and `mapping`."""
    warnings: list[str]
    report: dict[str, Any] = field(repr=False)
    """The object that `plansmith map search --json` prints."""
    _chart: str = field(repr=False)

    def to_svg(self) -> str:
        """An SVG chart of the Pareto front, or else of the best mapping's energy."""
        if self.cost is None:
            raise Error("the search found no mapping to draw")
        return self._chart


@dataclass(frozen=True, kw_only=True)
class Uneven:
    """The best mapping of a layer when each tensor may have a loop depth of its own.

    If it has a `timeloop_form`, `mapping` is a list of Timeloop's directives; if not, it is a loop
    tree, as in `Fused`. `even` is the report of the search in Timeloop's space.
    """

    status: Status
    objective: float | None
    bound: float | None
    gap: float | None
    timeloop_form: bool
    energy_pj: float | None = None
    cycles: int | None = None
    mapping: list[dict[str, Any]] | None = field(repr=False)
    even: dict[str, Any] = field(repr=False)
    report: dict[str, Any] = field(repr=False)
    """The object that `plansmith map search --uneven --json` prints."""


@contextmanager
def c_options(
    objective: Objectives, method: Method, imperfect: bool, pareto: bool = False
) -> Iterator[Any]:
    """A `plansmith_mapping_options *` for the calls inside the block."""
    if method not in _METHODS:
        raise Error(f"the method is {method!r}; it must be both, genetic, exact or given")
    names = objective if isinstance(objective, str) else json.dumps(list(objective))
    with ffi.new("char[]", names.encode()) as objectives:
        yield growable(
            "plansmith_mapping_options",
            objectives=objectives,
            method=_METHODS.index(method),
            pareto=pareto,
            imperfect=imperfect,
        )


def from_handle(solution: Any) -> Solution:
    report = json.loads(text(lib.plansmith_mapping_solution_to_json, solution))
    cost, chart = None, ""
    if report["mapping"] is not None:
        best = handle(
            "plansmith_mapping_evaluation", lib.plansmith_mapping_solution_evaluation, solution
        )
        cost = from_report(report, partial(text, lib.plansmith_mapping_evaluation_to_svg, best))
        chart = text(lib.plansmith_mapping_solution_to_svg, solution)
    same = (
        "status",
        "objectives",
        "objective",
        "mapping",
        "bound",
        "gap",
        "evaluations",
        "warnings",
    )
    return Solution(
        **{key: report[key] for key in same},
        cost=cost,
        message=report.get("message"),
        front=report.get("front", []),
        report=report,
        _chart=chart,
    )
