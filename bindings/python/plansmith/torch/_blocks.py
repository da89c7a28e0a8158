"""Finding a model's blocks, and routing their forwards through a schedule."""

import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from .._ffi import Error
from ._step import Forward, Program, Step

# The runners that this thread is inside. A block called from within another is part of that one.
_inside = threading.local()


def find_blocks(model: torch.nn.Module) -> list[torch.nn.Module]:
    """The largest `ModuleList` if there is one, else the children; a `Sequential` is opened up."""
    lists = [module for module in model.modules() if isinstance(module, torch.nn.ModuleList)]
    if lists and not isinstance(model, torch.nn.Sequential):
        return list(max(lists, key=lambda found: sum(p.numel() for p in found.parameters())))
    return list(_opened(model))


def _opened(model: torch.nn.Module) -> Iterator[torch.nn.Module]:
    # Not `children()`, which leaves out a module's second use.
    for child in model._modules.values():
        if type(child) is torch.nn.Sequential and len(child):
            yield from _opened(child)
        elif child is not None:
            yield child


def _without_cache(argument: Any) -> Any:
    """None for a transformers `Cache`, to which a second run of the block would append again."""
    bases = type(argument).__mro__
    if not any(base.__name__ == "Cache" and "transformers" in base.__module__ for base in bases):
        return argument
    if argument.get_seq_length():
        raise Error("blocks cannot be recomputed with a filled key-value cache")
    return None


class _Routed:
    """A block's `forward`. An object rather than a closure, so that models copy and pickle."""

    def __init__(self, runner: "Runner", block: torch.nn.Module) -> None:
        self.runner, self.block = runner, block
        self.own_forward = vars(block).get("forward")

    @property
    def __wrapped__(self) -> Forward:
        """The real forward; `inspect.signature` looks here too."""
        forward: Forward = self.own_forward or partial(type(self.block).forward, self.block)
        return forward

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.runner in vars(_inside).get("runners", ()) or not torch.is_grad_enabled():
            return self.__wrapped__(*args, **kwargs)
        args = tuple(map(_without_cache, args))
        kwargs = {name: _without_cache(value) for name, value in kwargs.items()}
        return self.runner.forward(self.block, self._as_one_block, args, kwargs)

    def _as_one_block(self, *args: Any, **kwargs: Any) -> Any:
        outer = vars(_inside).get("runners", ())
        _inside.runners = (*outer, self.runner)
        try:
            return self.__wrapped__(*args, **kwargs)
        finally:
            _inside.runners = outer


def unroute(block: torch.nn.Module) -> None:
    routed = vars(block).get("forward")
    if isinstance(routed, _Routed):
        del block.forward
        if routed.own_forward is not None:
            block.forward = routed.own_forward


def runner_of(block: torch.nn.Module) -> "Runner | None":
    routed = vars(block).get("forward")
    return routed.runner if isinstance(routed, _Routed) else None


class Runner:
    """Begins a `Step` for each forward of the model, and hands it the blocks' calls."""

    def __init__(self, program: Program, begin: Callable[[Program], Step] = Step) -> None:
        self.program, self._begin = program, begin
        self._step: Step | None = None

    def install(self) -> None:
        for block in self.program.layout.blocks:
            unroute(block)
            block.forward = _Routed(self, block)

    def remove(self) -> None:
        for block in self.program.layout.blocks:
            if runner_of(block) is self:
                unroute(block)

    def forward(self, block: torch.nn.Module, forward: Forward, args: Any, kwargs: Any) -> Any:
        blocks, step = self.program.layout.blocks, self._step
        if step is None or block not in blocks[step.next_block :]:
            step = self._begin(self.program)
        self._step = None
        output = step.forward(blocks.index(block, step.next_block), forward, args, kwargs)
        if step.next_block < len(blocks):
            self._step = step
        return output

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_step": None}
