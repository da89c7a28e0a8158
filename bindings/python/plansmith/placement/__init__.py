"""Place the calls of an RLHF graph on GPUs."""

from ._builder import Builder
from ._problem import Problem
from ._results import Improvement, Overflow, Placement, Plan, RankedPlan, Score, Solution, Task

__all__ = [
    "Builder",
    "Improvement",
    "Overflow",
    "Placement",
    "Plan",
    "Problem",
    "RankedPlan",
    "Score",
    "Solution",
    "Task",
]
