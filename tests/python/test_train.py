from types import SimpleNamespace

import pytest

import plansmith
from plansmith import llm, train
from plansmith.compat.deepspeed import ModelBasedTuner

JOB = {
    "model": "llama-3.1-8b",
    "batch": {"global_batch": 64, "seq_len": "4k"},
    "cluster": {"gpu": "H100", "nodes": 1},
    "current": {"tp": 8},
}


def test_a_model_by_name_equals_its_config():
    assert llm.sizes("llama-2-7b").parameters == llm.sizes({"model_type": "llama"}).parameters
    with pytest.raises(plansmith.Error, match="preset"):
        llm.sizes("gpt-9")


def test_a_search_gives_typed_plans_and_a_tuner_starts_with_the_best():
    job = train.Job.parse(JOB)
    solution = job.search(plans=2)
    best, second = solution.plans
    assert (
        solution.status == "optimal"
        and solution.objective == best.step_time_s <= second.step_time_s
    )
    assert solution.current.layout.tp == 8 and solution.model.tokens == 4096
    assert job.sweep().sizes[0].plan == best and "Your layout" in job.to_html()
    tuner = job.tuner(max_trials=1)
    assert tuner.space[tuner.ask()]["settings"] == best.settings


@pytest.mark.parametrize("metric", ["throughput", "latency"])
def test_deepspeeds_stand_in_starts_with_what_is_estimated_to_fit(metric):
    def experiment(stage, micro_batch):
        config = {
            "zero_optimization": {"stage": stage},
            "train_micro_batch_size_per_gpu": micro_batch,
        }
        return {
            "name": f"z{stage}_{micro_batch}",
            "num_gpus": 8,
            "num_nodes": 1,
            "ds_config": config,
        }

    experiments = [experiment(stage, size) for stage in (0, 3) for size in (1, 32, 64, 128)]
    run = {"model": "llama-3.1-8b", "seq_len": 2048, "gpu": "H100"}
    tuner = ModelBasedTuner(experiments, SimpleNamespace(), metric, {}, run=run)
    assert tuner.next_batch(1)[0]["name"] == "z3_1"
