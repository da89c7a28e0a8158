"""From models, a batch and a cluster to a placement."""

from collections.abc import Mapping
from typing import Any, Literal

from .._control import Control, c_control
from .._ffi import Error, StrPath, handle, lib, text, to_json
from ._answer import Answer, Sweep
from ._problem import c_options
from ._results import AnyPlan, c_plan

Target = Literal["areal", "verl", "realhf", "nemo-rl"]
_TARGETS = (None, "areal", "verl", "realhf", "nemo-rl")


def _c_target(target: Target | None) -> int:
    if target not in _TARGETS:
        raise Error(f"the target {target!r} is none of areal, verl, realhf and nemo-rl")
    return _TARGETS.index(target)


class Job:
    """An algorithm, its models, a batch and a cluster. Threads may share it.

    It comes from `Job.load` or `Job.parse`.
    """

    def __init__(self, owned: Any) -> None:
        self._handle = owned

    @classmethod
    def _made(cls, function: Any, *arguments: Any) -> "Job":
        return cls(handle("plansmith_placement_job", function, *arguments))

    @classmethod
    def load(cls, path: StrPath) -> "Job":
        """Read a YAML or JSON file. Paths in it start at its folder."""
        return cls._made(lib.plansmith_placement_job_load, path)

    @classmethod
    def parse(cls, document: str | Mapping[str, Any]) -> "Job":
        """Read YAML or JSON text, or the dictionary that it stands for."""
        return cls._made(lib.plansmith_placement_job_parse, to_json(document))

    @classmethod
    def from_run(cls, run: str | Mapping[str, Any], given: str | Mapping[str, Any] = "") -> "Job":
        """Read a framework's resolved config, overrides or console log. Nothing in it is executed.

        `given` is a part of a job, with what the run does not say.
        """
        return cls._made(lib.plansmith_placement_job_from_run, to_json(run), to_json(given))

    @classmethod
    def from_run_file(cls, path: StrPath, given: str | Mapping[str, Any] = "") -> "Job":
        """The same from a file."""
        return cls._made(lib.plansmith_placement_job_from_run_file, path, to_json(given))

    def to_json(self) -> str:
        """The job's file, which is also YAML."""
        return text(lib.plansmith_placement_job_to_json, self._handle)

    def with_current(self, plan: AnyPlan) -> "Job":
        """The same job with the allocation in use, which a search compares with the best."""
        return self._made(lib.plansmith_placement_job_with_current, self._handle, c_plan(plan))

    def search(
        self,
        *,
        target: Target | None = None,
        plans: int = 1,
        prove: bool = True,
        distinct_layouts: bool = False,
        control: Control | None = None,
    ) -> Answer:
        """Estimate the candidates and find the best plan; with a `target`, one that it can run.

        The other arguments are those of `Problem.search`.
        """
        arguments = self._handle, _c_target(target), c_options(plans, prove, distinct_layouts)
        with c_control(control) as running:
            function = lib.plansmith_placement_job_search
            found = handle("plansmith_placement_answer", function, *arguments, running)
        return Answer(found)

    def sweep(self, *, target: Target | None = None, control: Control | None = None) -> Sweep:
        """Find the fewest nodes that fit, and the throughput on each size of cluster tried."""
        arguments = self._handle, _c_target(target)
        with c_control(control) as running:
            function = lib.plansmith_placement_job_sweep
            found = handle("plansmith_placement_sweep", function, *arguments, running)
        return Sweep(text(lib.plansmith_placement_sweep_to_json, found))
