"""One real step that follows a program.

The autograd graph is the plain model's, and the model's Python runs once. A dispatch mode records
the operators of each stage that is not kept, and autograd gets a slot in the place of each tensor
that it would save. The backward replays the operators that lead to a slot, on the tensors and the
random state that they first had. So nothing that changes in the model between the passes matters.
"""

import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.autograd.graph import saved_tensors_hooks
from torch.utils import _python_dispatch

from ._call import Call, form_of, generator_of
from ._graph import Follower, Value
from ._operators import Operator, describe, tensors_among
from ._program import Program
from ._sharding import Gatherer
from ._storage import Fingerprints, Stored, View, alias, copy_of, has_storage

# Buffers up to this size are copied, so that they may change before the backward.
_SMALL_BUFFER_BYTES = 1 << 16


class _Mode(_python_dispatch.TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, tape: "Tape") -> None:
        super().__init__()
        self.tape = tape

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if types and any(kind is not torch.Tensor for kind in types):
            return NotImplemented  # A subclass first turns it into calls on plain tensors.
        return self.tape.dispatch(func, args, kwargs or {})


class _Slot:
    """Stands in the graph for a saved tensor. Autograd frees it when it would have freed that."""

    __slots__ = ("segment", "stage", "tape", "view")

    def __init__(self, tape: "Tape", view: View) -> None:
        self.tape, self.view, self.segment, self.stage = tape, view, tape.segment, tape.stage

    def __call__(self) -> torch.Tensor:
        return self.tape.unpack(self.view, self.segment, self.stage)

    def __del__(self) -> None:
        self.tape.unsave(self.view.value, self.segment)


class _Saved:
    """A tensor that is saved as usual, with the check that autograd omits when there are hooks."""

    __slots__ = ("tensor", "version")

    def __init__(self, tensor: torch.Tensor) -> None:
        if tensor.grad_fn is not None:
            tensor = alias(tensor) if has_storage(tensor) else tensor.detach()
        self.tensor, self.version = tensor, tensor._version

    def __call__(self) -> torch.Tensor:
        if self.tensor._version != self.version:
            raise RuntimeError(
                f"a tensor of shape {list(self.tensor.shape)} that the backward needs has been "
                "modified by an inplace operation"
            )
        return self.tensor


# A compiled function may call the backward, or be called by a block.
@torch.compiler.disable  # type: ignore[untyped-decorator]
def _unpack(saved: Callable[[], torch.Tensor]) -> torch.Tensor:
    return saved()


class Tape(Follower[Stored, Call]):
    def __init__(self, program: Program, buffers: Iterable[torch.Tensor]) -> None:
        super().__init__(program)
        self.segment, self.gatherer = 0, Gatherer()
        self._small_buffers = {
            buffer.untyped_storage()._cdata
            for buffer in buffers
            if has_storage(buffer) and buffer.untyped_storage().nbytes() <= _SMALL_BUFFER_BYTES
        }
        # By the address of each storage: the value that it now has.
        self._current: dict[int, Stored] = {}
        self._counts: dict[str, int] = {}
        self._calls = self._pauses = 0
        self._unstamped: list[Stored] = []
        self._externals: list[Stored] = []
        self._fingerprints: Fingerprints | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        try:
            with _Mode(self), saved_tensors_hooks(self.pack, _unpack):
                yield
        finally:
            self._stamp()

    @contextmanager
    def looking_away(self, inputs: Iterable[torch.Tensor]) -> Iterator[None]:
        """For a block that keeps all, which then runs at full speed."""
        mode = _python_dispatch._get_current_dispatch_mode()
        if not isinstance(mode, _Mode):
            yield
            return
        self.hand_over(inputs)
        top = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", lambda _: None)(False)
        with _python_dispatch._pop_mode_temporarily(), ExitStack() as stack:
            if top is not None and top[0] == self.pack:
                torch._C._autograd._pop_saved_tensors_default_hooks()
                stack.callback(torch._C._autograd._push_saved_tensors_default_hooks, *top)
            yield

    def hand_over(self, tensors: Iterable[torch.Tensor]) -> None:
        """To code that the tape does not see. If that saves them, a rerun would make them twice."""
        for tensor in tensors:
            value = self._value_in(tensor)
            if value is not None and value.need:
                self._keep(value, tensor)
        self.forget_all_but(())

    def forget_all_but(self, tensors: Iterable[torch.Tensor]) -> None:
        """After code that the tape did not see, any other storage may have been written."""
        self._stamp()
        known = [(tensor, self._value_in(tensor)) for tensor in tensors]
        self._current = {t.untyped_storage()._cdata: value for t, value in known if value}

    def pause(self) -> None:
        """Until `resume`, what is computed counts as coming from outside."""
        self._pauses += 1

    def resume(self) -> None:
        self._pauses -= 1

    def enter(self, segment: int) -> None:
        self.segment, (self.stage, self.keeping) = segment, self.program.place(segment)
        self._counts.clear()

    def end_forward(self) -> None:
        self.forget_all_but(())
        super().end_forward()
        externals, self._externals = self._externals, []
        if not self.gatherer.is_active:
            with torch._C._DisableTorchDispatch():
                self._fingerprints = Fingerprints(value for value in externals if value.held)

    def dispatch(self, func: Any, args: Any, kwargs: Any) -> Any:
        operator = describe(func)
        if operator.is_view:
            result = func(*args, **kwargs)
            if operator.is_unsafe:
                value = self._value_in(args[0])
                if value is not None and value.aliases and value.versions is None:
                    value.aliases += map(alias, tensors_among(result))
            return result
        if self._pauses or self.keeping == "all":
            return self._pass_through(operator, func, args, kwargs)
        return self.record(operator, func, args, kwargs)[0]

    def _pass_through(self, operator: Operator, func: Any, args: Any, kwargs: Any) -> Any:
        for tensor in operator.written(args, kwargs) if operator.writes else ():
            value = self._value_in(tensor)
            # FSDP refills the storage of a parameter with what it had before.
            if value is not None and not (self._pauses and value.is_external):
                self.overwrite(value, tensor)
        return func(*args, **kwargs)

    def record(
        self, operator: Operator, func: Any, args: Any, kwargs: Any
    ) -> tuple[Any, Call | None]:
        written = operator.written(args, kwargs) if operator.writes else []
        call = Call(self._calls, func)
        generator = generator_of(args, kwargs) if operator.is_random else None
        if generator is not None:
            call.random = generator, generator.get_state().numpy().copy()
        is_repeatable = operator.is_repeatable and (generator is not None or not operator.is_random)
        # An empty `out=` is about to get another storage.
        if not is_repeatable or (
            written and not all(has_storage(t) and t.numel() for t in written)
        ):
            return self._pass_through(operator, func, args, kwargs), None

        old: dict[Stored, torch.Tensor] = {}
        for tensor in written:
            value = self._value_in(tensor) or self._adopt(tensor)
            value.is_blank &= not operator.fills
            old[value] = tensor
        seen = self._describe(call, operator, args, kwargs)
        for value, tensor in old.items():
            self.overwrite(value, tensor)
        result = func(*args, **kwargs)
        fresh = []
        for place, tensor in enumerate(tensors_among(result)):
            if has_storage(tensor) and (address := tensor.untyped_storage()._cdata) not in seen:
                seen.add(address)
                fresh.append((place, tensor))
        if not (fresh or old):
            return result, None

        self._calls += 1
        count = self._counts[operator.name] = self._counts.get(operator.name, -1) + 1
        name = f"{self.segment} {operator.name} {count}"
        for index, (value, tensor) in enumerate(old.items()):
            call.written[value] = self._make(call, f"{name} w{index}", tensor)
        for place, tensor in fresh:
            value = self._make(call, f"{name} {place}", tensor)
            value.is_blank = operator.is_empty
            call.places.append((value, place, form_of(tensor)))
        return result, call

    def _describe(self, call: Call, operator: Operator, args: Any, kwargs: Any) -> set[int]:
        """Fills in the arguments of `call`, and returns the addresses of their storages."""
        inputs: dict[int, Value] = {}
        if operator.is_batch_norm and args[5]:
            # In training the running statistics are only written, and that must happen once.
            args = (*args[:3], None, None, *args[5:])
        if kwargs:
            call.kwargs = {name: self._stand_in(item, inputs) for name, item in kwargs.items()}
        if operator.is_shaped_like and has_storage(like := args[0]):
            shape = torch.empty_strided(like.shape, like.stride(), dtype=like.dtype, device="meta")
            call.args = [shape, *self._stand_in(args[1:], inputs)]
            call.kwargs["device"] = kwargs.get("device") or like.device
        else:
            call.args = self._stand_in(args, inputs)
        call.inputs = list(inputs.values())
        return set(inputs)

    def _stand_in(self, item: Any, inputs: dict[int, Value]) -> Any:
        kind = type(item)
        if kind is list or kind is tuple:
            return [p if type(p) is int else self._stand_in(p, inputs) for p in item]
        if not isinstance(item, torch.Tensor):
            return item
        if not has_storage(item):
            return item.detach()
        storage = item.untyped_storage()
        value = self._current.get(storage._cdata)
        if value is None or value.storage() is not storage:
            value = self._adopt(item)
        self.read(value, item)
        inputs[storage._cdata] = value
        return View(value, item)

    def _value_in(self, tensor: torch.Tensor) -> Stored | None:
        if not has_storage(tensor):
            return None
        storage = tensor.untyped_storage()
        value = self._current.get(storage._cdata)
        return value if value is not None and value.storage() is storage else None

    def _new_value(self, key: str, call: Call | None, tensor: torch.Tensor) -> Stored:
        storage = tensor.untyped_storage()
        value = self._current[storage._cdata] = Stored(key, self.stage, call, weakref.ref(storage))
        return value

    def _adopt(self, tensor: torch.Tensor) -> Stored:
        """A parameter, a buffer, an input, or what an unrecorded operator made."""
        value = self._new_value("", None, tensor)
        value.is_external, value.owners = True, tuple(self.gatherer.open)
        self._keep(value, tensor)
        if tensor.untyped_storage()._cdata in self._small_buffers:
            value.put(copy_of(tensor))
        else:
            self._externals.append(value)
        return value

    def _make(self, call: Call, key: str, tensor: torch.Tensor) -> Stored:
        value = self._new_value(key, None if key in self.program.foreign else call, tensor)
        call.outputs.append(value)
        if self.holds_when_made(value):
            self._keep(value, tensor)
        return value

    def _keep(self, value: Stored, tensor: torch.Tensor) -> None:
        if not value.held:
            value.put(alias(tensor))
            self.hold(value)
            self._unstamped.append(value)

    def _stamp(self) -> None:
        for value in self._unstamped:
            value.stamp()
        self._unstamped.clear()

    def read(self, value: Stored, tensor: torch.Tensor) -> None:
        if value.is_blank:
            # No operator has filled it, so a kernel of the model's own has.
            self._keep(value, tensor)
            value.node, value.is_blank = None, False
        elif not value.is_external and self.holds_when_read(value):
            self._keep(value, tensor)

    def overwrite(self, value: Stored, tensor: torch.Tensor) -> None:
        """Parts `value` from its storage, which is about to be written."""
        storage = tensor.untyped_storage()
        if value.held and value.data.untyped_storage() is storage:
            value.put(copy_of(value.get()))
        del self._current[storage._cdata]

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def pack(self, tensor: torch.Tensor) -> Callable[[], torch.Tensor]:
        value = self._value_in(tensor)
        if value is None or value.is_external:
            return _Saved(tensor)
        self.read(value, tensor)
        if self.keeping == "all":
            self._keep(value, tensor)
        self.save(value)
        return _Slot(self, View(value, tensor))

    def unpack(self, view: View, segment: int, stage: int) -> torch.Tensor:
        self._pauses += 1
        try:
            if self._fingerprints is not None:
                with torch._C._DisableTorchDispatch():
                    self._fingerprints.spoil_changed()
                self._fingerprints = None
            self.use(view.value, stage)
            return view.of(view.value.get())
        finally:
            self._pauses -= 1

    def unsave(self, value: Stored, segment: int) -> None:
        self.drop(value)

    def _execute(self, *arguments: Any) -> None:
        try:
            with torch.no_grad(), torch._C._DisableAutocast():
                super()._execute(*arguments)
        finally:
            self.gatherer.release()

    def _run(self, node: Call, wanted: set[Stored], expendable: Callable[[Stored], bool]) -> None:
        if self.gatherer.is_active:
            self.gatherer.gather(node.inputs)
        node.replay(wanted, expendable)

    def _free(self, value: Stored) -> None:
        value.put(None)
