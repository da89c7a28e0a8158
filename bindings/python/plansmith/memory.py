"""An offset for every buffer, in the smallest arena.

A `Problem` is a list of buffers with lifetimes. A `Graph` is a list of kernels, from which the
lifetimes follow. Either gives a `Plan`, and checks any plan's offsets.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from . import _ffi
from ._control import Control, Status, c_control
from ._ffi import Error, StrPath, ffi, lib

__all__ = ["Arena", "Bank", "Gap", "Graph", "Placement", "Plan", "Problem", "Role", "Shared"]

Role = Literal["intermediate", "input", "weight", "output", "lifelong"]
_ROLES: tuple[Role, ...] = ("intermediate", "input", "weight", "output", "lifelong")


@dataclass(frozen=True)
class Gap:
    """A pause in a buffer's life, during which only its bytes in `window` stay in use."""

    lower: int
    upper: int
    window: tuple[int, int] = field(default=(0, 0), kw_only=True)


@dataclass(frozen=True, kw_only=True)
class Arena:
    """One device's memory; `peak` names the buffers in use at its fullest, largest first."""

    device: str
    bytes: int
    lower_bound_bytes: int
    peak_bytes: int
    peak: list[str]


@dataclass(frozen=True, kw_only=True)
class Placement:
    """Where one buffer lies. `arena` and `offset` are None for memory that the host owns."""

    id: str
    lower: int
    upper: int
    size: int
    arena: int | None
    offset: int | None


@dataclass(frozen=True)
class Bank:
    """A memory in which buffers may lie. `cost` is that of using a byte; by default its place."""

    name: str
    capacity_bytes: int | str | None = None
    cost: float | None = None


@dataclass(frozen=True)
class Shared:
    """An output of a kernel that lies on one of its inputs."""

    kernel: str
    output: str
    input: str
    kind: Literal["in_place", "view", "part"]


class Plan:
    """The best plan found. When it does not fit, `reason` says why; it still has no overlap.

    If a graph leaves choices, `order` names its kernels as they must run, `shared` has the outputs
    that lie on inputs, and `savings` the peak as each cause is added. With banks, each is an arena.
    """

    def __init__(self, handle: Any) -> None:
        self._handle = handle
        report = json.loads(self.to_json())
        self.status: Status = report["status"]
        self.objective: float | None = report["objective"]
        self.bound: float | None = report["bound"]
        self.gap: float | None = report["gap"]
        self.carried_columns: list[str] = report.get("carried_columns", [])
        self.arena_bytes: int = report["arena_bytes"]
        self.lower_bound_bytes: int = report["lower_bound_bytes"]
        self.evaluations: int = report["evaluations"]
        self.reason: str | None = report["reason"]
        self.arenas = [Arena(**arena) for arena in report["arenas"]]
        self.placements = [Placement(**placed) for placed in report["placements"]]
        self.order: list[str] | None = report.get("order")
        self.shared = [
            Shared(s["kernel"], s["output"], s["input"], s["as"]) for s in report.get("shared", [])
        ]
        self.savings: dict[str, int] = {
            s["cause"]: s["peak_bytes"] for s in report.get("savings", [])
        }
        self.cost: float | None = report.get("cost")
        self.spilled: list[str] = report.get("spilled", [])
        self.offsets = {p.id: p.offset for p in self.placements if p.offset is not None}

    def to_json(self) -> str:
        """What `plansmith memory --json` prints."""
        return _ffi.text(lib.plansmith_memory_plan_to_json, self._handle)

    def to_svg(self) -> str:
        """A picture of offset against time."""
        return _ffi.text(lib.plansmith_memory_plan_to_svg, self._handle)

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def __repr__(self) -> str:
        return f"<Plan {self.status}: {self.arena_bytes} bytes, bound {self.lower_bound_bytes}>"


def _array(c_type: str, items: Iterable[Any]) -> Any:
    try:
        return ffi.new(f"{c_type}[]", list(items))
    except OverflowError as cause:
        raise Error(f"a number is out of range: {cause}") from None


def _name(text: str | None) -> Any:
    if text is not None and "\0" in text:
        raise Error(f"{text[:40]!r} holds a NUL character")
    return None if text is None else ffi.new("char[]", text.encode(errors="surrogatepass"))


class _Plannable:
    _TYPE: str
    _handle: Any

    def _open(self, verb: str, *arguments: Any) -> None:
        self._handle = _ffi.handle(self._TYPE, getattr(lib, f"{self._TYPE}_{verb}"), *arguments)

    def save(self, path: StrPath) -> None:
        """Write the file that `load` reads, whole or not at all."""
        _ffi.call(getattr(lib, f"{self._TYPE}_save"), self._handle, path)

    def plan(self, *, capacity: int | None = None, control: Control | None = None) -> Plan:
        """Search for the smallest arena or, given a capacity, for the first plan that fits."""
        options = _ffi.growable("plansmith_memory_options", capacity=capacity)
        search = getattr(lib, f"{self._TYPE}_plan")
        with c_control(control) as limits:
            return Plan(_ffi.handle("plansmith_memory_plan", search, self._handle, options, limits))

    def check(self, offsets: Iterable[int | None], *, capacity: int | None = None) -> str | None:
        """The first rule that the offsets break, or None. They are in the order of placements."""
        options = _ffi.growable("plansmith_memory_options", capacity=capacity)
        given = _array("uint64_t", (0 if offset is None else offset for offset in offsets))
        check = getattr(lib, f"{self._TYPE}_check")
        return _ffi.text(check, self._handle, given, len(given), options) or None

    def check_plan(self, plan: Plan | str, *, capacity: int | None = None) -> str | None:
        """As `check`, for a whole plan with its order and banks, or for its JSON or table."""
        options = _ffi.growable("plansmith_memory_options", capacity=capacity)
        stored = plan if isinstance(plan, str) else plan.to_json()
        return (
            _ffi.text(getattr(lib, f"{self._TYPE}_check_plan"), self._handle, stored, options)
            or None
        )


class Problem(_Plannable):
    """Buffers that share one arena, or one for each device."""

    _TYPE = "plansmith_memory_problem"

    def __init__(self) -> None:
        self._open("new")

    @classmethod
    def load(cls, path: StrPath) -> "Problem":
        """Read a file of MiniMalloc's CSV."""
        problem = cls()
        problem._open("load", path)
        return problem

    @classmethod
    def parse(cls, text: str) -> "Problem":
        """Read the text of MiniMalloc's CSV."""
        problem = cls()
        problem._open("parse", text)
        return problem

    def add_buffer(
        self,
        id: str,
        lower: int,
        upper: int,
        size: int,
        *,
        alignment: int = 1,
        offset: int | None = None,
        hint: int | None = None,
        gaps: Iterable[Gap] = (),
        device: str | None = None,
        uses: int = 1,
    ) -> int:
        """Add a buffer that is live on [lower, upper), and return its index."""
        c_id, c_device = _name(id), _name(device)
        pauses = _array("plansmith_memory_gap", ((g.lower, g.upper, *g.window) for g in gaps))
        buffer = _ffi.growable(
            "plansmith_memory_buffer",
            id=c_id,
            lower=lower,
            upper=upper,
            bytes=size,
            alignment=alignment,
            offset=offset,
            hint=hint,
            gaps=pauses,
            gap_count=len(pauses),
            device=c_device,
            uses=uses,
        )
        return int(
            _ffi.value("size_t", lib.plansmith_memory_problem_add_buffer, self._handle, buffer)
        )

    def set_banks(self, banks: Iterable[Bank]) -> None:
        """Spread the buffers over these banks, the most-used in the cheapest."""
        given = _ffi.to_json([asdict(bank) for bank in banks])
        _ffi.call(lib.plansmith_memory_problem_set_banks, self._handle, given)

    def to_csv(self, plan: Plan | None = None) -> str:
        """MiniMalloc's CSV, with the plan's offsets if one is given."""
        return _ffi.text(lib.plansmith_memory_problem_to_csv, self._handle, plan and plan._handle)


class Graph(_Plannable):
    """Kernels in the order of their launch. Tensors and kernels go by name or by index."""

    _TYPE = "plansmith_memory_graph"

    def __init__(self, *, device: str = "cpu", alignment: int = 64) -> None:
        self._open("new", device, alignment)

    @classmethod
    def load(
        cls,
        path: StrPath,
        *,
        dims: Mapping[str, int] | None = None,
        banks: Iterable[Bank] = (),
        inputs_in_arena: bool = False,
        keep_order: bool = False,
        no_sharing: bool = False,
    ) -> "Graph":
        """Read a graph's JSON file, or an ONNX model whose symbolic dimensions `dims` binds."""
        settings = {
            "dims": dims or {},
            "banks": [asdict(bank) for bank in banks],
            "inputs_in_arena": inputs_in_arena,
            "keep_order": keep_order,
            "no_sharing": no_sharing,
        }
        graph = cls()
        graph._open("import", path, _ffi.to_json(settings))
        return graph

    @classmethod
    def parse(cls, document: str | Mapping[str, Any]) -> "Graph":
        """Read a graph's JSON, as text or as a mapping."""
        graph = cls()
        graph._open("parse", _ffi.to_json(document))
        return graph

    def add_tensor(
        self,
        name: str,
        bytes: int,
        *,
        role: Role = "intermediate",
        base: str | int | None = None,
        base_offset: int = 0,
        alignment: int = 1,
        device: str | None = None,
    ) -> int:
        """Add a tensor and return its index. A view or an in-place result names its `base`."""
        if role not in _ROLES:
            raise Error(f"tensor {name!r}: the role {role!r} is none of {', '.join(_ROLES)}")
        names = {"name": _name(name), "device": _name(device)}
        tensor = _ffi.growable(
            "plansmith_memory_tensor",
            bytes=bytes,
            role=_ROLES.index(role),
            base=None if base is None else self.tensor(base),
            base_offset=base_offset,
            alignment=alignment,
            **names,
        )
        add = lib.plansmith_memory_graph_add_tensor
        return int(_ffi.value("size_t", add, self._handle, tensor))

    def add_kernel(
        self,
        name: str,
        inputs: Sequence[str | int] = (),
        outputs: Sequence[str | int] = (),
        *,
        shape_inputs: Sequence[str | int] = (),
        workspaces: Sequence[int] = (),
        stream: int = 0,
        after: Sequence[str | int] = (),
        device: str | None = None,
    ) -> int:
        """Add the next kernel to launch and return its index. It waits for those in `after`."""
        names = {"name": _name(name), "device": _name(device)}
        arrays = {
            "inputs": self._tensors(inputs),
            "outputs": self._tensors(outputs),
            "shape_inputs": self._tensors(shape_inputs),
            "workspaces": _array("uint64_t", workspaces),
            "after": _array("size_t", map(self.kernel, after)),
        }
        counts = {f"{key.removesuffix('s')}_count": len(array) for key, array in arrays.items()}
        kernel = _ffi.growable(
            "plansmith_memory_kernel", stream=stream, **names, **arrays, **counts
        )
        add = lib.plansmith_memory_graph_add_kernel
        return int(_ffi.value("size_t", add, self._handle, kernel))

    def add_contiguous(self, tensors: Sequence[str | int]) -> None:
        """Make tensors lie one after the other, each padded to the alignment."""
        group = self._tensors(tensors)
        _ffi.call(lib.plansmith_memory_graph_add_contiguous, self._handle, group, len(group))

    def tensor(self, name: str | int) -> int:
        """The index of a tensor."""
        return self._find(lib.plansmith_memory_graph_find_tensor, name)

    def kernel(self, name: str | int) -> int:
        """The index of a kernel."""
        return self._find(lib.plansmith_memory_graph_find_kernel, name)

    def to_json(self) -> str:
        """The graph's JSON."""
        return _ffi.text(lib.plansmith_memory_graph_to_json, self._handle)

    def _find(self, find: _ffi.Function, name: str | int) -> int:
        return (
            int(_ffi.value("size_t", find, self._handle, name)) if isinstance(name, str) else name
        )

    def _tensors(self, names: Sequence[str | int]) -> Any:
        if isinstance(names, str):
            raise Error(f"give a list of tensors, such as [{names!r}]")
        return _array("size_t", map(self.tensor, names))
