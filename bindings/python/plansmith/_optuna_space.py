"""The space of an Optuna study, as far as its complete trials show it."""

import math
from dataclasses import dataclass
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import FrozenTrial

# Values as Optuna stores them: a number, or the position of a choice.
Values = dict[str, float]


def _nearest(low: float, high: float, step: float | None, value: float) -> float:
    if step:
        value = low + step * round((min(max(value, low), high) - low) / step)
    return min(max(value, low), high)


def nearest(distribution: BaseDistribution, value: float) -> float:
    if isinstance(distribution, CategoricalDistribution):
        return _nearest(0, len(distribution.choices) - 1, 1, value)
    return _nearest(distribution.low, distribution.high, distribution.step, value)


@dataclass
class _Condition:
    """A parent is one of some `choices`, or else lies from `low` to `high`."""

    parent: "_Parameter"
    choices: set[float] | None
    low: float
    high: float

    def holds(self, values: Values) -> bool:
        if (value := values.get(self.parent.name)) is None:
            return False
        return self.low <= value <= self.high if self.choices is None else value in self.choices

    def __str__(self) -> str:
        if self.choices is None:
            return f"{self.low!r} <= {self.parent.key} <= {self.high!r}"
        return f"{self.parent.key} in {[self.parent.written(it) for it in sorted(self.choices)]}"


class _Parameter:
    """`key` is its name in the tuner's space, since a study's names may be any text."""

    def __init__(self, name: str, key: str, seen: set[BaseDistribution]) -> None:
        self.name, self.key, self.seen = name, key, seen
        self.condition: _Condition | None = None
        self.choices: list[Any] = []
        self.step: float | None
        first = next(iter(seen))
        self.is_whole = isinstance(first, IntDistribution | CategoricalDistribution)
        if isinstance(first, CategoricalDistribution):
            given = first.choices
            are_numbers = all(type(it) in (int, float) and abs(it) < 2**53 for it in given)
            are_ordered = are_numbers and len(set(given)) == len(given)
            self.choices = list(given) if are_ordered else [f"c{at}" for at in range(len(given))]
            self.low, self.high, self.step, self.is_log = 0, len(given) - 1, 1, False
            return
        self.low, self.high = min(it.low for it in seen), max(it.high for it in seen)
        self.is_log = all(it.log for it in seen)
        share_steps = len({(it.low, it.step) for it in seen}) == 1
        self.step = first.step if share_steps else 1 if self.is_whole else None

    def document(self) -> dict[str, Any]:
        when = {"when": str(self.condition)} if self.condition else {}
        if self.choices:
            return {"choices": self.choices, **when}
        kind, ends = "int" if self.is_whole else "float", {"low": self.low, "high": self.high}
        return {"type": kind, **ends, "step": self.step, "log": self.is_log, **when}

    def count(self) -> float:
        return (self.high - self.low) / self.step + 1 if self.step else math.inf

    def nearest(self, value: float | None) -> float:
        middle = math.sqrt(self.low * self.high) if self.is_log else (self.low + self.high) / 2
        return _nearest(self.low, self.high, self.step, middle if value is None else value)

    def written(self, value: float) -> Any:
        return self.choices[int(value)] if self.choices else value

    def condition_on(self, present: list[Values], absent: list[Values]) -> _Condition | None:
        """One on this parameter that tells these trials apart."""
        if any(self.name not in values for values in present):
            return None
        inside = {values[self.name] for values in present}
        candidates = [
            _Condition(self, None, min(inside), self.high),
            _Condition(self, None, self.low, max(inside)),
            _Condition(self, inside, 0, 0),
        ]
        # A parent that is itself conditional may only need to be there.
        everywhere = _Condition(self, set(range(len(self.choices))) or None, self.low, self.high)
        is_few = self.count() <= 32
        candidates = candidates[2:] if self.choices else candidates if is_few else candidates[:2]
        return next(
            (it for it in [everywhere, *candidates] if not any(map(it.holds, absent))), None
        )


class InferredSpace:
    def __init__(self, complete: list[FrozenTrial]) -> None:
        seen: dict[str, set[BaseDistribution]] = {}
        for trial in complete:
            for name, distribution in trial.distributions.items():
                seen.setdefault(name, set()).add(distribution)
        self._all = {name: _Parameter(name, f"p{at}", seen[name]) for at, name in enumerate(seen)}
        trials = [self.values_of(trial) for trial in complete]
        earlier: list[_Parameter] = []
        for name, parameter in self._all.items():
            # A parameter that no condition explains is taken to be always there.
            if absent := [values for values in trials if name not in values]:
                present = [values for values in trials if name in values]
                # A parent with many values may tell a few trials apart by chance.
                parents = sorted(earlier, key=lambda it: (not it.choices, it.count()))
                found = (parent.condition_on(present, absent) for parent in parents)
                parameter.condition = next(filter(None, found), None)
            earlier.append(parameter)

    @staticmethod
    def values_of(trial: FrozenTrial) -> Values:
        kinds = trial.distributions
        return {name: kinds[name].to_internal_repr(value) for name, value in trial.params.items()}

    def document(self) -> dict[str, Any]:
        parameters = {parameter.key: parameter.document() for parameter in self._all.values()}
        return {"plansmith_space": 2, "parameters": parameters}

    def _settled(self, values: Values) -> Values:
        """The nearest values that the space holds. A trial that ended early lacks some."""
        settled: Values = {}
        for name, parameter in self._all.items():
            if parameter.condition is None or parameter.condition.holds(settled):
                settled[name] = parameter.nearest(values.get(name))
        return settled

    def explains(self, trial: FrozenTrial) -> bool:
        kinds = trial.distributions
        is_known = all(name in self._all and kinds[name] in self._all[name].seen for name in kinds)
        return is_known and self._settled(self.values_of(trial)).keys() == kinds.keys()

    def config(self, values: Values) -> dict[str, Any]:
        settled = self._settled(values).items()
        return {self._all[name].key: self._all[name].written(value) for name, value in settled}

    def values(self, config: dict[str, Any]) -> Values:
        """The inverse of `config`."""
        return {
            name: it.choices.index(config[it.key]) if it.choices else config[it.key]
            for name, it in self._all.items()
            if it.key in config
        }
