"""What to keep of one stage: the frontier of bytes kept against the cost of rerunning the rest.

At one price for a byte, the best choice is a minimum cut of the stage's graph. The prices at which
the choice changes are found as in Eisner and Severance's method, the largest steps first.
"""

import heapq
from collections import deque
from typing import NamedTuple

from ._trace import Trace

MAX_CHOICES = 14


class Choice(NamedTuple):
    size: int
    cost: int
    keep: frozenset[int]


def frontier(trace: Trace, free: frozenset[int]) -> list[Choice]:
    """The corners of the lower convex hull, from the leanest. The `free` tensors count no bytes."""
    graph = _Graph(trace, free)
    total_size = sum(tensor.size for tensor in trace.tensors) + 1
    leanest = graph.best(sum(call.cost for call in trace.calls) + 1, 1)
    fastest = graph.best(1, total_size)
    choices = {leanest, fastest}
    steps = [(0, leanest[:2], fastest[:2])]
    while steps and len(choices) < MAX_CHOICES:
        _, lean, fast = heapq.heappop(steps)
        for_byte, for_cost = lean[1] - fast[1], fast[0] - lean[0]
        found = graph.best(for_byte, for_cost)
        if found.size * for_byte + found.cost * for_cost < lean[0] * for_byte + lean[1] * for_cost:
            choices.add(found)
            for left, right in ((lean, found[:2]), (found[:2], fast)):
                heapq.heappush(steps, ((left[0] - right[0]) * (left[1] - right[1]), left, right))
    return sorted(choices, key=lambda choice: choice[:2])


class _Graph:
    """On the source's side of the cut lie the tensors that are needed and the calls that rerun."""

    def __init__(self, trace: Trace, free: frozenset[int]) -> None:
        self._trace = trace
        self._sizes = [0 if at in free else tensor.size for at, tensor in enumerate(trace.tensors)]
        self._producer = {out: at for at, call in enumerate(trace.calls) for out in call.outputs}
        self._saved = sorted({event.item for event in trace.events if event.kind == "use"})
        # Keeping what is later overwritten would take a copy.
        self._fleeting = {old for call in trace.calls for old in call.overwritten}
        self._fleeting |= {at for at, tensor in enumerate(trace.tensors) if tensor.is_borrowed}
        self._fleeting.difference_update(self._saved)

    def best(self, for_byte: int, for_cost: int) -> Choice:
        tensors, calls = self._trace.tensors, self._trace.calls
        first_call = len(tensors)
        source, sink = first_call + len(calls), first_call + len(calls) + 1
        endless = 1 + for_byte * sum(self._sizes) + for_cost * sum(call.cost for call in calls)
        edges = [(source, saved, endless) for saved in self._saved]
        for at, call in enumerate(calls):
            edges.append((first_call + at, sink, for_cost * call.cost))
            edges += [(first_call + at, read, endless) for read in call.inputs]
            for out in call.outputs:
                if not tensors[out].is_pinned:
                    price = endless if out in self._fleeting else for_byte * self._sizes[out]
                    edges.append((out, first_call + at, price))
        side = _source_side(edges, sink + 1, source, sink)
        needed = [at for at in side if at < first_call and not tensors[at].is_pinned]
        keep = frozenset(at for at in needed if first_call + self._producer[at] not in side)
        cost = sum(calls[at - first_call].cost for at in side if first_call <= at < source)
        return Choice(sum(self._sizes[at] for at in keep), cost, keep)


def _source_side(edges: list[tuple[int, int, int]], count: int, source: int, sink: int) -> set[int]:
    """The smallest source side of a minimum cut, by Dinic's algorithm."""
    leaving: list[list[int]] = [[] for _ in range(count)]
    heads: list[int] = []
    room: list[int] = []
    for tail, head, capacity in edges:
        leaving[tail].append(len(heads))
        leaving[head].append(len(heads) + 1)
        heads += head, tail
        room += capacity, 0
    while True:
        depth, queue = {source: 0}, deque([source])
        while queue:
            tail = queue.popleft()
            for edge in leaving[tail]:
                if room[edge] and heads[edge] not in depth:
                    depth[heads[edge]] = depth[tail] + 1
                    queue.append(heads[edge])
        if sink not in depth:
            return set(depth)
        untried = {vertex: list(leaving[vertex]) for vertex in depth}
        path: list[int] = []
        while path or untried[source]:
            tail = heads[path[-1]] if path else source
            if tail == sink:
                flow = min(room[edge] for edge in path)
                for edge in path:
                    room[edge] -= flow
                    room[edge ^ 1] += flow
                path.clear()
            elif not untried[tail]:
                untried[heads[path.pop() ^ 1]].pop()
            elif room[edge := untried[tail][-1]] and depth.get(heads[edge]) == depth[tail] + 1:
                path.append(edge)
            else:
                untried[tail].pop()
