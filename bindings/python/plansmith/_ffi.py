"""Calling the C library: errors, handles and text. cffi releases the GIL round every call."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ._native import ffi as _built_ffi
from ._native import lib as _built_lib

if TYPE_CHECKING:
    from typing_extensions import TypeVarTuple, Unpack

    from ._library import ErrorOutput, Library

    # With these, mypy holds a call's arguments to the function's declaration in the header.
    Inputs = TypeVarTuple("Inputs")
    Action = Callable[[Unpack[Inputs], ErrorOutput], int]
    Query = Callable[[Unpack[Inputs], Any, ErrorOutput], int]

ffi: Any = _built_ffi
lib: Library = _built_lib

# A native function that is only handed on. mypy cannot match `Callable[..., int]` with the two above.
Function = Any
StrPath = str | os.PathLike[str]

_KINDS = ("ok", "invalid", "io", "limit", "out_of_memory", "callback", "cancelled", "internal")


class Error(Exception):
    """A failed call. The message names the item and the cause.

    `kind` is invalid, io, limit, out_of_memory, callback, cancelled or internal.
    """

    def __init__(self, message: str, kind: str = "invalid") -> None:
        super().__init__(message)
        self.kind = kind


def borrowed_text(pointer: Any) -> str:
    """Text that the library keeps."""
    return str(ffi.string(pointer), "utf-8")


def version() -> str:
    return borrowed_text(lib.plansmith_version())


def _to_c(argument: Any) -> Any:
    if isinstance(argument, os.PathLike):
        argument = os.fspath(argument)
    if isinstance(argument, str):
        if "\0" in argument:
            raise Error(f"{argument[:40]!r} holds a NUL character")
        return argument.encode(errors="surrogatepass")
    return ffi.NULL if argument is None else argument


def call(function: Action[Unpack[Inputs]], *arguments: Unpack[Inputs]) -> None:
    """Call `function(*arguments, &error)` and raise the error. Text, paths and None convert."""
    error = ffi.new("plansmith_error **")
    unchecked: Function = function
    try:
        code = unchecked(*map(_to_c, arguments), error)
    except OverflowError as cause:
        raise Error(f"an argument is out of range: {cause}") from None
    if code:
        message = borrowed_text(lib.plansmith_error_message(error[0]))
        lib.plansmith_error_free(error[0])
        raise Error(message, _KINDS[code])


def value(c_type: str, function: Query[Unpack[Inputs]], *arguments: Unpack[Inputs]) -> Any:
    """Call a function whose last output is a `c_type`."""
    output = ffi.new(f"{c_type} *")
    call(function, *arguments, output)
    return output[0]


def handle(c_type: str, function: Query[Unpack[Inputs]], *arguments: Unpack[Inputs]) -> Any:
    """Call a function whose last output is a handle, freed by `<c_type>_free` once unused."""
    return ffi.gc(value(f"{c_type} *", function, *arguments), getattr(lib, f"{c_type}_free"))


def text(function: Query[Unpack[Inputs]], *arguments: Unpack[Inputs]) -> str:
    """Call a function whose last output is text."""
    with ffi.gc(value("char *", function, *arguments), lib.plansmith_string_free) as output:
        return borrowed_text(output)


def report(function: Query[Unpack[Inputs]], *arguments: Unpack[Inputs]) -> Any:
    """Call a function whose last output is a report, and give its JSON as Python values."""
    made = handle("plansmith_report", function, *arguments)
    return json.loads(text(lib.plansmith_report_json, made, ""))


def growable(c_type: str, **fields: Any) -> Any:
    """A struct set up by its `<c_type>_init`, with the fields that are not None."""
    struct = ffi.new(f"{c_type} *")
    getattr(lib, f"{c_type}_init")(struct, ffi.sizeof(c_type))
    for name, given in fields.items():
        try:
            if given is not None:
                setattr(struct, name, given)
        except OverflowError:
            raise Error(f"{name}: {given} is out of range") from None
    return struct


def _plain(item: Any) -> Any:
    if isinstance(item, os.PathLike):
        return os.fspath(item)
    if isinstance(item, Mapping):
        return dict(item)
    if hasattr(item, "tolist"):
        return item.tolist()
    raise TypeError(f"a {type(item).__name__} cannot be written as JSON")


def to_json(document: Any) -> str:
    """JSON text of a document, which may hold NumPy values and paths; text passes as it is."""
    return document if isinstance(document, str) else json.dumps(document, default=_plain)


def reparse(kind: Any, stored: Any) -> Any:
    """Unpickles a handle. Given `kind.parse` itself, cloudpickle would try to copy the library."""
    return kind.parse(stored)
