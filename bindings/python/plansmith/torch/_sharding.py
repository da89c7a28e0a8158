"""FSDP2: its hooks stay off the tape, its parameters are gathered for a rerun, its ranks agree."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from .._ffi import Error

T = TypeVar("T")


def sharded_modules(model: torch.nn.Module) -> list[torch.nn.Module]:
    fsdp: Any = sys.modules.get("torch.distributed.fsdp")
    if fsdp is None or not dist.is_initialized():
        return []
    modules = list(model.modules())
    if any(isinstance(module, fsdp.FullyShardedDataParallel) for module in modules):
        raise Error("FullyShardedDataParallel is not supported; shard with fully_shard")
    return [module for module in modules if isinstance(module, getattr(fsdp, "FSDPModule", ()))]


class Ranks:
    """The ranks over which some modules are sharded; without any, this one alone."""

    def __init__(self, modules: Iterable[torch.nn.Module]) -> None:
        parameters = (parameter for module in modules for parameter in module.parameters())
        mesh = next((p.device_mesh for p in parameters if hasattr(p, "device_mesh")), None)
        self._groups = [] if mesh is None else mesh.get_all_groups()
        self._device = None if mesh is None else mesh.device_type

    def __bool__(self) -> bool:
        return bool(self._groups)

    def least(self, own: T, key: Callable[[T], Any]) -> T:
        """The least of the ranks' objects, and of equals the first."""
        for group in self._groups:
            found = [own] * dist.get_world_size(group)
            dist.all_gather_object(found, own, group)
            own = min(found, key=key)
        return own

    def greatest(self, numbers: list[int]) -> list[int]:
        if not self._groups:
            return numbers
        tensor = torch.tensor(numbers, dtype=torch.int64, device=self._device)
        for group in self._groups:
            dist.all_reduce(tensor, dist.ReduceOp.MAX, group)
        return list(tensor.tolist())


class Gatherer:
    """Gathers the parameters that a rerun reads before their module's own backward has."""

    def __init__(self) -> None:
        self.is_active = False
        # The sharded modules that the forward is inside, from the outermost.
        self.open: list[torch.nn.Module] = []
        self._gathered: list[torch.nn.Module] = []

    @contextmanager
    def following(
        self, modules: list[torch.nn.Module], pause: Callable[[], None], resume: Callable[[], None]
    ) -> Iterator[None]:
        """Puts `pause` before FSDP's hooks on each module, and `resume` after them."""

        def entered(module: torch.nn.Module, *_: Any) -> None:
            self.open.append(module)
            resume()

        def left(*_: Any) -> None:
            self.open.pop()
            resume()

        self.is_active |= bool(modules)
        with ExitStack() as hooks:
            for module in modules:
                before, after = module.register_forward_pre_hook, module.register_forward_hook
                hooks.enter_context(before(lambda *_: pause(), prepend=True))
                hooks.enter_context(before(entered))
                hooks.enter_context(after(lambda *_: pause(), prepend=True))
                hooks.enter_context(after(left))
            yield

    def gather(self, values: Iterable[Any]) -> None:
        for value in values:
            for owner in reversed(value.owners):
                if value.data.untyped_storage().nbytes() or not value.data.numel():
                    break
                self.release(value.owners)
                owner.unshard()
                self._gathered.append(owner)

    def release(self, spared: tuple[torch.nn.Module, ...] = ()) -> None:
        for module in self._gathered:
            if module not in spared:
                module.reshard()
        self._gathered = [module for module in self._gathered if module in spared]
