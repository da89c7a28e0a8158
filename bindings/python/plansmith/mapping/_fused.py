"""Cascades of einsums and whole models, with tiles kept on chip between einsums."""

from collections import abc
from dataclasses import dataclass, field
from typing import Any

from .._control import Control, Status, c_control
from .._ffi import StrPath, lib, report, text, to_json
from ._problem import Defines, Source, inputs
from ._study import Arrays, Sizes, Values, list_sweeps


@dataclass(frozen=True, kw_only=True)
class Fused:
    """The best mapping of a cascade, beside the best unfused one, under the keys of `--json`.

    Without a mapping the figures are None, and `message` says why. With sweeps they are those of
    the best of `designs`.
    """

    status: Status
    objective: float | None
    bound: float | None
    gap: float | None
    evaluations: int
    energy_pj: float | None
    cycles: int | None
    edp: float | None
    off_chip_words: int | None
    unfused_status: Status
    unfused_energy_pj: float | None
    unfused_cycles: int | None
    unfused_off_chip_words: int | None
    on_chip: list[str]
    blocks: list[dict[str, Any]] = field(repr=False)
    tensors: list[dict[str, Any]] = field(repr=False)
    levels: list[dict[str, Any]] = field(repr=False)
    computes: int
    distinct_einsums: int
    operators: list[dict[str, Any]] = field(repr=False)
    mapping: list[dict[str, Any]] | None = field(repr=False)
    loop_nest: str = field(repr=False)
    curve: dict[str, Any] | None = field(repr=False)
    sweeps: list[str]
    designs: list[dict[str, Any]] = field(repr=False)
    message: str | None
    notes: list[str]
    warnings: list[str]
    report: dict[str, Any] = field(repr=False)

    def to_svg(self) -> str:
        """An SVG chart of the curve, or else of the designs, or else of the two energies."""
        return text(lib.plansmith_mapping_fused_to_svg, to_json(self.report))


def model(
    name: StrPath,
    *,
    tokens: int | None = None,
    batch: int | None = None,
    decode: bool = False,
    dimensions: abc.Mapping[str, int] | None = None,
) -> Source:
    """A whole model as a source for `fuse`, `search_network` or `sweep`.

    `name` is a config.json, a preset or a hub name, with the `tokens` of each sequence: those of
    the prompt or, with `decode`, those in the cache. Or it is an ONNX file, with the sizes of its
    symbolic `dimensions`.
    """
    keys = {"model": name, "tokens": tokens, "batch": batch, "dimensions": dimensions}
    return {"workload": keys | {"phase": "decode" if decode else None}}


def fuse(
    *sources: Source,
    objective: str | None = None,
    curve: bool = False,
    sizes: Sizes | None = None,
    arrays: Arrays | None = None,
    vary: Values | None = None,
    defines: Defines | None = None,
    accelergy: bool = False,
    control: Control | None = None,
) -> Fused:
    """The best mapping of a `workload` or a `model` on a design, as `plansmith map fuse` gives it.

    `objective` is edp, energy, latency or last-level-accesses. `curve` adds the off-chip traffic at
    every size of buffer. `sizes`, `arrays` and `vary` are as in `sweep`.
    """
    sweeps = list_sweeps(sizes=sizes, arrays=arrays, vary=vary)
    options = to_json({"objective": objective, "curve": curve, "sweeps": sweeps})
    given = inputs(sources, defines, accelergy)
    with c_control(control) as limits:
        keys = report(lib.plansmith_mapping_inputs_fuse, given, options, limits)
    return Fused(**keys, report=keys)
