"""The key-value cache that transformers makes by default, even in training.

It would hold every layer's keys and values to the end of the step. So the blocks get none, as with
transformers' own checkpointing, unless the call asks for one. Using the empty cache is an error.
"""

from collections.abc import Iterable
from typing import Any

from .._ffi import Error


class CacheIsUsedError(Error):
    def __init__(self) -> None:
        super().__init__(
            "a fitted model fills no key-value cache in training mode unless it is called with "
            "use_cache=True"
        )


def _is_cache(item: Any) -> bool:
    bases = type(item).__mro__
    return any(base.__name__ == "Cache" and "transformers" in base.__module__ for base in bases)


def is_asked_for(args: Any, kwargs: Any) -> bool:
    return bool(kwargs.get("use_cache")) or any(map(_is_cache, (*args, *kwargs.values())))


def _refuse(*_args: Any, **_kwargs: Any) -> None:
    raise CacheIsUsedError


class Withheld:
    """The caches that the blocks of one forward did not get."""

    def __init__(self) -> None:
        # By its id: each cache, and the blocks that it was meant for.
        self._caches: dict[int, tuple[Any, set[Any]]] = {}

    def without_cache(self, block: Any, items: Iterable[Any]) -> list[Any]:
        return [
            None if _is_cache(item) and self._withholds(block, item) else item for item in items
        ]

    def _withholds(self, block: Any, cache: Any) -> bool:
        if id(cache) not in self._caches and cache.get_seq_length():
            return False
        _, blocks = self._caches.setdefault(id(cache), (cache, set()))
        if block in blocks:
            raise CacheIsUsedError
        blocks.add(block)
        return True

    def disable(self) -> None:
        for cache, _ in self._caches.values():
            cache.update = cache.get_seq_length = _refuse
