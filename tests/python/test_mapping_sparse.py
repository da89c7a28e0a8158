import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from plansmith import Control, Error, mapping

FOLDER = Path(__file__).parents[2] / "examples/sparse"
FILES = [FOLDER / f"{name}.yaml" for name in ("accelerator", "gemm", "mapping")]


def test_a_changed_density_survives_pickling():
    problem = mapping.load(*FILES).with_density("A", 0.5)
    cost = pickle.loads(pickle.dumps(problem)).evaluate()
    assert cost.computes * 2 == cost.algorithmic_computes == 128 * 128 * 64
    assert cost.energy_pj == problem.evaluate().energy_pj
    with pytest.raises(Error, match="the density of A is 2"):
        problem.with_density("A", 2)


def test_gating_saves_computes_and_no_cycles():
    problem = mapping.load(*FILES).with_density("A", 0.25)
    dense = problem.with_sparse_optimizations([]).evaluate()
    gating = [{"name": "MAC", "compute_optimization": [{"type": "gating"}]}]
    gated = problem.with_sparse_optimizations(gating).evaluate()
    assert (gated.cycles, gated.gated_computes) == (dense.cycles, dense.computes * 3 // 4)


def test_a_row_that_outruns_a_format_is_called_so():
    problem = mapping.load(*FILES)
    ranks = {"data_spaces": [{"name": "A", "ranks": [{"format": "CP"}]}]}
    narrow = problem.with_sparse_optimizations([{"name": "DRAM", "representation_format": ranks}])
    evaluator = mapping.Evaluator(narrow)
    score = evaluator.score(evaluator.encode(problem.mapping))
    assert mapping.VIOLATIONS[int(score["invalid"])] == "format"


@pytest.mark.parametrize("method", ["given", "both"])
def test_a_density_sweep_is_the_same_on_an_executor(method):
    settings = {
        "densities": {"A": [0.1, 1]},
        "method": method,
        "control": Control(evaluations=2000),
    }
    with ThreadPoolExecutor(2) as pool:
        spread = mapping.sweep(*FILES, **settings, executor=pool)
    assert spread.to_csv() == mapping.sweep(*FILES, **settings).to_csv()
    assert spread.designs[0]["totals"]["edp"] < spread.designs[1]["totals"]["edp"]
