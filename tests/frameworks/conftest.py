"""Seeded random jobs, and their settings as a shell would pass them on."""

import os
import random
import shlex
from dataclasses import dataclass
from pathlib import Path

import pytest

from plansmith import Control, Error, placement, train

MODELS = ["qwen2.5-1.5b", "qwen3-8b", "llama-3.1-8b", "qwen2.5-32b", "qwen3-30b-a3b"]
ALGORITHMS = {
    "verl": ["ppo", "grpo", "dapo", "gspo", "rloo", "reinforce++", "remax"],
    "areal": ["ppo", "grpo", "dapo", "gspo", "rloo", "reinforce++"],
    "nemo-rl": ["grpo", "dapo", "gspo", "rloo", "reinforce++"],
    "realhf": ["ppo", "grpo", "dpo"],
}


def words_of(settings):
    return shlex.split(settings.replace("\\\n", ""))


@dataclass
class Export:
    job: dict
    calls: dict
    words: list
    longest: int

    def lengths(self, count):
        """So many sequences, of which one is at the cap."""
        draw = random.Random(count)
        return [self.longest] + [draw.randint(1, self.longest // 2) for _ in range(count - 1)]


def _rl_job(target, draw):
    algorithm = draw.choice(ALGORITHMS[target])
    models = {"actor": {"config": draw.choice(MODELS)}}
    if target == "realhf":
        models |= {} if algorithm == "dpo" else {"reward": "qwen2.5-1.5b"}
    else:
        megatron, adapters = {"zero_stage": 1}, {"lora_rank": 16}
        models["actor"] |= draw.choice([{}, {"zero_stage": 3}, megatron, megatron, adapters])
        if target == "verl" and draw.random() < 0.3:
            models["reward"] = "qwen2.5-1.5b"
    cap = draw.choice([1024, 4096, 16384])
    batch = {
        "prompts": draw.choice([32, 96, 256]),
        "samples_per_prompt": draw.choice([2, 8, 16]),
        "prompt_tokens": 256,
        "max_prompt_tokens": 512,
        "response_tokens": cap // 3,
        "max_response_tokens": cap,
        "minibatches": 1 if algorithm == "dpo" else draw.choice([1, 2, 4]),
    }
    is_synchronous = target == "realhf" or algorithm == "remax"
    return {
        "algorithm": algorithm,
        "lag": 0 if is_synchronous else draw.choice([0, 0, 1, 3]),
        "models": models,
        "batch": batch,
        "cluster": {"gpu": "H100", "nodes": draw.choice([2, 4])},
    }


def _training_job(framework, draw):
    layouts = [{}, {"tp": 2}, {"recompute": "full"}, {"optimizer_on_cpu": True}]
    layouts += [{"pp": 2}, {"pp": 4}, {"pp": 2, "virtual_stages": 2}, {"cp": 2}]
    return {
        "model": draw.choice(MODELS),
        "framework": framework,
        "dtype": draw.choice(["bf16", "bf16", "fp8"]),
        "batch": {"global_batch": draw.choice([64, 384]), "seq_len": draw.choice([4096, 16384])},
        "cluster": {"gpu": "H100", "nodes": draw.choice([1, 2, 8])},
        "layout": draw.choice(layouts),
    }


@pytest.fixture
def export():
    """The plan of the first job from a seed that has one."""

    def run(target, seed):
        draw = random.Random(seed)
        while True:
            job = _rl_job(target, draw)
            answer = placement.Job.parse(job).search(
                target=target, control=Control(evaluations=5000)
            )
            if answer.allocations:
                calls = {call.call: call for call in answer.allocations[0].calls}
                longest = 512 + job["batch"]["max_response_tokens"]
                return Export(job, calls, words_of(answer.settings), longest)

    return run


@pytest.fixture
def training():
    """Likewise for `plansmith train`: the job, its GPUs and its plan."""

    def run(framework, seed):
        draw = random.Random(seed)
        while True:
            job = _training_job(framework, draw)
            try:
                plans = train.Job.parse(job).search().plans
            except Error as cause:
                assert "has no layout" in str(cause)
                continue
            if plans:
                return job, 8 * job["cluster"]["nodes"], draw.choice(plans)

    return run


@pytest.fixture(scope="session")
def checkout():
    """The folder of a framework that no registry has, from an environment variable."""

    def find(variable):
        if variable not in os.environ:
            pytest.skip(f"set {variable} to a checkout")
        return Path(os.environ[variable])

    return find
