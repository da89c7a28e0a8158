"""Ray as a `concurrent.futures.Executor`, for the tuner's trials and the mapper's sweeps."""

from collections.abc import Callable
from concurrent import futures
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

import ray

from ._ffi import Error

__all__ = ["RayExecutor"]

T = TypeVar("T")


def _call(function: Callable[..., T], args: tuple[Any, ...], kwargs: dict[str, Any]) -> T:
    return function(*args, **kwargs)


class RayExecutor(Executor):
    """Runs each call as a task on the Ray that `ray.init` has connected to.

    `options` are those of `ray.remote`, such as `num_gpus=8`. Ray runs a task again if its worker
    or node dies, `max_retries` times (3 by default); after that its future holds Ray's error.
    """

    def __init__(self, **options: Any) -> None:
        if not ray.is_initialized():
            raise Error("call ray.init() before making a RayExecutor")
        self._task = ray.remote(**options)(_call) if options else ray.remote(_call)
        self._unfinished: set[Future[Any]] = set()
        self._open = True

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        if not self._open:
            raise RuntimeError("cannot schedule new futures after shutdown")
        reference = self._task.remote(fn, args, kwargs)
        future: Future[T] = Future()

        def pass_on(outcome: Future[T]) -> None:
            if future.set_running_or_notify_cancel():
                if (cause := outcome.exception()) is None:
                    future.set_result(outcome.result())
                else:
                    future.set_exception(cause)

        def forget(_: Future[T]) -> None:
            self._unfinished.discard(future)
            if future.cancelled():
                ray.cancel(reference)

        self._unfinished.add(future)
        future.add_done_callback(forget)
        reference.future().add_done_callback(pass_on)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Takes no more calls. Ray itself stays up."""
        self._open = False
        if cancel_futures:
            for future in self._unfinished.copy():
                future.cancel()
        if wait:
            futures.wait(self._unfinished.copy())
