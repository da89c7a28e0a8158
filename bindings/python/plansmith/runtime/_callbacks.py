"""What the host gives the runtime, what its callbacks are handed, and their way into C."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._ffi import Error, borrowed_text, ffi, growable


def _address(pointer: Any) -> int:
    return int(ffi.cast("uintptr_t", pointer))


class View:
    """A tensor's address, size and shape. The address is 0 where only the shape is known."""

    def __init__(self, raw: Any, owner: object = None) -> None:
        self._owner = owner
        self.address = _address(raw.data)
        self.bytes: int = raw.bytes
        self.shape: tuple[int, ...] = tuple(raw.shape[0 : raw.rank])

    def set_shape(self, shape: Sequence[int], itemsize: int) -> None:
        """In `infer` and `settle`, set an output's shape; in `resize`, a workspace's."""
        # Python's integers, since a product of NumPy's wraps.
        dimensions = tuple(map(operator.index, shape))
        size = math.prod(dimensions) * operator.index(itemsize)
        if min((*dimensions, itemsize)) < 0 or size >= 2**64:
            raise Error(f"the shape {dimensions} with items of {itemsize} bytes is out of range")
        self.shape, self.bytes = dimensions, size

    def array(self, dtype: DTypeLike) -> NDArray[Any]:
        """The memory, which must be the host's own, as an array. Copy what must outlast it."""
        if self.bytes and not self.address:
            raise Error("the tensor has no memory here, only a shape")
        # The destructor does nothing but keep the memory's owner alive along with the array.
        start = ffi.gc(ffi.cast("void *", self.address), lambda _: self._owner)
        flat = np.frombuffer(ffi.buffer(start, self.bytes), dtype)
        return flat[: math.prod(self.shape)].reshape(self.shape) if self.shape else flat

    def __repr__(self) -> str:
        return f"<View {self.shape}: {self.bytes} bytes at {self.address:#x}>"


class Call:
    """One call of a kernel. `inputs` ends with its shape inputs."""

    def __init__(self, raw: Any) -> None:
        self.kernel: int = raw.kernel
        self.stream: int = raw.stream
        self.inputs = [View(raw.inputs[index]) for index in range(raw.input_count)]
        self.outputs = [View(raw.outputs[index]) for index in range(raw.output_count)]
        self.workspaces = [View(raw.workspaces[index]) for index in range(raw.workspace_count)]


class Transfer:
    """A copy of `source` to the address `destination`, after the earlier work on its stream."""

    def __init__(self, raw: Any) -> None:
        self.tensor: int = raw.tensor
        self.source = View(raw.source)
        self.source_device = borrowed_text(raw.source_device)
        self.source_format: int = raw.source_format
        self.destination = _address(raw.destination)
        self.destination_device = borrowed_text(raw.destination_device)
        self.destination_format: int = raw.destination_format
        self.stream_device = borrowed_text(raw.stream_device)
        self.stream: int = raw.stream


Callback = Callable[[Call], object]


@dataclass(frozen=True)
class Kernel:
    """The host's code for one kernel; with no `launch` it is skipped. Callbacks fail by raising.

    `infer` sets the outputs' shapes, and `resize` the workspaces', whenever an input's shape has
    changed. `settle` sets shapes that depend on results, after the launch. With `reads_values`,
    `infer` and `resize` get the inputs' addresses.
    """

    launch: Callback | None = None
    _: KW_ONLY
    infer: Callback | None = None
    resize: Callback | None = None
    settle: Callback | None = None
    reads_values: bool = False


@dataclass(frozen=True, kw_only=True)
class Host:
    """Memory and devices; by default the device "cpu", served from host memory.

    `allocate(device, bytes, alignment)` gives an address, and `free(device, address, bytes)` takes
    it back. `synchronize(device)` runs before memory is freed or handed over.
    `wait(device, stream, on_device, on_stream)` runs for edges between streams.
    """

    allocate: Callable[[str, int, int], int] | None = None
    free: Callable[[str, int, int], object] | None = None
    copy: Callable[[Transfer], object] | None = None
    synchronize: Callable[[str], object] | None = None
    wait: Callable[[str, int, str, int], object] | None = None


def _store(views: list[View], raw: Any) -> None:
    for index, view in enumerate(views):
        raw[index].bytes, raw[index].rank = view.bytes, len(view.shape)
        # A rank past the limit is the library's to refuse.
        raw[index].shape = view.shape[: len(raw[index].shape)]


class Bridge:
    """Keeps a runtime's C callbacks alive, and what they raise."""

    def __init__(self, kernels: dict[int, Kernel]) -> None:
        self.raised: list[BaseException] = []
        self._alive: list[Any] = []
        self._stages = {
            stage: self._stage(kernels, stage) for stage in ("launch", "infer", "resize", "settle")
        }

    def _callback(self, kind: str, function: Callable[..., Any], **failure: Any) -> Any:
        raised = self.raised

        def keep(_type: Any, exception: BaseException, _traceback: Any) -> None:
            raised.append(exception)

        c_type = f"plansmith_runtime_{kind}_fn"
        self._alive.append(ffi.callback(c_type, function, onerror=keep, **failure))
        return self._alive[-1]

    def _fallible(self, kind: str, function: Callable[..., object]) -> Any:
        def succeed(*arguments: Any) -> int:
            function(*arguments[:-1])
            return 0

        return self._callback(kind, succeed, error=1)

    def _stage(self, kernels: dict[int, Kernel], stage: str) -> Any:
        def run(raw: Any) -> None:
            call = Call(raw)
            getattr(kernels[call.kernel], stage)(call)
            if stage == "resize":
                _store(call.workspaces, raw.workspaces)
            elif stage != "launch":
                _store(call.outputs, raw.outputs)

        return self._fallible("call", run)

    def hook(self, callback: Callback | None) -> Any:
        return callback and self._fallible("call", lambda raw: callback(Call(raw)))

    def kernel(self, kernel: Kernel) -> Any:
        stages = {name: stage for name, stage in self._stages.items() if getattr(kernel, name)}
        return growable("plansmith_runtime_kernel", reads_values=kernel.reads_values, **stages)

    def host(self, host: Host) -> Any:
        raw, name = growable("plansmith_runtime_host"), borrowed_text
        if allocate := host.allocate:
            raw.allocate = self._callback(
                "allocate",
                lambda device, size, alignment, _: ffi.cast(
                    "void *", allocate(name(device), size, alignment)
                ),
            )
        if free := host.free:

            def take_back(device: Any, data: Any, size: int, _user: Any) -> None:
                free(name(device), _address(data), size)

            raw.free = self._callback("free", take_back)
        if copy := host.copy:
            raw.copy = self._fallible("copy", lambda transfer: copy(Transfer(transfer)))
        if synchronize := host.synchronize:
            raw.synchronize = self._fallible(
                "synchronize", lambda device: synchronize(name(device))
            )
        if wait := host.wait:
            raw.wait = self._fallible(
                "wait",
                lambda device, stream, on, other: wait(name(device), stream, name(on), other),
            )
        return raw
