"""The cost of a loop nest on an accelerator, with Timeloop's numbers, and the best one."""

from ._evaluation import Evaluation, Ideal
from ._evaluator import VIOLATIONS, Evaluator, Fields
from ._parts import Architecture, Mapping, Workload
from ._problem import Problem, evaluate, load
from ._solution import Solution
from ._study import Survey, search, search_network, sweep

__all__ = [
    "VIOLATIONS",
    "Architecture",
    "Evaluation",
    "Evaluator",
    "Fields",
    "Ideal",
    "Mapping",
    "Problem",
    "Solution",
    "Survey",
    "Workload",
    "evaluate",
    "load",
    "search",
    "search_network",
    "sweep",
]
