import pickle

import numpy as np
import pytest

import plansmith
from plansmith import mapping


@pytest.fixture
def problem(root):
    names = ("accelerator", "tables", "conv", "mapping")
    return mapping.load(*(root / f"examples/mapping/{name}.yaml" for name in names))


def test_parts_built_by_calls_slide_a_window():
    layer = mapping.Workload({"P": 16, "R": 3})
    layer.add_tensor("W", ["R"]).add_tensor("I", [{"R": 1, "P": 1}])
    layer.add_tensor("O", ["P"], output=True)
    chip = mapping.Architecture(energy_pj=2.0)
    chip.add_level("Buffer", entries=8, read_energy_pj=1.0, write_energy_pj=1.0)
    chip.add_level("DRAM", dram=True, read_bandwidth=0.25)
    problem = mapping.Problem(chip, layer)

    cost = problem.evaluate(mapping.Mapping().add_loop("Buffer", "R", 3).add_loop("DRAM", "P", 16))
    assert cost.levels["DRAM"]["I"]["reads"] == 18
    assert (cost.cycles, cost.bound_by) == ((18 + 3) * 4, "DRAM")
    assert cost.ideal == problem.ideal
    assert "<svg" in cost.to_svg()

    whole = problem.evaluate([{"target": "Buffer", "type": "temporal", "factors": "R=3 P=16"}])
    assert (whole.valid, whole.invalid, whole.needed, whole.available) == (False, "capacity", 37, 8)
    with pytest.raises(plansmith.Error, match="no level `Cache`"):
        problem.evaluate(mapping.Mapping().bypass("Cache", "W"))


def test_exported_files_give_the_same_cost(root, tmp_path):
    design, layer, nest = (
        root / f"examples/mapping/{name}.yaml" for name in ("components", "conv", "mapping")
    )
    problem = mapping.load(design, layer, nest)
    for kind in ("ert", "art", "map"):
        (tmp_path / kind).write_text(problem.export(kind))
    estimated, again = problem.evaluate(), mapping.evaluate(design, layer, *tmp_path.iterdir())
    assert (estimated.energy_source, again.energy_source) == ("estimate", "ert")
    assert (again.energy_pj, again.area_um2) == (estimated.energy_pj, estimated.area_um2)
    assert f"Cycles: {again.cycles}" in problem.export("stats")


def test_a_problem_pickles(problem):
    assert pickle.loads(pickle.dumps(problem)).evaluate() == problem.evaluate()


def test_rows_score_as_their_mappings_do(problem):
    evaluator = mapping.Evaluator(problem)
    rows = np.tile(evaluator.encode(problem.mapping), (2000, 1))
    fields = evaluator.fields(rows)
    np.random.default_rng(0).permuted(fields.temporal_order, axis=-1, out=fields.temporal_order)
    fields.temporal[1, 0, 0] = 2
    scores = evaluator.score(rows, threads=2)
    assert mapping.VIOLATIONS[scores["invalid"][1]] == "factors"
    assert np.array_equal(scores, evaluator.score(rows.astype(np.int64), threads=1))
    assert evaluator.score(rows, out=scores) is scores
    assert evaluator.score(rows[0])["cycles"] == scores["cycles"][0]
    assert evaluator.score(rows[:0]).shape == (0,)
    for row, score in zip(rows[2:20], scores[2:20], strict=True):
        assert problem.evaluate(evaluator.decode(row)).energy_pj == score["energy_pj"]


@pytest.mark.parametrize("change", [lambda row: row[1:], lambda row: row / 2, lambda row: -1 - row])
def test_rows_of_another_shape_or_kind_are_refused(problem, change):
    evaluator = mapping.Evaluator(problem)
    with pytest.raises(plansmith.Error, match="row"):
        evaluator.score(change(evaluator.encode(problem.mapping).astype(np.int64)))
