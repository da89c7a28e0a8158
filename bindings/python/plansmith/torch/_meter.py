"""Memory between marks, on the CPU or a GPU, and the memory that is free."""

import gc
import os
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import NamedTuple

import torch

from .._ffi import Error

# It is given a function that sets a mark, and returns the mark's number. The start is mark 0.
Marked = Callable[[Callable[[], int]], object]
_MARK = "plansmith.mark"


class Reading(NamedTuple):
    """Bytes above the level at the start: at a mark, and the most from it to the next."""

    level: int
    peak: int


def memory(device: torch.device, work: Marked) -> list[Reading]:
    # Garbage from before must not be freed meanwhile, and the same step must read the same.
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return _cuda_memory(device, work) if device.type == "cuda" else _cpu_memory(work)
    finally:
        if was_enabled:
            gc.enable()


def _cuda_memory(device: torch.device, work: Marked) -> list[Reading]:
    start, levels, peaks = torch.cuda.memory_allocated(device), [0], []

    def mark() -> int:
        peaks.append(torch.cuda.max_memory_allocated(device) - start)
        levels.append(torch.cuda.memory_allocated(device) - start)
        torch.cuda.reset_peak_memory_stats(device)
        return len(peaks)

    torch.cuda.reset_peak_memory_stats(device)
    work(mark)
    mark()
    return list(map(Reading, levels, peaks))


def _cpu_memory(work: Marked) -> list[Reading]:
    if torch.autograd._profiler_enabled():
        raise Error("memory on the CPU cannot be measured while PyTorch's profiler runs")
    numbers = count(1)

    def mark() -> int:
        with torch._C._profiler._RecordFunctionFast(_MARK):
            return next(numbers)

    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        work(mark)
        mark()
    events = [e for e in profile.kineto_results.events() if e.name() in ("[memory]", _MARK)]
    readings, start, level, peak = [], 0, 0, 0
    for event in sorted(events, key=lambda event: event.start_ns()):
        if event.name() == _MARK:
            readings.append(Reading(start, peak))
            start = peak = level
        else:
            level += event.nbytes()
            peak = max(peak, level)
    return readings


def free_bytes(device: torch.device) -> int:
    """With what PyTorch has reserved and does not use; on the CPU, within a container's limit."""
    if device.type == "cuda":
        idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return int(torch.cuda.mem_get_info(device)[0] + idle)
    if not os.path.exists("/proc/meminfo"):
        raise Error("the free memory of this system cannot be read; give the budget in bytes")
    lines = Path("/proc/meminfo").read_text().splitlines()
    free = next(int(line.split()[1]) << 10 for line in lines if line.startswith("MemAvailable"))
    try:
        limit, used = (
            int(Path(f"/sys/fs/cgroup/memory.{n}").read_text()) for n in ("max", "current")
        )
    except (OSError, ValueError):
        return free
    return min(free, limit - used)
