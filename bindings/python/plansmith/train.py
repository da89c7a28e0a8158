"""Find the fastest layouts for pretraining, fine-tuning and LoRA."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ._control import Control, Status, c_control
from ._ffi import Function, StrPath, handle, lib, report, text, to_json
from .llm import Sizes
from .tuning import Tuner

__all__ = ["Job", "Layout", "Plan", "Size", "Solution", "Sweep"]


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Everything that a trainer is told about its layout."""

    dp: int
    tp: int
    pp: int
    cp: int
    ep: int
    micro_batch: int
    zero_stage: int
    shard_gpus: int
    virtual_stages: int
    end_stage_layers: list[int]
    cp_style: str
    recompute: str
    optimizer_on_cpu: bool


@dataclass(frozen=True, kw_only=True)
class Plan:
    """One layout and what it costs. It `requires` what its `settings` cannot say."""

    layout: Layout
    description: str
    step_time_s: float
    step_time_range_s: list[float]
    tokens_per_s: float
    gpu_hours: float | None
    peak_memory_bytes: int
    excess_bytes: int
    time_breakdown_s: dict[str, float]
    memory_breakdown_bytes: dict[str, float]
    settings: str | None
    requires: list[str]


@dataclass(frozen=True, kw_only=True)
class Solution:
    """The `plans` that fit, the fastest first; or else the `nearest_miss`."""

    status: Status
    objective: float | None
    bound: float | None
    gap: float | None
    evaluations: int
    plans: list[Plan]
    nearest_miss: Plan | None
    current: Plan | None
    model: Sizes
    assumed: list[str]
    accuracy: str


@dataclass(frozen=True, kw_only=True)
class Size:
    """The best plan on one size of cluster or, with its `excess_bytes`, the nearest miss."""

    nodes: int
    gpus: int
    status: Status
    plan: Plan


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """The `sizes` tried, ascending, and the `fewest_nodes` among them that fit."""

    fewest_nodes: int | None
    sizes: list[Size]
    accuracy: str


def _plan(keys: dict[str, Any]) -> Plan:
    return Plan(**{**keys, "layout": Layout(**keys["layout"])})


class Job:
    """A model, a batch and a cluster, from `Job.load` or `Job.parse`. Threads may share it."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle

    @classmethod
    def load(cls, path: StrPath) -> "Job":
        """Read a YAML or JSON file. Paths in it start at its folder."""
        return cls(handle("plansmith_train_job", lib.plansmith_train_job_load, path))

    @classmethod
    def parse(cls, document: str | Mapping[str, Any]) -> "Job":
        """Read YAML or JSON text, or the dictionary that it stands for."""
        return cls(handle("plansmith_train_job", lib.plansmith_train_job_parse, to_json(document)))

    def _report(self, function: Function, control: Control | None, *arguments: str) -> Any:
        with c_control(control) as running:
            return report(function, self._handle, *arguments, running)

    def search(self, *, plans: int = 5, control: Control | None = None) -> Solution:
        """Find the fastest layout for each set of degrees, and give the best `plans`."""
        keys = self._report(lib.plansmith_train_job_search, control, to_json({"plans": plans}))
        plain = ("status", "objective", "bound", "gap", "evaluations", "assumed", "accuracy")
        return Solution(
            **{name: keys[name] for name in plain},
            plans=[_plan(plan) for plan in keys["plans"]],
            nearest_miss=keys["nearest_miss"] and _plan(keys["nearest_miss"]),
            current=keys["current"] and _plan(keys["current"]),
            model=Sizes(**keys["model"]),
        )

    def to_html(self, *, plans: int = 5, control: Control | None = None) -> str:
        """The same search, as one self-contained page."""
        with c_control(control) as running:
            options = to_json({"plans": plans})
            return text(lib.plansmith_train_job_to_html, self._handle, options, running)

    def sweep(self, *, control: Control | None = None) -> Sweep:
        """Find the best layout on clusters of several sizes."""
        keys = self._report(lib.plansmith_train_job_sweep, control)
        sizes = [Size(**{**size, "plan": _plan(size["plan"])}) for size in keys["sizes"]]
        return Sweep(fewest_nodes=keys["fewest_nodes"], sizes=sizes, accuracy=keys["accuracy"])

    def tuner(self, *, control: Control | None = None, **options: Any) -> Tuner:
        """A tuner of the most promising layouts, to be told each step's seconds.

        The estimates are its prior, and `options` are those of `Tuner`.
        """
        keys = self._report(lib.plansmith_train_job_tuning, control)
        return Tuner(keys["configs"], "min", prior=keys["prior"], **options)
