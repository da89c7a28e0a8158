"""Calls any function of the header, with arguments made from its types."""

import itertools
from functools import cache

import header
import valid
from header import CALLBACKS, ERROR, FUNCTIONS, HANDLES, STRUCTS, target

from plansmith._ffi import ffi, lib

# The items in every array: more than any length in the tests that is not meant to be refused.
ROOM = 1024
POISON = 0xDEAD0
TEXT, TEXTS = "const char *", "const char * const *"


def short(name):
    return name.removeprefix("plansmith_")


@cache
def _table(owner):
    starts = sorted((start for start in valid.ARGUMENTS if short(owner).startswith(start)), key=len)
    return {name: value for start in starts for name, value in valid.ARGUMENTS[start].items()}


def is_stateful(handle):
    return short(handle) in valid.STATEFUL


def is_set_up(c_type):
    """Whether it is an input struct that has an _init."""
    return c_type.startswith("const") and f"{target(c_type)}_init" in FUNCTIONS


def _recipe(handle):
    makers = [name for name in FUNCTIONS if header.made_by(name) == handle]
    makers.sort(key=lambda name: (name != f"{handle}_parse", name != f"{handle}_new"))
    steps = valid.RECIPES.get(short(handle), [short(name) for name in makers[:1]])
    assert steps, f"no function makes a {handle}: add it to RECIPES in {valid.__file__}"
    return [(step, {}) if isinstance(step, str) else step for step in steps]


def make(handle, given=()):
    """A new handle of a type, ready for use."""
    made = None
    for step, arguments in _recipe(handle):
        step = Call(f"plansmith_{step}", {**arguments, **dict(given)}, on=made).succeed()
        made = made or step.made
    return made


shared = cache(make)


class Call:
    """One call's arguments. `given` replaces valid ones; for a struct it holds a dict of fields."""

    def __init__(self, function, given=(), on=None):
        self.function, self.kept = function, []
        self.parameters = FUNCTIONS[function].parameters
        values = {**_table(function), **dict(given)}
        if on is not None:
            values[next(iter(self.parameters))] = on
        # The size that follows a struct to fill.
        for before, name in itertools.pairwise(self.parameters):
            if name == "size" and (struct := target(self.parameters[before])) in STRUCTS:
                values[name] = dict(given).get(name, ffi.sizeof(struct))
        self.arguments = {
            name: self._argument(c_type, values.get(name))
            for name, c_type in self.parameters.items()
        }
        self.pointer_outputs = [
            name
            for name, c_type in self.parameters.items()
            if c_type.endswith("**") and c_type != ERROR and self.arguments[name]
        ]

    def _keep(self, value):
        self.kept.append(value)
        return value

    def _argument(self, c_type, value):
        pointee = target(c_type)
        if isinstance(value, ffi.CData):
            return value
        if c_type in CALLBACKS or pointee == "void":
            return ffi.NULL
        if pointee is None:
            return value or 0
        if pointee in HANDLES:
            is_const = c_type.startswith("const") and not is_stateful(pointee)
            return shared(pointee) if is_const and not value else make(pointee, value or ())
        if c_type == TEXT:
            value = "new" if value is None else value
            return self._keep(
                ffi.new("char[]", value.encode() if isinstance(value, str) else value)
            )
        if is_set_up(c_type):
            return self._struct(pointee, value if isinstance(value, dict) else {})
        if c_type.endswith("**"):
            return ffi.new(c_type, ffi.cast(pointee, POISON))
        array = self._keep(ffi.new(f"{pointee}[]", ROOM))
        if c_type == TEXTS:
            value = [self._argument(TEXT, item) for item in value or [None]]
        if c_type.startswith("const") and value:
            array[0:ROOM] = itertools.islice(itertools.cycle(value), ROOM)
        return array

    def _struct(self, name, given):
        struct = self._keep(ffi.new(f"{name}[]", ROOM))
        getattr(lib, f"{name}_init")(struct, ffi.sizeof(name))
        values = {**_table(name), "size": ffi.sizeof(name), **given}
        for field, c_type in STRUCTS[name].items():
            if field in values or target(c_type):
                setattr(struct[0], field, self._argument(c_type, values.get(field)))
        return struct

    def run(self):
        """Makes the call and holds it to the header's rules; keeps the code, message and outputs."""
        self.code = getattr(lib, self.function)(*self.arguments.values())
        self.message, self.made, self.texts = "", None, []
        if error := self.arguments.get("error"):
            assert ffi.cast("uintptr_t", error[0]) != POISON, "the error was not set"
            self.message = ffi.string(lib.plansmith_error_message(error[0])).decode()
            assert lib.plansmith_error_code(error[0]) == self.code, "the error has another code"
            assert bool(self.message) == bool(self.code), "the error has no message"
            lib.plansmith_error_free(error[0])
        assert 0 <= self.code < header.INTERNAL, f"{self.function}: {self.message}"
        for name in self.pointer_outputs:
            self._take(name, self.arguments[name][0])
        return self

    def _take(self, name, pointer):
        assert ffi.cast("uintptr_t", pointer) != POISON, f"{name} was not set"
        assert not (self.code and pointer), f"{name} is not NULL after a failure"
        if pointer and self.parameters[name] == "char **":
            self.texts.append(ffi.string(pointer).decode())
            lib.plansmith_string_free(pointer)
        elif pointer:
            self.made = ffi.gc(pointer, getattr(lib, f"{header.made_by(self.function)}_free"))

    def succeed(self):
        assert self.run().code == header.OK, (
            f"{self.function} refuses its valid arguments ({self.message}): "
            f"add better ones to ARGUMENTS, or steps to RECIPES, in {valid.__file__}"
        )
        return self


def use(handle_type, handle, seen=frozenset()):
    """Calls every reader of a handle, and of the handles that those give."""
    seen |= {handle_type}
    for function in header.FALLIBLE:
        if header.subject(function) == handle_type and header.is_reader(function):
            made = Call(function, on=handle).run().made
            if made and header.made_by(function) not in seen:
                use(header.made_by(function), made, seen)
