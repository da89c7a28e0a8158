"""Training steps on the sample that leave no trace on the model."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from .._ffi import Error
from . import _meter
from ._blocks import Runner, find_blocks, runner_of
from ._state import Surroundings, autocast_as, buffers_of, tensors_in

Loss = Callable[[Any], torch.Tensor]


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().requires_grad_(tensor.requires_grad).clone()


class Trial:
    """A model with its blocks, a sample and a loss."""

    def __init__(
        self,
        model: torch.nn.Module,
        sample: Any,
        blocks: Iterable[torch.nn.Module] | None,
        loss: Loss | None,
    ) -> None:
        if isinstance(model, torch.nn.parallel.DistributedDataParallel):
            model = model.module
        self.model, self._loss = model, loss
        self.blocks = find_blocks(model) if blocks is None else list(blocks)
        # A Sequential takes one argument, even if that is a tuple or a dictionary.
        one_argument = type(model).forward is torch.nn.Sequential.forward
        if isinstance(sample, Mapping) and not one_argument:
            self._arguments: Any = (), dict(sample)
        else:
            self._arguments = (
                (sample if type(sample) is tuple and not one_argument else (sample,)),
                {},
            )
        devices = [tensor.device for tensor in tensors_in(self._arguments)]
        if not devices:
            raise Error("the sample holds no tensor")
        self.device = max(devices, key=lambda device: device.type != "cpu")
        self._check()

    def _check(self) -> None:
        if self.device.type not in ("cpu", "cuda"):
            raise Error(f"the sample is on {self.device}; memory can be measured on cpu and cuda")
        if not self.blocks:
            raise Error("the model has no blocks; name them with blocks=")
        if getattr(self.model, "is_gradient_checkpointing", False):
            raise Error("the model checkpoints by itself; call gradient_checkpointing_disable()")
        modules = (module for block in self.blocks for module in block.modules())
        if any(isinstance(module, torch.nn.SyncBatchNorm) for module in modules):
            raise Error("SyncBatchNorm cannot be recomputed: each rank follows its own schedule")

    @contextmanager
    def isolated(self) -> Iterator[None]:
        """Inside, the model trains on copies of its buffers, gradients and random state."""
        parameters = [p for p in self.model.parameters() if p.requires_grad]
        gradients = [parameter.grad for parameter in parameters]
        modes = [(module, module.training) for module in self.model.modules()]
        earlier = {runner for module, _ in modes if (runner := runner_of(module))}
        try:
            for runner in earlier:
                runner.remove()
            if not self.model.training:
                self.model.train()
            for parameter in parameters:
                parameter.grad = torch.zeros_like(parameter)
            with Surroundings(self.device, buffers_of(self.model)).restored(), torch.enable_grad():
                yield
        finally:
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.grad = gradient
            for module, training in modes:
                module.training = training
            for runner in earlier:
                runner.install()

    def forward(self, runner: Runner) -> Any:
        """The output, and the copy of the sample that it came from, which counts as memory."""
        args, kwargs = arguments = tree_map_only(torch.Tensor, _copy, self._arguments)
        runner.install()
        try:
            if not isinstance(self.model, torch.nn.ModuleList):
                return self.model(*args, **kwargs), arguments
            for block in self.model:
                output = block(*args, **kwargs)
                args = (tensors_in(output)[0], *args[1:])
            return output, arguments
        finally:
            runner.remove()

    def train(self, runner: Runner) -> None:
        """One step. The sample and the output stay alive to its end, as in a training loop."""
        output, _arguments = self.forward(runner)
        if self._loss is not None:
            ends = [self._loss(output)]
        elif isinstance(output, Mapping) and output.get("loss") is not None:
            ends = [output["loss"]]
        else:
            ends = tensors_in(output)
        ends = [end for end in ends if end.requires_grad]
        if not ends:
            raise Error("nothing in the model's output needs a gradient")
        torch.clear_autocast_cache()
        with autocast_as(dict.fromkeys({"cpu", self.device.type})):
            torch.autograd.backward(ends, [torch.ones_like(end) for end in ends])

    def peak(self, runner: Runner) -> int:
        return _meter.memory(self.device, lambda _: self.train(runner))[0].peak
