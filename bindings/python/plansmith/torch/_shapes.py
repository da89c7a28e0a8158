"""Bounds on a trace at other shapes than the sample's.

Each axis of the sample is cut short once, and the step is measured again. How each figure falls
tells the power with which it grows along that axis.
"""

import inspect
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves

from .._ffi import Error
from ._trace import Trace

Shapes = Mapping[str, Sequence[int]]
# Lengths are rounded up to this many steps for each doubling, so that few programs are needed.
_STEPS = 16
_UNKNOWN = -1


class Axis(NamedTuple):
    """Dimensions of the sample's tensors that are taken to vary together."""

    places: Sequence[tuple[str, int]]
    length: int
    # The length of the shortened sample, and its figures in the order of the full one's.
    short: int = 0
    sizes: Sequence[int] = ()
    costs: Sequence[int] = ()
    temporaries: Sequence[int] = ()
    backgrounds: Sequence[int] = ()

    @property
    def is_batch(self) -> bool:
        return self.places[0][1] == 0


def positional_names(module: torch.nn.Module) -> list[str]:
    parameters = list(inspect.signature(type(module).forward).parameters.values())[1:]
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def named_tensors(names: Sequence[str], args: Any, kwargs: Any) -> dict[str, torch.Tensor]:
    """A call's tensors by argument; further ones of an argument are `name[1]` and so on."""
    labels = [*names, *(f"argument {at}" for at in range(len(names), len(args)))]
    found: dict[str, torch.Tensor] = {}
    for name, given in (*zip(labels, args, strict=False), *kwargs.items()):
        leaves = [leaf for leaf in tree_leaves(given) if isinstance(leaf, torch.Tensor)]
        found |= {f"{name}[{at}]" if at else name: leaf for at, leaf in enumerate(leaves)}
    return {name: tensor for name, tensor in found.items() if not tensor.is_nested}


def axes_of(shapes: Shapes) -> list[Axis]:
    places = defaultdict(list)
    for name, shape in shapes.items():
        for dimension, length in enumerate(shape):
            places[dimension > 0, length].append((name, dimension))
    return [Axis(each, length) for (_, length), each in sorted(places.items()) if length]


def shorten(axis: Axis, name: str, tensor: torch.Tensor, short: int) -> torch.Tensor:
    dimensions = [dimension for owner, dimension in axis.places if owner == name]
    for dimension in dimensions:
        tensor = tensor.narrow(dimension, 0, short)
    if not dimensions and tensor.dim() and tensor.dtype in (torch.int32, torch.int64):
        return tensor.clamp(max=short - 1)  # It may index the axis.
    return tensor.contiguous()


def lengths_in(shapes: Shapes, sample: Shapes, axes: Sequence[Axis]) -> list[int] | None:
    """A call's length along each axis, rounded up; None if it is of another form."""
    if shapes and sample.keys().isdisjoint(shapes):
        # Such as embeddings in the place of tokens.
        name, shape = next(iter(sample.items()))
        shapes = {name: next(iter(shapes.values()))[: len(shape)]}
    arguments = {name.partition("[")[0] for name in sample}
    more = any(name not in sample and name.partition("[")[0] in arguments for name in shapes)
    alike = {name for name in shapes if name in sample and len(shapes[name]) == len(sample[name])}
    if more or not alike:
        return None
    lengths = []
    for axis in axes:
        found = [shapes[name][dimension] for name, dimension in axis.places if name in alike]
        length = max(max(found, default=axis.length), 1)
        steps = math.ceil(_STEPS * math.log2(length / axis.length) - 1e-9)
        lengths.append(max(length, math.floor(axis.length * 2 ** (steps / _STEPS))))
    return lengths


def unlike_the_sample(shapes: Shapes, sample: Shapes, cause: str) -> Error:
    def show(each: Shapes) -> str:
        return ", ".join(f"{name} {list(shape)}" for name, shape in each.items())

    return Error(
        f"{cause}: this call has {show(shapes)}, and the sample had {show(sample)}; "
        "call fit with a sample like the largest batch"
    )


def _event_names(trace: Trace) -> Iterator[Any]:
    seen: Counter[Any] = Counter()
    for kind, item, segment, _ in trace.events:
        item = trace.calls[item].outputs[0] if kind == "run" else item
        name = kind, segment, None if kind in ("rest", "end") else trace.tensors[item].key
        seen[name] += 1
        yield name, seen[name]


def compare(axis: Axis, full: Trace, short: int, probe: Trace, has_loss: bool) -> Axis:
    sizes = {tensor.key: tensor.size for tensor in probe.tensors}
    calls = {probe.tensors[call.outputs[0]].key: call for call in probe.calls}
    twins = [calls.get(full.tensors[call.outputs[0]].key) for call in full.calls]
    events = zip(_event_names(probe), probe.events, strict=True)
    backgrounds = {name: e.background for name, e in events if has_loss or e.kind != "end"}
    return axis._replace(
        short=short,
        sizes=[sizes.get(tensor.key, _UNKNOWN) for tensor in full.tensors],
        costs=[twin.cost if twin else _UNKNOWN for twin in twins],
        temporaries=[twin.temporary if twin else _UNKNOWN for twin in twins],
        backgrounds=[backgrounds.get(name, _UNKNOWN) for name in _event_names(full)],
    )


class _Stretch:
    """One axis at another length."""

    def __init__(self, axis: Axis, length: int, trace: Trace) -> None:
        self.axis, self.ratio, self._short = axis, length / axis.length, axis.short / axis.length
        self._assumed = 1 if axis.is_batch else 2
        # The highest power of each segment's tensors bounds that of its gradients and workspace.
        self._highest: defaultdict[int, int] = defaultdict(
            lambda: 1 if axis.short else self._assumed
        )
        for tensor, short in zip(trace.tensors, axis.sizes, strict=False):
            power = self._power(tensor.size, short)
            power = self._assumed if power is None else math.ceil(power - 0.1)
            self._highest[tensor.segment] = max(self._highest[tensor.segment], min(power, 3))

    def _power(self, full: int, short: int) -> float | None:
        if full == short or not full:
            return 0.0
        return math.log(short / full, self._short) if 0 < short < full else None

    def of_tensor(self, size: int, at: int, segment: int) -> float:
        power = self._power(size, self.axis.sizes[at] if self.axis.short else _UNKNOWN)
        if self.ratio > 1:
            highest = self._highest[segment]
            return self.ratio ** (
                highest if power is None else min(math.ceil(power - 0.1), highest)
            )
        return self.ratio ** min(math.floor((power or 0) + 0.1), 2)

    def of_sum(self, full: int, short: int, segment: int) -> tuple[float, float]:
        """The share that may be constant, and the factor of the rest. It is convex in the length."""
        is_known = 0 <= short <= full
        constant = max((short / full - self._short) / (1 - self._short), 0.0) if is_known else None
        if self.ratio > 1:
            return constant or 0.0, self.ratio ** self._highest[segment]
        return (1.0, 1.0) if constant is None else (constant, max(self.ratio, self._short))


def stretch(trace: Trace, axes: Sequence[Axis], lengths: Sequence[int]) -> Trace:
    changed = [_Stretch(a, n, trace) for a, n in zip(axes, lengths, strict=True) if n != a.length]

    def bound(field: str, at: int, full: int, segment: int) -> int:
        if not full:
            return 0
        shorts = (getattr(s.axis, field)[at] if s.axis.short else _UNKNOWN for s in changed)
        parts = [s.of_sum(full, short, segment) for s, short in zip(changed, shorts, strict=True)]
        # The shares that are constant along different axes are the same bytes: weights' gradients.
        total, factor, done = 0.0, 1.0, 0.0
        for constant, more in sorted(parts):
            total, factor, done = total + (constant - done) * factor, factor * more, constant
        # A peak that was constant may have hidden a lower one that grows.
        hidden = factor if any(s.ratio > 1 for s in changed) else 0.0
        return math.ceil(full * max(total + (1 - done) * factor, hidden))

    tensors = [
        t._replace(
            size=math.ceil(t.size * math.prod(s.of_tensor(t.size, at, t.segment) for s in changed))
        )
        for at, t in enumerate(trace.tensors)
    ]
    calls = [
        call._replace(
            cost=bound("costs", at, call.cost, segment),
            temporary=bound("temporaries", at, call.temporary, segment),
        )
        for at, call in enumerate(trace.calls)
        for segment in [tensors[call.outputs[0]].segment]
    ]
    events = [
        event._replace(background=bound("backgrounds", at, event.background, event.segment))
        for at, event in enumerate(trace.events)
    ]
    return Trace(tensors, calls, events)
