"""What every search is told, and how it ends."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from ._ffi import Error, ffi, growable

Status = Literal["unknown", "optimal", "feasible", "infeasible"]
STATUSES: tuple[Status, ...] = ("unknown", "optimal", "feasible", "infeasible")


@dataclass(frozen=True, kw_only=True)
class Progress:
    """The state of a running search; `best` and `bound` are in the unit of its objective."""

    seconds: float
    evaluations: int
    best: float | None
    bound: float | None


@dataclass(frozen=True, kw_only=True)
class Control:
    """Limits, seed, threads and progress callback of a search.

    `seconds` is 5 by default, or unlimited when `evaluations` is given. With an evaluation limit
    a search repeats exactly for one seed, whatever the threads (0: one for each core).
    `progress` runs on the caller's thread and cancels by returning False. If it raises, or on
    Ctrl-C, the search stops and the exception is raised again.
    """

    seconds: float | None = None
    evaluations: int | None = None
    seed: int = 0
    threads: int = 0
    progress: Callable[[Progress], bool | None] | None = None


def _known(figure: float) -> float | None:
    return None if math.isnan(figure) else figure


@contextmanager
def c_control(control: Control | None) -> Iterator[Any]:
    """A `plansmith_control *` for the calls inside the block."""
    given = control or Control()
    if given.evaluations == 0:
        raise Error("the evaluation limit must be 1 or more")
    raised: list[BaseException] = []

    # Installed even without a user's callback: Python handles Ctrl-C only while it runs code.
    def report(state: Any, _user: Any) -> bool:
        if given.progress is None:
            return True
        best, bound = _known(state.best), _known(state.bound)
        now = Progress(seconds=state.seconds, evaluations=state.evaluations, best=best, bound=bound)
        answer = given.progress(now)
        return answer is None or bool(answer)

    def keep(_type: Any, exception: BaseException, _traceback: Any) -> None:
        raised.append(exception)

    callback = ffi.callback("plansmith_progress_fn", report, error=False, onerror=keep)
    try:
        yield growable(
            "plansmith_control",
            seconds=math.inf if given.seconds is None and given.evaluations else given.seconds,
            evaluations=given.evaluations,
            seed=given.seed,
            threads=given.threads,
            progress=callback,
        )
    finally:
        if raised:
            raise raised[0]
