"""The tuner as a sampler of Optuna's: `optuna.create_study(sampler=Sampler(seed=0))`."""

import math
import random
from collections.abc import Callable, Sequence
from threading import Lock
from typing import Any

from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from ._optuna_space import InferredSpace, Values, nearest
from .tuning import Goal, Tuner

__all__ = ["Sampler"]

_MOST_LIMITS = 16
_FINISHED = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)


def _constraints(trial: FrozenTrial) -> dict[str, float]:
    """Optuna 5 names them, and earlier versions list them."""
    named = getattr(trial, "constraints", None)
    if named is None:
        named = dict(enumerate(trial.system_attrs.get("constraints") or ()))
    return {str(key): min(max(value, -1e300), 1e300) for key, value in named.items()}


class _Model:
    """A tuner that has been told a study's finished trials."""

    def __init__(self, study: Study, complete: list[FrozenTrial], seed: int) -> None:
        self.space = InferredSpace(complete)
        self._limited = sorted({key for trial in complete for key in _constraints(trial)})
        goals: list[Goal] = [
            "max" if direction == StudyDirection.MAXIMIZE else "min"
            for direction in study.directions
        ]
        self.tuner = Tuner(
            self.space.document(),
            seed=seed,
            # A study takes its best from single results, so it has no use for repeats.
            noise="none",
            objectives={f"value{at}": goal for at, goal in enumerate(goals)},
            limits=[f"limit{at} <= 0" for at in range(min(len(self._limited), _MOST_LIMITS))],
        )
        self.told: set[int] = set()

    def explains(self, trial: FrozenTrial) -> bool:
        return self.space.explains(trial) and _constraints(trial).keys() <= set(self._limited)

    def tell(self, trial: FrozenTrial, values: Values) -> None:
        metrics = None
        if trial.state == TrialState.COMPLETE:
            metrics = {f"value{at}": value for at, value in enumerate(trial.values)}
            constraints = _constraints(trial)
            for at, key in enumerate(self._limited):
                name = f"limit{min(at, _MOST_LIMITS - 1)}"
                metrics[name] = max(metrics.get(name, -math.inf), constraints.get(key, 0.0))
        self.tuner.observe(self.space.config(values), metrics)
        self.told.add(trial.number)

    def suggest(self, running: list[Values]) -> Values:
        """Nothing once every configuration has been tried."""
        pending = {self.tuner.index_of(self.space.config(values)) for values in running}
        for index in pending:
            self.tuner.claim(index)
        asked = self.tuner.ask()
        for index in pending if asked is None else pending | {asked}:
            self.tuner.release(index)
        return {} if asked is None else self.space.values(self.tuner.config(asked))


class Sampler(BaseSampler):  # type: ignore[misc]
    """Chooses a trial's parameters together, under the tuner's Gaussian processes.

    The space may be defined as each trial runs: its ranges, and the conditions under which each
    parameter is asked for, are inferred from the complete trials. It takes several objectives, and
    a study's constraints. A trial that fails or is pruned teaches where not to look.
    """

    def __init__(
        self,
        *,
        seed: int | None = None,
        constraints_func: Callable[[FrozenTrial], Sequence[float]] | None = None,
    ) -> None:
        self._seed = random.getrandbits(64) if seed is None else seed
        self._random = RandomSampler(self._seed % 2**32)
        # Only Optuna's own samplers can store constraints with a trial.
        self._recorder = constraints_func and TPESampler(constraints_func=constraints_func)
        self._lock = Lock()
        self._start(None)

    def _start(self, study_name: str | None) -> None:
        self._study_name = study_name
        self._model: _Model | None = None
        self._suggested: dict[int, Values] = {}
        # The suggestions that had to be moved into a range that depends on other parameters.
        self._moved: dict[int, Values] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_lock": None, "_model": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _lock=Lock())

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        with self._lock:
            is_told = self._model is not None and trial.number in self._model.told
            if is_told or study.study_name != self._study_name:
                self._start(study.study_name)
            if trial.number not in self._suggested:
                self._suggested[trial.number] = self._suggest(study, trial)
            suggested = self._suggested[trial.number]
            if param_name not in suggested:
                return self._random.sample_independent(study, trial, param_name, param_distribution)
            value = nearest(param_distribution, suggested[param_name])
            if not math.isclose(value, suggested[param_name]):
                self._moved.setdefault(trial.number, {})[param_name] = suggested[param_name]
            return param_distribution.to_external_repr(value)

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        if self._recorder:
            self._recorder.after_trial(study, trial, state, values)

    def _suggest(self, study: Study, current: FrozenTrial) -> Values:
        trials = study.get_trials(deepcopy=False)
        complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
        if not any(trial.params for trial in complete):
            return {}
        model = self._model
        if not model or not all(it.number in model.told or model.explains(it) for it in complete):
            model = self._model = _Model(study, complete, self._seed)
        running = []
        for trial in trials:
            if trial.number in model.told or trial.number == current.number:
                continue
            values = self._suggested.get(trial.number, {}) | InferredSpace.values_of(trial)
            if values and trial.state == TrialState.RUNNING:
                running.append(values)
            elif values and trial.state in _FINISHED:
                model.tell(trial, values)
                # Otherwise the tuner would suggest it for ever.
                if moved := self._moved.get(trial.number):
                    model.tell(trial, values | moved)
        return model.suggest(running)
