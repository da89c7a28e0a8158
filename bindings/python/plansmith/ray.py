"""Ray as a `concurrent.futures.Executor`, for the tuner's trials and the mapper's sweeps."""

from collections.abc import Callable
from concurrent import futures
from concurrent.futures import Executor, Future
from threading import Thread
from typing import Any, TypeVar

import ray
from ray import exceptions

from ._ffi import Error

__all__ = ["RayExecutor"]

T = TypeVar("T")

_DEATHS = (
    exceptions.WorkerCrashedError,
    exceptions.NodeDiedError,
    exceptions.LocalRayletDiedError,
    exceptions.OutOfMemoryError,
)


def _call(function: Callable[..., T], args: tuple[Any, ...], kwargs: dict[str, Any]) -> T:
    return function(*args, **kwargs)


class RayExecutor(Executor):
    """Runs each call as a task on the Ray that `ray.init` has connected to.

    `options` are those of `ray.remote`, such as `num_gpus=8`. A task runs again if its worker or
    node dies, or if Ray kills it for memory, `max_retries` times (3 by default); after that its
    future holds Ray's error.
    """

    def __init__(self, **options: Any) -> None:
        if not ray.is_initialized():
            raise Error("call ray.init() before making a RayExecutor")
        self._retries: int = options.pop("max_retries", 3)
        self._retried_errors = options.pop("retry_exceptions", False)
        # Ray does not count kills for memory against max_retries, unless that is 0.
        self._task = ray.remote(max_retries=0, **options)(_call)
        self._unfinished: set[Future[Any]] = set()
        self._open = True

    def _deserves_retry(self, cause: BaseException | None) -> bool:
        if isinstance(cause, exceptions.RayTaskError):
            kinds = self._retried_errors
            return kinds if isinstance(kinds, bool) else isinstance(cause.cause, tuple(kinds or ()))
        return isinstance(cause, _DEATHS)

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        if not self._open:
            raise RuntimeError("cannot schedule new futures after shutdown")
        future: Future[T] = Future()
        attempts: list[Any] = []

        def attempt() -> None:
            attempts.append(self._task.remote(fn, args, kwargs))
            attempts[-1].future().add_done_callback(pass_on)
            if future.cancelled():
                ray.cancel(attempts[-1])

        def retry() -> None:
            try:
                attempt()
            except Exception as cause:  # noqa: BLE001 - the future must end, whatever went wrong.
                if future.set_running_or_notify_cancel():
                    future.set_exception(cause)

        def pass_on(outcome: Future[T]) -> None:
            cause = outcome.exception()
            has_retries = self._retries < 0 or len(attempts) <= self._retries
            if has_retries and self._deserves_retry(cause) and not future.cancelled():
                # This is Ray's own thread, which a submission could need.
                Thread(target=retry, daemon=True).start()
            elif future.set_running_or_notify_cancel():
                if cause is None:
                    future.set_result(outcome.result())
                else:
                    future.set_exception(cause)

        def forget(_: Future[T]) -> None:
            self._unfinished.discard(future)
            if future.cancelled():
                ray.cancel(attempts[-1])

        attempt()
        self._unfinished.add(future)
        future.add_done_callback(forget)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Takes no more calls. Ray itself stays up."""
        self._open = False
        if cancel_futures:
            for future in self._unfinished.copy():
                future.cancel()
        if wait:
            futures.wait(self._unfinished.copy())
