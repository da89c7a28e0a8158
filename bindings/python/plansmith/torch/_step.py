"""One training step that follows a schedule.

The autograd graph is the plain model's, built once. A block that is not kept leaves empty slots
where autograd would save tensors, and running it again fills them. So each parameter gets its
gradient once and in the usual way, which is what DDP, hooks and tied weights rely on.
"""

import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.autograd.graph import saved_tensors_hooks
from torch.utils._pytree import tree_flatten, tree_unflatten

from .._ffi import Error
from ._state import BufferName, Surroundings, autocast_as, tensors_in

Forward = Callable[..., Any]


@dataclass
class Layout:
    """A model's blocks, and what a trial run showed about them."""

    device: torch.device
    blocks: list[torch.nn.Module]
    # Runs of blocks. A block that overwrites its input shares a stage with the one before.
    stages: list[range]
    # For each block, the buffers that its forward may change.
    buffers: list[list[BufferName]]
    # Blocks with an argument from outside the chain that is overwritten later.
    copying: set[int]


class Program:
    """A schedule in terms of blocks."""

    def __init__(self, layout: Layout, schedule: Iterable[tuple[str, int]]) -> None:
        self.layout = layout
        self.stage_of = [stage for stage, blocks in enumerate(layout.stages) for _ in blocks]
        # The forwards before the loss, then those before each backward from the last stage down.
        runs: list[list[tuple[str, int]]] = [[]]
        for op, stage in schedule:
            if op in ("loss", "backward"):
                runs.append([])
                continue
            first, *rest = layout.stages[stage]
            later = op if op == "forward_all" else "forward_none"
            runs[-1] += [(op, first), *((later, block) for block in rest)]
        self.first_pass = [op for op, _ in runs[0]]
        self.before_backward = runs[-2:0:-1]


class _Slot:
    """Stands in the graph for one saved tensor. Autograd frees it when it would have freed that."""

    __slots__ = ("__weakref__", "form", "tensor")

    def __init__(self, tensor: torch.Tensor) -> None:
        self.form = tensor.shape, tensor.dtype
        self.tensor = None


class _Held:
    """A tensor kept without its history."""

    def __init__(self, tensor: torch.Tensor, copy: bool = False) -> None:
        self.tensor = tensor.detach().clone() if copy else tensor.detach()
        self._state = self.tensor._version, tensor.requires_grad, copy

    def take(self) -> torch.Tensor:
        version, requires_grad, copy = self._state
        if self.tensor._version != version:
            raise Error("the input of a checkpointed block was overwritten before its backward")
        tensor = self.tensor.detach().requires_grad_(requires_grad)
        return tensor.clone() if copy else tensor


@dataclass(frozen=True)
class _Link:
    """An argument that is one of the previous block's outputs."""

    output: int


class _Call:
    """How to run a block again."""

    def __init__(
        self, layout: Layout, block: int, forward: Forward, arguments: Any, links: dict[int, int]
    ) -> None:
        self._forward, self._block = forward, block
        leaves, self._structure = tree_flatten(arguments)
        # One stand-in for each tensor: attention runs other kernels when `query is key`.
        self._tensors: dict[int, _Link | _Held] = {
            id(tensor): _Link(links[id(tensor)])
            if id(tensor) in links
            else _Held(tensor, block in layout.copying)
            for tensor in tensors_in(leaves)
        }
        self._leaves = [self._tensors.get(id(leaf), leaf) for leaf in leaves]
        self.surroundings = Surroundings(layout.device, layout.buffers[block])
        self.slots: list[weakref.ref[_Slot]] = []

    def rerun(self, previous: dict[int, torch.Tensor], fill: bool) -> dict[int, torch.Tensor]:
        tensors = {
            id(given): previous[given.output] if isinstance(given, _Link) else given.take()
            for given in self._tensors.values()
        }
        leaves = [tensors.get(id(leaf), leaf) for leaf in self._leaves]
        args, kwargs = tree_unflatten(leaves, self._structure)
        alike: list[bool] = []

        def pack(tensor: torch.Tensor) -> None:
            slot = self.slots[len(alike)]() if len(alike) < len(self.slots) else None
            alike.append(slot is None or slot.form == (tensor.shape, tensor.dtype))
            if slot is not None and fill:
                slot.tensor = tensor.detach()

        # With gradients on even when nothing is kept, so that the same kernels run every time.
        with (
            self.surroundings.restored(),
            autocast_as(self.surroundings.autocast),
            torch.enable_grad(),
            saved_tensors_hooks(pack, lambda _: None),
        ):
            output = self._forward(*args, **kwargs)
        if len(alike) != len(self.slots) or not all(alike):
            raise Error(f"block {self._block} saved other tensors when it was run again")
        return dict(enumerate(tensors_in(output)))

    def linked(self, previous: dict[int, torch.Tensor]) -> dict[int, _Held]:
        links = (given.output for given in self._tensors.values() if isinstance(given, _Link))
        return {output: _Held(previous[output]) for output in links}


class Step:
    """The state between one forward of the model and the end of its backward."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.next_block = 0
        # By block: those outputs of the block before it that it takes.
        self.checkpoints: dict[int, dict[int, _Held]] = {}
        self._calls: dict[int, _Call] = {}
        self._outputs: Sequence[weakref.ref[torch.Tensor]] = ()
        # The lowest stage that is ready for its backward, and the lowest with slots to fill.
        self._ready = self._needed = len(program.layout.stages)

    def observe(self, event: str, stage: int, outputs: Any = None) -> None:
        """Called at `enter`, `exit`, `rerun` and `reran` of each stage; for measuring."""

    def previous_outputs(self, block: int) -> dict[int, torch.Tensor]:
        # After a block that the model skipped, as LayerDrop does, a block holds its own inputs.
        outputs = self._outputs if block == self.next_block else ()
        found = enumerate(output() for output in outputs)
        return {index: tensor for index, tensor in found if tensor is not None}

    def forward(self, block: int, forward: Forward, args: Any, kwargs: Any) -> Any:
        program, stage = self.program, self.program.stage_of[block]
        blocks = program.layout.stages[stage]
        kept = program.first_pass[block] == "forward_all"
        call = None if kept else self._record(block, forward, (args, kwargs))
        if block == blocks[0]:
            self.observe("enter", stage)
        if call is None:
            output = forward(*args, **kwargs)
        else:
            with autocast_as(call.surroundings.autocast), self._dropping(call.slots, stage):
                output = forward(*args, **kwargs)
            if call.slots:
                self._needed = min(self._needed, stage)
        tensors = tensors_in(output)
        self._outputs, self.next_block = [weakref.ref(tensor) for tensor in tensors], block + 1
        if block == blocks[-1]:
            self.observe("exit", stage, tensors)
            for tensor in tensors:
                # A hook fires before any of the stage's backward has run, as the schedule assumes.
                if tensor.grad_fn is not None and program.before_backward[stage]:
                    tensor.register_hook(lambda _: self._prepare(stage))
        return output

    def _record(self, block: int, forward: Forward, arguments: Any) -> _Call:
        previous = self.previous_outputs(block)
        links = {id(tensor): index for index, tensor in previous.items()}
        call = self._calls[block] = _Call(self.program.layout, block, forward, arguments, links)
        if self.program.first_pass[block] == "forward_input":
            self.checkpoints[block] = call.linked(previous)
        return call

    def _dropping(self, slots: list[weakref.ref[_Slot]], stage: int) -> saved_tensors_hooks:
        def pack(tensor: torch.Tensor) -> _Slot:
            slot = _Slot(tensor)
            slots.append(weakref.ref(slot))
            return slot

        def unpack(slot: _Slot) -> torch.Tensor:
            if slot.tensor is None and self.next_block > self.program.layout.stages[stage][-1]:
                self._prepare(stage)
            if slot.tensor is None:
                raise Error(f"stage {stage} cannot be recomputed for this backward")
            return slot.tensor

        return saved_tensors_hooks(pack, unpack)

    def _prepare(self, stage: int) -> None:
        """Runs the schedule up to the backward of `stage`."""
        while self._ready > stage:
            self._ready -= 1
            self.observe("rerun", self._ready)
            self.observe(
                "reran", self._ready, self._rerun(self.program.before_backward[self._ready])
            )
        if self._ready <= self._needed:
            self._calls.clear()
            self.checkpoints.clear()

    def _rerun(self, forwards: list[tuple[str, int]]) -> dict[int, torch.Tensor]:
        current: dict[int, torch.Tensor] = {}
        for op, block in forwards:
            call = self._calls.get(block)
            if call is None:
                continue
            if block in self.checkpoints:
                current = {index: held.take() for index, held in self.checkpoints[block].items()}
            elif op == "forward_input":
                self.checkpoints[block] = call.linked(current)
            current = call.rerun(current, fill=op == "forward_all")
            if op == "forward_all":
                del self._calls[block]
                self.checkpoints.pop(block, None)
        return current
