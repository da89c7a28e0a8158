"""Searches from files: one layer, a whole network, or a sweep over designs."""

import json
import math
import os
from collections import abc
from concurrent.futures import BrokenExecutor, Executor, Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from .._control import Control, Status, c_control
from .._ffi import Error, StrPath, ffi, handle, lib, text, to_json, value
from ._problem import Defines, Problem, Source, inputs, load
from ._solution import Method, Objectives, Solution, c_options

Layers = StrPath | abc.Iterable[StrPath]
Sizes = abc.Mapping[str, abc.Iterable[int]]
Arrays = abc.Mapping[str, abc.Iterable[tuple[int, int]]]
Values = abc.Mapping[str, abc.Iterable[object]]


@dataclass(frozen=True, kw_only=True)
class Survey:
    """What a network's searches or a sweep found, under the keys of the command's `--json`.

    A network has `layers` and `totals`. A sweep has `designs`, each with its `settings` (a value
    for each of `sweeps`), `area_um2`, `totals`, `on_front` and `layers`; `notes` say where the
    figures of resized parts come from.
    """

    status: Status
    searches: int
    totals: dict[str, Any] | None = None
    layers: list[dict[str, Any]] = field(default_factory=list, repr=False)
    sweeps: list[str]
    designs: list[dict[str, Any]] = field(default_factory=list, repr=False)
    notes: list[str]
    warnings: list[str]
    report: dict[str, Any] = field(repr=False)
    _csv: str = field(repr=False)
    _chart: str = field(repr=False)

    @property
    def front(self) -> list[dict[str, Any]]:
        """The designs that none beats in both area and energy-delay product."""
        return [design for design in self.designs if design["on_front"]]

    def to_csv(self) -> str:
        return self._csv

    def to_svg(self) -> str:
        """An SVG chart of the designs, or of a network's layers."""
        return self._chart


def search(
    *sources: Source,
    objective: Objectives = (),
    pareto: bool = False,
    method: Method = "both",
    imperfect: bool = False,
    defines: Defines | None = None,
    accelergy: bool = False,
    control: Control | None = None,
) -> Solution:
    """The best mapping for the sources, as `plansmith map search` gives it. See `Problem.search`."""
    problem = load(*sources, defines=defines, accelergy=accelergy)
    return problem.search(
        objective, pareto=pareto, method=method, imperfect=imperfect, control=control
    )


def search_network(
    *sources: Source,
    layers: Layers = (),
    objective: Objectives = (),
    method: Method = "both",
    imperfect: bool = False,
    defines: Defines | None = None,
    accelergy: bool = False,
    control: Control | None = None,
    executor: Executor | None = None,
) -> Survey:
    """The best mapping of every layer: of a folder or a list of files, or of a `model` source.

    Equal layers are searched once. The searches share the control's time limit, and its evaluation
    limit is for each. With an `executor` each search is one task, on one thread unless the control
    says otherwise, and the progress callback is not used. A task whose worker dies is tried three
    times in all; then its layer is `unknown`, with the cause in its `message` and in `warnings`.
    """
    given = inputs(sources, defines, accelergy)
    return _run(given, layers, [], (objective, method, imperfect), control, executor)


def sweep(
    *sources: Source,
    sizes: Sizes | None = None,
    arrays: Arrays | None = None,
    densities: abc.Mapping[str, abc.Iterable[float]] | None = None,
    vary: Values | None = None,
    layers: Layers = (),
    objective: Objectives = (),
    method: Method = "both",
    imperfect: bool = False,
    defines: Defines | None = None,
    accelergy: bool = False,
    control: Control | None = None,
    executor: Executor | None = None,
) -> Survey:
    """The best mappings on every combination of the values; the rest is as in `search_network`.

    `sizes` gives a level's capacities in words, `arrays` the (X, Y) children of a level or of a
    v0.4 node with `spatial:`, `densities` those of a tensor (or of several, as "A+B"), and `vary`
    the values of a name in templates and expressions. `method="given"` keeps the files' mapping.
    """
    listed = list_sweeps(sizes=sizes, arrays=arrays, densities=densities, vary=vary)
    sweeps = [to_json(each) for each in listed]
    if not sweeps:
        raise Error("say what to sweep, with sizes, arrays, densities or vary")
    given = inputs(sources, defines, accelergy)
    return _run(given, layers, sweeps, (objective, method, imperfect), control, executor)


def list_sweeps(
    *,
    sizes: Sizes | None,
    arrays: Arrays | None,
    vary: Values | None,
    densities: Values | None = None,
) -> list[dict[str, Any]]:
    """Each sweep as the library's JSON has it."""
    kinds: dict[str, Values | None] = {
        "define": {name: map(str, values) for name, values in (vary or {}).items()},
        "size": sizes,
        "array": arrays,
        "density": densities,
    }
    return [
        {kind: name, "values": list(values)}
        for kind, named in kinds.items()
        for name, values in (named or {}).items()
    ]


_Goal = tuple[Objectives, Method, bool]
_Report = dict[str, Any]
_Task = abc.Callable[[], _Report]
_ATTEMPTS = 3


def _strings(texts: abc.Iterable[StrPath]) -> list[Any]:
    return [ffi.new("char[]", os.fsencode(each)) for each in texts]


def _solve(problem: Problem, goal: _Goal, control: Control) -> _Report:
    return problem.search(goal[0], method=goal[1], imperfect=goal[2], control=control).report


def _submit(executor: Executor, task: _Task) -> Future[_Report]:
    """A pool that a dead worker has broken refuses the task; that is one more failure of it."""
    try:
        return executor.submit(task)
    except BrokenExecutor as cause:
        refused: Future[_Report] = Future()
        refused.set_exception(cause)
        return refused


def _gather(executor: Executor, tasks: list[_Task]) -> list[_Report]:
    """Every task's report. One that keeps failing outside the library is reported as `unknown`."""
    reports: dict[int, _Report] = {}
    waiting = list(range(len(tasks)))
    for _ in range(_ATTEMPTS):
        futures = {index: _submit(executor, tasks[index]) for index in waiting}
        waiting = []
        try:
            for index, future in futures.items():
                cause = future.exception()
                if cause is None or isinstance(cause, Error):
                    reports[index] = future.result()
                    continue
                why = f"the search failed on the executor {_ATTEMPTS} times: {cause!r}"
                reports[index] = {"status": "unknown", "message": why}
                waiting.append(index)
        finally:
            for future in futures.values():
                future.cancel()
    return list(reports.values())


def _distribute(study: Any, goal: _Goal, control: Control, executor: Executor) -> Any:
    count = value("size_t", lib.plansmith_mapping_study_problem_count, study)
    with c_control(control) as limits:
        part = json.loads(text(lib.plansmith_mapping_study_share, study, limits))
    share = Control(**part | {"seconds": math.inf if part["seconds"] is None else part["seconds"]})
    problems = [
        Problem._made_by(lib.plansmith_mapping_study_problem, study, index)
        for index in range(count)
    ]
    reports = _gather(executor, [partial(_solve, problem, goal, share) for problem in problems])
    solutions = _strings(map(json.dumps, reports))
    return handle(
        "plansmith_mapping_survey", lib.plansmith_mapping_study_survey, study, solutions, count
    )


def _run(
    given: Any,
    layers: Layers,
    sweeps: list[str],
    goal: _Goal,
    control: Control | None,
    executor: Executor | None,
) -> Survey:
    paths = _strings([layers] if isinstance(layers, str | os.PathLike) else layers)
    new = lib.plansmith_mapping_study_new
    study = handle(
        "plansmith_mapping_study", new, given, paths, len(paths), _strings(sweeps), len(sweeps)
    )
    if executor is None:
        with c_options(*goal) as options, c_control(control) as limits:
            run = lib.plansmith_mapping_study_search
            survey = handle("plansmith_mapping_survey", run, study, options, limits)
    else:
        survey = _distribute(study, goal, control or Control(), executor)
    report = json.loads(text(lib.plansmith_mapping_survey_to_json, survey))
    return Survey(
        **{key: report[key] for key in Survey.__dataclass_fields__ if key in report},
        report=report,
        _csv=text(lib.plansmith_mapping_survey_to_csv, survey),
        _chart=text(lib.plansmith_mapping_survey_to_svg, survey),
    )
