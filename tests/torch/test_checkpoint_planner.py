"""The fast paths of `plansmith.torch` against their slow twins."""

import itertools
import random

import pytest
import torch
from fitting import llama, perceptron, text

from plansmith.torch import _fit
from plansmith.torch._frontier import frontier
from plansmith.torch._program import Program
from plansmith.torch._recipe import Setup
from plansmith.torch._trace import Call, Event, Simulation, Tensor, Trace
from plansmith.torch._trial import Trial


def random_trace(seed):
    draw = random.Random(seed)
    tensors, calls, events = [], [], []
    while len(tensors) < 8:
        inputs = tuple(draw.sample(range(len(tensors)), min(len(tensors), draw.randint(1, 2))))
        outputs = tuple(range(len(tensors), len(tensors) + draw.choice((1, 1, 2))))
        tensors += [Tensor(at, 0, draw.randint(1, 20), False, False) for at in outputs]
        events.append(Event("run", len(calls), 0, 0))
        calls.append(Call(inputs, outputs, (), draw.randint(1, 50), 0))
    saved = sorted(draw.sample(range(len(tensors)), 5))
    events += [Event("save", at, 0, 0) for at in saved]
    events += [Event("die", at, 0, 0) for at in range(len(tensors))] + [Event("end", 0, 0, 0)]
    events += [Event(kind, at, 0, 0) for at in saved[::-1] for kind in ("use", "drop")]
    return Trace(tensors, calls, events), saved


def literal_cost(trace, saved, keep):
    needed, cost = set(saved) - set(keep), 0
    for call in reversed(trace.calls):
        if needed & set(call.outputs):
            needed |= set(call.inputs) - set(keep)
            cost += call.cost
    return cost


@pytest.mark.parametrize("seed", range(30))
def test_the_frontier_is_the_hull_of_every_choice(seed):
    trace, saved = random_trace(seed)
    numbers = range(len(trace.tensors))
    subsets = (keep for count in range(10) for keep in itertools.combinations(numbers, count))
    points = {
        (sum(trace.tensors[at].size for at in keep), literal_cost(trace, saved, keep))
        for keep in subsets
    }
    choices = frontier(trace, frozenset())
    for price in (0.001, 0.1, 0.3, 0.7, 1, 2, 3, 5, 10, 30, 1000):
        best = min(size * price + cost for size, cost in points)
        assert min(size * price + cost for size, cost, _ in choices) == pytest.approx(best)
    for size, cost, keep in choices:
        step = Simulation.of(trace, Program(stage_of=[0], first_pass=["some"], keep=keep))
        assert (step.held_by_forward, step.cost, step.level) == (size, cost, 0)
        assert cost == literal_cost(trace, saved, keep)


@pytest.mark.parametrize("kind", ["llama", "perceptron"])
def test_the_simulated_peak_is_the_real_one(kind):
    case = (llama(3), text(2, 128)) if kind == "llama" else (perceptron(4), torch.randn(2048, 32))
    trial = Trial(*case, None, None)
    with trial.isolated():
        measured = trial.measure(Setup())
        search = _fit._search(trial, measured, None)
        lowest, highest = search.leanest().peak, search.plain.peak
        for step in range(5):
            found = search.within(lowest + (highest - lowest) * step**2 // 16)
            assert trial.peak(measured.setup, found.program) == pytest.approx(found.peak, rel=0.01)
