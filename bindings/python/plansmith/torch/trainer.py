"""`fit` for the Hugging Face `Trainer`.

Trainer(model, arguments, ..., callbacks=[FitCallback("80%")])
"""

from collections.abc import Iterable
from typing import Any

import torch
from transformers import TrainerCallback

from .._ffi import Error
from . import _fit, fit
from ._blocks import unwrap
from ._plan import Plan
from ._runner import tensors_in
from ._sharding import Ranks, sharded_modules

__all__ = ["FitCallback"]

# A gradient, and Adam's two moments.
_TENSORS_FOR_A_PARAMETER = 3


class FitCallback(TrainerCallback):  # type: ignore[misc]
    """Fits the model on the first batch, and again on any for which that plan has no schedule.

    The arguments are those of `fit`, but a share leaves room for Adam's state too.
    """

    def __init__(
        self, budget: float | str, *, blocks: Iterable[torch.nn.Module] | None = None
    ) -> None:
        self.plan: Plan | None = None
        self._budget, self._blocks = budget, None if blocks is None else list(blocks)
        self._hook: Any = None
        self._is_fitting = False

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if args.n_gpu > 1:
            raise Error("nn.DataParallel is not supported; start one process for each GPU")
        self.on_train_end(args, state, control)
        self.plan = None
        # A hook sees the very batches, and takes none from the loader.
        register = unwrap(kwargs["model"]).register_forward_pre_hook
        self._hook = register(self._before_forward, prepend=True, with_kwargs=True)

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        for installed in (self._hook, self.plan):
            if installed is not None:
                installed.remove()

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _before_forward(self, model: torch.nn.Module, args: Any, kwargs: Any) -> None:
        if self._is_fitting or not (model.training and torch.is_grad_enabled()):
            return
        if self.plan is None:
            device = tensors_in((args, kwargs))[0].device
            budget = _fit.budget_bytes(self._budget, model, device, _TENSORS_FOR_A_PARAMETER)
        else:
            try:
                self.plan._runner.program_for(args, kwargs, Ranks(sharded_modules(model)))
                return
            except Error:
                budget = self.plan.budget_bytes
        self._is_fitting = True
        try:
            self.plan = fit(model, kwargs or args, budget, blocks=self._blocks)
        finally:
            self._is_fitting = False
