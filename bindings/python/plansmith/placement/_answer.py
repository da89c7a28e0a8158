"""What a job's search and sweep find."""

import json
from dataclasses import dataclass
from typing import Any

from .._control import Status
from .._ffi import handle, lib, text
from ..llm import Sizes
from ._problem import Problem
from ._results import Overflow, Placement, Score, Solution, read_placement


@dataclass(frozen=True, kw_only=True)
class CallEstimate:
    """How one call runs, and what it should take on each of its GPUs."""

    call: str
    kind: str
    placement: Placement
    micro_batch: int
    zero_stage: int
    shard_gpus: int
    virtual_stages: int
    end_stage_layers: list[int]
    cp_style: str
    recompute: str
    recomputed_layers: int
    optimizer_on_cpu: bool
    offload: bool
    dtype: str
    lora_rank: int
    memory_share: float | None
    waves: int
    time_s: float
    weight_transfer_s: float
    memory_bytes: int
    static_memory_bytes: int
    time_breakdown_s: dict[str, float]
    memory_breakdown_bytes: dict[str, float]
    settings: str


@dataclass(frozen=True, kw_only=True)
class Allocation:
    """A plan in detail. `overflow` is None when it fits."""

    step_time_s: float
    step_time_range_s: list[float]
    tokens_per_s: float
    peak_memory_bytes: int
    overflow: Overflow | None
    calls: list[CallEstimate]


def _allocation(keys: dict[str, Any]) -> Allocation:
    calls = [
        CallEstimate(**{**call, "placement": read_placement(call["placement"])})
        for call in keys["calls"]
    ]
    overflow = keys["overflow"] and Overflow(**keys["overflow"])
    return Allocation(**{**keys, "calls": calls, "overflow": overflow})


@dataclass(frozen=True, kw_only=True)
class Limit:
    """A part of the best plan's step."""

    cause: str
    description: str
    time_s: float


@dataclass(frozen=True, kw_only=True)
class Change:
    """A change to the job, the step with it, and the share of the step that it saves."""

    change: str
    step_time_s: float
    saving: float


class Answer:
    """The result of a job's search.

    `allocations` has the solution's plans in detail, and is empty when none fits. `all_gpus` puts
    every call on all GPUs, and `current` is the allocation in use. With a target, `settings` holds
    the shell words for its launcher. `tied` has the ranks of the plans that the estimates cannot
    tell apart, the simplest first.
    """

    def __init__(self, owned: Any) -> None:
        self._handle = owned
        result = self.to_json()
        keys = json.loads(result)
        self.solution = Solution(result)
        self.allocations = [_allocation(found) for found in keys["allocations"]]
        self.all_gpus: Allocation | None = keys["all_gpus"] and _allocation(keys["all_gpus"])
        self.current: Allocation | None = keys["current"] and _allocation(keys["current"])
        self.speedup_over_all_gpus: float | None = keys["speedup_over_all_gpus"]
        self.speedup_over_current: float | None = keys["speedup_over_current"]
        self.settings: str | None = keys["settings"]
        self.tied: list[int] = keys["tied"]
        self.limits = [Limit(**limit) for limit in keys["limits"]]
        self.changes = [Change(**change) for change in keys["changes"]]
        self.models = {name: Sizes(**sizes) for name, sizes in keys["models"].items()}
        self.assumed: list[str] = keys["assumed"]
        self.accuracy: str = keys["accuracy"]

    def score(self) -> Score:
        """The best plan's timeline and the memory of each GPU."""
        function = lib.plansmith_placement_answer_score
        return Score(handle("plansmith_placement_score", function, self._handle))

    def problem(self) -> Problem:
        """The estimated candidates as a problem, in which the best plan has the same score."""
        return Problem._made(lib.plansmith_placement_answer_problem, self._handle)

    def to_html(self) -> str:
        """The report, as one self-contained page."""
        return text(lib.plansmith_placement_answer_to_html, self._handle)

    def to_json(self) -> str:
        """What `plansmith place JOB --json` prints."""
        return text(lib.plansmith_placement_answer_to_json, self._handle)


@dataclass(frozen=True, kw_only=True)
class Size:
    """The job on one size of cluster: its best plan or, with an `overflow`, the nearest miss."""

    nodes: int
    gpus: int
    status: Status
    allocation: Allocation | None


class Sweep:
    """The `sizes` tried, ascending, and the `fewest_nodes` for which a plan was found."""

    def __init__(self, result: str) -> None:
        self._json = result
        keys = json.loads(result)
        self.fewest_nodes: int | None = keys["fewest_nodes"]
        self.accuracy: str = keys["accuracy"]
        self.sizes = [
            Size(**{**size, "allocation": size["allocation"] and _allocation(size["allocation"])})
            for size in keys["sizes"]
        ]

    def to_json(self) -> str:
        """What `plansmith place JOB --sweep --json` prints."""
        return self._json
