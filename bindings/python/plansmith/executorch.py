"""Lays out an ExecuTorch program's tensors with the memory planner.

config = ExecutorchBackendConfig(memory_planning_pass=memory_planning_pass())
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

from executorch.exir.memory_planning import (
    MemoryAlgoResult,
    MemoryPlanningAlgorithmSuite,
    SpecAllocResult,
)
from executorch.exir.passes import MemoryPlanningPass

from ._control import Control
from .memory import Problem

__all__ = ["memory_planning_pass", "pack"]


def memory_planning_pass(*, control: Control | None = None, **options: Any) -> Any:
    """ExecuTorch's `MemoryPlanningPass`, with its other `options`, and `pack` as its algorithm."""
    suite = MemoryPlanningAlgorithmSuite([partial(pack, control=control)])
    return MemoryPlanningPass(memory_planning_algo=suite, **options)


def _owner(spec: Any) -> Any:
    """The tensor whose memory an in-place result takes."""
    while (base := getattr(spec, "inplace_base", None)) is not None:
        spec = base
    return spec


def pack(
    alignment: int,
    specs: Iterable[Any],
    graph_module: Any,
    graph_signature: Any = None,
    extra_padding: int = 0,
    *,
    control: Control | None = None,
) -> Any:
    """An algorithm for a `MemoryPlanningAlgorithmSuite`. Each `mem_id` is an arena."""
    sharers: dict[Any, list[Any]] = {}
    for spec in specs:
        spec.realign(alignment)
        sharers.setdefault(_owner(spec), []).append(spec)
    arenas = [1 if owner.mem_id is None else owner.mem_id for owner in sharers]
    problem = Problem()
    for index, (group, arena) in enumerate(zip(sharers.values(), arenas, strict=True)):
        problem.add_buffer(
            str(index),
            min(spec.lifetime[0] for spec in group),
            max(spec.lifetime[1] for spec in group) + 1,
            max(spec.allocated_memory for spec in group),
            alignment=alignment,
            device=str(arena),
        )
    plan = problem.plan(control=control)

    # The bodies of conditions and loops have been laid out already, at the start of each arena.
    reserved = list(getattr(graph_module, "input_mem_buffer_sizes", None) or [])
    reserved += [0] * (max(arenas, default=1) + 1 - len(reserved))
    sizes = reserved.copy()
    for used in plan.arenas if arenas else []:
        sizes[int(used.device)] += used.bytes + extra_padding
    places = {
        spec: SpecAllocResult(arena, None, reserved[arena] + plan.offsets[str(index)])
        for index, (group, arena) in enumerate(zip(sharers.values(), arenas, strict=True))
        for spec in group
    }
    return MemoryAlgoResult(places, sizes)
