"""A checked problem, and the two things to do with one: score and search."""

from collections.abc import Mapping
from typing import Any

from .._control import Control, c_control
from .._ffi import StrPath, call, growable, handle, lib, reparse, text, to_json, value
from ._results import AnyPlan, Score, Solution, c_plan


def c_options(plans: int, prove: bool, distinct_layouts: bool) -> Any:
    return growable(
        "plansmith_placement_options", plans=plans, prove=prove, distinct_layouts=distinct_layouts
    )


class Problem:
    """A cluster, a graph of calls, and the ways to run each. Threads may share it.

    It comes from `Problem.load`, `Problem.parse` or a `Builder`.
    """

    def __init__(self, owned: Any) -> None:
        self._handle = owned

    @classmethod
    def _made(cls, function: Any, *arguments: Any) -> "Problem":
        return cls(handle("plansmith_placement_problem", function, *arguments))

    @classmethod
    def load(cls, path: StrPath) -> "Problem":
        """Read a problem's JSON file."""
        return cls._made(lib.plansmith_placement_problem_load, path)

    @classmethod
    def parse(cls, document: str | Mapping[str, Any]) -> "Problem":
        """Read JSON text, or the dictionary that it stands for."""
        return cls._made(lib.plansmith_placement_problem_parse, to_json(document))

    def to_json(self) -> str:
        """The problem in its file format."""
        return text(lib.plansmith_placement_problem_to_json, self._handle)

    def save(self, path: StrPath) -> None:
        """Write the problem's file, whole or not at all."""
        call(lib.plansmith_placement_problem_save, self._handle, path)

    def __reduce__(self) -> tuple[Any, ...]:
        return reparse, (Problem, self.to_json())

    @property
    def calls(self) -> list[str]:
        """The names of the calls, in order."""
        count = value("size_t", lib.plansmith_placement_problem_call_count, self._handle)
        return [
            text(lib.plansmith_placement_problem_call_name, self._handle, at) for at in range(count)
        ]

    def score(self, plan: AnyPlan) -> Score:
        """Replay a plan. One that does not fit has a score too."""
        function = lib.plansmith_placement_problem_score
        return Score(handle("plansmith_placement_score", function, self._handle, c_plan(plan)))

    def search(
        self,
        *,
        plans: int = 1,
        prove: bool = True,
        distinct_layouts: bool = False,
        control: Control | None = None,
    ) -> Solution:
        """Find the `plans` best distinct plans that fit.

        Without `prove` only the chains run. With `distinct_layouts`, plans that differ only in
        which GPUs they take count as one.
        """
        options = c_options(plans, prove, distinct_layouts)
        with c_control(control) as running:
            function = lib.plansmith_placement_problem_search
            found = handle("plansmith_placement_solution", function, self._handle, options, running)
        return Solution(text(lib.plansmith_placement_solution_to_json, found))
