"""What a step holds, what it reruns and when it frees: the rules of both the tape and its model.

A value is *needed* while autograd has saved it, or an operator that must be rerun reads it. An
operator must be rerun while one of its outputs is needed and not held. Both are counted, so a value
is freed at its last use, and a rerun covers only what the backward asks for.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

from ._program import Program


class Value:
    """The contents of one storage, from the operator that writes it to the next that does."""

    __slots__ = ("held", "key", "need", "node", "saves", "stage")

    def __init__(self, key: Hashable, stage: int, node: "Node | None") -> None:
        self.key, self.stage, self.node = key, stage, node
        self.held, self.need, self.saves = False, 0, 0


class Node:
    """One call of an operator. Later calls have a larger `index`."""

    __slots__ = ("index", "inputs", "missing", "outputs")

    def __init__(self, index: int, inputs: Iterable[Value]) -> None:
        self.index, self.inputs, self.missing = index, list(inputs), 0
        self.outputs: list[Value] = []


V = TypeVar("V", bound=Value)
N = TypeVar("N", bound=Node)


class Follower(Generic[V, N]):
    """Follows a program through one step. A subclass stores the data and runs the operators."""

    def __init__(self, program: Program) -> None:
        self.program, self.in_forward = program, True
        self.stage, self.keeping = program.place(0)
        self._held_in_forward: list[Value] = []
        self._inputs: defaultdict[int, list[Value]] = defaultdict(list)
        self._values: defaultdict[int, list[Value]] = defaultdict(list)
        # The lowest stage whose reruns are done.
        self._ready = len(program.reruns)
        # While a rerun is being laid out: the values that it sets free.
        self._released: list[Value] | None = None

    def _free(self, value: V) -> None:
        raise NotImplementedError

    def _run(self, node: N, wanted: set[V], expendable: Callable[[V], bool]) -> None:
        """Stores those outputs that are `wanted`. An `expendable` input may be overwritten."""
        raise NotImplementedError

    def holds_when_made(self, value: V) -> bool:
        self._values[self.stage].append(value)
        return value.node is None or (self.keeping == "some" and value.key in self.program.keep)

    def holds_when_read(self, value: V) -> bool:
        if value.stage == self.stage:
            return False
        self._inputs[self.stage].append(value)
        # A rerun passes on only what one stage gives the next.
        return self.keeping != "none" or value.stage < self.stage - 1

    def hold(self, value: V) -> None:
        """Until the forward ends, and after that for as long as it is needed."""
        self._supply(value)
        value.need += 1
        self._held_in_forward.append(value)

    def save(self, value: V) -> None:
        value.saves += 1
        stack: list[Value] = [value]
        while stack:
            needed = stack.pop()
            needed.need += 1
            if needed.need == 1 and not needed.held and (node := needed.node):
                node.missing += 1
                if node.missing == 1:
                    stack += node.inputs

    def drop(self, value: V) -> None:
        value.saves -= 1
        self._release([value])

    def end_forward(self) -> None:
        self.in_forward = False
        held, self._held_in_forward = self._held_in_forward, []
        self._release(held)

    def use(self, value: V, stage: int) -> None:
        """Makes `value` held, for the backward of an operator of `stage`."""
        while not self.in_forward and self._ready > stage:
            self._ready -= 1
            if self.program.reruns[self._ready]:
                targets = dict.fromkeys(self._kept_by_rerun(self._ready))
                self._recompute(targets, targets.__contains__)
        if not value.held:
            early = frozenset() if value.key in self.program.early else self.program.early
            self._recompute([value], lambda other: other.key not in early)

    def _kept_by_rerun(self, before: int) -> Iterable[Value]:
        for stage, keeping in self.program.reruns[before]:
            yield from self._inputs[stage]
            if keeping == "all":
                yield from (value for value in self._values[stage] if value.saves)
            elif keeping == "some":
                yield from (v for v in self._values[stage] if v.key in self.program.keep)

    def _supply(self, value: Value) -> None:
        value.held = True
        if value.need and (node := value.node):
            node.missing -= 1
            if not node.missing:
                self._release(list(node.inputs))

    def _release(self, stack: list[Value]) -> None:
        while stack:
            value = stack.pop()
            value.need -= 1
            if value.need:
                continue
            if value.held:
                value.held = False
                if self._released is None:
                    self._free(value)  # type: ignore[arg-type]
                else:
                    self._released.append(value)
            elif node := value.node:
                node.missing -= 1
                if not node.missing:
                    stack += node.inputs

    def _recompute(self, targets: Iterable[Value], retains: Callable[[Value], bool]) -> None:
        nodes: set[Node] = set()
        stack = [value for value in targets if value.need]
        while stack:
            value = stack.pop()
            if not value.held and value.node and value.node not in nodes:
                nodes.add(value.node)
                stack += value.node.inputs
        present = {value for node in nodes for value in node.inputs if value.held}

        # Backwards, so that each value's need is final when its turn comes.
        released: list[Value] = []
        self._released = released
        wanted: set[Value] = set()
        last_reader: dict[Value, Node] = {}
        order = []
        for node in sorted(nodes, key=lambda node: node.index, reverse=True):
            for value in node.outputs:
                if value.need and not value.held and retains(value):
                    self._supply(value)
                    wanted.add(value)
            if not wanted.isdisjoint(node.outputs):
                order.append(node)
                for value in node.inputs:
                    last_reader.setdefault(value, node)
                    if value not in present:
                        wanted.add(value)
        self._released = None
        self._execute(order[::-1], wanted, last_reader, released)

    def _execute(
        self,
        nodes: list[Node],
        wanted: set[Value],
        last_reader: dict[Value, Node],
        released: list[Value],
    ) -> None:
        free: Callable[[Value], None] = self._free  # type: ignore[assignment]
        for value in released:
            if value not in last_reader:
                free(value)
        for node in nodes:
            ending = [v for v in node.inputs if not v.held and last_reader[v] is node]
            self._run(node, wanted, wanted.intersection(ending).__contains__)  # type: ignore[arg-type]
            for value in ending:
                free(value)
