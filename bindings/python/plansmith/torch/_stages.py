"""From a trace to a chain: its stages, and the options of each."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from ..checkpoint import Chain, Solution, StageOption
from ._frontier import frontier
from ._program import Keeping, Program
from ._trace import Call, Event, Simulation, Tensor, Trace

# A chain's times are those of a device that does this many FLOPs in a second.
FLOPS = 1e12
# So many of a stage's leanest choices are also tried with their backward in two halves.
_HALVED = 3
# The most single layers that are joined under a shortcut.
_SHORTCUT = 8


class Way(NamedTuple):
    """An option, for a stage by itself. Without `keep`, the stage is not recorded at all."""

    keep: frozenset[int] | None
    early: frozenset[int]
    cost: int
    held: int
    forward_peak: int
    backward_peak: int


class _Stage(NamedTuple):
    keys: list[Hashable]
    ways: list[Way]
    cost: int
    output: int
    # The peak of a forward that keeps nothing.
    bare_peak: int
    # What the rest of the step holds meanwhile, but for that which the chain counts.
    round_forward: int
    round_backward: int


def group(trace: Trace, stacks: Sequence[int], is_layer: Sequence[bool]) -> list[int]:
    """The stage of each segment.

    For each call of a block, `stacks` numbers its container, and `is_layer` says that it has no
    modules inside.
    """
    count = 2 * len(stacks) + 1
    busy = {tensor.segment for tensor in trace.tensors}
    # What runs between two blocks of one stack belongs to the first.
    inner = {2 * at for at in range(1, len(stacks)) if stacks[at - 1] == stacks[at]}
    starts = [segment in busy and segment not in inner for segment in range(count)]

    def join(first: int, last: int) -> None:
        starts[first + 1 : last + 1] = [False] * (last - first)

    last_read = {}
    for call in trace.calls:
        segment = trace.tensors[call.outputs[0]].segment
        last_read.update(dict.fromkeys(call.inputs, segment))
        # An input that is overwritten is no checkpoint.
        for old in map(trace.tensors.__getitem__, call.overwritten):
            if sum(starts[old.segment + 1 : segment + 1]) == 1:
                join(old.segment, segment)
    # What skips a stage is never freed, so a few single layers with a shortcut are one stage.
    for at, segment in last_read.items():
        crossed = [s for s in range(trace.tensors[at].segment + 1, segment + 1) if starts[s]]
        if 1 < len(crossed) <= _SHORTCUT:
            skipped = (s for s in range(crossed[0], crossed[-1]) if s % 2 and s in busy)
            if all(is_layer[s // 2] for s in skipped):
                join(crossed[0], segment)
    return [max(started - 1, 0) for started in accumulate(map(int, starts))]


class Stages:
    """A trace as a chain, and a solution of that chain as a program."""

    def __init__(self, trace: Trace, stage_of: Sequence[int], foreign: frozenset[Hashable]) -> None:
        self._stage_of, self._foreign = tuple(stage_of), foreign
        self._stages = stages = _Splitter(trace, stage_of).stages()
        # What is there all through the backward, so that a rerun finds it too.
        base = max(min(stage.round_backward - stage.output for stage in stages), 0)
        options = []
        for stage in stages:
            forward, backward = stage.round_forward - base, stage.round_backward - base
            options.append(
                [
                    StageOption(
                        btime=(2 * stage.cost + way.cost) / FLOPS,
                        xbar=way.held,
                        ftmp=max(forward + way.forward_peak - way.held, 0),
                        btmp=max(backward + way.backward_peak - way.held - stage.output, 0),
                    )
                    for way in stage.ways
                ]
            )
        own = [each[0] for each in options]
        self.chain = Chain(
            [stage.cost / FLOPS for stage in stages],
            [*(option.btime for option in own), 0],
            [base, *(stage.output for stage in stages)],
            [base, *(option.xbar for option in own)],
            [option.ftmp for option in own],
            [*(option.btmp for option in own), 0],
            ftmp_nograd=[max(s.round_forward + s.bare_peak - base - s.output, 0) for s in stages],
            options=[each[1:] for each in options],
        )

    def program(self, solution: Solution) -> Program:
        ways = [stage.ways[at] for stage, at in zip(self._stages, solution.options, strict=True)]
        # The forwards before the loss, then those before each backward from the last stage down.
        runs: list[list[tuple[int, Keeping]]] = [[]]
        for op, stage in solution.schedule:
            if op == "forward_all":
                runs[-1].append((stage, "all" if ways[stage].keep is None else "some"))
            elif op in ("loss", "backward"):
                runs.append([])
            else:
                runs[-1].append((stage, "input" if op == "forward_input" else "none"))
        chosen = list(zip(self._stages, ways, strict=True))
        return Program(
            stage_of=self._stage_of,
            first_pass=tuple(keeping for _, keeping in runs[0]),
            reruns=tuple(tuple(step for step in run if step[1] != "none") for run in runs[-2:0:-1]),
            keep=frozenset(stage.keys[at] for stage, way in chosen for at in way.keep or ()),
            early=frozenset(stage.keys[at] for stage, way in chosen for at in way.early),
            foreign=self._foreign,
        )


class _Splitter:
    """Cuts a trace into one for each stage, in which equal blocks come out equal."""

    def __init__(self, trace: Trace, stage_of: Sequence[int]) -> None:
        self._trace, self._count = trace, stage_of[-1] + 1
        self._made_in = [stage_of[tensor.segment] for tensor in trace.tensors]
        self._read_until = list(self._made_in)
        # The stage in which the model lets go of each tensor, if it does before the backward.
        self._dies_in: dict[int, int] = {}
        self._events: defaultdict[int, list[Event]] = defaultdict(list)
        has_ended = is_in_backward = False
        for event in trace.events:
            stage = stage_of[event.segment]
            has_ended |= event.kind == "end"
            is_in_backward |= has_ended and event.kind == "use"
            read = [event.item] if event.kind == "save" else []
            dying = [event.item] if event.kind == "die" and not is_in_backward else []
            if event.kind == "run":
                call = trace.calls[event.item]
                read, dying = list(call.inputs), list(call.overwritten)
            for at in read:
                self._read_until[at] = max(self._read_until[at], stage)
            self._dies_in.update(dict.fromkeys(dying, stage))
            self._events[stage].append(event)
        self._frontier, self._ways = cache(frontier), cache(self._measure)

    def stages(self) -> list[_Stage]:
        forward, backward = [0] * self._count, [0] * self._count
        own: defaultdict[int, list[int]] = defaultdict(list)
        for at, tensor in enumerate(self._trace.tensors):
            made = self._made_in[at]
            own[made].append(at)
            if self._lasts(at):
                for stage in range(self._count):
                    forward[stage] += tensor.size * (stage >= made)
                    backward[stage] += tensor.size * (stage >= made or self._survives(at))
            elif not tensor.is_borrowed:
                for stage in range(made + 1 + self._is_output(at), self._dies_in[at] + 1):
                    forward[stage] += tensor.size
        return [self._stage(at, own[at], forward[at], backward[at]) for at in range(self._count)]

    def _survives(self, at: int) -> bool:
        return at not in self._dies_in and not self._trace.tensors[at].is_borrowed

    def _lasts(self, at: int) -> bool:
        """Whether no schedule frees it: an output of the model, or what skips a stage."""
        skips = self._read_until[at] > self._made_in[at] + 1
        return skips or self._trace.tensors[at].is_pinned or self._survives(at)

    def _is_output(self, at: int) -> bool:
        return self._read_until[at] > self._made_in[at] and not self._lasts(at)

    def _stage(self, stage: int, own: list[int], forward: int, backward: int) -> _Stage:
        trace, local = self._trace, {at: index for index, at in enumerate(own)}
        tensors = tuple(
            Tensor(index, 0, 0 if self._lasts(at) else whole.size, *whole[3:])
            for index, at in enumerate(own)
            for whole in [trace.tensors[at]]
        )

        def localised(numbers: Sequence[int]) -> tuple[int, ...]:
            return tuple(local[at] for at in numbers if at in local)

        calls: list[Call] = []
        passes: tuple[list[Event], list[Event]] = [], []
        is_in_backward = False
        for kind, item, _, background in self._events[stage]:
            is_in_backward |= kind in ("use", "end")
            if kind == "run":
                call = trace.calls[item]
                item = len(calls)
                reads, makes, overwrites = map(localised, call[:3])
                calls.append(Call(reads, makes, overwrites, call.cost, call.temporary))
            elif kind in ("rest", "end") or item not in local:
                if kind in ("save", "die"):
                    continue
                kind, item = "rest", 0
            else:
                item = local[item]
            is_late = is_in_backward and kind not in ("run", "save")
            passes[is_late].append(Event(kind, item, 0, background))

        # Equal blocks differ only in how much lies under them.
        events: list[Event] = []
        floors = []
        for each in passes:
            floor = min((e.background for e in each if e.kind not in ("save", "die")), default=0)
            events += [e._replace(background=max(e.background - floor, 0)) for e in each]
            if each is passes[0]:
                events += [Event("die", at, 0, 0) for at in range(len(own))]
                events.append(Event("end", 0, 0, 0))
            floors.append(floor)
        outputs = frozenset(local[at] for at in own if self._is_output(at))
        ways, bare_peak = self._ways(Trace(tensors, tuple(calls), tuple(events)), outputs)
        return _Stage(
            keys=[trace.tensors[at].key for at in own],
            ways=ways,
            cost=sum(call.cost for call in calls),
            output=sum(tensors[at].size for at in outputs),
            bare_peak=bare_peak,
            round_forward=forward + floors[0],
            round_backward=backward + floors[bool(passes[1])],
        )

    def _measure(self, trace: Trace, outputs: frozenset[int]) -> tuple[list[Way], int]:
        def way(keep: frozenset[int] | None, early: frozenset[int] = frozenset()) -> Way:
            keeping: Keeping = "all" if keep is None else "some"
            program = Program(
                stage_of=[0], first_pass=[keeping], keep=keep or frozenset(), early=early
            )
            step, held = Simulation(trace, program), 0
            for event in trace.events:
                step.step(event)
                if event.kind == "end":
                    loose = (step.values[at] for at in outputs)
                    held = step.level + sum(value.size for value in loose if not value.held)
            return Way(keep, early, step.cost, held, step.forward_peak, step.peak)

        uses = tuple(Event("use", e.item, 0, 0) for e in trace.events if e.kind == "use")
        calls = tuple(call._replace(temporary=0) for call in trace.calls)
        choices = self._frontier(Trace(trace.tensors, calls, uses), outputs)
        found = [way(choice.keep) for choice in choices]
        halves = _first_halves(trace)
        found += [way(choice.keep, early) for choice in choices[:_HALVED] for early in halves]
        ways = [way(None)]
        for new in sorted(found, key=lambda each: each[2:]):
            if not any(all(map(int.__le__, old[2:], new[2:])) for old in ways):
                ways.append(new)
        return ways, way(frozenset()).forward_peak


def _first_halves(trace: Trace) -> list[frozenset[int]]:
    """For the narrowest cuts near the middle of what is saved: the tensors used only before them."""
    count = len(trace.calls)
    made, last, now = {}, {}, 0
    saved: set[int] = set()
    for kind, item, _, _ in trace.events:
        if kind == "run":
            now = item + 1
            made.update(dict.fromkeys(trace.calls[item].outputs, item))
            last.update(dict.fromkeys(trace.calls[item].inputs + trace.calls[item].outputs, item))
        elif kind == "save":
            saved.add(item)
            # Autograd saves an operator's inputs before it runs, and its outputs after.
            last[item] = now - (made[item] == now - 1)
    crossing, before = [0] * (count + 2), [0] * (count + 1)
    for at, tensor in enumerate(trace.tensors):
        crossing[made[at] + 1] += tensor.size
        crossing[last[at] + 1] -= tensor.size
        before[made[at] + 1] += tensor.size * (at in saved)
    crossing, before = list(accumulate(crossing)), list(accumulate(before))
    halves = []
    for low, high in ((0.25, 0.5), (0.5, 0.75)):
        cuts = [at for at in range(count) if low * before[-1] < before[at] <= high * before[-1]]
        if cuts:
            cut = min(cuts, key=lambda at: (crossing[at], abs(2 * before[at] - before[-1])))
            halves.append(frozenset(at for at in last if last[at] < cut))
    return halves
