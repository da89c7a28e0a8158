"""A `torch.export` program as a graph for the memory planner."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from ._ffi import Error
from .memory import Graph

__all__ = ["from_exported"]


def from_exported(program: Any, *, alignment: int = 64, inputs_in_arena: bool = False) -> Graph:
    """A tensor for each storage and a kernel for each node that makes one, under the node's name.

    A node with several results names them `NODE.0` and so on. Views need no kernel: their readers
    read the tensor that they look into. A program that changes tensors in place is first made
    functional with `run_decompositions({})`, and the names are then that program's.
    """
    if any(map(_mutates, program.graph.nodes)):
        program = program.run_decompositions({})
    inputs = set(program.graph_signature.user_inputs)
    tensors: dict[Any, dict[str, Any]] = {}
    kernels: list[dict[str, Any]] = []
    last_draw: list[str] = []
    for node in program.graph.nodes:
        if node.op == "get_attr":
            raise Error(f"node {node.name!r}: the memory of a nested graph cannot be planned")
        read = [value for source in node.all_input_nodes for _, value in _results(source)]
        if node.op == "output":
            for value in read:
                tensors[_storage(value)].setdefault("role", "output")
            continue
        made = [(name, value) for name, value in _results(node) if _storage(value) not in tensors]
        for name, value in made:
            tensor = tensors.setdefault(_storage(value), _describe(name, value))
            if node.op == "placeholder":
                tensor["role"] = "input" if node.name in inputs else "weight"
        if made and node.op != "placeholder":
            kernels.append(
                {
                    "name": node.name,
                    "operator": str(node.target),
                    "inputs": [tensors[key]["name"] for key in dict.fromkeys(map(_storage, read))],
                    "outputs": [
                        tensors[key]["name"]
                        for key in dict.fromkeys(_storage(value) for _, value in made)
                    ],
                    "may_share": [
                        {
                            "output": made[0][0],
                            "input": tensors[_storage(value)]["name"],
                            "as": kind,
                            "offset": offset,
                        }
                        for kind, value, offset in (_ways(node, read) if len(made) == 1 else ())
                    ],
                    # Random numbers are drawn in the program's order.
                    "after": last_draw if _draws(node) else [],
                }
            )
            last_draw = [node.name] if _draws(node) else last_draw
    devices = list(dict.fromkeys(tensor["device"] for tensor in tensors.values()))
    return Graph.parse(
        {
            "version": 2,
            "device": devices[0] if devices else "cpu",
            "alignment": alignment,
            "reorder": len(devices) <= 1,
            "inputs_in_arena": inputs_in_arena,
            "tensors": list(tensors.values()),
            "kernels": kernels,
        }
    )


def _mutates(node: Any) -> bool:
    return bool(getattr(getattr(node.target, "_schema", None), "is_mutable", False))


def _draws(node: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def _storage(value: Any) -> Any:
    return StorageWeakRef(value.untyped_storage())


def _results(node: Any) -> list[tuple[str, Any]]:
    value = node.meta.get("val")
    if isinstance(value, list | tuple):
        named = [(f"{node.name}.{index}", each) for index, each in enumerate(value)]
    else:
        named = [(node.name, value)]
    return [(name, each) for name, each in named if isinstance(each, torch.Tensor)]


def _describe(name: str, value: Any) -> dict[str, Any]:
    size = value.untyped_storage().nbytes()
    if not all(isinstance(figure, int) for figure in (size, *value.shape)):
        raise Error(f"node {name!r}: its shape {list(value.shape)} is not static")
    return {
        "name": name,
        "bytes": size,
        "device": str(value.device),
        "shape": list(value.shape),
        "type": str(value.dtype).removeprefix("torch."),
    }


def _fills(value: Any) -> bool:
    size = value.numel() * value.element_size()
    return bool(value.storage_offset() == 0 and size == value.untyped_storage().nbytes())


def _layout(value: Any) -> tuple[Any, ...]:
    steps = [step for step, size in zip(value.stride(), value.shape, strict=True) if size != 1]
    return value.shape, steps, value.element_size(), _fills(value)


def _ways(node: Any, read: list[Any]) -> Iterator[tuple[str, Any, int]]:
    """Each way of sharing that a node's one result allows, with the input and the offset."""
    result = node.meta["val"]
    if not (isinstance(result, torch.Tensor) and _fills(result)):
        return
    if torch.Tag.pointwise in getattr(node.target, "tags", ()):
        # Every look into that storage must meet each element just when it is written.
        unsafe = {_storage(value) for value in read if _layout(value) != _layout(result)}
        yield from (("in_place", value, 0) for value in read if _storage(value) not in unsafe)
    elif node.target is torch.ops.aten.cat.default and result.is_contiguous() and result.dim():
        axis = (node.args[1] if len(node.args) > 1 else node.kwargs.get("dim", 0)) % result.dim()
        offset = 0
        for part in (source.meta["val"] for source in node.args[0]):
            is_run = result.shape[:axis].numel() == 1 and part.is_contiguous() and _fills(part)
            if is_run and part.dtype == result.dtype:
                yield "part", part, offset
            offset += part.numel() * result.element_size()
