import math
import pickle

import pytest

optuna = pytest.importorskip("optuna")

from plansmith.optuna import Sampler

optuna.logging.set_verbosity(optuna.logging.ERROR)


def study_of(objective, trials, seed=0, **options):
    study = optuna.create_study(sampler=Sampler(seed=seed), **options)
    study.optimize(objective, n_trials=trials, catch=(MemoryError,))
    return study


def branching(trial):
    rate = math.log10(trial.suggest_float("learning rate", 1e-6, 1, log=True))
    if trial.suggest_categorical("kind.of", [None, "deep"]) is None:
        return 0.5 + (rate + 2) ** 2
    layers = trial.suggest_int("layers", 1, 3)
    widths = [trial.suggest_float(f"width{at}", 0, 1) for at in range(layers)]
    return (rate + 4) ** 2 + 0.2 * abs(layers - 2) + sum((it - 0.7) ** 2 for it in widths)


def test_it_learns_a_space_that_is_defined_as_the_trial_runs():
    assert sorted(study_of(branching, 50, seed).best_value for seed in range(3))[1] < 0.01


def test_a_seed_repeats_and_a_pickled_study_goes_on():
    whole, cut = study_of(branching, 14), pickle.loads(pickle.dumps(study_of(branching, 8)))
    cut.optimize(branching, n_trials=6)
    assert [it.params for it in cut.trials[:8]] == [it.params for it in whole.trials[:8]]
    assert len({str(trial.params) for trial in cut.trials}) == 14


def test_a_range_may_depend_on_another_parameter():
    def objective(trial):
        total = trial.suggest_int("total", 2, 40, step=2)
        part = trial.suggest_int("part", 0, total)
        return part - (total - 20) ** 2 / 10 + trial.suggest_float("fixed", 1, 1)

    study = study_of(objective, 30, direction="maximize")
    assert all(trial.params["part"] <= trial.params["total"] for trial in study.trials)
    assert study.best_value > 22


def test_failed_and_pruned_trials_are_avoided():
    def objective(trial):
        if trial.suggest_categorical("kind", ["fits", "too large"]) == "too large":
            raise MemoryError
        if (x := trial.suggest_float("x", 0, 1)) > 0.7:
            raise optuna.TrialPruned
        return math.inf if x < 0.05 else (x - 0.4) ** 2

    study = study_of(objective, 30)
    assert study.best_value < 1e-4
    assert sum(trial.value is not None for trial in study.trials[10:]) >= 14


def test_several_objectives_and_a_constraint():
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        return x, x * x + (y - 0.3) ** 2

    sampler = Sampler(seed=0, constraints_func=lambda trial: [trial.params["x"] - 0.6])
    study = optuna.create_study(sampler=sampler, directions=["maximize", "minimize"])
    study.optimize(objective, n_trials=30)
    assert 0.55 < max(trial.params["x"] for trial in study.best_trials) <= 0.6
    assert sum(abs(trial.params["y"] - 0.3) < 0.05 for trial in study.best_trials) >= 8


def test_running_trials_differ_and_a_spent_space_goes_on():
    def objective(trial):
        return trial.suggest_int("n", 1, 6)

    study = study_of(objective, 2)
    batch = [study.ask() for _ in range(4)]
    assert {*map(objective, batch), *(trial.value for trial in study.trials[:2])} == {*range(1, 7)}
    study.enqueue_trial({"n": 3})
    study.optimize(objective, n_trials=8, n_jobs=2)
    assert len(study.trials) == 14
