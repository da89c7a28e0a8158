"""Real steps on the sample: those that measure, and those that check a program."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from .._ffi import Error
from . import _isolation, _meter, _shapes
from ._blocks import find_blocks, unwrap
from ._cache import CacheIsUsedError
from ._loss import Head, Logits
from ._program import Program
from ._recipe import Setup
from ._runner import Pass, Runner, tensors_in
from ._sharding import Ranks, sharded_modules
from ._storage import Stored, copy_of, whole
from ._tape import Tape
from ._trace import Trace
from ._tracer import Tracer

Loss = Callable[[Any], torch.Tensor]


@dataclass(frozen=True, kw_only=True)
class Measured:
    setup: Setup
    trace: Trace
    foreign: frozenset[Any]
    entry_elements: int
    # The size of the logits, if the loss was chunked.
    logit_bytes: int


class _Fixed(Runner):
    """Follows one program, whatever the shapes."""

    def __init__(self, trial: "Trial", setup: Setup, program: Program) -> None:
        super().__init__(trial.model, trial.blocks, setup)
        self.program = program
        self.last: Pass | None = None

    def program_for(self, args: Any, kwargs: Any, ranks: Ranks) -> Program:
        return self.program

    def program_for_blocks(self, elements: int) -> Program:
        return self.program

    def begin(self, program: Program, args: Any, kwargs: Any) -> Pass:
        self.last = super().begin(program, args, kwargs)
        return self.last


class _Tracing(_Fixed):
    """Learns the order of the calls."""

    def __init__(self, trial: "Trial", setup: Setup, program: Program) -> None:
        super().__init__(trial, replace(setup, calls=()), program)
        self._trial, self.entry_elements = trial, 0
        self.mark: Callable[[], int] = lambda: 0

    def new_tape(self, program: Program) -> Tape:
        trial = self._trial

        class Undoing(Tracer):
            def overwrite(self, value: Stored, tensor: torch.Tensor) -> None:
                trial.before_write(tensor)
                super().overwrite(value, tensor)

        self.tracer = Undoing(program, self.model.buffers(), trial.device, self.mark)
        return self.tracer

    def number_of(self, block: torch.nn.Module, start: int, arguments: Any) -> int:
        if not self.calls:
            self.entry_elements = sum(tensor.numel() for tensor in tensors_in(arguments)[:1])
        self.calls.append(block)
        return len(self.calls) - 1

    def is_last(self, now: Pass) -> bool:
        return len(self.calls) == len(self.model)


class Trial:
    """A model with its blocks, a sample and a loss."""

    def __init__(
        self,
        model: torch.nn.Module,
        sample: Any,
        blocks: Iterable[torch.nn.Module] | None,
        loss: Loss | None,
    ) -> None:
        self.model = model = unwrap(model)
        self.loss = loss
        self.names = {module: name for name, module in model.named_modules()}
        self.blocks = find_blocks(model) if blocks is None else list(dict.fromkeys(blocks))
        # A Sequential takes one argument, even if that is a tuple or a dictionary.
        one_argument = type(model).forward is torch.nn.Sequential.forward
        if isinstance(sample, Mapping) and not one_argument:
            self.arguments: Any = (), dict(sample)
        else:
            self.arguments = sample if type(sample) is tuple and not one_argument else (sample,), {}
        devices = [tensor.device for tensor in tensors_in(self.arguments)]
        if not devices:
            raise Error("the sample holds no tensor")
        self.device = max(devices, key=lambda device: device.type != "cpu")
        self._check()
        self._pad()
        self.sharded = sharded_modules(model)
        self.ranks = Ranks(self.sharded)
        if self.ranks:
            self._share_largest_sample()
        self._leaves: list[torch.Tensor] = []
        # By address: the storages of the parameters, and a copy of each that a forward writes.
        self._originals: dict[int, torch.Tensor | None] = {}

    def _check(self) -> None:
        if self.device.type not in ("cpu", "cuda"):
            raise Error(f"the sample is on {self.device}; memory can be measured on cpu and cuda")
        if any(block not in self.names or block is self.model for block in self.blocks):
            raise Error("blocks= names a module that is not inside the model")
        if getattr(self.model, "is_gradient_checkpointing", False):
            raise Error("the model checkpoints by itself; call gradient_checkpointing_disable()")
        if any(hasattr(parameter, "ds_id") for parameter in self.model.parameters()):
            raise Error("ZeRO-3 is not supported; shard with fully_shard")
        if any(map(torch.nn.parameter.is_lazy, self.model.parameters())):
            raise Error("the model has lazy parameters; call it once before fit")

    def _pad(self) -> None:
        """transformers builds no mask for a batch without padding, but a later one may have some."""
        kwargs = self.arguments[1]
        for name, mask in kwargs.items():
            is_mask = name.endswith("attention_mask") and isinstance(mask, torch.Tensor)
            if is_mask and mask.dim() == 2 and mask.shape[1] > 1 and mask.all():
                kwargs[name] = mask.clone()
                kwargs[name][0, 1] = 0

    def _share_largest_sample(self) -> None:
        """Every rank of a sharded model must run the same steps."""
        own = tree_map_only(torch.Tensor, torch.Tensor.cpu, self.arguments)
        largest = self.ranks.least(own, lambda each: -sum(t.numel() for t in tensors_in(each)))
        self.arguments = tree_map_only(torch.Tensor, lambda t: t.to(self.device), largest)

    def tensors(self) -> dict[str, torch.Tensor]:
        return _shapes.named_tensors(_shapes.positional_names(self.model), *self.arguments)

    @contextmanager
    def isolated(self) -> Iterator[None]:
        with _isolation.isolated(self.model, self.device, bool(self.sharded)) as self._leaves:
            plain = [p for p in self.model.parameters() if type(p) is torch.nn.Parameter]
            storages = {p.untyped_storage()._cdata: p.untyped_storage() for p in plain}
            self._originals = dict.fromkeys(storages)
            try:
                yield
            finally:
                for address, original in self._originals.items():
                    if original is not None:
                        whole(storages[address], original.dtype).copy_(original)
                self._leaves, self._originals = [], {}

    def before_write(self, tensor: torch.Tensor) -> None:
        """A forward may write its parameters, as an embedding with `max_norm` does."""
        address = tensor.untyped_storage()._cdata
        if address in self._originals and self._originals[address] is None:
            self._originals[address] = copy_of(tensor)

    def train(
        self, runner: Runner, arguments: Any, loss: Loss | None, done: Callable[[], None]
    ) -> None:
        """One step. The sample and the output stay alive to its end, as in a training loop."""
        _isolation.seed(self.device)
        copies: dict[int, torch.Tensor] = {}
        leaves = list(self._leaves)

        def copy(tensor: torch.Tensor) -> torch.Tensor:
            # Tokens that are also the labels are two tensors in training.
            if id(tensor) not in copies or not tensor.is_floating_point():
                leaf = tensor.detach().requires_grad_(tensor.requires_grad)
                leaves.extend([leaf] if leaf.requires_grad else [])
                copies[id(tensor)] = leaf.clone()
            return copies[id(tensor)]

        args, kwargs = tree_map_only(torch.Tensor, copy, arguments)
        runner.install()
        try:
            output = self._forward(args, kwargs)
        finally:
            runner.remove()
            torch.clear_autocast_cache()
        if loss is not None:
            ends = [loss(output)]
        elif isinstance(output, Mapping) and output.get("loss") is not None:
            ends = [output["loss"]]
        else:
            ends = tensors_in(output)
            if not any(end.requires_grad and not end.dim() for end in ends):
                ends = [end.computed() if isinstance(end, Logits) else end for end in ends]
        ends = [end for end in ends if end.requires_grad]
        if not ends:
            raise Error("nothing in the model's output needs a gradient")
        with torch._C._DisableAutocast():
            gradients = [torch.ones_like(end) for end in ends]
            torch.autograd.backward(ends, gradients, inputs=None if self.sharded else leaves)
        done()

    def _forward(self, args: Any, kwargs: Any) -> Any:
        if type(self.model).forward is not torch.nn.Module.forward:
            return self.model(*args, **kwargs)
        for block in self.model:
            output = block(*args, **kwargs)
            args = (tensors_in(output)[0], *args[1:])
        return output

    def step(self, setup: Setup, program: Program) -> None:
        self.train(_Fixed(self, setup, program), self.arguments, self.loss, lambda: None)

    def peak(self, setup: Setup, program: Program) -> int:
        readings = _meter.memory(self.device, lambda _: self.step(setup, program))
        return self.ranks.greatest([readings[0].peak])[0]

    def measure(self, setup: Setup) -> Measured:
        try:
            measured = self._trace(setup, frozenset(), self.arguments, self.loss)
        except CacheIsUsedError:
            self.recover()
            return self.measure(replace(setup, drops_cache=False))
        if measured.foreign:
            measured = self._trace(setup, measured.foreign, self.arguments, self.loss)
        return self.ranks.least(measured, lambda _: 0)

    def probe(self, full: Measured, axis: _shapes.Axis) -> _shapes.Axis:
        """`axis`, with the figures of a step on a sample that is shorter along it."""
        short = max(axis.length // 4, min(axis.length - 1, 2))
        shorter = {
            id(tensor): _shapes.shorten(axis, name, tensor, short)
            for name, tensor in self.tensors().items()
        }
        arguments = tree_map_only(torch.Tensor, lambda t: shorter.get(id(t), t), self.arguments)
        has_loss = True

        def loss(output: Any) -> torch.Tensor:
            nonlocal has_loss
            assert self.loss is not None
            try:
                return self.loss(output)
            except Exception:  # noqa: BLE001 - Its labels may have the sample's shape.
                has_loss = False
                ends = (t.computed() if isinstance(t, Logits) else t for t in tensors_in(output))
                return sum(end.sum() for end in ends if end.requires_grad)

        try:
            probe = self._trace(full.setup, full.foreign, arguments, self.loss and loss)
        except Exception:  # noqa: BLE001 - The model takes no other length, as with channels.
            self.recover()
            return axis
        return _shapes.compare(axis, full.trace, short, probe.trace, has_loss)

    def recover(self) -> None:
        """After a forward that raised."""
        if self.model in self.sharded and hasattr(self.model, "reset_iter_state"):
            self.model.reset_iter_state()

    def _trace(
        self, setup: Setup, foreign: frozenset[Any], arguments: Any, loss: Loss | None
    ) -> Measured:
        runner = _Tracing(self, setup, Program(foreign=foreign))

        def step(mark: Callable[[], int]) -> None:
            runner.mark = mark
            self.train(runner, arguments, loss, lambda: runner.tracer.end_step())

        readings = _meter.memory(self.device, step)
        head: Head | None = runner.last.head if runner.last else None
        return Measured(
            setup=replace(setup, calls=[self.names[block] for block in runner.calls]),
            trace=runner.tracer.trace(readings),
            foreign=frozenset(runner.tracer.foreign),
            entry_elements=runner.entry_elements,
            logit_bytes=head.logit_bytes if head and head.was_chunked else 0,
        )
