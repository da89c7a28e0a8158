"""Measuring: a step in which every block keeps only its input, with a mark at each operator."""

import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from . import _call, _operators
from ._meter import Reading
from ._program import Program
from ._storage import Stored, View, samples
from ._tape import Tape
from ._trace import Call, Event, Kind, Simulation, Tensor, Trace


def _fingerprint(tensor: torch.Tensor) -> str:
    with torch._C._DisableTorchDispatch():
        plain = tensor.is_conj() or tensor.is_neg() or tensor.is_meta
        return "" if plain else repr(samples(tensor.detach(), 12).tolist())


class Tracer(Tape):
    """`foreign` gains the keys of values that turn out to be written by no operator."""

    def __init__(
        self,
        program: Program,
        buffers: Iterable[torch.Tensor],
        device: torch.device,
        mark: Callable[[], int],
    ) -> None:
        super().__init__(program, buffers)
        self._device, self._mark, self.foreign = device, mark, set(program.foreign)
        self._is_recording, self._count = True, 0
        self._numbers: dict[Stored, int] = {}
        self._tensors: list[Tensor] = []
        self._recorded: list[Call] = []
        # Each event, with the number of its mark.
        self._events: list[tuple[Kind, int, int, int | None]] = [("rest", 0, 0, 0)]
        # Of each value that the model still has: the callback at its death, and a few elements.
        self._alive: dict[Stored, tuple[Any, torch.dtype, str]] = {}

    def _note(self, kind: Kind, item: int = 0, segment: int | None = None) -> None:
        segment = self.segment if segment is None else segment
        mark = None if kind in ("save", "die") else self._mark()
        self._events.append((kind, item, segment, mark))

    def _died(self, value: Stored) -> None:
        if self._alive.pop(value, None):
            self._note("die", self._numbers[value])

    def _look_for_deaths(self) -> None:
        """A held storage outlives the model's last use of it, so its references are counted."""
        for value in [value for value in self._alive if value.held]:
            storage = value.storage()
            if torch._C._storage_Use_Count(storage._cdata) <= 1 + len(value.aliases):
                self._died(value)

    def enter(self, segment: int) -> None:
        self._look_for_deaths()
        super().enter(segment)
        self._note("rest")

    def pause(self) -> None:
        super().pause()
        self._note("rest")

    def end_forward(self) -> None:
        self._look_for_deaths()
        super().end_forward()
        self._note("end")

    def record(
        self, operator: _operators.Operator, func: Any, args: Any, kwargs: Any
    ) -> tuple[Any, _call.Call | None]:
        mark = self._mark()
        result, call = super().record(operator, func, args, kwargs)
        if call is None:
            self._events.append(("rest", 0, self.segment, mark))
            return result, call
        written = {self._value_in(t): t for t in operator.written(args, kwargs)}
        for old, new in call.written.items():
            is_borrowed = old.is_external or self._tensors[self._numbers[old]].is_borrowed
            self._add(new, written[new], is_borrowed)
        results = _operators.tensors_among(result)
        for value, place, _ in call.places:
            self._add(value, results[place], is_borrowed=False)

        def numbers(values: Iterable[Any]) -> tuple[int, ...]:
            return tuple(self._numbers[value] for value in values if not value.is_external)

        cost = _operators.cost(func, args, kwargs, result)
        self._events.append(("run", len(self._recorded), self.segment, mark))
        inputs, outputs, overwritten = map(numbers, (call.inputs, call.outputs, call.written))
        self._recorded.append(Call(inputs, outputs, overwritten, cost, 0))
        return result, call

    def _add(self, value: Stored, tensor: torch.Tensor, is_borrowed: bool) -> None:
        storage = tensor.untyped_storage()
        size = storage.nbytes() if tensor.device == self._device else 0
        self._numbers[value] = len(self._tensors)
        self._tensors.append(Tensor(value.key, self.segment, size, False, is_borrowed))
        if not is_borrowed:
            reference = weakref.ref(storage, lambda _: self._died(value))
            self._alive[value] = reference, tensor.dtype, _fingerprint(tensor)

    def overwrite(self, value: Stored, tensor: torch.Tensor) -> None:
        super().overwrite(value, tensor)
        self._alive.pop(value, None)
        # An unrecorded writer leaves the storage to the background.
        if not value.is_external and not self._is_recording:
            self._note("die", self._numbers[value])

    def _pass_through(self, *arguments: Any) -> Any:
        self._is_recording = False
        try:
            return super()._pass_through(*arguments)
        finally:
            self._is_recording = True

    def read(self, value: Stored, tensor: torch.Tensor) -> None:
        _, dtype, before = self._alive.get(value, (None, None, ""))
        is_comparable = before and value.node and not value.is_blank and dtype is tensor.dtype
        if is_comparable and _fingerprint(tensor) not in ("", before):
            # What read it before the write cannot be rerun either.
            number = self._numbers[value]
            readers = (call for call in self._recorded if number in call.inputs)
            spoiled = [number, *(output for call in readers for output in call.outputs)]
            self.foreign.update(self._tensors[each].key for each in spoiled)
            self._keep(value, tensor)
            value.node = None
        super().read(value, tensor)

    def save(self, value: Stored) -> None:
        super().save(value)
        self._note("save", self._numbers[value])

    def unpack(self, view: View, segment: int, stage: int) -> torch.Tensor:
        self._note("use", self._numbers[view.value], segment)
        tensor = super().unpack(view, segment, stage)
        self._note("rest", 0, segment)
        return tensor

    def unsave(self, value: Stored, segment: int) -> None:
        super().unsave(value, segment)
        self._note("drop", self._numbers[value], segment)

    def end_step(self) -> None:
        """What happens after this is no part of the trace."""
        self._count, self._mark = len(self._events), lambda: 0
        self._alive.clear()

    def trace(self, readings: Sequence[Reading]) -> Trace:
        """Simulates the same step, and puts down to the background what else the meter saw."""
        values = zip(self._tensors, self._numbers, strict=True)
        tensors = [tensor._replace(is_pinned=value.node is None) for tensor, value in values]
        calls = list(self._recorded)
        events: list[Event] = []
        simulation = Simulation(Trace(tensors, self._recorded, ()), self.program)
        for kind, item, segment, mark in self._events[: self._count]:
            before = simulation.level
            simulation.step(Event(kind, item, segment, 0))
            background = 0
            if mark is not None:
                level, peak = readings[mark]
                background = max(peak - simulation.level, 0)
                # The memory of a call, and of a rerun, is the simulation's to tell.
                if kind in ("run", "use"):
                    background = max(level - before, 0)
                if kind == "run":
                    temporary = max(peak - simulation.level - background, 0)
                    calls[item] = calls[item]._replace(temporary=temporary)
            if (
                kind == "use"
                and len(events) > 1
                and (events[-2].kind, events[-1].kind) == ("use", "rest")
            ):
                background = max(background, events.pop().background)
            events.append(Event(kind, item, segment, background))
        return Trace(tensors, calls, events)
