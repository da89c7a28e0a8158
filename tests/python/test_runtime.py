import ctypes
import gc
import json

import numpy as np
import pytest

from plansmith import Error
from plansmith.memory import Graph
from plansmith.runtime import Host, Kernel, Runtime


def chain(device="cpu"):
    graph = Graph(device=device)
    for name, role in [("x", "input"), ("middle", "intermediate"), ("y", "output")]:
        graph.add_tensor(name, 32, role=role)
    graph.add_kernel("first", ["x"], ["middle"], workspaces=[8])
    graph.add_kernel("second", ["middle"], ["y"], stream=1)
    return graph


def double(call):
    np.multiply(call.inputs[0].array(float), 2, out=call.outputs[0].array(float))


def same_shape(call):
    call.outputs[0].set_shape(call.inputs[0].shape, 8)


def test_outputs_outlive_the_name_of_their_runtime():
    runtime = Runtime(chain(), {"first": double, "second": double}, shapes={"y": [4]})
    runtime.bind("x", np.arange(4.0))
    runtime.run()
    taken = runtime.take_output("y").array(float)
    runtime.bind("x", np.ones(4))
    runtime.run()
    borrowed = runtime.output("y").array(float)
    del runtime
    gc.collect()
    assert (taken.tolist(), borrowed.tolist()) == ([0, 4, 8, 12], [4, 4, 4, 4])


def test_a_host_allocates_copies_and_waits():
    blocks, calls = {}, []

    def allocate(device, size, alignment):
        block = np.empty(size + alignment, np.uint8)
        address = block.ctypes.data + -block.ctypes.data % alignment
        blocks[address] = block
        return address

    def copy(transfer):
        calls.append((transfer.source_device, transfer.destination_device))
        ctypes.memmove(transfer.destination, transfer.source.address, transfer.source.bytes)

    host = Host(
        allocate=allocate,
        free=lambda device, address, size: blocks.pop(address),
        copy=copy,
        synchronize=lambda device: None,
        wait=lambda *streams: calls.append(streams),
    )
    runtime, y = Runtime(chain("gpu"), {0: double, 1: double}, host=host), np.zeros(4)
    runtime.bind("x", np.ones(4))
    runtime.bind("y", y)
    runtime.run()
    assert y.tolist() == [4] * 4
    assert calls == [("cpu", "gpu"), ("gpu", 1, "gpu", 0), ("gpu", "cpu")]
    del runtime
    gc.collect()
    assert not blocks


@pytest.mark.parametrize("stage", ["launch", "infer", "resize", "settle"])
def test_an_exception_comes_back_with_the_kernels_name(stage):
    stages = {"launch": double, "infer": same_shape}
    pending, usual = [KeyError("planned")], stages.get(stage, lambda call: None)

    def fail_once(call):
        if pending:
            raise pending.pop()
        usual(call)

    runtime = Runtime(chain(), {0: Kernel(**stages), 1: Kernel(**{**stages, stage: fail_once})})
    runtime.bind("x", np.ones((2, 3)))
    with pytest.raises(KeyError) as raised:
        runtime.run()
    assert f'kernel "second": {stage}' in str(raised.value.__cause__)
    runtime.run()
    assert runtime.output("y").array(float).tolist() == [[4] * 3] * 2


def test_dry_run_trace_and_debug():
    seen = []
    sized = Kernel(
        double, infer=same_shape, resize=lambda call: call.workspaces[0].set_shape([64], 1)
    )
    kernels = {0: sized, 1: Kernel(double, infer=same_shape)}
    runtime = Runtime(chain(), kernels, debug=lambda call: seen.append(call.outputs[0].shape))
    runtime.bind_address("x", 0, 640, shape=[80])
    assert runtime.dry_run()[0].live_bytes == [704, 1280]
    with pytest.raises(Error, match="no memory is bound"):
        runtime.run()
    runtime.bind("x", np.ones(5))
    runtime.run(trace=True)
    assert seen == [(5,)]
    assert {"first", "second"} < {
        event["name"] for event in json.loads(runtime.chrome_trace())["traceEvents"]
    }


def test_the_graph_can_be_launched_whole():
    runtime = Runtime(chain(), graph_launch=lambda call: call.inputs[2].array(float).fill(7))
    with pytest.raises(Error, match="C-contiguous"):
        runtime.bind("x", np.ones(8)[::2])
    runtime.bind("x", np.ones(4))
    runtime.run()
    assert runtime.output("y").array(float).tolist() == [7] * 4


@pytest.mark.parametrize("shape", [np.array([2**31, 2**31]), [-1, -1]])
def test_a_shape_does_not_wrap(shape):
    wrapping = Kernel(double, infer=lambda call: call.outputs[0].set_shape(shape, 4))
    runtime = Runtime(chain(), {0: wrapping, 1: double})
    runtime.bind("x", np.ones(4))
    with pytest.raises(Error, match="out of range"):
        runtime.run()


def test_a_stored_plan_is_used_and_outputs_outlast_the_arena():
    kernels = {0: double, 1: double}
    runtime = Runtime(chain(), kernels, plan=Runtime(chain(), kernels).plan_json())
    runtime.bind("x", np.ones(4))
    runtime.run()
    runtime.release_arena()
    assert runtime.output("y").array(float).tolist() == [4] * 4
    with pytest.raises(Error, match="more than the capacity"):
        Runtime(chain(), kernels, capacity=64)
