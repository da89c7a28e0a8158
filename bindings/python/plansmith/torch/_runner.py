"""Routing the forwards of a model, its blocks and its head through a program."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from types import MethodType
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from .._ffi import Error
from . import _cache, _shapes
from ._loss import Head
from ._program import Program
from ._recipe import Recipe, Setup
from ._sharding import Ranks, sharded_modules
from ._tape import Tape

Forward = Callable[..., Any]
_ROUTE = "_plansmith_route"
# For each runner, the forward that this thread is in.
_thread = threading.local()


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


class _Routed:
    """A module's `forward`. An object rather than a closure, so that models copy and pickle."""

    def __init__(self, runner: "Runner", module: torch.nn.Module) -> None:
        self.runner: Runner | None = runner
        self.module, self.own_forward = module, vars(module).get("forward")

    @property
    def __wrapped__(self) -> Forward:
        """The real forward; `inspect.signature` looks here too."""
        forward: Forward = self.own_forward or MethodType(type(self.module).forward, self.module)
        return forward

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.runner is None or not torch.is_grad_enabled():
            return self.__wrapped__(*args, **kwargs)
        return self._outside_the_compiler(args, kwargs)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _outside_the_compiler(self, args: Any, kwargs: Any) -> Any:
        assert self.runner is not None
        return self.runner.forward(self.module, self.__wrapped__, args, kwargs)


def runners_in(model: torch.nn.Module) -> list["Runner"]:
    routes = (vars(module).get(_ROUTE) for module in model.modules())
    return list(dict.fromkeys(route.runner for route in routes if route))


class Pass:
    """One forward of the model."""

    def __init__(self, tape: Tape | None, drops_cache: bool) -> None:
        self.tape, self.withheld = tape, _cache.Withheld() if drops_cache else None
        self.next_call, self.is_in_block, self.may_chunk = 0, False, False
        self.head: Head | None = None
        # Where blocks are called without their model: the last one's outputs, and their versions.
        self.outputs: list[tuple[torch.Tensor, int]] = []

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        if self.tape is None or not self.tape.in_forward:
            yield
            return
        self.tape.pause()
        try:
            yield
        finally:
            self.tape.resume()

    def end(self) -> None:
        self.outputs.clear()
        if self.withheld:
            self.withheld.disable()
        if self.tape and self.tape.in_forward:
            self.tape.end_forward()


class Runner:
    """Without a recipe, a subclass chooses the program."""

    def __init__(
        self,
        model: torch.nn.Module,
        blocks: Sequence[torch.nn.Module],
        setup: Setup,
        recipe: Recipe | None = None,
    ) -> None:
        self.model, self.blocks, self.recipe = model, list(blocks), recipe
        self._names = _shapes.positional_names(model)
        self._follow(setup)
        parameters = [p for block in self.calls or blocks for p in block.parameters()]
        # Under autocast, a weight's gradient is the plain one only if its uses share one cast.
        self._shares_weights = len(set(parameters)) < len(parameters)
        self._is_agreed = False
        self._loose: Pass | None = None

    def _follow(self, setup: Setup) -> None:
        self.setup, self.calls = setup, list(map(self.model.get_submodule, setup.calls))
        self.head = None if setup.head is None else self.model.get_submodule(setup.head)

    def _routed(self) -> list[torch.nn.Module]:
        modules = [self.model, *self.blocks, *([] if self.head is None else [self.head])]
        return [m for m in dict.fromkeys(modules) if type(m).forward is not torch.nn.Module.forward]

    def install(self) -> None:
        for module in self._routed():
            module.forward = vars(module)[_ROUTE] = _Routed(self, module)

    def remove(self) -> None:
        for module in self._routed():
            route = vars(module).get(_ROUTE)
            if route is None or route.runner is not self:
                continue
            # Another library may have wrapped it since.
            route.runner = None
            del vars(module)[_ROUTE]
            if vars(module).get("forward") is route:
                del module.forward
                if route.own_forward is not None:
                    module.forward = route.own_forward

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loose": None}

    def program_for(self, args: Any, kwargs: Any, ranks: Ranks) -> Program:
        """All ranks of a sharded model get the same, since a rerun may gather parameters."""
        assert self.recipe is not None
        if ranks and not self._is_agreed:
            self.recipe = ranks.least(self.recipe, lambda r: (r.budget, -r.entry_elements))
            self._is_agreed = True
        recipe, shapes = self.recipe, self._shapes_of(args, kwargs)
        own = _shapes.lengths_in(shapes, recipe.shapes, recipe.axes)
        is_unlike, *lengths = ranks.greatest([own is None, *(own or [0] * len(recipe.axes))])
        program = None if is_unlike else recipe.program_for(lengths)
        if program is None:
            cause = f"no schedule is known to fit in {recipe.budget} bytes"
            raise _shapes.unlike_the_sample(shapes, recipe.shapes, cause)
        return program

    def _shapes_of(self, args: Any, kwargs: Any) -> _shapes.Shapes:
        tensors = _shapes.named_tensors(self._names, args, kwargs)
        return {name: tensor.shape for name, tensor in tensors.items()}

    def program_for_blocks(self, elements: int) -> Program:
        assert self.recipe is not None
        if elements > self.recipe.entry_elements:
            raise Error(
                f"the first block is given {elements} elements, and {self.recipe.entry_elements} "
                "for the sample; call fit with a sample like the largest batch"
            )
        return self.recipe.program

    def new_tape(self, program: Program) -> Tape | None:
        return None if program.is_plain else Tape(program, self.model.buffers())

    def number_of(self, block: torch.nn.Module, start: int, arguments: Any) -> int | None:
        """Which of the planned calls this is; the model may skip some, as LayerDrop does."""
        return next((at for at in range(start, len(self.calls)) if self.calls[at] is block), None)

    def forward(self, module: torch.nn.Module, forward: Forward, args: Any, kwargs: Any) -> Any:
        passes: dict[Runner, Pass] = vars(_thread)  # type: ignore[assignment]
        now = passes.get(self)
        if now is None and module is self.model:
            return self._whole(passes, forward, args, kwargs)
        if now is None:
            # In a backward, it is another checkpoint that runs the block again.
            if module not in self.blocks or torch._C._current_graph_task_id() != -1:
                return forward(*args, **kwargs)
            return self._by_itself(passes, module, forward, args, kwargs)
        if module is self.head and now.may_chunk:
            return self._chunked(now, *args, **kwargs)
        if now.is_in_block or module not in self.blocks:
            return forward(*args, **kwargs)
        number = self.number_of(module, now.next_call, (args, kwargs))
        number = max(now.next_call, len(self.calls)) if number is None else number
        return self._block(now, number, module, forward, args, kwargs)

    def begin(self, program: Program, args: Any, kwargs: Any) -> Pass:
        drops = self.setup.drops_cache and self.model.training
        return Pass(self.new_tape(program), drops and not _cache.is_asked_for(args, kwargs))

    def _whole(self, passes: dict["Runner", Pass], forward: Forward, args: Any, kwargs: Any) -> Any:
        sharded = [module for module in sharded_modules(self.model) if module is not self.model]
        now = self.begin(self.program_for(args, kwargs, Ranks(sharded)), args, kwargs)
        if self.head is not None and self.model.training:
            if self.head in sharded:
                raise Error("a head that is sharded by itself cannot be chunked; call fit again")
            # Without the labels, the logits are what is asked for.
            needed = self.recipe.shapes if self.recipe else {}
            now.may_chunk = needed.keys() <= self._shapes_of(args, kwargs).keys()
        passes[self], tape = now, now.tape
        try:
            if tape is None:
                return forward(*args, **kwargs)
            with tape.gatherer.following(sharded, tape.pause, tape.resume), tape.watching():
                return forward(*args, **kwargs)
        finally:
            del passes[self]
            now.end()

    def _by_itself(
        self,
        passes: dict["Runner", Pass],
        block: torch.nn.Module,
        forward: Forward,
        args: Any,
        kwargs: Any,
    ) -> Any:
        """A block of a bare `ModuleList`, or of a part of the model that is called directly."""
        if sharded_modules(self.model):
            raise Error("the blocks of a sharded model must be called through the fitted model")
        now, self._loose, arguments = self._loose, None, (args, kwargs)
        number = None if now is None else self.number_of(block, now.next_call, arguments)
        if now is None or number is None:
            if now is not None:
                now.end()
            elements = sum(tensor.numel() for tensor in tensors_in(arguments)[:1])
            # Here `use_cache` is the model's default, and not a request.
            now = self.begin(self.program_for_blocks(elements), (), {})
            number = self.number_of(block, 0, arguments) or 0
        passes[self], tape = now, now.tape
        try:
            if tape is not None:
                tape.forget_all_but(t for t, version in now.outputs if t._version == version)
            now.outputs.clear()
            with nullcontext() if tape is None else tape.watching():
                output = self._block(now, number, block, forward, args, kwargs)
        finally:
            del passes[self]
        if self.is_last(now):
            now.end()
        else:
            now.outputs = [(tensor.detach(), tensor._version) for tensor in tensors_in(output)]
            self._loose = now
        return output

    def is_last(self, now: Pass) -> bool:
        return now.next_call >= len(self.calls)

    def _block(
        self,
        now: Pass,
        number: int,
        block: torch.nn.Module,
        forward: Forward,
        args: Any,
        kwargs: Any,
    ) -> Any:
        if now.withheld:
            args = now.withheld.without_cache(block, args)
            kwargs = dict(
                zip(kwargs, now.withheld.without_cache(block, kwargs.values()), strict=True)
            )
        now.next_call, now.is_in_block, tape = number + 1, True, now.tape
        try:
            if tape is None:
                return forward(*args, **kwargs)
            tape.enter(2 * number + 1)
            is_kept = tape.keeping == "all"
            with tape.looking_away(tensors_in((args, kwargs))) if is_kept else nullcontext():
                output = forward(*args, **kwargs)
            if not self._shares_weights:
                torch.clear_autocast_cache()
            tape.enter(2 * number + 2)
            return output
        finally:
            now.is_in_block = False

    def _chunked(self, now: Pass, input: torch.Tensor) -> torch.Tensor:
        assert self.head is not None
        now.head = Head(self.head.weight, self.head.bias, self.setup.chunk_rows, now.unrecorded)
        return now.head.logits(input)
