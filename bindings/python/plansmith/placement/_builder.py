"""Making a problem call by call."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from .._ffi import Error, call, ffi, growable, handle, lib
from ._problem import Problem
from ._results import AnyPlan, c_plan

_KINDS = ("generate", "inference", "train")
Matrix = Sequence[Sequence[int]]


class Builder:
    """Collects the parts of a problem, for one thread at a time.

    A call is added before anything that names it; the rest is checked by `build`.
    """

    def __init__(self, nodes: int, gpus_per_node: int, gpu_memory_bytes: int) -> None:
        self._start(lib.plansmith_placement_builder_new, nodes, gpus_per_node, gpu_memory_bytes)

    def _start(self, function: Any, *arguments: Any) -> None:
        self._handle = handle("plansmith_placement_builder", function, *arguments)

    @classmethod
    def from_problem(cls, problem: Problem) -> "Builder":
        """A builder that holds a problem, to pin a call or add to it."""
        builder = cls.__new__(cls)
        builder._start(lib.plansmith_placement_problem_to_builder, problem._handle)
        return builder

    def _then(self, function: Any, *arguments: Any) -> "Builder":
        call(function, self._handle, *arguments)
        return self

    def set_iterations(self, count: int) -> "Builder":
        """Set how many times the graph is unrolled; 1 by default."""
        return self._then(lib.plansmith_placement_builder_set_iterations, count)

    def add_mesh(self, gpu_ids: Iterable[int]) -> "Builder":
        """Add a set of GPUs that calls may take. Meshes are numbered from 0 as they are added."""
        if isinstance(gpu_ids, range) and gpu_ids.step == 1:
            return self._then(lib.plansmith_placement_builder_add_mesh, gpu_ids.start, len(gpu_ids))
        ids = list(gpu_ids)
        return self._then(lib.plansmith_placement_builder_add_mesh_of, ids, len(ids))

    def add_call(
        self, name: str, model: str, kind: Literal["generate", "inference", "train"]
    ) -> "Builder":
        """Add a call. Ties in the schedule go to the call that was added first."""
        if kind not in _KINDS:
            raise Error(f"call {name!r}: the kind {kind!r} is none of {', '.join(_KINDS)}")
        return self._then(lib.plansmith_placement_builder_add_call, name, model, _KINDS.index(kind))

    def add_layout(
        self,
        call: str,
        *,
        dp: int = 1,
        tp: int = 1,
        pp: int = 1,
        time_us: int,
        memory_bytes: int,
        static_memory_bytes: int = 0,
        meshes: Sequence[int] | None = None,
    ) -> "Builder":
        """Add a way to run a call: on any mesh of dp·tp·pp GPUs, or on those of `meshes` only."""
        only = None if meshes is None else ffi.new("size_t[]", list(meshes))
        layout = growable(
            "plansmith_placement_layout",
            dp=dp,
            tp=tp,
            pp=pp,
            time_us=time_us,
            memory_bytes=memory_bytes,
            static_memory_bytes=static_memory_bytes,
            meshes=only,
            mesh_count=0 if only is None else len(only),
        )
        return self._then(lib.plansmith_placement_builder_add_layout, call, layout)

    def add_edge(self, source: str, target: str, *, lag: int = 0) -> "Builder":
        """Make `target` wait for the `source` of `lag` iterations before."""
        return self._then(lib.plansmith_placement_builder_add_edge, source, target, lag)

    def add_instance(
        self, call: str, iteration: int, *, after: Sequence[tuple[str, int]] = ()
    ) -> "Builder":
        """Add a node of an explicit graph, which stands in place of iterations and edges."""
        calls = [ffi.new("char[]", name.encode()) for name, _ in after]
        iterations = [earlier for _, earlier in after]
        function = lib.plansmith_placement_builder_add_instance
        return self._then(function, call, iteration, calls, iterations, len(after))

    def add_reallocation(
        self, source: str, target: str, time_us: Matrix, *, time_us_apart: Matrix | None = None
    ) -> "Builder":
        """Add a move of weights between a train call and another.

        The matrices are indexed by the layout of `source`, then of `target`; `time_us_apart`
        holds when the two calls' GPUs differ.
        """
        rows, columns = len(time_us), len(time_us[0]) if len(time_us) else 0

        def flatten(matrix: Matrix) -> list[int]:
            if len(matrix) != rows or any(len(row) != columns for row in matrix):
                raise Error(f"reallocation {source} -> {target}: a matrix is ragged")
            return [cell for row in matrix for cell in row]

        apart = None if time_us_apart is None else flatten(time_us_apart)
        function = lib.plansmith_placement_builder_add_reallocation
        return self._then(function, source, target, flatten(time_us), apart, rows, columns)

    def pin(self, plan: AnyPlan) -> "Builder":
        """Make the search keep each call that `plan` places where it is."""
        return self._then(lib.plansmith_placement_builder_pin, c_plan(plan))

    def build(self) -> Problem:
        """Check everything and make the problem. The builder stays usable."""
        return Problem._made(lib.plansmith_placement_builder_build, self._handle)
