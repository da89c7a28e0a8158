"""Takes a ResNet-18 from torch.export, runs it inside Plansmith's arena, and compares with PyTorch.

Each node becomes a kernel that calls the operator's `out=` form on views of the arena.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torchvision
from torch.fx import Node
from torch.fx.node import map_arg

from plansmith.memory import Graph
from plansmith.runtime import Call, Kernel, Runtime, View

aten = torch.ops.aten


def batch_norm(
    x: Any, weight: Any, bias: Any, mean: Any, variance: Any, *rest: Any, out: Any
) -> None:
    _training, momentum, epsilon, _cudnn = rest
    saved = (torch.empty(0), torch.empty(0))
    torch.native_batch_norm(
        x, weight, bias, mean, variance, False, momentum, epsilon, out=(out, *saved)
    )


def convolve(
    x: Any, weight: Any, bias: Any = None, stride: Any = (1, 1), padding: Any = (0, 0), *, out: Any
) -> None:
    aten.convolution.out(x, weight, bias, stride, padding, (1, 1), False, (0, 0), 1, out=out)


def max_pool(*arguments: Any, out: Any) -> None:
    aten.max_pool2d_with_indices.out(*arguments, out=out, indices=torch.empty(0, dtype=torch.int64))


WITH_OUT: dict[Any, Callable[..., Any]] = {
    aten.conv2d.default: convolve,
    aten.batch_norm.default: batch_norm,
    aten.max_pool2d.default: max_pool,
    aten.adaptive_avg_pool2d.default: aten.adaptive_avg_pool2d.out,
    aten.linear.default: aten.linear.out,
}
IN_PLACE = {aten.relu_.default, aten.add_.Tensor}
VIEWS = {aten.flatten.using_ints}


def as_tensor(view: View) -> torch.Tensor:
    return torch.from_numpy(view.array(np.float32))


def kernel_of(node: Node) -> Kernel:
    if node.target in VIEWS:
        return Kernel()
    if node.target not in IN_PLACE and node.target not in WITH_OUT:
        raise NotImplementedError(f"this example has no kernel for {node.target}")

    def launch(call: Call) -> None:
        inputs = dict(zip(node.all_input_nodes, map(as_tensor, call.inputs), strict=True))
        arguments = map_arg(node.args, inputs.__getitem__)
        if node.target in IN_PLACE:
            node.target(*arguments)
        else:
            WITH_OUT[node.target](*arguments, out=as_tensor(call.outputs[0]))

    return Kernel(launch)


def compile_exported(program: torch.export.ExportedProgram) -> Runtime:
    """A runtime with the weights bound. Tensors have the names of the program's nodes."""
    signature = program.graph_signature
    weights = {**signature.inputs_to_parameters, **signature.inputs_to_buffers}
    graph, kernels, shapes = Graph(), {}, {}
    for node in program.graph.nodes:
        if node.op == "output" or not node.users:
            continue
        value = node.meta["val"]
        size, shapes[node.name] = value.numel() * value.element_size(), value.shape
        if node.op == "placeholder":
            graph.add_tensor(node.name, size, role="weight" if node.name in weights else "input")
            continue
        base = node.args[0].name if node.target in IN_PLACE | VIEWS else None
        role = "output" if node.name in signature.user_outputs else "intermediate"
        graph.add_tensor(node.name, size, role=role, base=base)
        graph.add_kernel(node.name, [source.name for source in node.all_input_nodes], [node.name])
        kernels[node.name] = kernel_of(node)

    runtime = Runtime(graph, kernels, shapes=shapes)
    for name in weights.keys() & shapes.keys():
        runtime.bind(name, program.state_dict[weights[name]].detach().numpy())
    return runtime


def main() -> None:
    torch.manual_seed(0)
    model = torchvision.models.resnet18()
    with torch.no_grad():
        # One pass in training mode gives the batch norms statistics that matter.
        model(torch.randn(2, 3, 64, 64))
    model.eval()
    program = torch.export.export(model, (torch.randn(2, 3, 224, 224),))
    (image,), (logits,) = program.graph_signature.user_inputs, program.graph_signature.user_outputs

    with compile_exported(program) as runtime, torch.no_grad():
        (memory,) = runtime.dry_run()
        print(f"arena: {memory.arena_bytes:,} bytes, against {memory.unshared_bytes:,} unshared")
        for _ in range(2):
            batch = torch.randn(2, 3, 224, 224)
            runtime.bind(image, batch.numpy())
            runtime.run()
            ours, expected = as_tensor(runtime.output(logits)), model(batch)
            torch.testing.assert_close(ours, expected)
            print(f"largest difference from PyTorch: {(ours - expected).abs().max():.1e}")


if __name__ == "__main__":
    main()
