"""One measured step as plain data, and the model that tells what any program would do on it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from ._graph import Follower, Node, Value
from ._program import Program


class Tensor(NamedTuple):
    """A value. Parameters, inputs and whatever else the tape does not make are left out."""

    key: Hashable
    segment: int
    size: int
    # No rerun gives it.
    is_pinned: bool
    # It lies in a storage from outside, such as a buffer's.
    is_borrowed: bool


class Call(NamedTuple):
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    # The inputs whose storages its first outputs take over.
    overwritten: tuple[int, ...]
    cost: int
    temporary: int


# `run` is about a call. Autograd `save`s a tensor, `use`s it and `drop`s it, and it `die`s when the
# model's own code lets go of it. `rest` and `end` only start a stretch, the latter with the loss.
Kind = Literal["run", "save", "use", "drop", "die", "rest", "end"]


class Event(NamedTuple):
    kind: Kind
    item: int
    segment: int
    # The most memory up to the next event that is in no tensor above: gradients, the sample.
    background: int


class Trace(NamedTuple):
    tensors: Sequence[Tensor]
    calls: Sequence[Call]
    events: Sequence[Event]

    @classmethod
    def of(cls, lists: Mapping[str, Any]) -> "Trace":
        calls = [Call(tuple(i), tuple(o), tuple(w), *rest) for i, o, w, *rest in lists["calls"]]
        tensors = [Tensor(*tensor) for tensor in lists["tensors"]]
        return cls(tensors, calls, [Event(*event) for event in lists["events"]])


class _Counted(Value):
    __slots__ = ("is_alive", "is_copy", "size")

    def __init__(self, tensor: Tensor, stage: int, node: Node) -> None:
        super().__init__(tensor.key, stage, None if tensor.is_pinned else node)
        # Whether the model has the original, and whether the data that is held is a rerun's.
        self.size, self.is_alive, self.is_copy = tensor.size, not tensor.is_borrowed, False


class Simulation(Follower[_Counted, Node]):
    """The memory and the rerun cost of a step, by the tape's own rules."""

    def __init__(self, trace: Trace, program: Program) -> None:
        super().__init__(program)
        self._trace = trace
        self.values: dict[int, _Counted] = {}
        self.level = self.peak = self.cost = self.forward_peak = self.held_by_forward = 0
        self._background = 0

    @classmethod
    def of(cls, trace: Trace, program: Program) -> "Simulation":
        simulation = cls(trace, program)
        for event in trace.events:
            simulation.step(event)
        return simulation

    @property
    def overall_peak(self) -> int:
        """After the forward, `peak` is that of the loss and the backward."""
        return max(self.peak, self.forward_peak)

    def step(self, event: Event) -> None:
        kind, item, segment, background = event
        if kind == "die":
            return self._die(self.values[item])
        if self.in_forward and kind != "drop":
            self.stage, self.keeping = self.program.place(segment)
        if kind == "save":
            value = self.values[item]
            if self.holds_when_read(value) or self.keeping == "all":
                self._keep(value)
            return self.save(value)
        temporary = 0
        if kind == "run":
            temporary = self._first_run(item)
        elif kind == "use":
            self._background = background
            self.use(self.values[item], self.program.place(segment)[0])
        elif kind == "drop":
            self.drop(self.values[item])
        elif kind == "end":
            self.end_forward()
            self.forward_peak, self.peak, self.held_by_forward = self.peak, 0, self.level
        self.peak = max(self.peak, self.level + temporary + background)

    def _first_run(self, index: int) -> int:
        call = self._trace.calls[index]
        inputs = [self.values[value] for value in call.inputs]
        is_recorded = self.keeping != "all"
        for value in inputs:
            if self.holds_when_read(value) and (is_recorded or value.need):
                self._keep(value)
        for old in call.overwritten:
            self._die(self.values[old])
        node = Node(index, inputs)
        for output in call.outputs:
            value = self.values[output] = _Counted(self._trace.tensors[output], self.stage, node)
            node.outputs.append(value)
            self.level += value.size * value.is_alive
            if self.holds_when_made(value) and is_recorded:
                self._keep(value)
        return call.temporary

    def _keep(self, value: _Counted) -> None:
        if not value.held:
            self.level += value.size * (not value.is_alive)
            self.hold(value)

    def _die(self, value: _Counted) -> None:
        if value.is_alive and (value.is_copy or not value.held):
            self.level -= value.size
        value.is_alive = False

    def _free(self, value: _Counted) -> None:
        if value.is_copy or not value.is_alive:
            self.level -= value.size

    def _run(
        self, node: Node, wanted: set[_Counted], expendable: Callable[[_Counted], bool]
    ) -> None:
        call = self._trace.calls[node.index]
        outputs = [self.values[output] for output in call.outputs]
        reused = sum(
            v.size for v in map(self.values.__getitem__, call.overwritten) if expendable(v)
        )
        made = sum(value.size for value in outputs)
        self.peak = max(self.peak, self.level + made - reused + call.temporary + self._background)
        self.cost += call.cost
        for value in outputs:
            if value in wanted:
                value.is_copy = True
                self.level += value.size
