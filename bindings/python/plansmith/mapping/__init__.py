"""The cost of a loop nest on an accelerator, with Timeloop's numbers, and the best one."""

from ._evaluation import Evaluation, Ideal
from ._evaluator import VIOLATIONS, Evaluator, Fields
from ._fused import Fused, fuse, model
from ._parts import Architecture, Mapping, Workload
from ._problem import Problem, evaluate, load
from ._solution import Solution, Uneven
from ._study import Survey, search, search_network, sweep

__all__ = [
    "VIOLATIONS",
    "Architecture",
    "Evaluation",
    "Evaluator",
    "Fields",
    "Fused",
    "Ideal",
    "Mapping",
    "Problem",
    "Solution",
    "Survey",
    "Uneven",
    "Workload",
    "evaluate",
    "fuse",
    "load",
    "model",
    "search",
    "search_network",
    "sweep",
]
