"""Run a host's kernels inside the planned arena.

Give each kernel of a `plansmith.memory.Graph` a `Kernel` of callbacks, and `Runtime` owns order,
lifetimes and addresses.
"""

from ._callbacks import Call, Host, Kernel, Transfer, View
from ._running import DeviceReport, Runtime

__all__ = ["Call", "DeviceReport", "Host", "Kernel", "Runtime", "Transfer", "View"]
