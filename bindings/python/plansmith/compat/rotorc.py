"""Stands in for ColossalAI's `rotorc` extension, with the results of its Python solver."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from ..checkpoint import Chain, Table

__all__ = ["compute_table"]


class _List(Sequence[Any]):
    """A list whose items are made when they are asked for."""

    def __init__(self, length: int, item: Callable[[int], Any]) -> None:
        self._indices, self._item = range(length), item

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        found = self._indices[index]
        return list(map(self._item, found)) if isinstance(found, range) else self._item(found)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


class _Dict(Mapping[int, Any]):
    """The same for a dictionary whose keys are a range."""

    def __init__(self, keys: range, item: Callable[[int], Any]) -> None:
        self._keys, self._item = keys, item

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[int]:
        return iter(self._keys)

    def __getitem__(self, key: int) -> Any:
        if key not in self._keys:
            raise KeyError(key)
        return self._item(operator.index(key))


def compute_table(chain: Any, mmax: int) -> tuple[Sequence[Any], Sequence[Any]]:
    """The cost and back-pointer tables of an object with the lists of ColossalAI's `Chain`.

    Both index as `table[m][i][j]`, for `i <= j`. A back-pointer is `(True,)` or `(False, k)`;
    where there is no choice, it is `(False, 0)`.
    """
    table = Table(
        Chain(chain.ftime, chain.btime, chain.x, chain.xbar, chain.ftmp, chain.btmp), mmax
    )
    side = table.stages + 1

    def pointer(memory: int, first: int, last: int) -> tuple[bool] | tuple[bool, int]:
        choice = table.choice(memory, first, last)
        return (True,) if choice < 0 else (False, choice)

    def view(cell: Callable[[int, int, int], Any]) -> _List:
        def row(memory: int, first: int) -> _Dict:
            return _Dict(range(first, side), partial(cell, memory, first))

        return _List(table.slots + 1, lambda memory: _List(side, partial(row, memory)))

    return view(table.cost), view(pointer)
