"""The interface only grows, and follows one set of conventions."""

import re

import header
import interface
import pytest
import stubs
from header import ERROR, FUNCTIONS, HANDLES, STRUCTS


@pytest.fixture(scope="module")
def facts():
    return interface.facts()


def test_nothing_in_the_record_has_changed_or_gone(facts):
    lost = sorted(interface.read_record() - facts)
    assert not lost, "programs rely on these lines of tests/interface.txt:\n" + "\n".join(lost)


def test_everything_new_is_in_the_record(facts):
    new = sorted(interface.shown(facts) - interface.read_record())
    assert not new, "run scripts/interface to record:\n" + "\n".join(new)


def test_the_stub_is_that_of_the_header():
    assert stubs.STUB.read_text() == stubs.text(), "run scripts/header"


@pytest.mark.parametrize("name", header.FALLIBLE)
def test_arguments_come_in_one_order(name):
    names, types = zip(*FUNCTIONS[name].parameters.items(), strict=True)
    if name.endswith("_init"):
        assert types == (f"{name.removesuffix('_init')} *", "size_t")
        return
    assert (names[-1], types[-1]) == ("error", ERROR)
    assert not any(c_type.endswith("**") for c_type in types[:-2]), "one pointer output, the last"
    if "const plansmith_control *" in types:
        after = types[types.index("const plansmith_control *") + 1 :]
        assert not any(c_type.startswith("const") for c_type in after), (
            "the control ends the inputs"
        )
    if subject := header.subject(name):
        assert name.startswith(f"{subject}_") or name == f"{header.made_by(name)}_new"


def test_every_handle_has_a_free_and_every_growable_input_an_init():
    for handle in HANDLES:
        result, parameters = FUNCTIONS[f"{handle}_free"]
        assert (result, *parameters.values()) == ("void", f"{handle} *")
    inputs = {c_type for name in FUNCTIONS for c_type in FUNCTIONS[name].parameters.values()}
    for struct in STRUCTS:
        if header.is_growable(struct) and f"const {struct} *" in inputs:
            assert f"{struct}_init" in FUNCTIONS


def test_every_flag_is_explained():
    for words, text in interface.helps():
        assert not re.findall(r"(?m)^ +(?:-\w, )?--[\w-]+(?: <.*>)? *\n(?! {8,}\w)", text), words


def test_every_subcommand_has_an_example_with_its_own_flags_and_real_files():
    for words, text in interface.helps():
        if "\nCommands:" in text:
            continue
        examples = re.findall(rf"(?m)^ +plansmith {words} (.*)", text.partition("\nExample")[2])
        assert examples, f"the help of `{words}` has no example"
        flags = re.findall(r"(?m)^ +(?:-\w, )?(--[\w-]+)", text)
        for example in examples:
            assert set(re.findall(r"--[\w-]+", example.split(" -- ")[0])) <= set(flags), example
            for path in re.findall(r"examples/[\w./-]*", example):
                assert (header.ROOT / path).exists(), example
