"""Every function of the header, with each hostile value in turn in each argument and field."""

import math
import re
from pathlib import Path

import child
import header
import pytest
from calls import TEXT, TEXTS, Call, is_set_up, is_stateful, use
from header import ALIASES, CALLBACKS, ERROR, FUNCTIONS, HANDLES, STRUCTS, target

from plansmith._ffi import ffi, lib

NOT_UTF8 = b"\xff\xfe\xc3("
HUGE_LENGTHS = [2**40, 2**62, 2**64 - 1]
NUMBERS = {
    "bool": [False, True],
    "double": [math.nan, math.inf, -math.inf, -1.0, 0.0, 5e-324, 1e308],
    "int32_t": [-1, 99, 2**31 - 1, -(2**31)],
    "uint32_t": [0, 99, 2**16, 2**31, 2**32 - 1],
    "int64_t": [0, -1, 2**32, 2**63 - 1, -(2**63)],
    "uint64_t": [0, 99, 2**32, 2**48, 2**63, 2**64 - 1],
    "size_t": [0, 99, 2**32, *HUGE_LENGTHS],
}
ENUMS = {"kind", "axis", "role", "op", "method", "goal", "strategy", "target"}
LENGTH = re.compile(r"count$|^(length|rank|rows|columns|gpus|stages)$")


def hostile(name, c_type):
    """Values for an argument or a field, each with whether it must be refused."""
    c_type, pointee = ALIASES.get(c_type, c_type), target(c_type)
    if c_type == "size_t" and name == "size":
        yield from ((size, size % 8 or not 0 < size < 4096) for size in [0, 1, 8, 12, 16, 2**40])
    elif c_type == "size_t" and LENGTH.search(name):
        # No library can tell that an array is shorter than a length that might be true.
        yield from ((length, length in HUGE_LENGTHS) for length in [0, 99, *HUGE_LENGTHS])
    elif c_type in NUMBERS:
        is_choice = name == "index" or (name in ENUMS and c_type == "int32_t")
        yield from ((number, is_choice and number != 0) for number in NUMBERS[c_type])
    elif c_type in CALLBACKS or c_type == ERROR or pointee in HANDLES | {"void"}:
        yield ffi.NULL, False
    elif c_type == TEXT:
        yield from [(ffi.NULL, False), (NOT_UTF8, True), ("", False), ("é\n<=\"'" * 999, False)]
    elif c_type == TEXTS:
        yield from [(ffi.NULL, False), ([ffi.NULL], True), ([NOT_UTF8], True), ([""], False)]
    elif pointee and c_type.startswith("const"):
        yield ffi.NULL, False
        for field, field_type in STRUCTS.get(pointee, {}).items():
            for value, refused in hostile(field, field_type):
                yield ({field: value} if is_set_up(c_type) else [{field: value}]), refused
        yield from (([number], False) for number in NUMBERS.get(pointee, []))
    else:
        assert pointee, f"add hostile values for the type {c_type} to NUMBERS"
        yield ffi.NULL, True


def try_hostile(function, name, value, refused):
    call = Call(function, {name: value}).run()
    subject = header.subject(function)
    is_subject = subject and name == next(iter(call.parameters))
    assert call.code or not (refused or is_subject), "it was accepted"
    # What was accepted must not fail later, and what was refused must leave the handle usable.
    if call.made:
        use(header.made_by(function), call.made)
    if subject and not is_subject and (is_stateful(subject) or not header.is_reader(function)):
        use(subject, next(iter(call.arguments.values())))


def try_all(function):
    Call(function).succeed()
    for name, c_type in FUNCTIONS[function].parameters.items():
        for value, refused in hostile(name, c_type):
            case = f"{name} = {value!r:.80}"
            Path("case").write_text(case)
            try:
                try_hostile(function, name, value, refused)
            except AssertionError as cause:
                print(f"{case}: {str(cause).splitlines()[0]}")


@pytest.mark.parametrize("function", header.FALLIBLE)
def test_hostile_arguments_give_a_status_and_print_nothing(function, tmp_path):
    (tmp_path / "case").write_text("valid arguments")
    outcome = child.run(lambda: try_all(function), tmp_path)
    last = (tmp_path / "case").read_text()
    assert outcome.status == 0, f"status {outcome.status} at {last}\n{outcome.stderr}"
    assert not outcome.stdout + outcome.stderr, outcome.stdout + outcome.stderr


@pytest.mark.parametrize(
    "function", sorted(FUNCTIONS.keys() - {*header.FALLIBLE, "plansmith_cli_main"})
)
def test_what_cannot_fail_takes_null(function, tmp_path):
    def call():
        getattr(lib, function)(*[ffi.NULL] * len(FUNCTIONS[function].parameters))

    assert child.run(call, tmp_path)[:3] == (0, "", "")


@pytest.mark.parametrize(
    "count, words", [(0, None), (-1, None), (2, None), (2, [None, None]), (2, [b"p", NOT_UTF8])]
)
def test_the_command_refuses_a_bad_argv(count, words, tmp_path):
    argv = [ffi.new("char[]", word) if word else ffi.NULL for word in words or []] or ffi.NULL
    outcome = child.run(lambda: lib.plansmith_cli_main(count, argv), tmp_path)
    assert outcome.status == 2 and outcome.stderr
