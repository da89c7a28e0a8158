"""A stand-in for `src/timeloop_env.py` of maestro-project/gamma-timeloop, with no Timeloop.

A genome maps "l1" (innermost) to "lN" to a level's `tile_size` (dimension -> prime -> power),
`loop_order`, `par_dims` and `bypass`, with the dimensions called N, K, C, Y, X, R and S.
Energies come from ERT.yaml and ART.yaml in `in_config_dir` if they are there, and otherwise from
Plansmith's estimates. A fitness is negated so that more is better, except for utilisation.
"""

import copy
import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._ffi import StrPath, lib, text, to_json
from ..mapping import Problem, load
from ..mapping._problem import inputs

Genome = Mapping[str, Mapping[str, Any]]
Config = dict[str, Any]

_TIMELOOP_NAMES = dict(zip("NKCYXRS", "NMCPQRS", strict=True))
_TENSORS = ("Inputs", "Weights", "Outputs")


def _read(*paths: Path) -> Config:
    return dict(json.loads(text(lib.plansmith_mapping_inputs_to_json, inputs(paths, None, False))))


def _write(path: StrPath, config: Config) -> None:
    # One line for each top-level key, since Timeloop joins its files as text.
    Path(path).write_text("".join(f"{key}: {to_json(part)}\n" for key, part in config.items()))


def _factors(sizes: Iterable[tuple[str, int]]) -> str:
    return " ".join(f"{_TIMELOOP_NAMES[name]}={size}" for name, size in sizes)


class TimeloopEnv:
    """Scores GAMMA's genomes on the arch.yaml, problem.yaml and sparse.yaml of a folder."""

    def __init__(
        self,
        config_path: StrPath = "./out_config",
        in_config_dir: StrPath = "./in_config",
        debug: bool = False,
        use_sparse: bool = False,
        density: Mapping[str, float] | None = None,
    ) -> None:
        folder = Path(in_config_dir)
        self.config_path, self.debug = config_path, debug
        self.use_sparse, self.density = use_sparse, density
        self.arch = _read(folder / "arch.yaml")
        self.problem = _read(folder / "problem.yaml")
        if use_sparse:
            self.sparse = _read(folder / "sparse.yaml")
        tables = (folder / "ERT.yaml", folder / "ART.yaml")
        self.ert, self.art = (_read(path) if path.exists() else {} for path in tables)
        self._prepared: tuple[str, Problem] | None = None
        self._executable = "timeloop-model"
        (
            self.buffer_name_list,
            self.buffer_size_list,
            self.buffer_spmap_cstr,
            self.user_specified_spmaps,
            self.num_buffer_level,
            self.num_pes,
        ) = self.get_buffer_info()
        self.buffers_with_spmap = {
            key for key, count in self.buffer_spmap_cstr.items() if count > 1
        }
        self.buf_energy_cost = self.get_default_buffer_energy_cost()
        self._problem(self.get_problem_info()[0])

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_prepared": None}

    def get_default_buffer_energy_cost(self) -> dict[str, float]:
        return {"DRAM": 200, "l2": 2.2, "l1": 1.12, "MAC": 1.0}

    def get_num_buffer_levels(self) -> int:
        return self.num_buffer_level

    def get_buffer_spmap_cstr(self) -> dict[str, int]:
        return self.buffer_spmap_cstr

    def get_buffers_with_spmap(self) -> set[str]:
        return self.buffers_with_spmap

    def get_problem_info(self) -> tuple[list[int], dict[str, int]]:
        instance = self.problem["problem"]["instance"]
        sizes = {ours: instance[theirs] for ours, theirs in _TIMELOOP_NAMES.items()}
        return list(sizes.values()), sizes

    def get_buffer_info(
        self,
    ) -> tuple[dict[str, str], dict[str, float], dict[str, int], set[str], int, int]:
        """Names, words and fan-outs by level; the levels above an array of buffers; two counts."""
        levels = load(self.arch, self.problem)._description["levels"]
        keyed = {f"l{number}": levels[number - 1] for number in range(len(levels), 0, -1)}
        return (
            {key: level["name"] for key, level in keyed.items()},
            {key: float(level["entries"] or math.inf) for key, level in keyed.items()},
            {key: math.prod(level["fanout"]) for key, level in keyed.items()},
            {f"l{index + 2}" for index, level in enumerate(levels[:-1]) if level["instances"] > 1},
            len(levels),
            levels[0]["instances"] * math.prod(levels[0]["fanout"]),
        )

    def get_timeloop_notation(self, g: str) -> str:
        return _TIMELOOP_NAMES[g]

    def get_gamma_notation(self, t: str) -> str:
        return {theirs: ours for ours, theirs in _TIMELOOP_NAMES.items()}[t]

    def get_dimension_dict(self, dim_value: Iterable[int]) -> dict[str, int]:
        return dict(zip(_TIMELOOP_NAMES, dim_value, strict=False))

    def init_tp_tile_size(self) -> str:
        return _factors((name, 1) for name in _TIMELOOP_NAMES)

    def get_tp_tile_size(self, dim_value: Mapping[str, int]) -> str:
        return _factors(dim_value.items())

    def get_tp_sp_tile_size(
        self, dim_value: Mapping[str, int], sp_dim: Iterable[str], timeloop_notation: bool = True
    ) -> tuple[Any, Any]:
        """A level's temporal and spatial factors, as text or as arrays."""
        spread = set(sp_dim)
        temporal = {name: 1 if name in spread else size for name, size in dim_value.items()}
        spatial = {name: size if name in spread else 1 for name, size in dim_value.items()}
        if timeloop_notation:
            return _factors(temporal.items()), _factors(spatial.items())
        both = np.array([[part[name] for name in _TIMELOOP_NAMES] for part in (temporal, spatial)])
        return both[0], both[1]

    def get_loop_order(self, loop_order: Iterable[str]) -> str:
        return "".join(_TIMELOOP_NAMES[name] for name in loop_order)

    def get_implicit_l3_tile_size(
        self, dim_value: Sequence[int], l2_tile_size: Sequence[int], l1_tile_size: Sequence[int]
    ) -> list[int] | None:
        sizes = zip(dim_value, l2_tile_size, l1_tile_size, strict=False)
        splits = [divmod(size, middle * inner) for size, middle, inner in sizes]
        return None if any(rest for _, rest in splits) else [outer for outer, _ in splits]

    def create_pool_env(
        self, num_pools: int, dimension: Sequence[int], indv: Genome, use_IO: bool = False
    ) -> None:
        os.makedirs(self.config_path, exist_ok=True)
        if not use_IO:
            arch, problem, mapping = self.get_configs(dimension, indv)
            self.shared_cfg = {**arch, **mapping, **problem, **self._extras()}
            return
        self.pool_path = [
            os.path.join(self.config_path, f"pool-{index}") for index in range(num_pools)
        ]
        for folder in self.pool_path:
            os.makedirs(folder, exist_ok=True)
        self.arch_path, self.problem_path, self.map_path, self.sparse_path = (
            [os.path.abspath(os.path.join(folder, f"{name}.yaml")) for folder in self.pool_path]
            for name in ("arch", "problem", "map", "sparse")
        )

    def get_arch_configs(self, l2_size: int, l1_size: int, num_pes: int) -> Config:
        """The architecture with other depths, and units numbered from 0 to `num_pes`."""
        arch = copy.deepcopy(self.arch)
        chip = arch["architecture"]["subtree"][0]["subtree"][0]
        registers, units = chip["subtree"][0]["local"][:2]
        chip["local"][0]["attributes"]["depth"], registers["attributes"]["depth"] = l2_size, l1_size
        registers["name"], units["name"] = f"RegisterFile[0..{num_pes}]", f"MACC[0..{num_pes}]"
        return arch

    def get_problem_configs(self, dimension: Sequence[int]) -> Config:
        section = dict(self.problem["problem"])
        sizes = dict(zip(_TIMELOOP_NAMES.values(), dimension, strict=False))
        section["instance"] = {**section["instance"], **sizes}
        if self.use_sparse:
            section["instance"]["densities"] = {
                tensor: {"distribution": "fixed-structured", "density": density}
                for tensor, density in (self.density or {}).items()
                if density != 1
            }
        return copy.deepcopy({**self.problem, "problem": section})

    def get_prod(self, dicts: Mapping[Any, int]) -> int:
        return math.prod(int(prime) ** int(power) for prime, power in dicts.items())

    def get_bypass(self, bypass: Mapping[str, bool]) -> tuple[list[str], list[str]]:
        """The tensors that bypass a level, and those that it keeps."""
        return [name for name in bypass if bypass[name]], [
            name for name in bypass if not bypass[name]
        ]

    def get_input_weight_output_tile(self, tiles: Iterable[float]) -> tuple[float, float, float]:
        n, k, c, y, x, r, s = tiles
        return n * c * (y + r - 1) * (x + s - 1), k * c * r * s, n * k * y * x

    def get_ideal_perf(self, dimension: Sequence[int]) -> tuple[float, float, float]:
        """GAMMA's rough (edp, cycles, µJ), with its own energies and its count of `num_pes - 1`."""
        n, k, c, y, x, r, s = dimension
        computes, words = math.prod(dimension), n * y * x * (c + k) + r * s * c * k
        costs, outer = self.buf_energy_cost, self.num_buffer_level - 1
        per_word = costs["l1"] + max(outer - 1, 0) * costs["l2"] + min(outer, 1) * costs["DRAM"]
        energy = (words * per_word + computes * costs["MAC"]) * 1e-6
        cycles = computes / max(self.num_pes - 1, 1)
        return cycles * energy, cycles, energy

    def get_tile_buf_size(self, indv: Genome) -> dict[str, dict[str, float]]:
        """The words of each tensor's tile at each level, kept or not, and their `Total`."""
        extents, sizes = dict.fromkeys(_TIMELOOP_NAMES, 1.0), {}
        for key in self._levels():
            extents = {name: size * self._sizes(indv[key])[name] for name, size in extents.items()}
            words = self.get_input_weight_output_tile(extents.values())
            sizes[key] = dict(zip(_TENSORS, words, strict=True), Total=sum(words))
        return sizes

    def check_tile_fit_buffer_temp(self, indv: Genome) -> dict[str, float]:
        """The words that each level keeps."""
        return {
            key: sum(words[tensor] for tensor in _TENSORS if not indv[key]["bypass"][tensor])
            for key, words in self.get_tile_buf_size(indv).items()
        }

    def check_tile_fit_buffer(self, indv: Genome) -> bool:
        used = self.check_tile_fit_buffer_temp(indv)
        return all(used[key] <= self.buffer_size_list[key] for key in self._levels()[:-1])

    def get_map_config(self, indv: Genome) -> Config:
        directives: list[Config] = []
        for key in self._levels():
            gene, target = indv[key], self.buffer_name_list[key]
            order = self.get_loop_order(gene["loop_order"])
            factors = self.get_tp_sp_tile_size(self._sizes(gene), gene["par_dims"])
            kinds = ("temporal", "spatial") if key in self.buffers_with_spmap else ("temporal",)
            for kind, listed in zip(kinds, factors, strict=False):
                directives.append(
                    {"target": target, "type": kind, "factors": listed, "permutation": order}
                )
            bypass, keep = self.get_bypass(gene["bypass"])
            directives.append({"target": target, "type": "bypass", "keep": keep, "bypass": bypass})
        return {"mapping": directives}

    def get_configs(self, dimension: Sequence[int], indv: Genome) -> tuple[Config, Config, Config]:
        return self.arch, self.get_problem_configs(dimension), self.get_map_config(indv)

    def write_config(
        self,
        arch: Config,
        problem: Config,
        map: Config,
        arch_path: StrPath,
        problem_path: StrPath,
        map_path: StrPath,
        sparse_path: StrPath | None = None,
    ) -> None:
        for path, config in ((arch_path, arch), (problem_path, problem), (map_path, map)):
            _write(path, config)
        if self.use_sparse and sparse_path is not None:
            _write(sparse_path, self.sparse)

    def dump_timeloop_config_files(
        self, dimension: Sequence[int], indv: Genome, out_dir: StrPath
    ) -> None:
        os.makedirs(out_dir, exist_ok=True)
        paths = (Path(out_dir, f"{name}.yaml") for name in ("arch", "problem", "map", "sparse"))
        self.write_config(*self.get_configs(dimension, indv), *paths)

    def run_timeloop(
        self,
        dimension: Sequence[int],
        indv: Genome,
        pool_idx: int = 0,
        use_IO: bool = False,
        fitness_obj: Sequence[str] = ("latency",),
    ) -> list[float]:
        """The fitness for each of edp, latency, energy (µJ), utilization and area; -inf if invalid.

        With `use_IO` the files are also written to the pool's folder, if there is one.
        """
        if use_IO and hasattr(self, "pool_path"):
            self.dump_timeloop_config_files(dimension, indv, self.pool_path[pool_idx])
        problem = self._problem(dimension)
        cost = problem.evaluate(self.get_map_config(indv))
        if not cost.valid:
            return [-math.inf] * (
                (4 if use_IO else 7) if fitness_obj == "all" else len(fitness_obj)
            )
        shared = {"cycles": cost.cycles, "utilization": cost.utilization, "area": cost.area_um2}
        if use_IO:
            return self.judge_IO({**shared, "energy_pJ": cost.energy_pj}, fitness_obj)
        counts = {
            "algorithmic_compute": math.prod(problem.dimensions.values()),
            "actual_compute": cost.computes,
        }
        return self.judge(SimpleNamespace(**shared, **counts, energy=cost.energy_pj), fitness_obj)

    def judge_IO(
        self, stats: Mapping[str, float], fitness_obj: Sequence[str] = "all"
    ) -> list[float]:
        energy = stats["energy_pJ"] * 1e-6
        fitness = {
            "edp": -stats["cycles"] * energy,
            "latency": -stats["cycles"],
            "energy": -energy,
            "utilization": stats["utilization"],
        }
        if fitness_obj == "all":
            return list(fitness.values())
        fitness["area"] = -stats.get("area", 0.0)
        for name in set(fitness_obj) - set(fitness):
            raise ValueError(f"there is no fitness {name!r}; the choices are {', '.join(fitness)}")
        return [fitness[name] for name in fitness_obj]

    def judge(self, stats: Any, fitness_obj: Sequence[str] = "all") -> list[float]:
        if fitness_obj == "all":
            return self.get_stats(stats)
        figures = {name: getattr(stats, name) for name in ("cycles", "utilization", "area")}
        return self.judge_IO({**figures, "energy_pJ": stats.energy}, fitness_obj)

    def get_stats(self, stats: Any) -> list[float]:
        """EDP, cycles, µJ, utilisation, pJ for an algorithmic and an actual compute, and mm²."""
        energy = stats.energy * 1e-6
        each = [
            stats.energy / max(count, 1)
            for count in (stats.algorithmic_compute, stats.actual_compute)
        ]
        return [
            stats.cycles * energy,
            stats.cycles,
            energy,
            stats.utilization,
            *each,
            stats.area * 1e-6,
        ]

    def _levels(self) -> list[str]:
        return [f"l{number + 1}" for number in range(self.num_buffer_level)]

    def _sizes(self, gene: Mapping[str, Any]) -> dict[str, int]:
        return {name: self.get_prod(powers) for name, powers in gene["tile_size"].items()}

    def _extras(self) -> Config:
        return {**(self.sparse if self.use_sparse else {}), **self.ert, **self.art}

    def _problem(self, dimension: Sequence[int]) -> Problem:
        """The problem for the attributes as they are now, read again only if they have changed."""
        key = repr((list(dimension), self.use_sparse, self.density, self.arch, self.problem))
        if self._prepared is None or self._prepared[0] != key:
            config = {**self.arch, **self.get_problem_configs(dimension), **self._extras()}
            self._prepared = key, load(config)
        return self._prepared[1]
