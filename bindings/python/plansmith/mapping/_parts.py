"""Workloads, architectures and mappings, built call by call."""

from collections import abc
from typing import Any, Literal

from .._ffi import Error, call, ffi, growable, handle, lib

# A dimension's name, or a sum: the coefficient of each dimension.
Rank = str | abc.Mapping[str, int]

_AXES = ("time", "x", "y")


class Workload:
    """One layer: the size of each dimension, and the tensors that they index."""

    def __init__(self, dimensions: abc.Mapping[str, int]) -> None:
        self._handle = handle("plansmith_mapping_workload", lib.plansmith_mapping_workload_new)
        for name, size in dimensions.items():
            call(lib.plansmith_mapping_workload_add_dimension, self._handle, name, size)

    def add_tensor(
        self, name: str, ranks: abc.Iterable[Rank], *, output: bool = False
    ) -> "Workload":
        """Add a tensor. The ranks `["C", {"R": 1, "P": 2}]` index it by [C][R + 2 * P]."""
        call(lib.plansmith_mapping_workload_add_tensor, self._handle, name, output)
        for rank in ranks:
            terms = {rank: 1} if isinstance(rank, str) else rank
            names = [ffi.new("char[]", dimension.encode()) for dimension in terms]
            add_rank = lib.plansmith_mapping_workload_add_rank
            call(add_rank, self._handle, name, names, list(terms.values()), len(names))
        return self


class Architecture:
    """An array of compute units; `add_level` puts storage above it, innermost first.

    A mesh counts instances along X and Y over the whole chip. An energy that is left out takes
    Timeloop's built-in figure.
    """

    def __init__(
        self,
        compute: str = "MAC",
        *,
        mesh: tuple[int, int] = (1, 1),
        word_bits: int = 16,
        energy_pj: float | None = None,
        area_um2: float = 0.0,
    ) -> None:
        units = growable(
            "plansmith_mapping_compute",
            mesh_x=mesh[0],
            mesh_y=mesh[1],
            word_bits=word_bits,
            energy_pj=energy_pj,
            area_um2=area_um2,
        )
        new = lib.plansmith_mapping_architecture_new
        self._handle = handle("plansmith_mapping_architecture", new, compute, units)

    def add_level(
        self,
        name: str,
        *,
        entries: int | None = None,
        mesh: tuple[int, int] = (1, 1),
        word_bits: int = 16,
        block_size: int = 1,
        cluster_size: int = 1,
        dram: bool = False,
        read_bandwidth: float | None = None,
        write_bandwidth: float | None = None,
        shared_bandwidth: float | None = None,
        multiple_buffering: float = 1.0,
        read_energy_pj: float | None = None,
        write_energy_pj: float | None = None,
        update_energy_pj: float | None = None,
        leak_energy_pj: float = 0.0,
        area_um2: float = 0.0,
        metadata_width: int = 0,
        metadata_depth: int = 0,
        metadata_word_bits: int = 0,
        compresses: bool = False,
        decompresses: bool = False,
        metadata_read_energy_pj: float | None = None,
        metadata_write_energy_pj: float | None = None,
    ) -> "Architecture":
        """Add a level above the others. Sizes are in words, for one instance; None is unbounded."""
        figures = {key: given for key, given in locals().items() if key not in _NOT_FIELDS}
        level = growable(
            "plansmith_mapping_level", mesh_x=mesh[0], mesh_y=mesh[1], is_dram=dram, **figures
        )
        call(lib.plansmith_mapping_architecture_add_level, self._handle, name, level)
        return self


_NOT_FIELDS = ("self", "name", "mesh", "dram")


class Mapping:
    """The loops of each level, and the tensors that bypass it."""

    def __init__(self) -> None:
        self._handle = handle("plansmith_mapping_nest", lib.plansmith_mapping_nest_new)

    @classmethod
    def _made_by(cls, function: Any, *arguments: Any) -> "Mapping":
        mapping = cls.__new__(cls)
        mapping._handle = handle("plansmith_mapping_nest", function, *arguments)
        return mapping

    def add_loop(
        self, level: str, dimension: str, factor: int, *, axis: Literal["time", "x", "y"] = "time"
    ) -> "Mapping":
        """Add a loop outside the level's earlier loops on the same axis."""
        if axis not in _AXES:
            raise Error(f"the axis is {axis!r}; it must be time, x or y")
        call(
            lib.plansmith_mapping_nest_add_loop,
            self._handle,
            level,
            dimension,
            factor,
            _AXES.index(axis),
        )
        return self

    def bypass(self, level: str, *tensors: str) -> "Mapping":
        """Send tensors past a level without storing them there."""
        for tensor in tensors:
            call(lib.plansmith_mapping_nest_bypass, self._handle, level, tensor)
        return self
