"""Stands in for ReaLHF's `realhf._C.mdm_search`.

It takes ReaLHF's own objects, read by attribute, and times in whatever unit they have. The betas
and the repeats are accepted and not needed: one search runs its own ladder of temperatures, for
`time_limit` seconds or until it has a proof.
"""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from .._control import Control
from .._ffi import Error
from ..placement import Builder, Problem, RankedPlan, Solution

__all__ = ["input_check", "mcmc_search_time_profile", "multi_mcmc_search", "parameter_sync_cost"]

_GPU_MEMORY_BYTES = 80 << 30
_PLANS = 10

# dp, tp, pp
_Degrees = tuple[int, int, int]


def _role(rpc: Any) -> str:
    return str(getattr(rpc.model_name, "role", rpc.model_name))


def _kind(rpc: Any) -> Literal["generate", "inference", "train"]:
    name = str(getattr(rpc.interface_type, "name", rpc.interface_type)).upper()
    if name.endswith("TRAIN_STEP"):
        return "train"
    return "generate" if name.endswith("GENERATE") else "inference"


def _degrees(execution: Any) -> _Degrees:
    sizes = execution.parallel_strategy
    return (
        int(sizes.data_parallel_size),
        int(sizes.model_parallel_size),
        int(sizes.pipeline_parallel_size),
    )


def _sync_cost(
    size: int, table: Mapping[str, int], source: _Degrees, target: _Degrees
) -> int | None:
    if source == target:
        return 0
    cost = table.get(",".join(map(str, (size, *reversed(source), *reversed(target)))))
    return None if cost is None else int(cost)


class _Translation:
    """ReaLHF's calls, candidates and graph as a problem's parts, and plans as its results."""

    def __init__(
        self,
        rpcs: Sequence[Any],
        executions: Sequence[Any],
        graph: Sequence[Any],
        gpu_memory_bytes: int,
    ) -> None:
        if not executions:
            raise Error("there is no RPC execution to choose from")
        self.rpcs = rpcs
        whole = executions[0].device_mesh
        self.builder = Builder(int(whole.n_nodes), int(whole.n_gpus_per_node), gpu_memory_bytes)
        for rpc in rpcs:
            self.builder.add_call(rpc.name, _role(rpc), _kind(rpc))
        # By their GPUs: the index of each mesh, and ReaLHF's object.
        self.meshes: dict[tuple[int, ...], tuple[int, Any]] = {}
        self.layouts: dict[str, list[_Degrees]] = defaultdict(list)
        self._add_candidates(executions)
        self._add_graph(graph)

    def _add_candidates(self, executions: Sequence[Any]) -> None:
        costs: dict[tuple[str, _Degrees, int], tuple[int, int, int]] = {}
        for execution in executions:
            gpus = tuple(np.flatnonzero(execution.device_mesh.mapping).tolist())
            if gpus not in self.meshes:
                self.meshes[gpus] = len(self.meshes), execution.device_mesh
                self.builder.add_mesh(gpus)
            cost = int(execution.time_cost), int(execution.mem), int(execution.static_mem)
            candidate = execution.rpc.name, _degrees(execution), self.meshes[gpus][0]
            costs[candidate] = min(cost, costs.get(candidate, cost))

        meshes_of = defaultdict(list)
        for (name, degrees, mesh), cost in costs.items():
            meshes_of[name, degrees, cost].append(mesh)
        for (name, degrees, (time, memory, static)), meshes in meshes_of.items():
            self.layouts[name].append(degrees)
            dp, tp, pp = degrees
            self.builder.add_layout(
                name,
                dp=dp,
                tp=tp,
                pp=pp,
                time_us=time,
                memory_bytes=memory,
                static_memory_bytes=static,
                meshes=meshes,
            )

    def _add_graph(self, graph: Sequence[Any]) -> None:
        def key(instance: Any) -> tuple[str, int]:
            return instance.rpc.name, int(instance.iteration_id)

        if not graph:
            raise Error("the graph has no RPC instance")
        parents = {
            key(instance): {key(parent) for parent in instance.parents} for instance in graph
        }
        trains = [rpc for rpc in self.rpcs if _kind(rpc) == "train"]
        for instance in graph:
            own = key(instance)
            for name, iteration in map(key, instance.children):
                if (name, iteration) not in parents:
                    raise Error(
                        f"{own[0]}:{own[1]} has the child {name}:{iteration}, which is not in the graph"
                    )
                parents[name, iteration].add(own)
            # ReaLHF's build_graph misnames these edges, so that nothing waits for new weights.
            updates = {
                (rpc.name, own[1] - 1) for rpc in trains if _role(rpc) == _role(instance.rpc)
            }
            parents[own] |= updates & parents.keys()
        for (name, iteration), after in parents.items():
            self.builder.add_instance(name, iteration, after=sorted(after))

    def problem(self, cost_table: Mapping[str, int], model_sizes: Mapping[str, int]) -> Problem:
        missing = 0
        for train in (rpc for rpc in self.rpcs if _kind(rpc) == "train"):
            role = _role(train)
            for other in (rpc for rpc in self.rpcs if _role(rpc) == role and _kind(rpc) != "train"):
                if role not in model_sizes:
                    raise Error(f"model_sizes has no size for the role {role!r}")
                for source, target in (other.name, train.name), (train.name, other.name):
                    size, targets = int(model_sizes[role]), self.layouts[target]
                    costs = [
                        [_sync_cost(size, cost_table, a, b) for b in targets]
                        for a in self.layouts[source]
                    ]
                    missing += sum(row.count(None) for row in costs)
                    self.builder.add_reallocation(
                        source, target, [[cost or 0 for cost in row] for row in costs]
                    )
        if missing:
            message = f"{missing} reallocations are not in the cost table; as in ReaLHF, they cost nothing"
            warnings.warn(message, stacklevel=4)
        return self.builder.build()

    def search(
        self,
        cost_table: Mapping[str, int],
        model_sizes: Mapping[str, int],
        plans: int,
        seconds: float,
    ) -> Solution:
        problem = self.problem(cost_table, model_sizes)
        found = problem.search(plans=plans, control=Control(seconds=float(seconds)))
        if over := found.overflow:
            raise Error(
                f"no plan fits: at best GPU {over.gpu} needs {over.excess_bytes} bytes too many "
                f"for {', '.join(over.calls)}"
            )
        return found

    def result(self, ranked: RankedPlan, *, with_mapping: bool) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for name, placed in ranked.plan.items():
            mesh = self.meshes[tuple(placed.gpu_ids)][1]
            where = {"device_mesh": mesh.name}
            if with_mapping:
                where = {
                    "device_mesh_mapping": np.array(mesh.mapping, dtype=np.int32),
                    "device_mesh_name": mesh.name,
                }
            result[name] = {**where, "num_dp": placed.dp, "num_mp": placed.tp, "num_pp": placed.pp}
        return {**result, "end_time": ranked.makespan_us, "mem_cost": ranked.peak_memory_bytes}


def multi_mcmc_search(
    rpcs: Sequence[Any],
    rpc_exes: Sequence[Any],
    graph: Sequence[Any],
    cost_table: Mapping[str, int],
    model_sizes: Mapping[str, int],
    beta_min: float,
    beta_max: float,
    beta_step: float,
    time_limit: float,
    repeat: int,
    *,
    gpu_memory_bytes: int = _GPU_MEMORY_BYTES,
) -> list[dict[str, Any]]:
    """The ten best plans, the best last."""
    translation = _Translation(rpcs, rpc_exes, graph, gpu_memory_bytes)
    found = translation.search(cost_table, model_sizes, _PLANS, time_limit)
    return [translation.result(ranked, with_mapping=True) for ranked in reversed(found.plans)]


def mcmc_search_time_profile(
    rpcs: Sequence[Any],
    rpc_exes: Sequence[Any],
    graph: Sequence[Any],
    cost_table: Mapping[str, int],
    model_sizes: Mapping[str, int],
    beta: float,
    time_limit: float,
    *,
    gpu_memory_bytes: int = _GPU_MEMORY_BYTES,
) -> list[dict[str, Any]]:
    """Each plan that improved on the one before, with its `used_time` in milliseconds."""
    translation = _Translation(rpcs, rpc_exes, graph, gpu_memory_bytes)
    found = translation.search(cost_table, model_sizes, 1, time_limit)
    return [
        {
            **translation.result(step.best, with_mapping=False),
            "used_time": 1000 * (step.seconds or 0.0),
        }
        for step in found.improvements
    ]


def parameter_sync_cost(
    rpcs: Sequence[Any], param_size_bytes: int, cost_table: Mapping[str, int], src: Any, dst: Any
) -> int:
    """The table's time to move a model between two executions; 0 if alike or not listed."""
    return _sync_cost(int(param_size_bytes), cost_table, _degrees(src), _degrees(dst)) or 0


def input_check(
    rpcs: Sequence[Any], rpc_exes: Sequence[Any], graph: Sequence[Any], comm_stats: Any
) -> None:
    """Raise `plansmith.Error` if these cannot be searched; otherwise print what they hold."""
    _Translation(rpcs, rpc_exes, graph, _GPU_MEMORY_BYTES).builder.build()
    print(f"{len(rpcs)} RPCs, {len(rpc_exes)} executions, {len(graph)} instances; {comm_stats}")
