"""What the user docs show of the interface, one fact a line. Run it to add new facts to the record."""

import functools
import itertools
import json
import re

import child
import griffe
import header

from plansmith._ffi import ffi

RECORD = header.ROOT / "tests/interface.txt"
TITLE = "# What every later release keeps. scripts/interface adds lines; one leaves only with an upgrade step.\n"
MADE = "handle", "owned", "result"


def read_record():
    return set(RECORD.read_text().splitlines()[1:])


def _signature(function):
    return f"({', '.join(function.parameters.values())}) -> {function.result}"


def _layout(struct):
    """Padding is a fact too: a field put there would hold an older program's stray bytes."""
    end = 0
    for name, field in ffi.typeof(struct).fields:
        if field.offset > end:
            yield f"c struct {struct} {end:03}: padding"
        yield f"c struct {struct} {field.offset:03}: {header.STRUCTS[struct][name]} {name}"
        end = field.offset + ffi.sizeof(field.type)
    if end < ffi.sizeof(struct):
        yield f"c struct {struct} {end:03}: padding"
    if not header.is_growable(struct):
        yield f"c struct {struct} has {ffi.sizeof(struct)} bytes"


def c_facts():
    yield from (f"c constant {name} = {value}" for name, value in header.CONSTANTS.items())
    yield from (f"c type {name} = {c_type}" for name, c_type in header.ALIASES.items())
    yield from (f"c handle {name}" for name in header.HANDLES)
    yield from (f"c callback {name}{_signature(f)}" for name, f in header.CALLBACKS.items())
    yield from (f"c function {name}{_signature(f)}" for name, f in header.FUNCTIONS.items())
    for struct in header.STRUCTS:
        yield from _layout(struct)


def _python_function(path, function):
    parameters = [p for p in function.parameters if p.name not in ("self", "cls")]
    needed = [p.name for p in parameters if p.required and "variadic" not in p.kind.value]
    yield f"python {path}({', '.join(needed)})"
    for position, parameter in enumerate(parameters):
        by_name = "keyword" in parameter.kind.value and "positional" not in parameter.kind.value
        if parameter.name not in needed or by_name:
            yield f"python {path} takes {parameter.name}" + ("" if by_name else f" at {position}")


def _is_public(name, member, owner):
    if owner.is_module and owner.exports is not None:
        is_submodule = not member.is_alias and member.is_module and not name.startswith("_")
        return name in owner.exports or is_submodule
    is_imported = owner.is_module and member.is_alias
    return not is_imported and (not name.startswith("_") or name == "__init__")


def _python_members(path, owner):
    for name, member in owner.all_members.items():
        if not _is_public(name, member, owner):
            continue
        member = member.final_target if member.is_alias else member
        if not member.is_function:
            yield f"python {path}.{name}"
            yield from _python_members(f"{path}.{name}", member)
        # Only the library makes results: dataclasses without a line here, and holders of a handle.
        elif name != "__init__" or (
            member.lineno and not any(map(member.parameters.__contains__, MADE))
        ):
            yield from _python_function(f"{path}.{name}", member)


def python_facts():
    """Read from the source, so that the optional extras need not be installed."""
    source = [header.ROOT / "bindings/python"]
    package = griffe.load("plansmith", search_paths=source, allow_inspection=False)
    return _python_members("plansmith", package)


def helps(words=""):
    """Each subcommand with its help."""
    text = child.command(f"{words} -h").stdout
    yield words, text
    listed = re.search(r"(?m)^Commands:\n((?:  .*\n)*)", text)
    for name in re.findall(r"(?m)^  (\S+)", listed[1] if listed else ""):
        if name != "help":
            yield from helps(f"{words} {name}".strip())


def command_facts():
    for words, text in helps():
        for line in re.findall(r"(?m)^ {2,6}(?:-\w, )?--?[\w-]+", text):
            flags = line.strip().split(", ")
            yield from (" ".join(f"command plansmith {words} {flag}".split()) for flag in flags)


def _keys(value):
    """The keys of an object, and those of its objects and of the objects in its lists."""
    for key, inner in value.items():
        yield key
        # A breakdown has only the parts that are not zero.
        if "_breakdown_" in key:
            continue
        for item in inner if isinstance(inner, list) else [inner]:
            if isinstance(item, dict):
                yield from (f"{key}.{deeper}" for deeper in _keys(item))


def json_facts():
    for sample, entry in child.SAMPLES.items():
        words = " ".join(itertools.takewhile(str.isalpha, entry["command"].split()))
        keys = _keys(json.loads(child.open_as(sample).stdout))
        yield from (f"json {words} gives {key}" for key in keys if key.count(".") < 3)


def facts():
    return {*c_facts(), *python_facts(), *command_facts(), *json_facts()}


@functools.cache
def _user_docs():
    patterns = "README.md", "docs/*.md", "examples/*/*.py"
    return "\n".join(path.read_text() for each in patterns for path in header.ROOT.glob(each))


def is_shown(fact):
    """The header and the command's help are docs in themselves. The rest the manual must name."""
    language, path, *words = re.split(r"[ (]", fact)
    if language == "json":
        names = words[-1].split(".")
    elif language == "python":
        *_, owner, name = path.split(".")
        # A constructor is the user's only where a page or an example calls it.
        if name == "__init__" and not re.search(rf"\b{owner}\(", _user_docs()):
            return False
        names = [owner if name == "__init__" else name]
    else:
        return True
    return all(re.search(rf"\b{re.escape(name)}\b", _user_docs()) for name in names)


def shown(facts):
    return set(filter(is_shown, facts))


if __name__ == "__main__":
    RECORD.write_text(
        TITLE + "".join(f"{fact}\n" for fact in sorted(read_record() | shown(facts())))
    )
