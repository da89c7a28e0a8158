"""A workload on an architecture, from files or from parts."""

import json
import os
from collections import abc
from functools import cached_property, partial
from typing import Any, Literal

from .._control import Control, c_control
from .._ffi import StrPath, call, handle, lib, reparse, report, text, to_json
from ._evaluation import Evaluation, Ideal, from_report
from ._parts import Architecture, Mapping, Workload
from ._solution import Method, Objectives, Solution, Uneven, c_options, from_handle

# A file, or what a file would hold.
Source = StrPath | abc.Mapping[str, Any]
# A Mapping, a list of Timeloop's directives, or YAML text of them.
AnyMapping = Mapping | str | abc.Sequence[abc.Mapping[str, Any]] | abc.Mapping[str, Any]
Defines = abc.Mapping[str, object]


def inputs(sources: abc.Iterable[Source], defines: Defines | None, accelergy: bool) -> Any:
    """A `plansmith_mapping_inputs *`."""
    made = handle("plansmith_mapping_inputs", lib.plansmith_mapping_inputs_new)
    for index, source in enumerate(sources, 1):
        if isinstance(source, str | os.PathLike):
            call(lib.plansmith_mapping_inputs_add_file, made, source)
        else:
            call(lib.plansmith_mapping_inputs_add_text, made, f"source {index}", to_json(source))
    for name, value in (defines or {}).items():
        call(lib.plansmith_mapping_inputs_define, made, name, str(value))
    call(lib.plansmith_mapping_inputs_use_accelergy, made, accelergy)
    return made


class Problem:
    """A workload, an architecture and the constraints between them. It never changes, and pickles."""

    def __init__(self, architecture: Architecture, workload: Workload) -> None:
        new = lib.plansmith_mapping_problem_new
        self._handle = handle(
            "plansmith_mapping_problem", new, architecture._handle, workload._handle
        )

    @classmethod
    def _made_by(cls, function: Any, *arguments: Any) -> "Problem":
        problem = cls.__new__(cls)
        problem._handle = handle("plansmith_mapping_problem", function, *arguments)
        return problem

    @classmethod
    def parse(cls, yaml: str, *, folder: StrPath | None = None) -> "Problem":
        """Read a whole problem from one YAML or JSON text. It needs `folder` to include files."""
        given = inputs((), None, accelergy=False)
        call(lib.plansmith_mapping_inputs_add_text, given, "text", yaml)
        if folder is not None:
            call(lib.plansmith_mapping_inputs_set_folder, given, folder)
        return cls._made_by(lib.plansmith_mapping_inputs_load, given)

    def __reduce__(self) -> tuple[Any, ...]:
        return reparse, (Problem, self.to_yaml())

    @cached_property
    def _description(self) -> Any:
        return json.loads(text(lib.plansmith_mapping_problem_describe, self._handle))

    @property
    def dimensions(self) -> dict[str, int]:
        """The size of each dimension, in the order of their indices."""
        return dict(self._description["dimensions"])

    @property
    def tensors(self) -> list[str]:
        return list(self._description["tensors"])

    @property
    def levels(self) -> list[str]:
        """The storage levels, innermost first."""
        return [level["name"] for level in self._description["levels"]]

    @property
    def ideal(self) -> Ideal:
        return Ideal(**self._description["ideal"])

    @property
    def warnings(self) -> list[str]:
        """What a user should know about how the files were read."""
        return list(self._description["warnings"])

    @property
    def mapping(self) -> Mapping | None:
        """The mapping that the files gave, if any."""
        if not self._description["has_mapping"]:
            return None
        return Mapping._made_by(lib.plansmith_mapping_problem_nest, self._handle)

    def with_density(
        self, tensor: str, value: float, *, distribution: str = "fixed-structured"
    ) -> "Problem":
        """A copy with another density for one tensor; for "banded", `value` is the band's width."""
        change = lib.plansmith_mapping_problem_with_density
        return self._made_by(change, self._handle, tensor, distribution, value)

    def with_sparse_optimizations(
        self, targets: str | abc.Sequence[abc.Mapping[str, Any]] | abc.Mapping[str, Any]
    ) -> "Problem":
        """A copy with other formats, gating and skipping: Timeloop's targets, or YAML of them."""
        change = lib.plansmith_mapping_problem_with_sparse_optimizations
        return self._made_by(change, self._handle, to_json(targets))

    def _nest(self, mapping: AnyMapping) -> Any:
        if isinstance(mapping, Mapping):
            return mapping._handle
        parse = lib.plansmith_mapping_problem_parse_nest
        return handle("plansmith_mapping_nest", parse, self._handle, to_json(mapping))

    def evaluate(self, mapping: AnyMapping | None = None) -> Evaluation:
        """The cost of a mapping, by default the one that the files gave."""
        nest = None if mapping is None else self._nest(mapping)
        run = lib.plansmith_mapping_problem_evaluate
        evaluation = handle("plansmith_mapping_evaluation", run, self._handle, nest)
        keys = json.loads(text(lib.plansmith_mapping_evaluation_to_json, evaluation))
        return from_report(keys, partial(text, lib.plansmith_mapping_evaluation_to_svg, evaluation))

    def search(
        self,
        objective: Objectives = (),
        *,
        pareto: bool = False,
        method: Method = "both",
        imperfect: bool = False,
        control: Control | None = None,
    ) -> Solution:
        """The best mapping under the constraints.

        `objective` is edp, energy, latency, utilization, area or last-level-accesses, or several
        ranked; by default the `mapper` section's metrics, or else edp. `pareto` keeps every mapping
        that no other beats on all of them. `imperfect` allows spatial factors that do not divide.
        """
        with (
            c_options(objective, method, imperfect, pareto) as options,
            c_control(control) as limits,
        ):
            run = lib.plansmith_mapping_problem_search
            return from_handle(
                handle("plansmith_mapping_solution", run, self._handle, options, limits)
            )

    def search_uneven(
        self, objective: Objectives = (), *, control: Control | None = None
    ) -> Uneven:
        """Like `search`, but each tensor may be stored at its own loop depth within a level."""
        with c_options(objective, "both", imperfect=False) as options, c_control(control) as limits:
            run = lib.plansmith_mapping_problem_search_uneven
            keys = report(run, self._handle, options, limits)
        shown = {key: keys[key] for key in Uneven.__dataclass_fields__ if key in keys}
        return Uneven(**shown, report=keys)

    def to_yaml(self) -> str:
        """The whole problem as one file in Timeloop's flat form."""
        return text(lib.plansmith_mapping_problem_to_yaml, self._handle)

    def export(
        self, kind: Literal["ert", "art", "stats", "map"], mapping: AnyMapping | None = None
    ) -> str:
        """The text of Accelergy's ERT or ART, or of Timeloop's stats.txt or map.txt.

        The last two are of a valid mapping, by default the one that the files gave.
        """
        nest = None if mapping is None else self._nest(mapping)
        return text(lib.plansmith_mapping_problem_export, self._handle, kind, nest)

    def mapping_to_yaml(self, mapping: AnyMapping) -> str:
        """A mapping as a file that `timeloop-model` accepts."""
        return text(lib.plansmith_mapping_problem_nest_to_yaml, self._handle, self._nest(mapping))

    def directives(self, mapping: AnyMapping) -> list[dict[str, Any]]:
        """A mapping as a full list of Timeloop's directives."""
        listed = text(lib.plansmith_mapping_problem_nest_to_json, self._handle, self._nest(mapping))
        return list(json.loads(listed))


def load(*sources: Source, defines: Defines | None = None, accelergy: bool = False) -> Problem:
    """Read and merge Timeloop's files, or dictionaries that hold what such files do.

    `defines` sets names for templates and expressions. `accelergy` runs the installed Accelergy
    for the energy and area tables.
    """
    return Problem._made_by(lib.plansmith_mapping_inputs_load, inputs(sources, defines, accelergy))


def evaluate(
    *sources: Source, defines: Defines | None = None, accelergy: bool = False
) -> Evaluation:
    """The cost of the mapping in the sources, as `plansmith map eval` gives it."""
    return load(*sources, defines=defines, accelergy=accelergy).evaluate()
