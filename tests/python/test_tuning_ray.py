"""The tuner and the mapper on a local Ray that these tests start."""

import os
import signal
import time

import pytest

from plansmith import Control, Error, checkpoint, mapping, placement, tuning


@pytest.fixture(scope="module")
def executor_class():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # Despite its name, this makes Ray use loopback alone on Linux too.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        ray = pytest.importorskip("ray")
        # Even with the dashboard and usage statistics off, Ray's API server asks cloud metadata
        # addresses where it runs. Tasks do not need that server, so it is not started.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        ray.init(
            address="local",
            num_cpus=2,
            num_gpus=0,
            include_dashboard=False,
            object_store_memory=100 * 2**20,
            log_to_driver=False,
        )
        from plansmith.ray import RayExecutor

        yield RayExecutor
        ray.shutdown()


def test_a_worker_killed_midway_loses_no_trial(executor_class, tmp_path):
    def objective(config):
        if config["n"] == 3 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if config["n"] == 5:
            raise ValueError("five is too many")
        return config["n"]

    tuner = tuning.Tuner({"n": list(range(6))})
    with executor_class() as executor:
        assert tuner.run(objective, executor=executor, parallel=2) == (4, 4.0)
    assert (tmp_path / "killed").exists()
    assert sorted(tuner.trials) == [*((n, n) for n in range(5)), (5, None)]
    assert "five is too many" in tuner.report()["failures"][0]["cause"]


def test_a_trial_that_always_kills_its_worker_is_a_failure(executor_class):
    tuner = tuning.Tuner({"n": [0, 1]})
    executor = executor_class(max_retries=0)
    assert tuner.run(lambda config: config["n"] or os._exit(1), executor=executor) == (1, 1.0)
    assert "WorkerCrashedError" in tuner.report()["failures"][0]["cause"]


def test_retries_are_counted_by_the_executor_and_not_by_ray(executor_class, tmp_path):
    def die():
        with (tmp_path / "runs").open("a") as runs:
            runs.write("x")
        os._exit(1)

    executor = executor_class(max_retries=2)
    assert executor.submit(die).exception(timeout=300) is not None
    assert (tmp_path / "runs").read_text() == "xxx"
    # With any other figure Ray retries a task that it kills for memory without end.
    assert executor._task._default_options["max_retries"] == 0


def test_it_maps_and_cancels_as_an_executor(executor_class):
    with executor_class() as executor:
        assert list(executor.map(pow, [2, 3], [5, 2])) == [32, 9]
        assert executor.submit(time.sleep, 600).cancel()


def test_problems_cross_to_a_worker_and_back(executor_class, root):
    problem = placement.Problem.load(root / "examples/placement/ppo-8gpu.json")
    chain = checkpoint.Chain.load(root / "tests/stored/chain.json")
    with executor_class() as executor:
        their_problem, their_chain = executor.map(lambda given: given, [problem, chain])
    assert their_problem.to_json() == problem.to_json()
    assert their_chain.to_dict() == chain.to_dict()


@pytest.mark.parametrize("max_retries", [0, 3])
def test_the_mapper_gives_the_same_answers_though_a_worker_is_killed(
    executor_class, max_retries, root, tmp_path
):
    def after_one_death(marker, task):
        if not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return task()

    class Mortal(executor_class):
        """The worker of its second task dies once."""

        count = 0

        def submit(self, task):
            self.count += 1
            if self.count == 2:
                return super().submit(after_one_death, tmp_path / str(id(self)), task)
            return super().submit(task)

    design = [root / "examples/mapping" / name for name in ("accelerator.yaml", "tables.yaml")]
    network = {"layers": root / "examples/mapper/layers", "control": Control(evaluations=2000)}
    designs = network | {"sizes": {"Global": [1024, 8192]}}
    first, second = Mortal(max_retries=max_retries), Mortal(max_retries=max_retries)
    on_ray = mapping.search_network(*design, **network, executor=first)
    assert on_ray.report == mapping.search_network(*design, **network).report
    on_ray = mapping.sweep(*design, **designs, executor=second)
    assert on_ray.report == mapping.sweep(*design, **designs).report
    assert len(list(tmp_path.iterdir())) == 2
    with pytest.raises(Error, match="speed"):
        mapping.search_network(*design, **network, objective="speed", executor=first)
