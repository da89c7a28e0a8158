"""Plansmith makes the planning decisions of an ML system."""

from . import checkpoint, estimate, llm, mapping, memory, placement, runtime, train, tuning
from ._control import Control, Progress, Status
from ._ffi import Error, version

__version__ = version()

__all__ = [
    "Control",
    "Error",
    "Progress",
    "Status",
    "checkpoint",
    "estimate",
    "llm",
    "mapping",
    "memory",
    "placement",
    "runtime",
    "train",
    "tuning",
]
