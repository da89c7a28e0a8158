"""From a trial and a budget to a plan that a real step has checked."""

import math
import time
from typing import Any

import torch

from .. import checkpoint
from .._control import Control
from .._ffi import Error
from . import _loss, _meter, _shapes
from ._plan import Plan
from ._recipe import Recipe, Setup
from ._runner import Runner
from ._search import Candidate, Search
from ._stages import group
from ._trial import Measured, Trial

_CHECKS = 3
# The plain step is tried even if its simulation is over the budget by this share.
_DOUBT = 0.03


def budget_bytes(
    budget: float | str, model: torch.nn.Module, device: torch.device, copies: int = 1
) -> int:
    """A share is of what is free once there are `copies` tensors like each missing gradient."""
    if isinstance(budget, str) and budget.strip().endswith("%"):
        try:
            share = float(budget.strip()[:-1]) / 100
        except ValueError:
            share = math.nan
        if not 0 < share <= 1:
            raise Error(f"budget: {budget!r} is not a share above 0% and up to 100%")
    elif isinstance(budget, str) or not 0 < budget < 1:
        return checkpoint._bytes("budget", budget)
    else:
        share = budget
    trained = [p for p in model.parameters() if p.requires_grad and p.grad is None]
    local = (p.to_local() if hasattr(p, "to_local") else p for p in trained)
    coming = copies * sum(p.nbytes for p in local if p.device == device)
    return max(int(share * (_meter.free_bytes(device) - coming)), 0)


def _search(trial: Trial, measured: Measured, control: Control | None) -> Search:
    containers = [name.rpartition(".")[0] for name in measured.setup.calls]
    blocks = map(trial.model.get_submodule, measured.setup.calls)
    is_layer = [next(block.children(), None) is None for block in blocks]
    stage_of = group(measured.trace, list(map(containers.index, containers)), is_layer)
    return Search(measured.trace, stage_of, measured.foreign, control)


def timed_chain(trial: Trial, has_options: bool) -> checkpoint.Chain:
    """The chain, with its counted costs scaled to the time of a real step."""
    measured = trial.measure(Setup())
    search = _search(trial, measured, None)
    lean = search.leanest()
    started = time.perf_counter()
    trial.step(measured.setup, lean.program)
    if trial.device.type == "cuda":
        torch.cuda.synchronize(trial.device)
    scale = (time.perf_counter() - started) / (lean.solution.time_s or 1.0)
    lists: dict[str, Any] = search.chain.to_dict()
    if not has_options:
        lists.pop("options", None)
    for key in ("ftime", "btime"):
        lists[key] = [scale * each for each in lists[key]]
        for option in (option for stage in lists.get("options", ()) for option in stage):
            option[key] *= scale
    return checkpoint.Chain.parse(lists)


def _measure(trial: Trial, budget: int, control: Control | None) -> tuple[Measured, Search]:
    """With a large vocabulary the loss is chunked, unless the plain step fits as it is."""
    name, tensors = _loss.find_head(trial.model), trial.tensors()
    head = None if name is None else trial.model.get_submodule(name)
    if head is None or head in trial.sharded or (trial.loss is None and len(tensors) < 2):
        measured = trial.measure(Setup())
        return measured, _search(trial, measured, control)
    tokens = max(tensor.shape[:2].numel() for tensor in tensors.values())
    chunked = trial.measure(Setup(head=name, chunk_rows=_loss.chunk_rows(head, tokens)))
    search = _search(trial, chunked, control)
    # Whole, there are the logits, their logarithms and two gradients, beside all that is saved.
    if not chunked.logit_bytes or search.plain.peak // 2 + 3 * chunked.logit_bytes <= budget:
        whole = trial.measure(Setup())
        unchunked = _search(trial, whole, control)
        if not chunked.logit_bytes or unchunked.plain.peak <= budget:
            return whole, unchunked
    return chunked, search


def _checked(trial: Trial, setup: Setup, search: Search, budget: int) -> tuple[Candidate, int]:
    """A program and its real peak. Where that is too high, the budget is lowered by the error."""
    peaks: dict[Any, int] = {}

    def fits(candidate: Candidate) -> bool:
        if candidate.program not in peaks:
            peaks[candidate.program] = trial.peak(setup, candidate.program)
        return peaks[candidate.program] <= budget

    if budget < search.plain.peak <= budget * (1 + _DOUBT) and fits(search.plain):
        return search.plain, peaks[search.plain.program]
    # The tape's own small tensors, such as a random state in passing, are not simulated.
    target = budget - (search.plain.peak > budget) * min(budget // 1000, 1 << 14)
    for _ in range(_CHECKS):
        found = search.within(target)
        if found is None:
            break
        if fits(found):
            return found, peaks[found.program]
        target = min(budget - (peaks[found.program] - found.peak), found.peak - 1)
    leanest = search.leanest()
    if fits(leanest):
        return leanest, peaks[leanest.program]
    # When a collective lets go of its buffers differs from step to step.
    units = [module for module in trial.sharded if module is not trial.model]
    unit = max(
        (sum(p.numel() * p.element_size() for p in m.parameters()) for m in units), default=0
    )
    enough = peaks[leanest.program] + 2 * unit
    raise Error(f"no schedule fits in {budget} bytes; {enough} bytes would do")


def plan(trial: Trial, budget: int, control: Control | None) -> Plan:
    budget = -trial.ranks.greatest([-min(budget, 2**62)])[0]
    measured, search = _measure(trial, budget, control)
    found, peak = _checked(trial, measured.setup, search, budget)
    tensors = trial.tensors()
    shapes = {name: list(tensor.shape) for name, tensor in tensors.items()}
    axes = []
    for axis in _shapes.axes_of(shapes):
        # FSDP may not outlive a forward that raises, so only a batch or tokens are cut there.
        is_safe = axis.is_batch or any(not tensors[n].is_floating_point() for n, _ in axis.places)
        is_probed = axis.length > 1 and (is_safe or not trial.sharded)
        axes.append(trial.probe(measured, axis) if is_probed else axis)
    recipe = Recipe(
        budget=budget,
        setup=measured.setup,
        program=found.program,
        trace=measured.trace,
        shapes=shapes,
        axes=axes,
        entry_elements=measured.entry_elements,
        excess=max(peak - found.peak, 0),
    )
    runner = Runner(trial.model, trial.blocks, recipe.setup, recipe)
    return Plan._of(search.chain, found.solution, peak, runner)
