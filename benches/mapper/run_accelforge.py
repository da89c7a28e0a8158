"""AccelForge's mapper on a problem in Timeloop's flat form, given as JSON; prints its time.

It also costs a loop tree of ours, so that the two optima can be compared under one model.
"""

import json
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import accelforge
from accelforge.mapper.FFM import map_workload_to_arch

BITS = 16


def node(tag: str, **fields: Any) -> str:
    return f"  - !{tag} {json.dumps(fields)}\n"


def architecture(arch: dict[str, Any]) -> str:
    text, instances = "arch:\n  nodes:\n", 1
    for level in reversed(arch["storage"]):
        if level.get("instances", 1) > instances:
            instances, x = level["instances"], level["meshX"]
            mesh = [{"name": "X", "fanout": x}, {"name": "Y", "fanout": instances // x}]
            text += node("Container", name="Array", spatial=mesh)
        each = {"energy": level["vector_access_energy"], "throughput": "inf"}
        text += node(
            "Memory",
            name=level["name"],
            size=level["entries"] * BITS if "entries" in level else "inf",
            bits_per_action=BITS,
            leak_power=0,
            area=0,
            tensors={"may_keep": "All"} if "entries" in level else {"keep": "All"},
            actions=[{"name": action, **each} for action in ("read", "write")],
        )
    compute = {"name": "compute", "energy": arch["arithmetic"]["energy"], "throughput": 1}
    return text + node("Compute", name="MAC", leak_power=0, area=0, actions=[compute])


def workload(problem: dict[str, Any]) -> str:
    def access(tensor: dict[str, Any]) -> dict[str, Any]:
        ranks = [[term[0] for term in rank] for rank in tensor["projection"]]
        projection = {"".join(rank): " + ".join(rank).lower() for rank in ranks}
        output = tensor.get("read_write", False)
        return {"name": tensor["name"], "projection": projection, "output": output}

    sizes = {name.lower(): size for name, size in problem["instance"].items()}
    tensors = [access(tensor) for tensor in problem["shape"]["data_spaces"]]
    section = {
        "iteration_space_shape": {name: f"0 <= {name} < {size}" for name, size in sizes.items()},
        "bits_per_value": {"All": BITS},
        "einsums": [{"name": "Layer", "tensor_accesses": tensors}],
    }
    return f"workload: {json.dumps(section)}\n"


def mapping(given: dict[str, Any], tree: list[dict[str, Any]]) -> str:
    tensors = [tensor["name"] for tensor in given["problem"]["shape"]["data_spaces"]]
    outermost = given["arch"]["storage"][-1]["name"]
    text = "mapping:\n  nodes:\n" + node("Storage", tensors=tensors, component=outermost)
    left = dict(given["problem"]["instance"])
    for step in tree[-1]["branches"][0][:-1]:
        if step["type"] == "storage":
            text += node("Storage", tensors=[step["tensor"]], component=step["level"])
            continue
        [name] = step["variables"]
        left[name] //= step["count"]
        across = {"name": step["axis"], "component": "Array"} if "axis" in step else {}
        loop = {"rank_variable": name.lower(), "tile_shape": left[name], **across}
        text += node(step["type"].title(), **loop)
    return text + node("Compute", einsum="Layer", component="MAC")


def load(given: dict[str, Any], more: str = "") -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "spec.yaml")
        path.write_text(architecture(given["arch"]) + workload(given["problem"]) + more)
        return accelforge.Spec.from_yaml(str(path))


if __name__ == "__main__":
    given, tree, threads = map(json.loads, sys.argv[1:])
    accelforge.set_n_parallel_jobs(threads)
    spec = load(given)
    spec.mapper.metrics = accelforge.Metrics.ENERGY_DELAY_PRODUCT
    started = time.perf_counter()
    found = map_workload_to_arch(spec, print_progress=False, eval_in_detail=False)
    seconds = time.perf_counter() - started
    edp = float(found["Total<SEP>energy_delay_product"].min())
    ours = load(given, mapping(given, tree)).evaluate_mapping()
    figures = {"seconds": seconds, "edp": edp, "our_edp": float(ours.energy() * ours.latency())}
    print(json.dumps({**figures, "version": version("accelforge")}))
