"""Keeps the positive numbers of an array, whose count only the result tells, and sorts them."""

from pathlib import Path

import numpy as np

from plansmith.memory import Graph
from plansmith.runtime import Call, Kernel, Runtime

graph = Graph()
graph.add_tensor("x", 0, role="input")
graph.add_tensor("positive", 0)
graph.add_tensor("sorted", 0, role="output")
graph.add_kernel("select", ["x"], ["positive"])
graph.add_kernel("sort", ["positive"], ["sorted"])


def same_shape(call: Call) -> None:
    call.outputs[0].set_shape(call.inputs[0].shape, 8)


def select(call: Call) -> None:
    x = call.inputs[0].array(np.float64)
    call.outputs[0].array(np.float64)[: np.count_nonzero(x > 0)] = x[x > 0]


def count(call: Call) -> None:
    call.outputs[0].set_shape([np.count_nonzero(call.inputs[0].array(np.float64) > 0)], 8)


def sort(call: Call) -> None:
    call.outputs[0].array(np.float64)[:] = np.sort(call.inputs[0].array(np.float64))


kernels = {
    "select": Kernel(select, infer=same_shape, settle=count),
    "sort": Kernel(sort, infer=same_shape),
}
with Runtime(graph, kernels, replay=True) as runtime:
    for numbers in ([3.0, -1.0, 2.0], [-5.0, 9.0, 4.0, -2.0, 1.0]):
        runtime.bind("x", np.array(numbers))
        runtime.run(trace=True)
        print(runtime.output("sorted").array(np.float64))
    Path("trace.json").write_text(runtime.chrome_trace())
