"""Plans, scores and solutions."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._control import Status
from .._ffi import handle, lib, text, to_json


@dataclass(frozen=True)
class Placement:
    """One call's GPUs and layout. Consecutive GPUs come back as a `range`."""

    gpu_ids: Sequence[int]
    dp: int
    tp: int
    pp: int
    cp: int = 1
    ep: int = 1

    def to_dict(self) -> dict[str, Any]:
        """The entry of a plan's file."""
        entry = {"gpu_ids": list(self.gpu_ids), "dp": self.dp, "tp": self.tp, "pp": self.pp}
        return entry | {name: it for name, it in (("cp", self.cp), ("ep", self.ep)) if it != 1}


Plan = dict[str, Placement]
# Where a plan is taken, its entries may also be those of a plan's file.
AnyPlan = Mapping[str, Placement | Mapping[str, Any]]


def c_plan(plan: AnyPlan) -> Any:
    entries = {call: at.to_dict() if isinstance(at, Placement) else at for call, at in plan.items()}
    return handle("plansmith_placement_plan", lib.plansmith_placement_plan_parse, to_json(entries))


def read_placement(entry: dict[str, Any]) -> Placement:
    degrees = entry["dp"], entry["tp"], entry["pp"], entry.get("cp", 1), entry.get("ep", 1)
    if "gpu_ids" in entry:
        return Placement(tuple(entry["gpu_ids"]), *degrees)
    return Placement(range(entry["first_gpu"], entry["first_gpu"] + entry["gpus"]), *degrees)


def read_plan(entries: dict[str, Any]) -> Plan:
    return {call: read_placement(entry) for call, entry in entries.items()}


@dataclass(frozen=True, kw_only=True)
class RankedPlan:
    """A plan with its two figures."""

    makespan_us: int
    peak_memory_bytes: int
    plan: Plan


def _ranked(keys: dict[str, Any]) -> RankedPlan:
    return RankedPlan(**{**keys, "plan": read_plan(keys["plan"])})


@dataclass(frozen=True, kw_only=True)
class Improvement:
    """A point at which the search had a better plan; `seconds` is None under an evaluation limit."""

    seconds: float | None
    evaluations: int
    best: RankedPlan


@dataclass(frozen=True, kw_only=True)
class Overflow:
    """The fullest GPU of a plan that does not fit, and the calls that need memory on it."""

    gpu: int
    calls: list[str]
    needed_bytes: int
    excess_bytes: int


@dataclass(frozen=True, kw_only=True)
class Task:
    """A call's instance or, with `weights_from`, a reallocation to it."""

    call: str
    weights_from: str | None
    iteration: int
    start_us: int
    end_us: int


class Score:
    """What a plan does. `overflow` is None when it fits."""

    def __init__(self, owned: Any) -> None:
        self._handle = owned
        keys = json.loads(self.to_json())
        self.makespan_us: int = keys["makespan_us"]
        self.peak_memory_bytes: int = keys["peak_memory_bytes"]
        self.gpu_memory_bytes: list[int] = keys["gpu_memory_bytes"]
        self.overflow: Overflow | None = keys["overflow"] and Overflow(**keys["overflow"])
        self.timeline = [Task(**task) for task in keys["timeline"]]

    def to_json(self) -> str:
        """What `plansmith place --score PLAN --json` prints."""
        return text(lib.plansmith_placement_score_to_json, self._handle)

    def to_svg(self) -> str:
        """A Gantt chart, GPUs against time."""
        return text(lib.plansmith_placement_score_to_svg, self._handle)

    def chrome_trace(self) -> str:
        """The timeline as Chrome trace JSON, which Perfetto opens."""
        return text(lib.plansmith_placement_score_chrome_trace, self._handle)


class Solution:
    """The result of a search.

    `plan` is the best of `plans`. When none was found to fit, it and its figures are None, and
    `overflow` says what is too much in the `nearest_miss`.
    """

    def __init__(self, result: str) -> None:
        self._json = result
        keys = json.loads(result)
        self.status: Status = keys["status"]
        self.makespan_us: int | None = keys["makespan_us"]
        self.lower_bound_us: int | None = keys["lower_bound_us"]
        self.gap: float | None = keys["gap"]
        self.peak_memory_bytes: int | None = keys["peak_memory_bytes"]
        self.evaluations: int = keys["evaluations"]
        self.plan: Plan | None = keys["plan"] and read_plan(keys["plan"])
        self.plans = [_ranked(ranked) for ranked in keys["plans"]]
        self.improvements = [
            Improvement(**{**at, "best": _ranked(at["best"])}) for at in keys["improvements"]
        ]
        self.nearest_miss: RankedPlan | None = keys["nearest_miss"] and _ranked(
            keys["nearest_miss"]
        )
        self.overflow: Overflow | None = keys["overflow"] and Overflow(**keys["overflow"])

    def to_json(self) -> str:
        """What `plansmith place --json` prints."""
        return self._json

    def __repr__(self) -> str:
        return f"Solution(status={self.status!r}, makespan_us={self.makespan_us}, plan={self.plan})"
