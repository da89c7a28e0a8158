"""A schedule, in the terms in which a training step follows it.

A forward is cut into *segments*: 0 is what runs before the first block, `2 * i + 1` is the `i`-th
call of a block, and `2 * i + 2` is what runs after it. A stage is a run of segments. A value is
named by a *key*: its segment, its operator and how often that has run in the segment.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

# How a stage runs. `all` keeps what autograd saves, `some` its input and the values in `keep`,
# `input` only that, and `none` nothing.
Keeping = Literal["all", "some", "input", "none"]


@dataclass(frozen=True, kw_only=True)
class Program:
    """In the default one, each segment is a stage that keeps only its input."""

    stage_of: Sequence[int] = ()
    first_pass: Sequence[Keeping] = ()
    # For each stage, the forwards that come just before its backward.
    reruns: Sequence[Sequence[tuple[int, Keeping]]] = ()
    keep: frozenset[Hashable] = frozenset()
    # Values that are dropped again if they are only rerun on the way to a later one.
    early: frozenset[Hashable] = frozenset()
    # Values that something other than an operator writes, so that no rerun gives them.
    foreign: frozenset[Hashable] = frozenset()

    @property
    def is_plain(self) -> bool:
        return bool(self.first_pass) and all(keeping == "all" for keeping in self.first_pass)

    def place(self, segment: int) -> tuple[int, Keeping]:
        """The stage of a segment and its first pass, also for more calls than were planned."""
        if segment >= len(self.stage_of):
            return len(self.first_pass) + segment - len(self.stage_of), "input"
        return self.stage_of[segment], self.first_pass[self.stage_of[segment]]

    def to_dict(self) -> dict[str, Any]:
        sets = ("keep", "early", "foreign")
        return vars(self) | {name: sorted(getattr(self, name)) for name in sets}

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> "Program":
        return cls(
            stage_of=tuple(fields["stage_of"]),
            first_pass=tuple(fields["first_pass"]),
            reruns=tuple(tuple((stage, how) for stage, how in run) for run in fields["reruns"]),
            keep=frozenset(fields["keep"]),
            early=frozenset(fields["early"]),
            foreign=frozenset(fields["foreign"]),
        )
