"""include/plansmith.h as data. Types are text such as `const plansmith_control *`."""

import re
from pathlib import Path
from typing import NamedTuple

from pycparser import CParser, c_ast, c_generator

ROOT = Path(__file__).resolve().parents[3]
TEXT = (ROOT / "include/plansmith.h").read_text()


class Function(NamedTuple):
    result: str
    parameters: dict  # name → type


def _declarations():
    code = re.sub(r"(?s)#ifdef __cplusplus.*?#endif|/\*.*?\*/", "", TEXT)
    code = re.sub(r"(?m)//.*|^#.*", "", code)
    standard = sorted(set(re.findall(r"\b(?:bool|size_t|u?int\w+_t)\b", code)))
    prelude = "".join(f"typedef int {name};" for name in standard)
    return CParser().parse(prelude + code).ext[len(standard) :]


def _type(declaration, name=None):
    spelled = c_generator.CGenerator().visit(c_ast.Typename(None, [], None, declaration.type))
    return re.sub(rf"\bstruct |\b{name or declaration.name}\b", "", spelled).strip()


def _function(node, name):
    named = [parameter for parameter in node.args.params if parameter.name]
    return Function(_type(node, name), {p.name: _type(p) for p in named})


CONSTANTS = dict(re.findall(r"(?m)^#define (PLANSMITH_\w+) (.+)$", TEXT))
OK = int(CONSTANTS["PLANSMITH_OK"])
CANCELLED = int(CONSTANTS["PLANSMITH_ERROR_CANCELLED"])
INTERNAL = int(CONSTANTS["PLANSMITH_ERROR_INTERNAL"])
FUNCTIONS, CALLBACKS, STRUCTS, ALIASES, HANDLES = {}, {}, {}, {}, set()
for _node in _declarations():
    _inner = _node.type.type
    if isinstance(_node.type, c_ast.FuncDecl):
        FUNCTIONS[_node.name] = _function(_node.type, _node.name)
    elif isinstance(_inner, c_ast.FuncDecl):
        CALLBACKS[_node.name] = _function(_inner, _node.name)
    elif not isinstance(_inner, c_ast.Struct):
        ALIASES[_node.name] = " ".join(_inner.names)
    elif _inner.decls:
        STRUCTS[_node.name] = {field.name: _type(field) for field in _inner.decls}
    else:
        HANDLES.add(_node.name)

ERROR = "plansmith_error **"
FALLIBLE = [
    name
    for name, function in FUNCTIONS.items()
    if function.result == "plansmith_code" and name != "plansmith_error_code"
]


def target(c_type):
    """What a pointer points to, without const; None for any other type."""
    if c_type.endswith("*"):
        return re.sub(r"\s*\bconst\b\s*", "", c_type[:-1]).strip()


def is_growable(struct):
    return next(iter(STRUCTS[struct].items())) == ("size", "size_t")


def made_by(function):
    """The type of the handle that a function makes, or None."""
    pointees = (target(c_type) or "" for c_type in FUNCTIONS[function].parameters.values())
    made = (target(pointee) for pointee in pointees)
    return next((handle for handle in made if handle in HANDLES - {"plansmith_error"}), None)


def subject(function):
    """The type of the handle that a function takes first, or None."""
    first = target(next(iter(FUNCTIONS[function].parameters.values()), ""))
    return first if first in HANDLES else None


def is_reader(function):
    """Whether a function takes a const handle first."""
    return subject(function) and next(iter(FUNCTIONS[function].parameters.values()))[:5] == "const"
