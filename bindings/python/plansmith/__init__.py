"""Plansmith makes the planning decisions of an ML system."""

from . import checkpoint, estimate, mapping, memory, placement, runtime, tuning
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
    "mapping",
    "memory",
    "placement",
    "runtime",
    "tuning",
]
