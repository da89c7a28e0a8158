"""What a forward reads besides its arguments, so that it can be run again alike."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

# The module that owns a buffer, and the buffer's name.
BufferName = tuple[torch.nn.Module, str]


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def bytes_of(tensors: Iterable[torch.Tensor], device: torch.device) -> int:
    """The size of the distinct storages; an expanded view counts as large as its gradient."""
    sizes: dict[int, int] = {}
    for tensor in tensors:
        if tensor.device == device:
            storage = tensor.untyped_storage()
            key = storage.data_ptr()
            sizes[key] = max(sizes.get(key, 0), storage.nbytes(), tensor.nbytes)
    return sum(sizes.values())


def buffers_of(module: torch.nn.Module) -> list[BufferName]:
    owners = module.modules()
    return [(owner, name) for owner in owners for name, _ in owner.named_buffers(recurse=False)]


@contextmanager
def autocast_as(dtypes: dict[str, torch.dtype | None]) -> Iterator[None]:
    """Autocast on or off for each kind of device, without its cache of cast weights."""
    with ExitStack() as stack:
        for kind, dtype in dtypes.items():
            enabled = dtype is not None
            stack.enter_context(torch.autocast(kind, dtype, enabled=enabled, cache_enabled=False))
        yield


class Surroundings:
    """The random state, the autocast state and some buffers, as they are now."""

    def __init__(self, device: torch.device, buffers: Iterable[BufferName]) -> None:
        self._gpus = [device] if device.type == "cuda" else []
        states = torch.get_rng_state(), *map(torch.cuda.get_rng_state, self._gpus)
        self._random = [state.numpy().copy() for state in states]
        self._buffers = [(owner, name, getattr(owner, name).clone()) for owner, name in buffers]
        self.autocast = {
            kind: torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None
            for kind in {"cpu", device.type}
        }

    @contextmanager
    def restored(self) -> Iterator[None]:
        """Inside, the random state and the buffers are copies of the old; the real are untouched."""
        real = [owner._buffers[name] for owner, name, _ in self._buffers]
        with torch.random.fork_rng(self._gpus):
            on_cpu, *on_gpus = map(torch.from_numpy, self._random)
            torch.set_rng_state(on_cpu)
            for gpu, state in zip(self._gpus, on_gpus, strict=True):
                torch.cuda.set_rng_state(state, gpu)
            try:
                for owner, name, old in self._buffers:
                    owner._buffers[name] = old.clone()
                yield
            finally:
                for (owner, name, _), buffer in zip(self._buffers, real, strict=True):
                    owner._buffers[name] = buffer
