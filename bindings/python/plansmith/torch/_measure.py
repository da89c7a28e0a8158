"""From a model to its chain, by steps in which every stage is a checkpoint.

Such a step shows each stage's forward that saves nothing, its forward that saves all and its
backward, all amid the real model, and it never holds more than one stage's saved tensors.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from .._ffi import Error
from ..checkpoint import Chain
from . import _meter
from ._blocks import Runner
from ._state import buffers_of, bytes_of, tensors_in
from ._step import Forward, Layout, Program, Step
from ._trial import Trial

TIMED_STEPS = 2
# Larger buffers, such as masks, are copied for recomputation only if they were seen to change.
SMALL_BUFFER_BYTES = 1 << 16

Event = tuple[str, int]


def _each_a_checkpoint(layout: Layout) -> Program:
    count = len(layout.stages)
    schedule = [("forward_input", stage) for stage in range(count)] + [("loss", count)]
    for stage in reversed(range(count)):
        schedule += [("forward_all", stage), ("backward", stage)]
    return Program(layout, schedule)


def find_layout(trial: Trial) -> Layout:
    """Runs one forward, to see the order of the blocks and what they overwrite."""
    count = len(trial.blocks)
    singles = [range(block, block + 1) for block in range(count)]
    layout = Layout(trial.device, trial.blocks, singles, [[]] * count, set())
    before = {
        (owner, name): getattr(owner, name).clone() for owner, name in buffers_of(trial.model)
    }
    order, inputs = [], []

    class Probe(Step):
        def forward(self, block: int, forward: Forward, args: Any, kwargs: Any) -> Any:
            order.append(block)
            linked = set(map(id, self.previous_outputs(block).values()))
            for tensor in tensors_in((args, kwargs)):
                inputs.append((block, id(tensor) in linked, tensor.detach(), tensor._version))
            return super().forward(block, forward, args, kwargs)

    trial.forward(Runner(_each_a_checkpoint(layout), Probe))
    if order != list(range(count)):
        raise Error(
            f"the model must call its {count} blocks once each and in order, but it called "
            f"{order}; name the blocks with blocks="
        )
    overwritten = {
        (block, linked) for block, linked, now, version in inputs if now._version != version
    }
    inputs.clear()
    starts = [block for block in range(count) if (block, True) not in overwritten]

    def may_change(owner: torch.nn.Module, name: str) -> bool:
        now = getattr(owner, name)
        old = before.get((owner, name))
        return now.nbytes <= SMALL_BUFFER_BYTES or old is None or not torch.equal(now, old)

    return replace(
        layout,
        stages=[range(*ends) for ends in zip(starts, [*starts[1:], count], strict=True)],
        buffers=[[name for name in buffers_of(b) if may_change(*name)] for b in trial.blocks],
        copying={block for block, linked in overwritten if not linked},
    )


class _Observed:
    """A step with a mark at each event, and the sizes that were seen there."""

    def __init__(self, trial: Trial, layout: Layout) -> None:
        self._trial, self._program = trial, _each_a_checkpoint(layout)
        self.events: list[Event] = []
        self.checkpointed: dict[Event, int] = {}
        self.outputs = [0] * len(layout.stages)

    def __call__(self, mark: Callable[[], None]) -> None:
        record, device = self, self._trial.device
        self.events = []
        # The input of the stage in its backward: the stage before, were it kept, might hold it.
        lingering: list[Any] = []

        class Marking(Step):
            def observe(self, event: str, stage: int, outputs: Any = None) -> None:
                if event == "rerun":
                    lingering[:] = [self.checkpoints.get(self.program.layout.stages[stage][0])]
                held = [held.tensor for kept in self.checkpoints.values() for held in kept.values()]
                record.checkpointed[event, stage] = bytes_of(held, device)
                if event == "exit":
                    record.outputs[stage] = bytes_of(outputs, device)
                record.events.append((event, stage))
                mark()

        self._trial.train(Runner(self._program, Marking))
        lingering.clear()


def measure_chain(trial: Trial, layout: Layout) -> Chain:
    step, count = _Observed(trial, layout), len(layout.stages)
    # The first run also makes the libraries' lasting allocations, which are no part of a step.
    runs = [_meter.seconds(trial.device, step) for _ in range(TIMED_STEPS)]
    readings = _meter.memory(trial.device, step)
    if any(len(run) != len(readings) for run in runs):
        raise Error("the model called other blocks in another run; turn LayerDrop off to measure")
    # By event: the level at it, and the peak and the time from it to the next.
    level = {event: at.level for event, at in zip(step.events, readings, strict=False)}
    peak = {event: at.peak for event, at in zip(step.events, readings[1:], strict=True)}
    time = {event: min(run[at + 1] for run in runs) for at, event in enumerate(step.events)}

    # All that no schedule can free counts as the input: the sample, embeddings, masks, logits.
    outputs = step.outputs
    base = max(
        level[event, stage] - step.checkpointed[event, stage] - (event == "rerun") * outputs[stage]
        for event, stage in step.events
        if event in ("enter", "rerun")
    )
    ftime, btime, xbar, ftmp, btmp, nograd = [], [], [], [], [], []
    for stage, output in enumerate(outputs):
        enter, leave, rerun, reran = ((name, stage) for name in ("enter", "exit", "rerun", "reran"))
        between = peak[leave] - level[leave] if stage + 1 < count else 0
        bare = max(peak[enter] - level[enter] - output, between)
        saved, whole, backward = output, bare, 0
        if reran in level:  # Frozen stages at the start have no backward.
            saved = max(level[reran] - level[rerun], output)
            whole = max(peak[rerun] - level[rerun] - saved, between)
            backward = peak[reran] - level[reran]
        if stage == 0:
            before = readings[0].peak - base
            bare, whole = max(bare, before - output), max(whole, before - saved)
        ftime.append(min(time[enter], time.get(rerun, time[enter])))
        btime.append(time.get(reran, 0.0))
        xbar.append(saved)
        ftmp.append(whole)
        btmp.append(backward)
        nograd.append(bare)

    # The loss is all that lies between the last block and its backward.
    end = ("exit", count - 1)
    btime.append(time[end])
    btmp.append(max(peak[end] - step.checkpointed[end] - outputs[-1] - base, 0))
    return Chain(ftime, btime, [base, *outputs], [base, *xbar], ftmp, btmp, ftmp_nograd=nograd)
