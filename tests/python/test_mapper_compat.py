import math
import pickle
from pathlib import Path

import pytest

from plansmith import mapping
from plansmith.compat.timeloop_env import TimeloopEnv

SIZES = [1, 8, 4, 6, 6, 3, 3]
GOALS = ["edp", "latency", "energy", "utilization"]


def level(parallel="", **tiles):
    return {
        "tile_size": {name: tiles.get(name, {}) for name in "NKCYXRS"},
        "loop_order": "RSKCYXN",
        "par_dims": set(parallel),
        "bypass": dict.fromkeys(("Inputs", "Weights", "Outputs"), False),
    }


def genome():
    return {
        "l1": level("C", C={"2": 1}, R={"3": 1}, S={"3": 1}),
        "l2": level("K", K={"2": 2}, Y={"2": 1, "3": 1}),
        "l3": level(K={"2": 1}, C={"2": 1}, X={"2": 1, "3": 1}),
    }


@pytest.fixture
def env(tmp_path):
    return TimeloopEnv(tmp_path / "out", Path(__file__).parent / "data/gamma")


def test_the_architecture_and_the_tiles_read_as_in_gamma(env):
    assert env.get_problem_info()[0] == SIZES and env.num_pes == 16
    assert env.buffer_size_list == {"l3": math.inf, "l2": 2048, "l1": 64}
    assert env.get_buffer_spmap_cstr() == {"l3": 1, "l2": 8, "l1": 2}
    words = {"Inputs": 18, "Weights": 18, "Outputs": 1, "Total": 37}
    assert env.get_tile_buf_size(genome())["l1"] == words and env.check_tile_fit_buffer(genome())
    assert env.get_ideal_perf(SIZES)[1] == math.prod(SIZES) / 15


@pytest.mark.parametrize("use_io", [False, True])
def test_a_fitness_is_the_cost_of_the_dumped_files(env, use_io, tmp_path):
    env.create_pool_env(2, SIZES, genome(), use_IO=use_io)
    fitness = pickle.loads(pickle.dumps(env)).run_timeloop(SIZES, genome(), 1, use_io, GOALS)
    env.dump_timeloop_config_files(SIZES, genome(), tmp_path / "dump")
    cost = mapping.evaluate(*(tmp_path / "dump").iterdir())
    cycles, energy = math.prod(SIZES) // 8, cost.energy_pj / 1e6
    assert fitness == pytest.approx([-cycles * energy, -cycles, -energy, 0.5])
    assert len(env.run_timeloop(SIZES, genome(), 0, use_io, "all")) == (4 if use_io else 7)
    assert (tmp_path / "out/pool-1/map.yaml").exists() == use_io


def test_a_genome_that_does_not_fit_scores_minus_infinity(env):
    large = genome()
    large["l1"]["tile_size"]["Y"], large["l2"]["tile_size"]["Y"] = {"2": 1, "3": 1}, {}
    assert not env.check_tile_fit_buffer(large)
    assert env.run_timeloop(SIZES, large, fitness_obj=GOALS) == [-math.inf] * 4


@pytest.mark.parametrize("use_io", [False, True])
def test_gammas_sparse_design_skips_the_zeros(shared, use_io, tmp_path):
    folder = shared / "reference/mapping/gamma"
    density = {"Weights": 0.5, "Inputs": 0.25, "Outputs": 1}
    dense, sparse = (TimeloopEnv(tmp_path, folder, False, flag, density) for flag in (False, True))
    fitness = sparse.run_timeloop(SIZES, genome(), 0, use_io, ["latency", "energy"])
    assert fitness[0] == dense.run_timeloop(SIZES, genome(), 0, use_io)[0] / 8
    sparse.dump_timeloop_config_files(SIZES, genome(), tmp_path)
    assert mapping.evaluate(*tmp_path.glob("*.yaml")).energy_pj == pytest.approx(-1e6 * fitness[1])
