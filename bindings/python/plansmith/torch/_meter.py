"""Memory and time between marks, on the CPU or a GPU."""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch

Marked = Callable[[Callable[[], None]], object]
_MARK = "plansmith.mark"


@dataclass(frozen=True)
class Reading:
    """Bytes above the level at the start: at a mark, and the most since the mark before."""

    level: int
    peak: int


def memory(device: torch.device, work: Marked) -> list[Reading]:
    """Runs `work(mark)`. There is a reading for each call of `mark`, and one for the end."""
    gc.collect()
    return _cuda_memory(device, work) if device.type == "cuda" else _cpu_memory(work)


def _cuda_memory(device: torch.device, work: Marked) -> list[Reading]:
    start, readings = torch.cuda.memory_allocated(device), []

    def mark() -> None:
        level, peak = torch.cuda.memory_allocated(device), torch.cuda.max_memory_allocated(device)
        readings.append(Reading(level - start, peak - start))
        torch.cuda.reset_peak_memory_stats(device)

    torch.cuda.reset_peak_memory_stats(device)
    work(mark)
    mark()
    return readings


def _cpu_memory(work: Marked) -> list[Reading]:
    def mark() -> None:
        with torch.profiler.record_function(_MARK):
            pass

    cpu = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=cpu, profile_memory=True) as profile:
        work(mark)
        mark()
    readings, level, peak = [], 0, 0
    for event in sorted(profile.profiler.kineto_results.events(), key=lambda e: e.start_ns()):
        if event.name() == "[memory]":
            level += event.nbytes()
            peak = max(peak, level)
        elif event.name() == _MARK:
            readings.append(Reading(level, peak))
            peak = level
    return readings


def seconds(device: torch.device, work: Marked) -> list[float]:
    """Likewise, the time since the mark before."""
    times: list[float] = []

    def mark() -> None:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(time.perf_counter())

    mark()
    work(mark)
    mark()
    return [later - earlier for earlier, later in pairwise(times)]
