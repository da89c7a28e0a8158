"""Makes a PyTorch model train within a memory budget, recomputing as little as it can.

plansmith.torch.fit(model, sample, 2 * 2**30)
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch

from .. import checkpoint
from .._control import Control
from .._ffi import Error
from ._blocks import Runner, unroute
from ._measure import find_layout, measure_chain
from ._step import Program
from ._trial import Loss, Trial

__all__ = ["Plan", "fit", "measure"]

_ATTEMPTS = 4


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How a model now trains.

    `stages` gives the blocks of each stage of `chain`. `peak_memory_bytes` is the peak that a real
    step on the sample had.
    """

    chain: checkpoint.Chain
    stages: list[range]
    solution: checkpoint.Solution
    peak_memory_bytes: int
    _runner: Runner = field(repr=False)

    def remove(self) -> None:
        """Lets the model train as it did before."""
        self._runner.remove()


def measure(
    model: torch.nn.Module,
    sample: Any,
    *,
    blocks: Iterable[torch.nn.Module] | None = None,
    loss: Loss | None = None,
) -> checkpoint.Chain:
    """The model's chain on the sample's device. The arguments are those of `fit`."""
    trial = Trial(model, sample, blocks, loss)
    with trial.isolated():
        return measure_chain(trial, find_layout(trial))


def fit(
    model: torch.nn.Module,
    sample: Any,
    budget: float,
    *,
    blocks: Iterable[torch.nn.Module] | None = None,
    loss: Loss | None = None,
    control: Control | None = None,
) -> Plan:
    """Changes `model` in place, so that a step on inputs like `sample` needs at most `budget` bytes.

    The budget includes the sample, and leaves out parameters, their gradients and the optimizer.
    `sample` is a tensor, a tuple of positional arguments or a mapping of keyword arguments.
    `blocks` are the modules to schedule, in the order of their calls; by default the model's
    largest `ModuleList`, or else its children. `loss` maps the output to the loss; by default that
    is the output's `loss`, or else its sum. If training uses autocast, call this under it.
    If nothing fits, the error names a budget that does, and the model is left as it was.
    """
    trial = Trial(model, sample, blocks, loss)
    with trial.isolated():
        plan = _search(trial, int(budget), control)
    for module in trial.model.modules():
        unroute(module)
    plan._runner.install()
    return plan


def _search(trial: Trial, budget: int, control: Control | None) -> Plan:
    """Checks each schedule by a real step, and moves the solver's budget by the error it shows."""
    layout = find_layout(trial)
    chain = measure_chain(trial, layout)
    smallest = checkpoint.smallest_budget(chain) or 0
    tried: list[Plan] = []
    target = budget
    for attempt in range(_ATTEMPTS):
        fitting = any(plan.peak_memory_bytes <= budget for plan in tried)
        last_chance = attempt + 1 == _ATTEMPTS and not fitting
        target = smallest if last_chance else max(target, smallest)
        solution = checkpoint.solve(chain, target, control=control)
        if any(plan.solution.schedule == solution.schedule for plan in tried):
            # The chain's error differs a little between schedules, so look just past it.
            target += budget // 32 if fitting else -budget // 32
            continue
        runner = Runner(Program(layout, solution.schedule))
        peak = trial.peak(runner)
        stages = layout.stages
        tried.append(
            Plan(
                chain=chain,
                stages=stages,
                solution=solution,
                peak_memory_bytes=peak,
                _runner=runner,
            )
        )
        if fitting and peak > budget:
            break
        target = budget + (solution.peak_memory_bytes or 0) - peak
    plans = [plan for plan in tried if plan.peak_memory_bytes <= budget]
    if not plans:
        enough = max(smallest, min(plan.peak_memory_bytes for plan in tried))
        raise Error(f"no schedule fits in {budget} bytes; {enough} bytes would do")
    return min(plans, key=lambda plan: plan.solution.time_s or 0.0)
