import json

import pytest

from plansmith import Control, Error
from plansmith.estimate import Estimates
from plansmith.placement import Job, Placement

JOB = {
    "algorithm": "grpo",
    "models": {"actor": "qwen2.5-7b"},
    "batch": {"prompts": 64, "samples_per_prompt": 8, "prompt_tokens": 512, "response_tokens": 512},
    "cluster": {"gpu": "H100", "nodes": 1},
}
QUICK = Control(evaluations=20_000)


def test_an_answer_agrees_with_its_problem_and_its_json():
    answer = Job.parse(JOB).search(plans=2, control=QUICK)
    solution, best = answer.solution, answer.allocations[0]
    assert {call.call: call.placement for call in best.calls} == solution.plan
    assert answer.problem().score(solution.plan).makespan_us == solution.makespan_us
    assert max(answer.score().gpu_memory_bytes) == best.peak_memory_bytes
    assert json.loads(answer.to_json())["step_time_s"] == best.step_time_s
    assert answer.settings is None and answer.current is None and "estimates" in answer.accuracy


def test_the_allocation_in_use_is_compared():
    calls = ["actor_gen", "ref_inf", "actor_train"]
    job = Job.parse(JOB).with_current({call: Placement(range(8), 1, 4, 2) for call in calls})
    answer = job.search(control=QUICK)
    ratio = answer.current.step_time_s / answer.allocations[0].step_time_s
    assert answer.speedup_over_current == pytest.approx(ratio) and ratio > 1


def test_a_sweep_goes_on_until_the_job_fits():
    sweep = Job.parse({**JOB, "models": {"actor": "llama-3.1-405b"}}).sweep(control=QUICK)
    assert sweep.fewest_nodes > 1
    for size in sweep.sizes:
        assert (size.status in ("optimal", "feasible")) == (size.nodes >= sweep.fewest_nodes)


def test_an_unknown_target_is_named():
    with pytest.raises(Error, match="openrlhf"):
        Job.parse(JOB).search(target="openrlhf")


def test_estimates_state_what_they_assumed(root):
    rows = Estimates.load(root / "examples/estimate/runs.csv").rows
    assert [row.fits for row in rows] == [True, False, True, True]
    assert rows[0].assumed["dtype"] == "bf16"
    with pytest.raises(Error, match="line 2"):
        Estimates.parse("layers,hidden\n2,many\n")
