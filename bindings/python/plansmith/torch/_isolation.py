"""Training steps that leave no trace on a model."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes

from ._runner import runners_in
from ._storage import has_storage


@contextmanager
def isolated(model: torch.nn.Module, device: torch.device, is_sharded: bool) -> Iterator[list[Any]]:
    """Inside, the model trains from one seed. It gives the leaves that may get gradients."""
    with ExitStack() as undo:
        undo.enter_context(_disable_current_modes())
        for runner in runners_in(model):
            runner.remove()
            undo.callback(runner.install)
        undo.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        undo.enter_context(torch.enable_grad())
        # Casts that were cached before belong to the real parameters.
        torch.clear_autocast_cache()
        undo.callback(torch.clear_autocast_cache)
        buffers: dict[int, torch.Tensor] = {}
        for module in model.modules():
            _keep_attributes(module, undo)
            for name, buffer in module._buffers.items():
                if buffer is not None:
                    module._buffers[name] = buffers.setdefault(id(buffer), buffer.clone())
        if not model.training:
            model.train()
        leaves = _muted(model, undo) if is_sharded else _stand_ins(model)
        for leaf in leaves:
            leaf.grad = torch.zeros_like(leaf)
        yield leaves


def seed(device: torch.device) -> None:
    random.seed(0)
    np.random.seed(0)
    torch.default_generator.manual_seed(0)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(0)


def _keep_attributes(module: torch.nn.Module, undo: ExitStack) -> None:
    def restore(target: dict[str, Any], before: dict[str, Any]) -> None:
        target.clear()
        target.update(before)

    for target in (vars(module), module._buffers, module._parameters):
        undo.callback(restore, target, dict(target))
    for value in vars(module).values():
        if isinstance(value, torch.Generator):
            undo.callback(value.set_state, value.get_state())
    # The step that needs most memory is the one that skips no layer.
    for owner in (module, vars(module).get("config")):
        if isinstance(rate := getattr(owner, "layerdrop", None), float) and rate > 0:
            undo.callback(setattr, owner, "layerdrop", rate)
            owner.layerdrop = 0.0


def _stand_ins(model: torch.nn.Module) -> list[torch.Tensor]:
    """New leaves over the same data, to which no optimizer, hook or reducer is attached."""
    twins: dict[int, torch.Tensor] = {}
    for module in model.modules():
        for name, real in module._parameters.items():
            if real is not None and real.requires_grad:
                if id(real) not in twins:
                    data = real.data if has_storage(real) else real.detach()
                    twins[id(real)] = torch.nn.Parameter(data)
                    vars(twins[id(real)]).update(vars(real))
                module._parameters[name] = twins[id(real)]
    return list(twins.values())


def _muted(model: torch.nn.Module, undo: ExitStack) -> list[torch.Tensor]:
    """FSDP keeps its own references to the parameters, so their hooks are put aside instead."""
    leaves = [parameter for parameter in model.parameters() if parameter.requires_grad]
    for leaf in leaves:
        undo.callback(setattr, leaf, "grad", leaf.grad)
        for hooks in (leaf._backward_hooks, leaf._post_accumulate_grad_hooks):
            if hooks:
                undo.callback(hooks.update, dict(hooks))
                hooks.clear()
    return leaves
