"""Place the calls of an RLHF graph on GPUs."""

from ._answer import Allocation, Answer, CallEstimate, Change, Limit, Size, Sweep
from ._builder import Builder
from ._job import Job, Target
from ._problem import Problem
from ._results import Improvement, Overflow, Placement, Plan, RankedPlan, Score, Solution, Task

__all__ = [
    "Allocation",
    "Answer",
    "Builder",
    "CallEstimate",
    "Change",
    "Improvement",
    "Job",
    "Limit",
    "Overflow",
    "Placement",
    "Plan",
    "Problem",
    "RankedPlan",
    "Score",
    "Size",
    "Solution",
    "Sweep",
    "Target",
    "Task",
]
