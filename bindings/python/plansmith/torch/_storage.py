"""Tensors as views of storages, and the checks that a held storage has not changed."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch

from .._ffi import Error
from ._graph import Node, Value

_PLAIN = (torch.Tensor, torch.nn.Parameter)
_VIEWS = torch._C.DispatchKey.ADInplaceOrView


def has_storage(tensor: torch.Tensor) -> bool:
    is_dense = tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_quantized)
    return is_dense and (type(tensor) in _PLAIN or not _dispatches(tensor))


def _dispatches(tensor: torch.Tensor) -> bool:
    return type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def alias(tensor: torch.Tensor) -> torch.Tensor:
    """Without history, but with the same version counter, even from inside a dispatch mode."""
    with torch._C._SetExcludeDispatchKeyGuard(_VIEWS, False), torch._C._DisableTorchDispatch():
        return tensor.detach()


def whole(storage: torch.UntypedStorage, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty(0, dtype=dtype, device=storage.device).set_(storage)


def copy_of(tensor: torch.Tensor) -> torch.Tensor:
    """A copy of all the storage, so that every view of it has its place there too."""
    return whole(tensor.untyped_storage().clone(), tensor.dtype)


def samples(tensor: torch.Tensor, count: int) -> torch.Tensor:
    """A view of a few elements from all over the storage."""
    length = tensor.untyped_storage().nbytes() // tensor.element_size()
    # An odd step does not stay in one column.
    step = max(length // count - 1, 0) | 1
    return tensor.as_strided((min(count, length // step),), (step,), 0)


def changed() -> Error:
    return Error(
        "a tensor that a rerun needs was changed in place between the forward and the backward"
    )


class Stored(Value):
    """A value with its data. One without a node comes from outside, or cannot be rerun."""

    __slots__ = ("aliases", "data", "is_blank", "is_external", "owners", "storage", "versions")

    def __init__(self, key: str, stage: int, node: Node | None, storage: Any) -> None:
        super().__init__(key, stage, node)
        # A weak reference to the storage that the forward uses.
        self.storage = storage
        self.is_blank = self.is_external = False
        self.owners: tuple[Any, ...] = ()
        self.put(None)

    def put(self, data: torch.Tensor | None) -> None:
        self.data: Any = data
        # One for each version counter by which the storage is known.
        self.aliases = [] if data is None or data.is_inference() else [data]
        self.versions: list[int] | None = None

    def stamp(self) -> None:
        """From now on, nothing may write the data."""
        if self.versions is None:
            self.versions = [tensor._version for tensor in self.aliases]

    def get(self) -> torch.Tensor:
        versions = self.versions
        if versions is not None and versions != [tensor._version for tensor in self.aliases]:
            raise changed()
        return self.data


class View:
    """Where a tensor lies in its value."""

    __slots__ = ("dtype", "is_conj", "is_neg", "place", "value")

    def __init__(self, value: Stored, tensor: torch.Tensor) -> None:
        self.value, self.dtype = value, tensor.dtype
        self.place = tensor.shape, tensor.stride(), tensor.storage_offset()
        self.is_conj, self.is_neg = tensor.is_conj(), tensor.is_neg()

    def of(self, data: torch.Tensor) -> torch.Tensor:
        if data.dtype is not self.dtype or data.is_conj() or data.is_neg():
            data = whole(data.untyped_storage(), self.dtype)
        tensor = data.as_strided(*self.place)
        tensor = tensor.conj() if self.is_conj else tensor
        return torch._neg_view(tensor) if self.is_neg else tensor


class Fingerprints:
    """A few elements of each of some values: a write through `.data` changes no version."""

    def __init__(self, values: Iterable[Stored]) -> None:
        groups = defaultdict(list)
        for value in values:
            data = value.data
            if 0 < data.nbytes == data.untyped_storage().nbytes() and not data.is_meta:
                groups[data.device, data.dtype].append((value, samples(data, 4)))
        self._groups = [(group, self._bytes(group)) for group in groups.values()]

    @staticmethod
    def _bytes(group: list[tuple[Stored, torch.Tensor]]) -> torch.Tensor:
        return torch.cat([view for _, view in group]).view(torch.uint8)

    def spoil_changed(self) -> None:
        for group, before in self._groups:
            now = self._bytes(group)
            if not torch.equal(now, before):
                parts = (now != before).split([view.nbytes for _, view in group])
                for (value, _), differs in zip(group, parts, strict=True):
                    if differs.any():
                        value.versions = [-1]
