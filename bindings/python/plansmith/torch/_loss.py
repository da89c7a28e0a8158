"""A language model's head and cross-entropy, a few rows at a time.

The head returns logits that are not yet computed. Cross-entropy on them works through chunks of
rows, and takes each chunk's gradient at once, so nothing is computed twice. Any other use computes
them whole.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional
from torch.utils._pytree import tree_map_only

from .._ffi import Error

_Step = Callable[[torch.Tensor], torch.Tensor]
_MIN_ROWS = 32

_METADATA = {"size", "dim", "numel", "is_floating_point", "is_complex", "__len__", "element_size"}
_ATTRIBUTES = {"shape", "dtype", "device", "ndim", "layout", "requires_grad", "grad_fn", "_base"}
_ATTRIBUTES |= {"is_cuda", "is_cpu", "is_nested", "is_quantized", "is_sparse", "is_meta"}
_SCALINGS = {"mul", "div", "__mul__", "__rmul__", "__truediv__"}


def find_head(model: torch.nn.Module) -> str | None:
    """The name of a plain linear head whose logits are much larger than its input."""
    finder = getattr(model, "get_output_embeddings", lambda: None)
    declared = finder()
    for name, module in model.named_modules():
        if module is declared or name.rpartition(".")[2] == "lm_head" or name == "output":
            is_large = (
                type(module) is torch.nn.Linear and module.out_features > 4 * module.in_features
            )
            return name if is_large and "forward" not in vars(module) else None
    return None


def chunk_rows(head: torch.nn.Module, tokens: int) -> int:
    """A chunk's logits are about twice as large as the head's whole input."""
    return int(max(_MIN_ROWS, 2 * tokens * head.in_features // head.out_features))


@dataclass
class Head:
    """One call of the head."""

    weight: torch.Tensor
    bias: torch.Tensor | None
    rows: int
    # Round the loss, so that a tape leaves it out.
    unrecorded: Callable[[], AbstractContextManager[None]]
    was_chunked: bool = False
    logit_bytes: int = 0

    def logits(self, hidden: torch.Tensor) -> "Logits":
        kind = hidden.device.type
        self.dtype = (
            torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else hidden.dtype
        )
        self.version = self.weight._version
        self.logit_bytes = 4 * hidden.shape[:-1].numel() * len(self.weight)
        return Logits(self, hidden, (), self.dtype)

    def cast(self, *tensors: torch.Tensor | None) -> list[Any]:
        return [tensor if tensor is None else tensor.to(self.dtype) for tensor in tensors]


class Logits(torch.Tensor):  # type: ignore[misc]
    """`steps` are the elementwise operations that have been applied to them."""

    _source: tuple[Head, torch.Tensor, tuple[_Step, ...]]
    _whole: torch.Tensor | None

    def __new__(  # noqa: PYI034 - Python 3.10 has no Self.
        cls, head: Head, hidden: torch.Tensor, steps: tuple[_Step, ...], dtype: torch.dtype
    ) -> "Logits":
        shape = (*hidden.shape[:-1], len(head.weight))
        make = torch.Tensor._make_wrapper_subclass
        logits: Logits = make(cls, shape, dtype=dtype, device=hidden.device)
        logits._source, logits._whole = (head, hidden, steps), None
        return logits

    def computed(self) -> torch.Tensor:
        if self._whole is None:
            head, hidden, steps = self._source
            if head.weight._version != head.version or not head.weight.untyped_storage().nbytes():
                raise Error(
                    "the logits were left out to fit the budget, and the head has changed since; "
                    "read them before the backward"
                )
            with torch.enable_grad(), torch._C._DisableAutocast():
                whole = functional.linear(*head.cast(hidden, head.weight, head.bias))
                for step in steps:
                    whole = step(whole)
            self._whole = whole
        return self._whole

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        if name in _METADATA or (name == "__get__" and func.__self__.__name__ in _ATTRIBUTES):
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs)
        if args and isinstance(args[0], Logits) and args[0]._whole is None:
            if func is functional.cross_entropy:
                result = args[0]._cross_entropy(*args[1:], **kwargs)
            else:
                result = args[0]._deferred(name, func, args[1:], kwargs)
            if result is not None:
                return result
        return cls.__torch_dispatch__(func, types, args, kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = tree_map_only(Logits, Logits.computed, (args, kwargs or {}))
        return func(*args, **kwargs)

    def _deferred(self, name: str, func: Any, args: Any, kwargs: Any) -> "Logits | None":
        head, hidden, steps = self._source
        if any(isinstance(given, torch.Tensor) for given in (*args, *kwargs.values())):
            return None
        if name in ("float", "to", "contiguous", "tanh") or name in _SCALINGS:
            with torch._C._DisableTorchDispatch():
                result = func(torch.empty(0, dtype=self.dtype, device=self.device), *args, **kwargs)
            if result.device != self.device or not result.is_floating_point():
                return None
            steps = (*steps, lambda rows: func(rows, *args, **kwargs))
            return Logits(head, hidden, steps, result.dtype)
        if name in ("view", "reshape", "flatten") and not any(type(a) is torch.dtype for a in args):
            with torch._C._DisableTorchDispatch():
                shape = func(torch.empty(self.shape, device="meta"), *args, **kwargs).shape
            if shape[-1] == self.shape[-1]:
                return Logits(
                    head, hidden.reshape(*shape[:-1], hidden.shape[-1]), steps, self.dtype
                )
        if name == "__getitem__" and type(index := args[0]) is tuple and index:
            is_slices = all(part is ... or type(part) is slice for part in index)
            spares_last = index[-1] == slice(None) or (... not in index and len(index) < self.ndim)
            if is_slices and spares_last:
                return Logits(head, hidden[index], steps, self.dtype)
        return None

    def _cross_entropy(
        self, target: torch.Tensor, *more: Any, reduction: str = "mean", **options: Any
    ) -> torch.Tensor | None:
        head, hidden, steps = self._source
        given = {name for name, value in options.items() if value is not None}
        is_usual = not more and given <= {"ignore_index", "label_smoothing"} and reduction != "none"
        if not is_usual or self.ndim != 2 or target.shape != self.shape[:1] or not len(target):
            return None
        if head.weight._version != head.version:
            return None
        upcasts = torch.is_autocast_enabled(self.device.type)

        def loss_of(logits: torch.Tensor, rows: slice) -> torch.Tensor:
            for step in steps:
                logits = step(logits)
            logits = logits.float() if upcasts else logits
            return functional.cross_entropy(logits, target[rows], reduction="sum", **options)

        head.was_chunked = True
        with head.unrecorded(), torch._C._DisableAutocast():
            total = _ChunkedLoss.apply(hidden, head.weight, head.bias, head, loss_of)
            if reduction == "mean":
                # With no label at all the loss is NaN, and its gradient is 0.
                count = (target != options.get("ignore_index", -100)).sum()
                total = total / count.clamp(min=1) + torch.where(count > 0, 0.0, torch.nan)
            return total.to(torch.float32 if upcasts else self.dtype)


class _ChunkedLoss(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        ctx: Any,
        hidden: torch.Tensor,
        weight: torch.Tensor,
        bias: torch.Tensor | None,
        head: Head,
        loss_of: Callable[[torch.Tensor, slice], torch.Tensor],
    ) -> torch.Tensor:
        # Sums over chunks are not kept in 16 bits.
        wide = torch.promote_types(weight.dtype, torch.float32)
        of_hidden, of_weight, of_bias = sums = [
            torch.zeros_like(tensor, dtype=wide) if needed else None
            for tensor, needed in zip((hidden, weight, bias), ctx.needs_input_grad, strict=False)
        ]
        weight, bias = head.cast(weight, bias)
        total = torch.zeros((), dtype=wide, device=hidden.device)
        for start in range(0, len(hidden), head.rows):
            rows = slice(start, start + head.rows)
            inputs = hidden[rows].to(head.dtype)
            logits = functional.linear(inputs, weight, bias).requires_grad_()
            with torch.enable_grad():
                loss = loss_of(logits, rows)
            (gradient,) = torch.autograd.grad(loss, logits)
            total += loss
            if of_hidden is not None:
                of_hidden[rows] = gradient @ weight
            if of_weight is not None and gradient.dtype is wide:
                torch.addmm(of_weight, gradient.T, inputs, out=of_weight)
            elif of_weight is not None:
                of_weight += gradient.T @ inputs
            if of_bias is not None:
                of_bias += gradient.sum(0)
            del logits, gradient, loss
        ctx.save_for_backward(*sums)
        return total

    @staticmethod
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, scale: torch.Tensor) -> tuple[Any, ...]:
        if torch.is_grad_enabled():
            raise Error("a chunked loss has no second derivative; give fit a larger budget")
        keeps = torch._C._autograd._get_current_graph_task_keep_graph()
        scaled = torch.mul if keeps else torch.Tensor.mul_
        sums = (None if each is None else scaled(each, scale) for each in ctx.saved_tensors)
        return *sums, None, None
