"""All that a fitted model needs to choose each step's program, as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._program import Program
from ._search import Search
from ._shapes import Axis, Shapes, stretch
from ._trace import Simulation, Trace

# At other shapes, which no real step has checked, this share of the budget is left unused.
_MARGIN = 0.02


@dataclass(frozen=True, kw_only=True)
class Setup:
    """How the model is run, whatever the program."""

    # The name of the block of each call.
    calls: Sequence[str] = ()
    # The head whose logits are made this many rows at a time.
    head: str | None = None
    chunk_rows: int = 0
    drops_cache: bool = True


@dataclass(kw_only=True)
class Recipe:
    budget: int
    setup: Setup
    program: Program
    trace: Trace
    shapes: Shapes
    axes: Sequence[Axis]
    # The elements that the first block was given.
    entry_elements: int
    # How much more than its simulation the real step needed.
    excess: int
    _programs: dict[tuple[int, ...], Program | None] = field(default_factory=dict)

    def program_for(self, lengths: Sequence[int]) -> Program | None:
        if all(length == axis.length for axis, length in zip(self.axes, lengths, strict=True)):
            return self.program
        key = tuple(lengths)
        if key not in self._programs:
            self._programs[key] = self._search(lengths)
        return self._programs[key]

    def _search(self, lengths: Sequence[int]) -> Program | None:
        is_within = all(n <= axis.length for axis, n in zip(self.axes, lengths, strict=True))
        if is_within and self.program.is_plain:
            return self.program
        trace = stretch(self.trace, self.axes, lengths)
        budget = int(self.budget * (1 - _MARGIN)) - self.excess
        found = Search(trace, self.program.stage_of, self.program.foreign).within(budget)
        if is_within and (not found or Simulation.of(trace, self.program).cost <= found.cost):
            return self.program
        return found.program if found else None

    def to_dict(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "_programs"}
        parts = {"setup": vars(self.setup), "program": self.program.to_dict()}
        return fields | parts | {"trace": self.trace._asdict()}

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> "Recipe":
        parts = {
            "setup": Setup(**fields["setup"]),
            "program": Program.of(fields["program"]),
            "trace": Trace.of(fields["trace"]),
            "axes": [Axis(*axis) for axis in fields["axes"]],
        }
        return cls(**{**fields, **parts})
