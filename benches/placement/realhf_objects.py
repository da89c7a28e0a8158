"""A problem file as the objects that ReaLHF hands to `mdm_search`."""

import enum
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np


class ModelInterfaceType(enum.Enum):
    GENERATE = "generate"
    INFERENCE = "inference"
    TRAIN_STEP = "train"


@dataclass(frozen=True)
class ModelName:
    role: str
    replica_id: int

    def __str__(self) -> str:
        return self.role


def instance(rpc: Any, iteration: int) -> Any:
    return SimpleNamespace(
        rpc=rpc, iteration_id=iteration, name=f"{rpc.name}:{iteration}", parents=[], children=[]
    )


def arguments(problem: dict[str, Any]) -> tuple[Any, ...]:
    """The RPCs, their executions (fastest first), the graph, the cost table and the sizes."""
    calls = {call["name"]: call for call in problem["calls"]}
    rpcs = {
        name: SimpleNamespace(
            name=name,
            model_name=ModelName(call["model"], int(call["kind"] == "train")),
            interface_type=ModelInterfaceType(call["kind"]),
        )
        for name, call in calls.items()
    }
    sizes = {call["model"]: index + 1 for index, call in enumerate(calls.values())}

    def key(layout: dict[str, int]) -> str:
        return f"{layout['pp']},{layout['tp']},{layout['dp']}"

    table = {
        f"{sizes[calls[moved['from']]['model']]},{key(source)},{key(target)}": time
        for moved in problem["reallocations"]
        for source, row in zip(calls[moved["from"]]["layouts"], moved["time_us"], strict=True)
        for target, time in zip(calls[moved["to"]]["layouts"], row, strict=True)
    }
    return list(rpcs.values()), executions(problem, rpcs), graph(problem, rpcs), table, sizes


def executions(problem: dict[str, Any], rpcs: dict[str, Any]) -> list[Any]:
    nodes, width = problem["cluster"]["nodes"], problem["cluster"]["gpus_per_node"]
    meshes: dict[int, list[Any]] = {}
    for first, gpus in problem["meshes"]:
        mapping = np.zeros((nodes, width), dtype=np.int32)
        mapping.flat[first : first + gpus] = 1
        mesh = SimpleNamespace(
            n_nodes=nodes,
            n_gpus_per_node=width,
            mapping=mapping,
            name=f"{first}+{gpus}",
            global_mesh_name="all",
        )
        meshes.setdefault(gpus, []).append(mesh)
    return [
        SimpleNamespace(
            rpc=rpcs[call["name"]],
            device_mesh=mesh,
            parallel_strategy=SimpleNamespace(
                data_parallel_size=layout["dp"],
                model_parallel_size=layout["tp"],
                pipeline_parallel_size=layout["pp"],
            ),
            time_cost=layout["time_us"],
            mem=layout["memory_bytes"],
            static_mem=layout["static_memory_bytes"],
        )
        for call in problem["calls"]
        for layout in sorted(call["layouts"], key=lambda layout: layout["time_us"])
        for mesh in meshes[layout["dp"] * layout["tp"] * layout["pp"]]
    ]


def graph(problem: dict[str, Any], rpcs: dict[str, Any]) -> list[Any]:
    iterations = range(problem["iterations"])
    nodes = {(name, at): instance(rpc, at) for at in iterations for name, rpc in rpcs.items()}
    for call in problem["calls"]:
        for lag, key in enumerate(["after", "after_previous"]):
            for at in iterations[lag:]:
                for name in call[key]:
                    nodes[call["name"], at].parents.append(nodes[name, at - lag])
                    nodes[name, at - lag].children.append(nodes[call["name"], at])
    return list(nodes.values())
