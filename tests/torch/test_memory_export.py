"""Exported programs, run in the arenas that are planned for them."""

import pytest
import torch
import torchvision
from torch.fx.node import map_arg

from plansmith import Control, Error
from plansmith.export import from_exported


class Block(torch.nn.Module):
    """Views, a change in place, a concatenation, and a sum with its own transpose."""

    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(16, 48)

    def forward(self, x):
        q, k, v = self.linear(x).chunk(3, -1)
        scores = q @ k.T
        mixed = (scores + scores.T).softmax(-1) @ v
        mixed += x
        joined = torch.cat([mixed.relu(), x.sin()])
        return joined.repeat(4, 1).tanh().flatten(), scores.max(0).values


def run_in_arena(program, plan, inputs):
    signature, arena = program.graph_signature, torch.zeros(plan.arena_bytes, dtype=torch.uint8)
    weights = {**signature.inputs_to_parameters, **signature.inputs_to_buffers}
    values = {name: program.state_dict[key] for name, key in weights.items()}
    values.update(zip(signature.user_inputs, inputs, strict=True))
    nodes = {node.name: node for node in program.graph.nodes}

    def call(node):
        arguments, keywords = map_arg((node.args, node.kwargs), value_of)
        return node.target(*arguments, **keywords)

    def value_of(node):
        """A view is made anew for each reader, from what the arena then holds."""
        return values[node.name] if node.name in values else call(node)

    def keep(name, result, like):
        home = arena[plan.offsets[name] :][: like.untyped_storage().nbytes()].view(like.dtype)
        return home.as_strided(like.shape, like.stride()).copy_(result)

    for name in plan.order:
        result, like = call(nodes[name]), nodes[name].meta["val"]
        if isinstance(like, torch.Tensor):
            values[name] = keep(name, result, like)
        else:
            pairs = enumerate(zip(result, like, strict=True))
            values[name] = [keep(f"{name}.{index}", *pair) for index, pair in pairs]
    return [value_of(nodes[name]) for name in signature.user_outputs]


@pytest.mark.parametrize(
    ("make", "shape"), [(Block, (16, 16)), (torchvision.models.squeezenet1_1, (1, 3, 64, 64))]
)
@torch.no_grad()
def test_a_program_in_its_arena_equals_the_model(make, shape):
    torch.manual_seed(0)
    model, x = make().eval(), torch.randn(shape)
    program = torch.export.export(model, (x,))
    graph = from_exported(program)
    plan = graph.plan(control=Control(evaluations=100_000))
    assert graph.check_plan(plan) is None and plan.arena_bytes <= plan.savings["reuse"]
    assert any(way.kind == "in_place" for way in plan.shared)
    expected = model(x)
    ours = run_in_arena(program.run_decompositions({}), plan, [x])
    torch.testing.assert_close(ours, list(expected) if isinstance(expected, tuple) else [expected])


def test_a_dynamic_shape_names_its_node():
    batch = {"input": {0: torch.export.Dim("batch")}}
    program = torch.export.export(torch.nn.Linear(4, 4), (torch.ones(3, 4),), dynamic_shapes=batch)
    with pytest.raises(Error, match="node 'input.*is not static"):
        from_exported(program)
