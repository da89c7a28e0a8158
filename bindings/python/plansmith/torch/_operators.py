"""What must be known of an operator to run it again, and what that costs."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch.utils.flop_counter import flop_registry

# So few that of two schedules the one with fewer FLOPs wins, and enough to order the rest.
_BYTES_FOR_A_FLOP = 8
# What an operator from another library is taken to cost, for each byte that it touches.
_UNKNOWN_FLOPS = 64

_EMPTY = {
    "empty",
    "empty_like",
    "empty_strided",
    "empty_permuted",
    "new_empty",
    "new_empty_strided",
}
_FILLS = {"copy_", "fill_", "zero_", "bernoulli_", "uniform_", "normal_", "random_", "exponential_"}
_FILLS |= {"index_put_", "index_copy_", "scatter_"}
# Their schemas do not say that they update the running statistics.
_BATCH_NORMS = {"native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm"}
# They have state that their arguments do not show, or swap a tensor's storage.
_STATEFUL = {"_cudnn_rnn", "miopen_rnn", "batch_norm_gather_stats_with_counts", "set_", "resize_"}
_STATEFUL |= {"batch_norm_update_stats", "resize_as_", "record_stream", "resize_storage_bytes_"}
_UNSAFE_VIEWS = {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes"}
_COLLECTIVES = {"c10d", "_c10d_functional", "_c10d_functional_autograd", "fsdp", "symm_mem"}


@dataclass(frozen=True, slots=True)
class Operator:
    name: str
    # It changes no data, and makes none.
    is_view: bool = False
    # Its views have version counters of their own.
    is_unsafe: bool = False
    is_repeatable: bool = False
    is_random: bool = False
    # Its output is uninitialised; or it writes without reading.
    is_empty: bool = False
    fills: bool = False
    # It reads only the shape of its first argument.
    is_shaped_like: bool = False
    is_batch_norm: bool = False
    # The position and the name of each argument that it writes.
    writes: tuple[tuple[int, str], ...] = ()

    def written(self, args: Any, kwargs: Any) -> list[torch.Tensor]:
        given = [args[at] if at < len(args) else kwargs.get(name) for at, name in self.writes]
        return tensors_among(given)


@cache
def describe(func: Any) -> Operator:
    if not isinstance(func, torch._ops.OpOverload):
        return Operator(str(func))
    space, name = func.namespace, func._overloadpacket.__name__
    arguments = list(enumerate(func._schema.arguments))
    # A collective's schema does not say what it writes.
    writes = [
        (at, given)
        for at, given in arguments
        if space == "c10d" or (given.alias_info and given.alias_info.is_write)
    ]
    is_repeatable = space not in _COLLECTIVES and name not in _STATEFUL
    is_view = func.is_view or torch.Tag.inplace_view in func.tags or name in _UNSAFE_VIEWS
    is_like = name.endswith("_like") or name.startswith("new_")
    makes_data = writes or any("Tensor" in str(result.type) for result in func._schema.returns)
    return Operator(
        name,
        is_view=is_view and is_repeatable,
        is_unsafe=name in _UNSAFE_VIEWS,
        is_repeatable=is_repeatable and bool(makes_data),
        is_random=torch.Tag.nondeterministic_seeded in func.tags or space != "aten",
        is_empty=name in _EMPTY,
        fills=name in _FILLS or any(given.is_out for _, given in writes),
        is_shaped_like=space == "aten" and is_like and not writes,
        is_batch_norm=name in _BATCH_NORMS and not writes,
        writes=tuple((at, given.name) for at, given in writes),
    )


def tensors_among(items: Any) -> list[torch.Tensor]:
    """The tensors in an operator's arguments or results."""
    if isinstance(items, torch.Tensor):
        return [items]
    if isinstance(items, (list, tuple)):
        return [tensor for item in items for tensor in tensors_among(item)]
    return []


def cost(func: Any, args: Any, kwargs: Any, result: Any) -> int:
    """FLOPs, and a little for the memory touched. It is counted, not timed, so plans repeat."""
    operator, packet = describe(func), func._overloadpacket
    if operator.is_empty:
        return 1
    read = args[operator.is_shaped_like :]
    touched = sum(t.numel() * t.element_size() for t in tensors_among((read, result)))
    flops = 0
    if operator.name == "_scaled_dot_product_flash_attention_for_cpu":
        query, key, value = args[:3]
        flops = 2 * query.shape[:-1].numel() * key.shape[-2] * (key.shape[-1] + value.shape[-1])
    elif operator.name.lstrip("_").startswith("grouped_mm"):
        flops = 2 * args[0].numel() * args[1].shape[-1]
    elif packet in flop_registry:
        flops = flop_registry[packet](*args, **kwargs, out_val=result)
    elif func.namespace != "aten" or "rnn" in operator.name or "linalg" in operator.name:
        flops = _UNKNOWN_FLOPS * touched
    elif operator.is_random:
        flops = touched // 2
    return int(flops + touched // _BYTES_FOR_A_FLOP + 1)
