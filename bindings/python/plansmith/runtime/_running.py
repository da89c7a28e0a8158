"""A compiled graph."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _ffi
from .._control import Control, c_control
from .._ffi import Error, ffi, lib
from ..memory import Graph, Plan, _name
from ._callbacks import Bridge, Callback, Host, Kernel, View


@dataclass(frozen=True, kw_only=True)
class DeviceReport:
    """The memory that a run needs on one device; `live_bytes` has a figure for each kernel."""

    device: str
    arena_bytes: int
    kept_bytes: int
    unshared_bytes: int
    live_bytes: list[int]


def _freeing(bridge: Bridge) -> Callable[[Any], None]:
    """Freeing a runtime calls the host, so the destructor itself holds the callbacks."""

    def free(handle: Any, _callbacks: Bridge = bridge) -> None:
        lib.plansmith_runtime_free(handle)

    return free


class Runtime:
    """A graph compiled with the host's code. Tensors and kernels go by name or by index.

    `kernels` gives every kernel a `Kernel`, or just its launch; or `graph_launch` launches them
    all, with every tensor among its inputs. `shapes` and `formats` describe tensors. `debug` sees
    the outputs after each run. With `replay`, a dynamic graph reuses one block for each device.
    A static graph is planned within `capacity`, or only checks a stored `plan`; with
    `separate_outputs`, its outputs and lifelong tensors have blocks beside the arena.
    What a callback raises is raised again, from an `Error` that names the kernel.
    """

    def __init__(
        self,
        graph: Graph,
        kernels: Mapping[Any, Kernel | Callback] | None = None,
        *,
        graph_launch: Callback | None = None,
        shapes: Mapping[Any, Sequence[int]] | None = None,
        formats: Mapping[Any, int] | None = None,
        host: Host | None = None,
        debug: Callback | None = None,
        pipelined: bool = True,
        replay: bool = False,
        capacity: int | None = None,
        plan: Plan | str | None = None,
        separate_outputs: bool = False,
        control: Control | None = None,
    ) -> None:
        code = {
            graph.kernel(name): kernel if isinstance(kernel, Kernel) else Kernel(kernel)
            for name, kernel in (kernels or {}).items()
        }
        self._graph = graph
        self._bridge = bridge = Bridge(code)
        self._has_allocator = bool(host and host.allocate)
        self._bound: dict[int, object] = {}
        program = _ffi.handle(
            "plansmith_runtime_program", lib.plansmith_runtime_program_new, graph._handle
        )
        for index, kernel in code.items():
            _ffi.call(
                lib.plansmith_runtime_program_set_kernel, program, index, bridge.kernel(kernel)
            )
        dimensions = {graph.tensor(name): list(shape) for name, shape in (shapes or {}).items()}
        layouts = {graph.tensor(name): layout for name, layout in (formats or {}).items()}
        for tensor in dimensions.keys() | layouts.keys():
            shape, describe = dimensions.get(tensor, []), lib.plansmith_runtime_program_describe
            _ffi.call(describe, program, tensor, shape, len(shape), layouts.get(tensor, 0))
        _ffi.call(
            lib.plansmith_runtime_program_set_graph_launch, program, bridge.hook(graph_launch), None
        )
        _ffi.call(lib.plansmith_runtime_program_set_debug, program, bridge.hook(debug), None)
        stored = _name(plan.to_json() if isinstance(plan, Plan) else plan)
        options = _ffi.growable(
            "plansmith_runtime_options",
            pipelined=pipelined,
            replay=replay,
            capacity=capacity,
            plan=stored,
            separate_outputs=separate_outputs,
        )
        with c_control(control) as limits:
            arguments = (program, bridge.host(host or Host()), options, limits)
            handle = _ffi.value(
                "plansmith_runtime *", lib.plansmith_runtime_program_compile, *arguments
            )
            self._handle = ffi.gc(handle, _freeing(bridge))

    def bind(self, tensor: str | int, array: NDArray[Any], *, format: int = 0) -> None:
        """Give an input, a weight or an output an array, which is kept and may be written."""
        if not (
            isinstance(array, np.ndarray) and array.flags.c_contiguous and array.flags.writeable
        ):
            raise Error(f"tensor {tensor!r}: give a writeable, C-contiguous NumPy array")
        self.bind_address(
            tensor, array.ctypes.data, array.nbytes, shape=array.shape, device="cpu", format=format
        )
        self._bound[self._graph.tensor(tensor)] = array

    def bind_address(
        self,
        tensor: str | int,
        address: int,
        bytes: int,
        *,
        shape: Sequence[int] = (),
        device: str | None = None,
        format: int = 0,
    ) -> None:
        """Give a tensor memory that the caller keeps valid. The address 0 gives only a shape."""
        index = self._graph.tensor(tensor)
        arrays = {
            "shape": ffi.new("int64_t[]", list(shape)),
            "device": device and ffi.new("char[]", device.encode()),
        }
        binding = _ffi.growable(
            "plansmith_runtime_binding",
            data=ffi.cast("void *", address),
            bytes=bytes,
            rank=len(shape),
            format=format,
            **arrays,
        )
        _ffi.call(lib.plansmith_runtime_bind, self._handle, index, binding)
        self._bound.pop(index, None)

    def run(self, *, trace: bool = False) -> None:
        """Run the graph. After a failure all memory has been freed, and it can run again."""
        with self._raising():
            _ffi.call(
                lib.plansmith_runtime_run_traced if trace else lib.plansmith_runtime_run,
                self._handle,
            )

    def chrome_trace(self) -> str:
        """The last traced run as Chrome trace JSON."""
        return _ffi.text(lib.plansmith_runtime_chrome_trace, self._handle)

    def dry_run(self) -> list[DeviceReport]:
        """The memory that a run with the bound shapes needs. Nothing is launched or allocated."""
        with self._raising():
            report = json.loads(_ffi.text(lib.plansmith_runtime_dry_run, self._handle))
        return [DeviceReport(**device) for device in report["devices"]]

    def output(self, tensor: str | int) -> View:
        """An output of the last run. Its memory lasts until the next run or `release`."""
        return View(self._view(lib.plansmith_runtime_output, tensor), self)

    def take_output(self, tensor: str | int) -> View:
        """Hand an output over. A host with an allocator frees it; otherwise it goes with the view."""
        raw = self._view(lib.plansmith_runtime_output, tensor)
        block = self._view(lib.plansmith_runtime_take_output, tensor)
        raw.data = block.data
        free = lib.plansmith_runtime_host_memory_free
        return View(raw, None if self._has_allocator else ffi.gc(block.data, free))

    def plan_json(self) -> str:
        """A static graph's plan, to be stored and given as `plan` at the next start."""
        return _ffi.text(lib.plansmith_runtime_plan_json, self._handle)

    def release_arena(self) -> None:
        """Give the arenas back until the next run. Outputs stay, but ask again for their views."""
        with self._raising():
            _ffi.call(lib.plansmith_runtime_release_arena, self._handle)

    def release(self) -> None:
        """Free all memory; the next run takes it anew. A `with` block does so at its end."""
        with self._raising():
            _ffi.call(lib.plansmith_runtime_release, self._handle)

    def __enter__(self) -> "Runtime":  # noqa: PYI034 (Self needs Python 3.11)
        return self

    def __exit__(self, *_exception: object) -> None:
        self.release()

    def _view(self, function: _ffi.Function, tensor: str | int) -> Any:
        raw = ffi.new("plansmith_runtime_view *")
        with self._raising():
            _ffi.call(function, self._handle, self._graph.tensor(tensor), raw)
        return raw

    @contextmanager
    def _raising(self) -> Iterator[None]:
        raised, named = self._bridge.raised, None
        try:
            yield
        except Error as error:
            if not raised:
                raise
            named = error
        if raised:
            first = raised[0]
            raised.clear()
            raise first from named
