"""One recorded call of an operator, and its replay."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._ffi import Error
from ._graph import Node
from ._operators import tensors_among
from ._storage import Stored, View, copy_of


def generator_of(args: Any, kwargs: Any) -> torch.Generator | None:
    """The generator from which a call draws: the one that it is given, or its device's."""
    for given in (*args, *kwargs.values()):
        if isinstance(given, torch.Generator):
            return given
    first = next(iter(tensors_among(args)), None)
    device = torch.device(kwargs.get("device") or ("cpu" if first is None else first.device))
    if device.type in ("cpu", "meta"):
        return torch.default_generator
    backend = torch.get_device_module(device)
    index = backend.current_device() if device.index is None else device.index
    return backend.default_generators[index] if hasattr(backend, "default_generators") else None


class Call(Node):
    """Its arguments have a `View` in the place of each tensor."""

    __slots__ = ("args", "func", "grad", "kwargs", "places", "random", "written")

    def __init__(self, index: int, func: Any) -> None:
        super().__init__(index, ())
        self.func = func
        self.args: Any = ()
        self.kwargs: dict[str, Any] = {}
        # A few kernels return more when gradients are on.
        self.grad = torch.is_grad_enabled()
        # An array, so that it takes no memory from PyTorch's allocator.
        self.random: tuple[torch.Generator, NDArray[np.uint8]] | None = None
        # Each new value with its place among the results; each overwritten one with its successor.
        self.places: list[tuple[Stored, int, Any]] = []
        self.written: dict[Stored, Stored] = {}

    def replay(self, wanted: set[Stored], expendable: Callable[[Stored], bool]) -> None:
        targets = {
            old: old.get() if expendable(old) else copy_of(old.get()) for old in self.written
        }
        args = _real(self.args, targets)
        kwargs = {name: _real(item, targets) for name, item in self.kwargs.items()}
        torch._C._set_grad_enabled(self.grad)
        if self.random is None:
            result = self.func(*args, **kwargs)
        else:
            generator, then = self.random
            now = generator.get_state().numpy().copy()
            generator.set_state(torch.from_numpy(then))
            try:
                result = self.func(*args, **kwargs)
            finally:
                generator.set_state(torch.from_numpy(now))

        results = tensors_among(result)
        made = [(new, targets[old]) for old, new in self.written.items()]
        for value, place, form in self.places:
            if form_of(results[place]) != form:
                raise Error(f"{self.func} gave a result of another form when it was run again")
            made.append((value, results[place]))
        for value, data in made:
            if value in wanted:
                value.put(data)
                if value.held:
                    value.stamp()


def _real(item: Any, targets: dict[Stored, torch.Tensor]) -> Any:
    if type(item) is View:
        return item.of(targets[item.value] if item.value in targets else item.value.get())
    return [_real(part, targets) for part in item] if type(item) is list else item


def form_of(tensor: torch.Tensor) -> Any:
    return tensor.shape, tensor.stride(), tensor.dtype
