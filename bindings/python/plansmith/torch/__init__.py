"""Makes a PyTorch model train within a memory budget, recomputing as little as it can.

plansmith.torch.fit(model, sample, "2GiB")
"""

from collections.abc import Iterable
from typing import Any

import torch

from .. import checkpoint
from .._control import Control
from .._ffi import Error, StrPath
from . import _fit, _plan
from ._blocks import unwrap
from ._plan import Plan
from ._trial import Loss, Trial

__all__ = ["Plan", "fit", "load", "measure"]


def measure(
    model: torch.nn.Module,
    sample: Any,
    *,
    blocks: Iterable[torch.nn.Module] | None = None,
    loss: Loss | None = None,
    options: bool = False,
) -> checkpoint.Chain:
    """The model's chain on the sample's device, in seconds. The arguments are those of `fit`.

    With `options`, each stage has its frontier of ways to be kept.
    """
    trial = Trial(model, sample, blocks, loss)
    with trial.isolated():
        return _fit.timed_chain(trial, options)


def fit(
    model: torch.nn.Module,
    sample: Any,
    budget: float | str,
    *,
    blocks: Iterable[torch.nn.Module] | None = None,
    loss: Loss | None = None,
    control: Control | None = None,
) -> Plan:
    """Changes `model` in place, so that a training step needs at most `budget`.

    The budget is bytes, a size such as "2GiB", or a share of the device's free memory such as "80%"
    or 0.8. It includes the sample, and leaves out parameters, their gradients and the optimizer.
    `sample` is a tensor, a tuple of positional arguments or a mapping of keyword arguments.
    `blocks` are the modules at which stages begin; by default the members of all the model's
    stacks. `loss` maps the output to the loss; by default that is the output's `loss`, or else its
    sum. If training uses autocast, call this under it.
    If nothing fits, the error names a budget that does, and the model is left as it was.
    """
    trial = Trial(model, sample, blocks, loss)
    budget = _fit.budget_bytes(budget, trial.model, trial.device)
    with trial.isolated():
        plan = _fit.plan(trial, budget, control)
    plan._install()
    return plan


def load(
    model: torch.nn.Module, path: StrPath, *, sample: Any = None, loss: Loss | None = None
) -> Plan:
    """Makes `model` train by a saved plan. With a `sample`, one real step checks its peak first."""
    plan = _plan.read(unwrap(model), path)
    if sample is not None:
        runner = plan._runner
        trial = Trial(model, sample, runner.blocks, loss)
        with trial.isolated():
            args, kwargs = trial.arguments
            peak = trial.peak(runner.setup, runner.program_for(args, kwargs, trial.ranks))
        if peak > plan.budget_bytes:
            raise Error(
                f"{path}: a step needs {peak} bytes, of {plan.budget_bytes}; call fit again"
            )
    plan._install()
    return plan
