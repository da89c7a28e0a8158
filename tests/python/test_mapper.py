import os
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pytest

from plansmith import Control, Error, mapping

EXAMPLES = Path(__file__).parents[2] / "examples"
DESIGN = [EXAMPLES / "mapping/accelerator.yaml", EXAMPLES / "mapping/tables.yaml"]
LAYERS = EXAMPLES / "mapper/layers"
BRIEF = Control(evaluations=3000)


def test_a_solution_has_the_cost_of_its_mapping_and_pickles():
    problem = mapping.load(*DESIGN, LAYERS / "4-classifier.yaml")
    solution = problem.search("energy", control=Control(seconds=100))
    assert (solution.status, solution.gap) == ("optimal", 0)
    assert problem.evaluate(solution.mapping).energy_pj == solution.cost.energy_pj
    assert pickle.loads(pickle.dumps(solution)).cost.cycles == solution.cost.cycles


def test_no_mapping_is_a_result_and_a_bad_option_an_error():
    rule = {"constraints": [{"target": "Registers", "type": "temporal", "factors": "K=3"}]}
    solution = mapping.search(*DESIGN, LAYERS / "4-classifier.yaml", rule)
    assert (solution.status, solution.cost) == ("infeasible", None) and "K=3" in solution.message
    with ThreadPoolExecutor() as pool, pytest.raises(Error, match="speed"):
        mapping.search_network(*DESIGN, layers=LAYERS, objective="speed", executor=pool)


def test_a_pool_of_processes_gives_the_same_sweep():
    def sweep(executor):
        sizes, arrays = {"Global": [1024, 8192]}, {"PE": [(4, 4)]}
        return mapping.sweep(
            *DESIGN, layers=LAYERS, sizes=sizes, arrays=arrays, control=BRIEF, executor=executor
        )

    with ProcessPoolExecutor(2) as pool:
        assert sweep(pool).report == sweep(None).report


class Unreliable(ThreadPoolExecutor):
    """Loses its first tasks."""

    def __init__(self, losses):
        super().__init__(1)
        self.losses = losses

    def submit(self, task):
        def lose():
            raise ConnectionError("the worker is gone")

        self.losses -= 1
        return super().submit(lose if self.losses >= 0 else task)


def test_a_lost_task_is_tried_again():
    with Unreliable(losses=4) as pool:
        survey = mapping.search_network(*DESIGN, layers=LAYERS, control=BRIEF, executor=pool)
    assert survey.report == mapping.search_network(*DESIGN, layers=LAYERS, control=BRIEF).report


class Doomed(ProcessPoolExecutor):
    """Its worker dies on the third task."""

    count = 0

    def submit(self, task):
        self.count += 1
        return super().submit(os._exit, 1) if self.count == 3 else super().submit(task)


def test_a_broken_pool_keeps_what_was_done_and_reports_the_rest():
    with Doomed(1) as pool:
        survey = mapping.search_network(*DESIGN, layers=LAYERS, control=BRIEF, executor=pool)
    assert survey.layers[0]["cycles"] and survey.layers[3]["status"] == "unknown"
    assert survey.status == "unknown" and survey.totals is None
    assert "BrokenProcessPool" in survey.layers[3]["message"] in survey.warnings


def test_a_swept_value_may_hold_a_comma(tmp_path):
    layer = tmp_path / "layer.yaml"
    layer.write_text("problem: {shape: gemm_ABZ, instance: { {{ SIZES }}, K: 4 }}")
    sizes = ["M: 2, N: 3", "M: 4, N: 5"]
    survey = mapping.sweep(*DESIGN, layer, vary={"SIZES": sizes}, control=BRIEF)
    assert [design["settings"] for design in survey.designs] == [[each] for each in sizes]
    assert [design["layers"][0]["computes"] for design in survey.designs] == [24, 80]
