"""Count a language model's parameters, cache and FLOPs."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ._ffi import StrPath, lib, report, to_json

__all__ = ["Sizes", "sizes"]


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """A model as it was read. The cache, the state and the FLOPs are for a sequence of `tokens`."""

    model_type: str
    parameters: int
    active_parameters: int
    mtp_parameters: int
    tokens: int
    cache_bytes: int
    state_bytes: int
    flops_per_token: float
    layers: list[str]
    notes: list[str]


def sizes(model: StrPath | Mapping[str, Any], tokens: int = 32768) -> Sizes:
    """`model` is a config.json, its folder, a preset, a cached hub name, or a config's dictionary."""
    if isinstance(model, str | os.PathLike):
        keys = report(lib.plansmith_llm_sizes_load, model, tokens)
    else:
        keys = report(lib.plansmith_llm_sizes_parse, to_json(model), tokens)
    keys.pop("version", None)
    return Sizes(**keys)
