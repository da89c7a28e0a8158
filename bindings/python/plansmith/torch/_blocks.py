"""Finding a model's blocks: the members of all its stacks."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import nn


def unwrap(model: nn.Module) -> nn.Module:
    """The model inside `torch.compile` and `DistributedDataParallel`."""
    while True:
        if isinstance(model, nn.parallel.DistributedDataParallel):
            model = model.module
        elif isinstance(model, torch._dynamo.OptimizedModule):
            model = model._orig_mod
        else:
            return model


def find_blocks(model: nn.Module) -> list[nn.Module]:
    return list(dict.fromkeys(_blocks_in(model)))


def _blocks_in(parent: nn.Module) -> Iterator[nn.Module]:
    children = list(parent.children())
    is_stack = isinstance(parent, nn.ModuleList | nn.Sequential)
    forms = [_form(child) for child in children] if is_stack else []
    # Beside a stack, single layers are left to the stages before and after it.
    takes_layers = is_stack or not _has_stack(parent)
    for at, child in enumerate(children):
        is_repeated = is_stack and forms.count(forms[at]) > 1
        is_plain_sequence = type(child) is nn.Sequential and not isinstance(parent, nn.ModuleList)
        if isinstance(child, nn.ModuleList | nn.ModuleDict) and _is_only_a_container(child):
            yield from _blocks_in(child)
        elif _is_declared_block(child):
            yield child
        elif (is_plain_sequence and len(child)) or (not is_repeated and _has_stack(child)):
            yield from _blocks_in(child)
        elif takes_layers or all(
            next(found, None) is not None for found in (child.children(), child.parameters())
        ):
            yield child


def _form(module: nn.Module) -> Any:
    return type(module), [parameter.shape for parameter in module.parameters()]


def _is_only_a_container(module: nn.Module) -> bool:
    return type(module).forward is nn.Module.forward


def _is_declared_block(module: nn.Module) -> bool:
    """One that transformers' checkpointing would rerun whole, unless it is a stack of such itself."""
    names = {base.__name__ for base in type(module).__mro__}
    inner = (each for each in module.modules() if each is not module)
    return "GradientCheckpointingLayer" in names and not any(
        isinstance(each, nn.ModuleList) and len(each) > 1 and all(map(_is_stacked, each))
        for each in inner
    )


def _is_stacked(module: nn.Module) -> bool:
    """Such as a Swin layer; experts and attention heads have no norm of their own."""
    norms = sum("Norm" in type(each).__name__ for each in module.modules())
    return norms > 1


def _has_stack(module: nn.Module) -> bool:
    for each in module.modules():
        if isinstance(each, nn.ModuleList) and len(each):
            return True
        if isinstance(each, nn.Sequential):
            kinds = [type(child) for child in each if next(child.children(), None) is not None]
            if len(kinds) > len(set(kinds)):
                return True
    return False
