"""The cost of a loop nest on an accelerator, from Timeloop's files and with Timeloop's numbers."""

from ._evaluation import Evaluation, Ideal
from ._evaluator import VIOLATIONS, Evaluator, Fields
from ._parts import Architecture, Mapping, Workload
from ._problem import Problem, evaluate, load

__all__ = [
    "VIOLATIONS",
    "Architecture",
    "Evaluation",
    "Evaluator",
    "Fields",
    "Ideal",
    "Mapping",
    "Problem",
    "Workload",
    "evaluate",
    "load",
]
