"""The account of one mapping."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Ideal:
    """Figures that no dense mapping beats, if the outermost level keeps every tensor."""

    cycles: int
    energy_pj: float
    edp: float


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """A mapping's cost, under the keys of `plansmith map eval --json`.

    For an invalid mapping `invalid` names the cause, `message`, `level`, `needed` and `available`
    explain it, and the energy and `edp` are infinite.
    """

    cycles: int = 0
    energy_pj: float = math.inf
    edp: float = math.inf
    utilization: float = 0.0
    computes: int = 0
    algorithmic_computes: int = 0
    gated_computes: int = 0
    skipped_computes: int = 0
    area_um2: float = 0.0
    bound_by: str | None = None
    energy_source: str | None = None
    ideal: Ideal | None = None
    # level -> kept tensor -> capacity, instances, reads, fills, updates
    levels: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict, repr=False)
    breakdown: list[dict[str, Any]] = field(default_factory=list, repr=False)
    invalid: str | None = None
    message: str | None = None
    level: str | None = None
    needed: int | None = None
    available: int | None = None
    loop_nest: str = field(default="", repr=False)
    warnings: list[str] = field(default_factory=list)
    report: dict[str, Any] = field(repr=False)
    """The whole JSON object."""
    _draw: Callable[[], str] = field(repr=False, compare=False)

    @property
    def valid(self) -> bool:
        return self.invalid is None

    def to_svg(self) -> str:
        """An SVG chart of the energy by level and tensor."""
        return self._draw()

    def __reduce__(self) -> tuple[Any, ...]:
        return from_report, (self.report, partial(str, self._draw() if self.valid else ""))


def from_report(report: dict[str, Any], draw: Callable[[], str]) -> Evaluation:
    known = {each.name: report[each.name] for each in fields(Evaluation) if each.name in report}
    if "ideal" in known:
        known["ideal"] = Ideal(**known["ideal"])
    return Evaluation(**known, report=report, _draw=draw)
