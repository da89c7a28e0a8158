import json
import math
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

from plansmith import Control, Error, checkpoint
from plansmith.compat.rotorc import compute_table

LISTS = {
    "ftime": [1, 2, 1],
    "btime": [2, 4, 2, 0],
    "x": [1, 1, 1, 1],
    "xbar": [1, 8, 8, 8],
    "ftmp": [0, 0, 0],
    "btmp": [1, 1, 1, 0],
}


def test_a_solution_replays_to_its_own_figures(root):
    chain = checkpoint.Chain.load(root / "examples/checkpoint/resnet50.json")
    solution = checkpoint.solve(chain, 3e8)
    assert solution.within_one_percent and solution.regions and solution.warning is None
    point = checkpoint.replay(chain, solution.schedule)
    assert (point.memory_bytes, point.time_s) == (solution.peak_memory_bytes, solution.time_s)
    assert checkpoint.solve(chain, 281092672, slots=500).time_s == 3.4614129

    smallest = checkpoint.solve(chain, 1).smallest_budget_bytes
    assert smallest == checkpoint.smallest_budget(chain)
    assert smallest == checkpoint.curve(chain).points[0].memory_bytes
    assert checkpoint.solve(chain, smallest).peak_memory_bytes == smallest


def test_a_chain_survives_its_file_and_a_pickle(tmp_path):
    lists = {name: np.array(values) for name, values in LISTS.items()}
    chain = checkpoint.Chain(**lists, ftmp_nograd=[3, 2, 1])
    chain.save(tmp_path / "chain.json")
    loaded = pickle.loads(pickle.dumps(checkpoint.Chain.load(tmp_path / "chain.json")))
    assert loaded.to_dict() == {"version": 1, **LISTS, "ftmp_nograd": [3, 2, 1]}


def test_options_are_chosen_and_replayed():
    lean = checkpoint.StageOption(btime=4.25, xbar=4, ftmp=0, btmp=1)
    chain = checkpoint.Chain(**LISTS, options=[[], [lean], []])
    solution = checkpoint.solve(chain, "23 B")
    assert (solution.options, solution.objective) == ([0, 1, 0], 12.25)
    assert checkpoint.replay(chain, solution.schedule).time_s == 12.25
    with pytest.raises(Error, match="options: the key is missing"):
        checkpoint.replay(chain, list(solution.schedule))
    with pytest.raises(Error, match=r"budget: .1,024. is not a size"):
        checkpoint.solve(chain, "1,024")


def test_arrays_hold_the_cells():
    table = checkpoint.Table(checkpoint.Chain(**LISTS), 20)
    costs, choices = table.costs(), table.choices()
    assert costs.shape == choices.shape == (21, 4, 4)
    assert (costs[19, 0, 3], choices[19, 0, 3]) == (table.cost(19, 0, 3), 1) == (13, 1)
    assert math.isinf(costs[20, 3, 0])


@pytest.mark.parametrize(
    ("lists", "slots", "message"),
    [
        ({"ftime": [1, math.nan, 1]}, 9, r"ftime\[1\]: nan"),
        ({"x": [1, -1, 1, 1]}, 9, r"x\[1\]: the size is -1"),
        ({"btmp": [1]}, 9, "btmp: the list has 1 entries"),
        ({}, -1, "slots: -1"),
        ({}, 10**6 + 1, "1000001 slots"),
    ],
)
def test_bad_input_is_refused_by_name(lists, slots, message):
    with pytest.raises(Error, match=message):
        compute_table(SimpleNamespace(**LISTS | lists), slots)


def test_an_exception_in_the_callback_comes_back():
    with pytest.raises(ZeroDivisionError):
        checkpoint.Table(checkpoint.Chain(**LISTS), 20, control=Control(progress=lambda _: 1 / 0))


def test_the_views_behave_as_lists_of_dictionaries():
    cost, back = compute_table(SimpleNamespace(**LISTS), 20)
    assert (len(cost), len(cost[0]), list(cost[0][2])) == (21, 4, [2, 3])
    assert dict(cost[-1][2]) == {2: 3.0, 3: 3.0} and cost[20] == cost[19:][1]
    assert (back[19][0][3], back[19][1][3]) == ((False, 1), (True,))
    with pytest.raises(KeyError):
        cost[0][2][1]
    with pytest.raises(IndexError):
        cost[21]


def test_the_views_equal_the_originals_tables(shared):
    for case in json.loads((shared / "reference/rotor/tables.json").read_text())["tables"]:
        cost, back = compute_table(SimpleNamespace(**case["chain"]), case["mmax"])
        assert case["cost"] == [
            [[None if math.isinf(cell) else cell for cell in row.values()] for row in plane]
            for plane in cost
        ]
        assert case["split"] == [
            [[-1 if cell[0] else cell[1] or None for cell in row.values()] for row in plane]
            for plane in back
        ]
