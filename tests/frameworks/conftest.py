import shlex

import pytest

from plansmith import Control
from plansmith.placement import Job

PPO = {"actor": "llama-3-8b", "reward": "llama-3-8b"}
BATCH = {"prompts": 256, "samples_per_prompt": 4, "prompt_tokens": 1024, "response_tokens": 1024}


@pytest.fixture
def export():
    """The best plan's calls by name, and the settings as a shell would pass them on."""

    def run(target, algorithm="ppo", models=PPO, nodes=2, lag=0):
        cluster = {"gpu": "H100", "nodes": nodes}
        job = {"algorithm": algorithm, "lag": lag, "models": models, "cluster": cluster}
        job = Job.parse({**job, "batch": {**BATCH, "minibatches": 2}})
        answer = job.search(target=target, control=Control(evaluations=50_000))
        words = shlex.split(answer.settings.replace("\\\n", ""))
        return {call.call: call for call in answer.allocations[0].calls}, words

    return run
