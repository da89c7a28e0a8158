"""A plan, and its file."""

import hashlib
import json
import os
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from .. import checkpoint
from .._ffi import Error, StrPath
from ._recipe import Recipe
from ._runner import Runner, runners_in
from ._trace import Simulation

_VERSION = 1


def _identity(model: torch.nn.Module) -> dict[str, str]:
    """What a plan depends on, and can be told without a step."""
    parameters = list(model.named_parameters())
    forms = [(name, tuple(p.shape), str(p.dtype), p.requires_grad) for name, p in parameters]
    return {
        "parameters": hashlib.sha256(repr(forms).encode()).hexdigest(),
        "device": ", ".join(sorted({p.device.type for _, p in parameters})),
    }


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How a model now trains on inputs of the sample's shape.

    `stages` gives, for each stage of `chain`, which calls of `blocks` it has. `peak_memory_bytes`
    is the peak that a real step on the sample had.
    """

    chain: checkpoint.Chain
    stages: list[range]
    blocks: list[str]
    solution: checkpoint.Solution
    budget_bytes: int
    peak_memory_bytes: int
    chunks_loss: bool
    _runner: Runner = field(repr=False)

    @classmethod
    def _of(
        cls, chain: checkpoint.Chain, solution: checkpoint.Solution, peak: int, runner: Runner
    ) -> "Plan":
        assert runner.recipe is not None
        of_call = runner.recipe.program.stage_of[1::2]
        ends = [sum(own < stage for own in of_call) for stage in range(len(chain) + 1)]
        return cls(
            chain=chain,
            stages=list(map(range, ends, ends[1:])),
            blocks=list(runner.setup.calls),
            solution=solution,
            budget_bytes=runner.recipe.budget,
            peak_memory_bytes=peak,
            chunks_loss=runner.head is not None,
            _runner=runner,
        )

    def _install(self) -> None:
        for earlier in runners_in(self._runner.model):
            earlier.remove()
        self._runner.install()

    def remove(self) -> None:
        """Lets the model train as it did before."""
        self._runner.remove()

    def save(self, path: StrPath) -> None:
        """Writes the plan as JSON, for `plansmith.torch.load`."""
        runner = self._runner
        assert runner.recipe is not None
        names = {module: name for name, module in runner.model.named_modules()}
        schedule = [operation._asdict() for operation in self.solution.schedule]
        fields = {
            "version": _VERSION,
            "model": _identity(runner.model),
            "blocks": [names[block] for block in runner.blocks],
            "peak_memory_bytes": self.peak_memory_bytes,
            "chain": self.chain.to_dict(),
            "solution": vars(self.solution)
            | {"regions": list(map(asdict, self.solution.regions)), "schedule": schedule},
            "recipe": runner.recipe.to_dict(),
        }
        try:
            with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
                Path(folder, "plan").write_text(json.dumps(fields, separators=(",", ":")) + "\n")
                os.replace(Path(folder, "plan"), path)
        except OSError as cause:
            raise Error(f"{path}: {cause.strerror}", "io") from None


def read(model: torch.nn.Module, path: StrPath) -> Plan:
    try:
        return _parse(model, json.loads(Path(path).read_bytes()))
    except OSError as cause:
        raise Error(f"{path}: {cause.strerror}", "io") from None
    except Error as error:
        raise Error(f"{path}: {error}", error.kind) from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as cause:
        raise Error(f"{path}: it is not a saved plan ({type(cause).__name__}: {cause})") from None


def _parse(model: torch.nn.Module, fields: dict[str, Any]) -> Plan:
    if (version := fields["version"]) != _VERSION:
        raise Error(f"version: the file is of version {version}, and this release reads {_VERSION}")
    own, theirs = _identity(model), fields["model"]
    if own["parameters"] != theirs["parameters"]:
        raise Error("the plan is for a model with other parameters, types or frozen parts")
    if own["device"] != theirs["device"]:
        raise Error(f"the plan was made on {theirs['device']}, and the model is on {own['device']}")
    recipe = Recipe.of(fields["recipe"])
    Simulation.of(recipe.trace, recipe.program)  # A damaged file fails here, and not in training.
    runner = Runner(model, list(map(model.get_submodule, fields["blocks"])), recipe.setup, recipe)
    chain, solution = (
        checkpoint.Chain.parse(fields["chain"]),
        checkpoint.Solution._of(fields["solution"]),
    )
    return Plan._of(chain, solution, fields["peak_memory_bytes"], runner)
