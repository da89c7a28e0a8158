import json

import pytest

from plansmith import Error
from plansmith.memory import Bank, Gap, Graph, Problem


def test_buffers_are_planned_checked_and_written():
    problem = Problem()
    problem.add_buffer("paused", 0, 9, 8, gaps=[Gap(3, 6, window=(0, 2))])
    problem.add_buffer("guest", 3, 6, 6, hint=2)
    problem.add_buffer("pinned", 0, 9, 4, alignment=4, offset=8)
    plan = problem.plan()
    assert (plan.status, plan.offsets) == ("optimal", {"paused": 0, "guest": 2, "pinned": 8})
    assert problem.check(plan.offsets.values()) is None
    assert "guest" in problem.check([0, 1, 8])
    assert Problem.parse(problem.to_csv(plan)).plan().offsets == plan.offsets

    tight = problem.plan(capacity=11)
    assert (tight.status, tight.arenas[0].peak) == ("infeasible", ["paused", "pinned"])


def test_a_graph_built_by_calls_equals_its_file(root):
    path = root / "examples/memory/graph.json"
    file = json.loads(path.read_text())
    graph = Graph(device=file["device"], alignment=file["alignment"])
    for tensor in file["tensors"]:
        graph.add_tensor(**tensor)
    for kernel in file["kernels"]:
        graph.add_kernel(**kernel)
    graph.add_contiguous(file["contiguous"][0])
    assert graph.to_json() == Graph.load(path).to_json() == Graph.parse(file).to_json()
    plan = graph.plan()
    assert "x" not in plan.offsets and plan.offsets["gate"] == plan.offsets["hidden"] + 8192
    assert graph.check(placed.offset for placed in plan.placements) is None


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Problem().add_buffer("a", 2, 1, 4), "before it starts"),
        (lambda: Problem().add_buffer("a", 0, 1, -4), "out of range"),
        (lambda: Graph().add_tensor("t", 4, role="parameter"), "parameter"),
        (lambda: Graph().add_kernel("k", ["absent"]), "absent"),
        (lambda: Graph(alignment=3), "power of two"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(Error, match=message):
        mistake()


def test_buffers_go_to_banks_by_their_uses():
    problem = Problem()
    problem.add_buffer("cold", 0, 2, 1024)
    problem.add_buffer("hot", 1, 3, 1024, uses=5)
    problem.set_banks([Bank("sram", "1KiB"), Bank("psram")])
    plan = problem.plan()
    assert (plan.spilled, plan.cost, problem.check_plan(plan)) == (["cold"], 7 * 1024, None)
