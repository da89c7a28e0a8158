"""The cheapest program whose simulated peak fits a budget.

The chain leaves out a little that the simulation knows, such as an input that nothing needs any
more. So the chain is solved for several budgets near the real one, and the simulation decides.
"""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from .. import checkpoint
from .._control import Control
from ._program import Program
from ._stages import Stages
from ._trace import Simulation, Trace

_ROUNDS = 9
# Each solve gets the rows of about this many tables. A limit in time would not repeat.
_TABLES = 8


class Candidate(NamedTuple):
    cost: int
    peak: int
    program: Program
    solution: checkpoint.Solution


class Search:
    def __init__(
        self,
        trace: Trace,
        stage_of: Sequence[int],
        foreign: frozenset[Hashable],
        control: Control | None = None,
    ) -> None:
        self._trace, self._stages = trace, Stages(trace, stage_of, foreign)
        self.chain = self._stages.chain
        rows = _TABLES * (stage_of[-1] + 3) ** 2 // 2
        self._control = control or Control(seconds=math.inf, evaluations=rows)
        self._simulated: dict[Program, tuple[int, int]] = {}
        self._smallest = checkpoint.smallest_budget(self.chain) or 0
        self.plain = self._solve(2**63)

    def _solve(self, target: int) -> Candidate:
        solution = checkpoint.solve(self.chain, target, control=self._control)
        program = self._stages.program(solution)
        if program not in self._simulated:
            step = Simulation.of(self._trace, program)
            self._simulated[program] = step.cost, step.overall_peak
        return Candidate(*self._simulated[program], program, solution)

    def _lean(self) -> list[Candidate]:
        return [self._solve(self._smallest * (32 + step) // 32) for step in (0, 1, 3)]

    def leanest(self) -> Candidate:
        return min(self._lean(), key=lambda found: (found.peak, found.cost))

    def within(self, budget: int) -> Candidate | None:
        if self.plain.peak <= budget:
            return self.plain
        # The chain's budgets that are known to give a program that fits, and one that does not.
        low, high = self._smallest - 1, self.plain.solution.peak_memory_bytes or 0
        found, target = [], budget
        for _ in range(_ROUNDS):
            if high - low <= budget // 512 + 1:
                break
            if not low < target < high:
                target = (low + high) // 2
            found.append(candidate := self._solve(target))
            if candidate.peak <= budget:
                low, target = target, target + max(budget - candidate.peak, budget // 128)
            else:
                high = candidate.solution.peak_memory_bytes or target
                target = high - (candidate.peak - budget)
        fitting = [candidate for candidate in found if candidate.peak <= budget]
        fitting = fitting or [candidate for candidate in self._lean() if candidate.peak <= budget]
        return min(fitting, key=lambda candidate: candidate[:2], default=None)
