import importlib.util
import json
import math
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import plansmith
from plansmith import Control
from plansmith.placement import Builder, Placement, Problem


@pytest.fixture
def ppo(root):
    return Problem.load(root / "examples/placement/ppo-8gpu.json")


def test_search_equals_the_command(ppo, root):
    solution = ppo.search(control=Control(evaluations=5000, seed=3))
    words = [
        "place",
        "examples/placement/ppo-8gpu.json",
        "--json",
        "--evaluations=5000",
        "--seed=3",
    ]
    printed = subprocess.check_output([sys.executable, "-m", "plansmith", *words], cwd=root)
    assert json.loads(printed) == json.loads(solution.to_json())
    assert pickle.loads(pickle.dumps(ppo)).score(solution.plan).makespan_us == solution.makespan_us


def test_builder_pins_and_overflow():
    builder = Builder(1, 2, 10).set_iterations(2).add_mesh(range(1)).add_mesh([1])
    for name, kind in ("gen", "generate"), ("train", "train"):
        builder.add_call(name, "m", kind).add_layout(
            name, time_us=5, memory_bytes=8, static_memory_bytes=4
        )
    builder.add_edge("gen", "train").add_edge("train", "gen", lag=1)
    builder.add_reallocation("train", "gen", np.array([[0]]), time_us_apart=[[3]])
    problem = builder.build()
    assert (problem.calls, problem.search().makespan_us) == (["gen", "train"], 26)

    together = dict.fromkeys(problem.calls, Placement([1], 1, 1, 1))
    solution = Builder.from_problem(problem).pin(together).build().search()
    assert (solution.status, solution.plan) == ("infeasible", None)
    assert (solution.overflow.calls, solution.overflow.excess_bytes) == (["gen", "train"], 2)
    with pytest.raises(plansmith.Error, match="nobody"):
        builder.add_edge("nobody", "gen")


def test_an_exception_in_progress_is_raised_again(ppo):
    with pytest.raises(ZeroDivisionError):
        ppo.search(prove=False, control=Control(seconds=math.inf, progress=lambda _: 1 / 0))


def test_ctrl_c_from_another_thread_stops_a_search(ppo):
    # The timer's thread runs only if the search has released the GIL.
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        ppo.search(prove=False, control=Control(seconds=60))
    assert time.monotonic() - started < 60, "the search ran to its limit"


def test_scores_equal_the_reference_replay(shared):
    spec = importlib.util.spec_from_file_location("replay", shared / "tools/replay_plan.py")
    reference = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(reference)
    pick = random.Random(0).choice
    for path in sorted(shared.glob("reference/placement/*gpu.json")):
        document, problem = json.loads(path.read_text()), Problem.load(path)
        for _ in range(20):
            plan = {}
            for call in document["calls"]:
                layout = pick(call["layouts"])
                degrees = {key: layout[key] for key in ("dp", "tp", "pp")}
                first, gpus = pick(
                    [m for m in document["meshes"] if m[1] == math.prod(degrees.values())]
                )
                plan[call["name"]] = {"first_gpu": first, "gpus": gpus, **degrees}
            score = problem.score(plan)
            assert (score.makespan_us, score.peak_memory_bytes) == reference.replay(document, plan)
