"""Which configuration to measure next, so that the best is found in the fewest trials."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from dataclasses import dataclass
from functools import partial
from os import fspath
from threading import RLock
from typing import Any, Literal, NamedTuple

from . import _ffi
from ._control import Control, Progress, Status, c_control
from ._ffi import Error, StrPath, ffi, lib

__all__ = ["Measured", "Result", "Space", "Trial", "Tuner"]

Config = dict[str, Any]
Goal = Literal["max", "min"]
# What a trial gives: its metric, its metrics by name, or None for a failure.
Outcome = float | Mapping[str, float] | None
Objective = Callable[[Config], Outcome]

_GOALS = ("max", "min")
_STRATEGIES = ("gaussian", "trees", "random", "grid")
_NOISES = ("auto", "none", "present")
_NONE = int(ffi.cast("size_t", -1))


class Trial(NamedTuple):
    """A configuration's index, as which it may be used, and its metric: None for a failure."""

    index: int  # type: ignore[assignment]
    value: float | None

    def __index__(self) -> int:
        return self.index


@dataclass(frozen=True, kw_only=True)
class Measured:
    """A configuration with its mean results. Under noise, the best has a likely `interval`."""

    index: int
    config: Config
    value: float
    metrics: dict[str, float]
    interval: tuple[float, float] | None


@dataclass(frozen=True, kw_only=True)
class Result:
    """What a tuner has found.

    `noise` is the deviation of one measurement, once a configuration has been measured twice.
    `importance` has each parameter's share of the effect, and `failures` the count of each cause.
    """

    status: Status
    objective: float | None
    bound: float | None
    gap: float | None
    evaluations: int
    best: Measured | None
    front: list[Measured]
    noise: float | None
    importance: dict[str, float]
    failures: dict[str, int]
    assumed: list[str]


def _measured(keys: dict[str, Any]) -> Measured:
    low_high = keys.get("interval")
    return Measured(
        **{name: keys[name] for name in ("index", "config", "value")},
        metrics=keys.get("metrics", {}),
        interval=(low_high[0], low_high[1]) if low_high else None,
    )


class Space(Sequence[Config]):
    """The configurations to choose from, in any form that `plansmith tune` reads.

    It is a sequence only if it `is_counted`, which one with a real number is not.
    """

    def __init__(self, configs: Iterable[Mapping[str, Any]] | Mapping[str, Any] | str) -> None:
        document = configs if isinstance(configs, Mapping | str) else list(configs)
        self._open(lib.plansmith_tuning_space_parse, _ffi.to_json(document))

    @classmethod
    def load(cls, path: StrPath) -> "Space":
        space = cls.__new__(cls)
        space._open(lib.plansmith_tuning_space_load, path)
        return space

    def _open(self, function: _ffi.Function, source: StrPath) -> None:
        self._handle = _ffi.handle("plansmith_tuning_space", function, source)
        self._count = _ffi.value("size_t", lib.plansmith_tuning_space_config_count, self._handle)

    @property
    def is_counted(self) -> bool:
        return bool(self._count)

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if not self._count:
            raise Error("the space is not counted; get a configuration from tuner.config(index)")
        return int(self._count)

    def __getitem__(self, index: Any) -> Any:
        found = range(len(self))[index]
        if isinstance(found, range):
            return [self[each] for each in found]
        return json.loads(_ffi.text(lib.plansmith_tuning_space_config, self._handle, found))


def _one_of(name: str, given: str | None, choices: tuple[str, ...]) -> str | None:
    if given is not None and given not in choices:
        raise Error(f"{name}: {given!r} is none of {', '.join(choices)}")
    return given


def _estimate(given: float | None) -> float | None:
    """JSON has neither NaN nor infinity."""
    return None if given is None or math.isnan(given) else min(max(float(given), -1e308), 1e308)


def _result_text(outcome: Outcome, error: str | None) -> str:
    if outcome is None:
        return json.dumps(error and error.replace("\0", " ").encode(errors="replace").decode())
    named = outcome if isinstance(outcome, Mapping) else {"the metric": outcome}
    figures = {name: float(value) for name, value in named.items()}
    for name, value in figures.items():
        if not math.isfinite(value):
            return json.dumps(f"{name} is {value}")
    return json.dumps(figures if named is outcome else figures["the metric"])


def _c_text(text: StrPath | None) -> Any:
    if text is None:
        return None
    if "\0" in fspath(text):
        raise Error(f"{fspath(text)[:40]!r} holds a NUL character")
    return ffi.new("char[]", fspath(text).encode(errors="surrogatepass"))


def _trial(raw: Any) -> Trial:
    return Trial(raw.index, None if math.isnan(raw.value) else raw.value)


class Tuner:
    """Learns from the trials so far, and chooses the next. Threads may share it.

    `configs` is a `Space`, or what one is made from. The `goal` is "max" unless the space's file says
    otherwise. `objectives`, as in `{"time": "min", "accuracy": "max"}`, take its place where trials
    give named metrics, and `limits` such as `"memory <= 80GB"` bound those. Unless `noise` is
    "none", a configuration may be asked for again. `prior` estimates the metric of each
    configuration; only its order counts.
    `early_stopping` ends the search once that many results
    have followed the best. With a `journal`, the tuner starts with the results in that file and
    appends each new one; a journal with results under another `label` is refused, and so is one whose
    goal is "min", unless `goal` says so too. Its failures that have a cause are asked for again.
    """

    def __init__(
        self,
        configs: Iterable[Mapping[str, Any]] | Mapping[str, Any],
        goal: Goal | None = None,
        seed: int = 0,
        *,
        strategy: Literal["gaussian", "trees", "random", "grid"] = "gaussian",
        max_trials: int | None = None,
        early_stopping: int | None = None,
        prior: Iterable[float | None] | None = None,
        journal: StrPath | None = None,
        label: str = "",
        objectives: Mapping[str, Goal] | None = None,
        limits: Iterable[str] = (),
        noise: Literal["auto", "none", "present"] = "auto",
    ) -> None:
        if 0 in (max_trials, early_stopping):
            raise Error("max_trials and early_stopping must be 1 or more")
        self.space = configs if isinstance(configs, Space) else Space(configs)
        options = {
            "goal": _one_of("goal", goal, _GOALS),
            "strategy": _one_of("strategy", strategy, _STRATEGIES),
            "noise": _one_of("noise", noise, _NOISES),
            "seed": seed,
            "max_trials": max_trials,
            "early_stopping": early_stopping,
            "prior": None if prior is None else list(map(_estimate, prior)),
            "journal": journal,
            "label": label,
            "objectives": objectives,
            "limits": [limits] if isinstance(limits, str) else list(limits),
        }
        make, text = lib.plansmith_tuning_space_tuner, _ffi.to_json(options)
        self._handle = _ffi.handle("plansmith_tuning_tuner", make, self.space._handle, text)
        self._lock, self._running = RLock(), False

    def _do(self, caller: Callable[..., Any], function: _ffi.Function, *arguments: Any) -> Any:
        with self._lock:
            if self._running:
                raise Error("the tuner cannot be used from its own progress callback")
            return caller(function, self._handle, *arguments)

    def suggest(self) -> Config | None:
        """The configuration to try next, which is then pending; None once the search is over."""
        text = self._do(_ffi.text, lib.plansmith_tuning_tuner_suggest)
        return json.loads(text) if text else None

    def observe(
        self, config: Mapping[str, Any], value: Outcome, *, error: str | None = None
    ) -> None:
        """Gives a result of any configuration in the space, suggested or not; see `tell`."""
        texts = _ffi.to_json(config), _result_text(value, error)
        self._do(_ffi.call, lib.plansmith_tuning_tuner_observe, *texts)

    def config(self, index: int | Trial) -> Config:
        """The configuration that an index, or a `Trial`, stands for."""
        return dict(json.loads(self._do(_ffi.text, lib.plansmith_tuning_tuner_config, int(index))))

    def index_of(self, config: Mapping[str, Any]) -> int:
        """The index of a configuration. The error says why, if the space does not hold it."""
        read = partial(_ffi.value, "size_t")
        return int(self._do(read, lib.plansmith_tuning_tuner_index_of, _ffi.to_json(config)))

    def claim(self, index: int) -> None:
        """Makes a configuration pending, as if it had been asked for: it is running elsewhere."""
        self._do(_ffi.call, lib.plansmith_tuning_tuner_claim, int(index))

    def ask(self) -> int | None:
        """The index to try next, which is then pending; None when all are spent or at a limit."""
        index = self._do(partial(_ffi.value, "size_t"), lib.plansmith_tuning_tuner_ask)
        return None if index == _NONE else int(index)

    def tell(self, index: int, value: Outcome, *, error: str | None = None) -> None:
        """Gives a result, asked for or not. None, NaN or infinity is a failure; `error` is why."""
        if value is None or isinstance(value, Mapping):
            text = _result_text(value, error)
            self._do(_ffi.call, lib.plansmith_tuning_tuner_tell_metrics, int(index), text)
        else:
            self._do(_ffi.call, lib.plansmith_tuning_tuner_tell, int(index), float(value))

    def release(self, index: int) -> None:
        """Takes back a pending trial that will give no result, so that it may be asked again."""
        self._do(_ffi.call, lib.plansmith_tuning_tuner_release, index)

    @property
    def best(self) -> Trial | None:
        """The first trial with the best value, or under noise the best estimated mean."""
        read = partial(_ffi.value, "plansmith_tuning_trial")
        best = _trial(self._do(read, lib.plansmith_tuning_tuner_best))
        return None if best.value is None else best

    @property
    def trials(self) -> list[Trial]:
        """All results, in the order in which they were told."""
        count = self._do(partial(_ffi.value, "size_t"), lib.plansmith_tuning_tuner_trial_count)
        read = partial(_ffi.value, "plansmith_tuning_trial")
        return [_trial(self._do(read, lib.plansmith_tuning_tuner_trial, i)) for i in range(count)]

    def result(self) -> Result:
        """The best configuration, the Pareto front, and which parameters matter."""
        keys = self.report()
        plain = ("status", "objective", "bound", "gap", "evaluations", "noise", "assumed")
        return Result(
            **{name: keys[name] for name in plain},
            best=keys["best"] and _measured(keys["best"]),
            front=list(map(_measured, keys["front"])),
            importance={each["parameter"]: each["share"] for each in keys["importance"]},
            failures={each["cause"]: each["count"] for each in keys["failures"]},
        )

    def report(self) -> dict[str, Any]:
        """What `plansmith tune --json` prints, with the causes of failures."""
        return dict(json.loads(self._do(_ffi.text, lib.plansmith_tuning_tuner_to_json)))

    def to_svg(self) -> str:
        """The convergence plot."""
        return str(self._do(_ffi.text, lib.plansmith_tuning_tuner_to_svg))

    def to_html(self) -> str:
        """A report that needs no other file."""
        return str(self._do(_ffi.text, lib.plansmith_tuning_tuner_to_html))

    def close(self) -> None:
        """Lets go of the journal at once. The tuner cannot be used afterwards."""
        self._do(lambda _, handle: handle is None or ffi.release(handle), ffi.NULL)
        self._handle = None

    def run(
        self, objective: Objective, *, executor: Executor | None = None, parallel: int = 1
    ) -> Trial | None:
        """Calls `objective(config)` until no more is asked for, and returns the best.

        With an `executor`, `parallel` trials are kept running on it. An exception is a failed
        trial. If the executor itself breaks, its trials are released and its exception is raised.
        """
        if parallel < 1 or (parallel > 1 and executor is None):
            raise Error(f"parallel is {parallel}; it must be 1, or more with an executor")
        running: dict[Future[Outcome], int] = {}
        pending: set[int] = set()
        try:
            while True:
                while len(pending) < parallel and (index := self.ask()) is not None:
                    pending.add(index)
                    submit = _call_now if executor is None else executor.submit
                    running[submit(objective, self.config(index))] = index
                if not running:
                    return self.best
                done = wait(running, return_when=FIRST_COMPLETED).done
                # Results first, so that a broken executor costs none of them.
                for future in sorted(done, key=lambda f: (f.exception() is not None, running[f])):
                    self._tell_outcome(running[future], future)
                    pending.remove(running.pop(future))
        finally:
            for future in running:
                future.cancel()
            for index in pending:
                self.release(index)

    def _tell_outcome(self, index: int, future: Future[Outcome]) -> None:
        cause = future.exception()
        if cause is None:
            return self.tell(index, future.result())
        if isinstance(cause, BrokenExecutor) or not isinstance(cause, Exception):
            raise cause
        last_line = str(cause).strip().rpartition("\n")[2]
        self.tell(index, None, error=f"{type(cause).__name__}: {last_line}")

    def run_command(
        self,
        words: Sequence[StrPath],
        folder: StrPath,
        *,
        metric: str | None = None,
        timeout: float | None = None,
        parallel: int = 1,
        progress: Callable[[Progress], bool | None] | None = None,
    ) -> Trial | None:
        """Runs a program for each trial, as `plansmith tune` does, and returns the best."""
        if isinstance(words, str):
            raise Error("give the command as a list of words; no shell is involved")
        texts = [_c_text(word) for word in words]
        pointers = {
            "words": ffi.new("char *[]", texts),
            "folder": _c_text(folder),
            "metric": _c_text(metric),
        }
        sizes = {"word_count": len(texts), "timeout_s": timeout, "parallel": parallel}
        command = _ffi.growable("plansmith_tuning_command", **pointers, **sizes)

        def exclusively(function: _ffi.Function, handle: Any) -> None:
            self._running = True
            try:
                with c_control(Control(progress=progress)) as control:
                    _ffi.call(function, handle, command, control)
            finally:
                self._running = False

        self._do(exclusively, lib.plansmith_tuning_tuner_run)
        return self.best


def _call_now(objective: Objective, config: Config) -> Future[Outcome]:
    future: Future[Outcome] = Future()
    try:
        future.set_result(objective(config))
    except Exception as cause:  # noqa: BLE001 - any exception is a failed trial.
        future.set_exception(cause)
    return future
