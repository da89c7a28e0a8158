"""Which activations of a chain to keep, and which to recompute."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from . import _ffi
from ._control import Control, Status, c_control
from ._ffi import Error, StrPath, ffi, lib, reparse

__all__ = [
    "Chain",
    "Curve",
    "Op",
    "Operation",
    "Point",
    "Region",
    "Solution",
    "StageOption",
    "Table",
    "curve",
    "replay",
    "smallest_budget",
    "solve",
]

Op = Literal["forward_all", "forward_input", "forward_none", "loss", "backward"]
_OPS: tuple[Op, ...] = get_args(Op)
_CHAIN = "plansmith_checkpoint_chain"


class Operation(NamedTuple):
    """One step of a schedule. Stages count from 0, and the loss comes after the last."""

    op: Op
    stage: int


class _Schedule(list[Operation]):
    """A solution's operations, which bring its options along to `replay`."""

    options: list[int] | None = None


@dataclass(frozen=True, kw_only=True)
class StageOption:
    """A further way to keep a stage. `btime` includes what its backward reruns."""

    btime: float
    xbar: int
    ftmp: int
    btmp: int
    ftime: float | None = None


@dataclass(frozen=True, kw_only=True)
class Region:
    """Stages `first` to `last`, included, that run as one checkpoint inside `depth` others."""

    first: int
    last: int
    depth: int


@dataclass(frozen=True, kw_only=True)
class Point:
    """The replayed peak and the time of one schedule."""

    memory_bytes: int
    time_s: float


@dataclass(frozen=True, kw_only=True)
class Solution:
    """The answer for one budget, with the fields of `plansmith checkpoint --json`."""

    status: Status
    objective: float | None
    bound: float | None
    gap: float | None
    evaluations: int
    budget_bytes: int
    time_s: float | None
    peak_memory_bytes: int | None
    lower_bound_s: float | None
    within_one_percent: bool
    smallest_budget_bytes: int | None
    warning: str | None
    regions: list[Region]
    options: list[int]
    schedule: list[Operation]

    @classmethod
    def _of(cls, fields: Mapping[str, Any]) -> "Solution":
        regions = [Region(**region) for region in fields["regions"]]
        schedule = _Schedule(Operation(**operation) for operation in fields["schedule"])
        schedule.options = fields["options"]
        return cls(**{**fields, "regions": regions, "schedule": schedule})


def _numbers(name: str, values: Iterable[float | str]) -> list[float | str]:
    numbers: list[float | str] = []
    for index, value in enumerate(values):
        if isinstance(value, str):
            numbers.append(value)
            continue
        try:
            finite = math.isfinite(value)
        except (TypeError, OverflowError):
            finite = False
        if not finite:
            raise Error(f"{name}[{index}]: {value!r} is not a finite number")
        numbers.append(float(value))
    return numbers


def _whole(name: str, count: float) -> int:
    if not 0 <= count < 2**64:
        raise Error(f"{name}: {count} is out of range")
    return int(count)


def _bytes(name: str, size: float | str) -> int:
    """A number of bytes, or text such as "1.5GiB", which the library reads as it reads a file's."""
    if not isinstance(size, str):
        return _whole(name, size)
    lists = {"ftime": [0], "btime": [0, 0], "xbar": [0, 0], "ftmp": [0], "btmp": [0, 0]}
    try:
        return int(Chain.parse({**lists, "x": [size, 0]}).to_dict()["x"][0])
    except Error as error:
        cause = str(error).removeprefix("x[0]").partition(" at line ")[0]
        raise Error(name + cause, error.kind) from None


class Chain:
    """The times and sizes of L stages and of the loss, laid out as ColossalAI's `Chain`.

    `ftime`, `ftmp` and `ftmp_nograd` have L entries, and the others L + 1. `options` has, for each
    stage, its further options; the lists describe option 0.
    """

    def __init__(
        self,
        ftime: Sequence[float],
        btime: Sequence[float],
        x: Sequence[int],
        xbar: Sequence[int],
        ftmp: Sequence[int],
        btmp: Sequence[int],
        *,
        ftmp_nograd: Sequence[int] | None = None,
        options: Sequence[Sequence[StageOption]] | None = None,
    ) -> None:
        lists = {"ftime": ftime, "btime": btime, "x": x, "xbar": xbar, "ftmp": ftmp, "btmp": btmp}
        if ftmp_nograd is not None:
            lists["ftmp_nograd"] = ftmp_nograd
        file: dict[str, Any] = {name: _numbers(name, values) for name, values in lists.items()}
        if options is not None:
            file["options"] = [[asdict(option) for option in stage] for stage in options]
        text = _ffi.to_json(file)
        self._handle = _ffi.handle(_CHAIN, lib.plansmith_checkpoint_chain_parse, text)

    @classmethod
    def _made_by(cls, function: _ffi.Function, *arguments: Any) -> "Chain":
        chain = cls.__new__(cls)
        chain._handle = _ffi.handle(_CHAIN, function, *arguments)
        return chain

    @classmethod
    def load(cls, path: StrPath) -> "Chain":
        return cls._made_by(lib.plansmith_checkpoint_chain_load, path)

    @classmethod
    def parse(cls, document: str | Mapping[str, Any]) -> "Chain":
        """From the text of a chain's file, or from what `to_dict` gives."""
        return cls._made_by(lib.plansmith_checkpoint_chain_parse, _ffi.to_json(document))

    def save(self, path: StrPath) -> None:
        _ffi.call(lib.plansmith_checkpoint_chain_save, self._handle, path)

    def to_dict(self) -> dict[str, Any]:
        """The lists, by name."""
        return dict(json.loads(_ffi.text(lib.plansmith_checkpoint_chain_to_json, self._handle)))

    def in_units(self, unit: int) -> "Chain":
        """The chain with every size divided by `unit` and rounded up."""
        return self._made_by(lib.plansmith_checkpoint_chain_in_units, self._handle, unit)

    def __len__(self) -> int:
        return len(self.to_dict()["ftime"])

    def __reduce__(self) -> tuple[Any, ...]:
        return reparse, (Chain, self.to_dict())


def _options(slots: int | None) -> Any:
    if slots == 0:
        raise Error("slots must be 1 or more")
    return _ffi.growable("plansmith_checkpoint_options", slots=slots)


def solve(
    chain: Chain, budget: float | str, *, slots: int | None = None, control: Control | None = None
) -> Solution:
    """The fastest schedule within `budget` bytes, which include `x[0]` and no parameters.

    With `slots` it solves ColossalAI's rounded recurrence, unless that exceeds the budget.
    """
    arguments = chain._handle, _bytes("budget", budget), _options(slots)
    with c_control(control) as limits:
        handle = _ffi.handle(
            "plansmith_checkpoint_solution",
            lib.plansmith_checkpoint_chain_solve,
            *arguments,
            limits,
        )
    return Solution._of(json.loads(_ffi.text(lib.plansmith_checkpoint_solution_to_json, handle)))


def smallest_budget(chain: Chain, *, slots: int | None = None) -> int | None:
    """The least budget that `solve` can meet; None only if the slots are too few for any."""
    function = lib.plansmith_checkpoint_chain_smallest_budget
    budget: int = _ffi.value("uint64_t", function, chain._handle, _options(slots))
    return None if budget == 2**64 - 1 else budget


def _point(function: _ffi.Function, *arguments: Any) -> Point:
    point = _ffi.value("plansmith_checkpoint_point", function, *arguments)
    return Point(memory_bytes=point.memory_bytes, time_s=point.time_s)


def replay(
    chain: Chain, schedule: Iterable[tuple[str, int]], *, options: Iterable[int] | None = None
) -> Point:
    """The peak and the time of any operations. An error names the first that cannot run.

    If the chain's stages have several options, `options` gives each stage's; a solution's own
    schedule knows them.
    """
    operations = []
    for index, (op, stage) in enumerate(schedule):
        if op not in _OPS:
            raise Error(f"operation {index}: {op!r} is none of {', '.join(_OPS)}")
        operations.append({"op": op, "stage": _whole(f"operation {index}", stage)})
    chosen = getattr(schedule, "options", None) if options is None else list(options)
    text = _ffi.to_json({"schedule": operations, "options": chosen})
    found = _ffi.report(lib.plansmith_checkpoint_chain_replay_json, chain._handle, text)
    return Point(memory_bytes=found["peak_memory_bytes"], time_s=found["time_s"])


class Curve:
    """The fastest schedules found. `points` start at the smallest budget that works."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle
        count = _ffi.value("size_t", lib.plansmith_checkpoint_curve_point_count, handle)
        self.points = [
            _point(lib.plansmith_checkpoint_curve_point, handle, i) for i in range(count)
        ]

    def to_svg(self) -> str:
        return _ffi.text(lib.plansmith_checkpoint_curve_to_svg, self._handle)


def curve(chain: Chain, *, control: Control | None = None) -> Curve:
    """Time against memory, from one set of tables."""
    with c_control(control) as limits:
        function = lib.plansmith_checkpoint_curve_new
        return Curve(_ffi.handle("plansmith_checkpoint_curve", function, chain._handle, limits))


class Table:
    """Rotor's tables of a chain whose sizes are in slots.

    Cells are at `memory` from 0 to `slots`, and `first <= last` from 0 to `stages`, the loss.
    A choice is -1 to keep `first` whole, a stage whose input is checkpointed, or 0 for none.
    """

    def __init__(self, chain: Chain, slots: int, *, control: Control | None = None) -> None:
        self.slots = _whole("slots", slots)
        self.stages = len(chain)
        function = lib.plansmith_checkpoint_table_new
        with c_control(control) as limits:
            self._handle = _ffi.handle(
                "plansmith_checkpoint_table", function, chain._handle, self.slots, limits
            )

    def cost(self, memory: int, first: int, last: int) -> float:
        function = lib.plansmith_checkpoint_table_cost
        return float(_ffi.value("double", function, self._handle, memory, first, last))

    def choice(self, memory: int, first: int, last: int) -> int:
        function = lib.plansmith_checkpoint_table_choice
        return int(_ffi.value("int32_t", function, self._handle, memory, first, last))

    def costs(self) -> NDArray[np.float64]:
        """A copy of all costs, indexed `[memory, first, last]`; infinite where `last < first`."""
        return self._array(np.float64, "double[]", lib.plansmith_checkpoint_table_costs)

    def choices(self) -> NDArray[np.int32]:
        """A copy of all choices, indexed as the costs."""
        return self._array(np.int32, "int32_t[]", lib.plansmith_checkpoint_table_choices)

    def _array(self, dtype: Any, c_type: str, function: _ffi.Function) -> NDArray[Any]:
        array = np.empty((self.slots + 1, self.stages + 1, self.stages + 1), dtype)
        _ffi.call(function, self._handle, ffi.from_buffer(c_type, array.data), array.size)
        return array
