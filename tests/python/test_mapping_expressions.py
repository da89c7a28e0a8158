"""Expressions in Timeloop's files against Python's own, which Accelergy uses."""

import math
import random

import pytest

from plansmith import Error, mapping

SIGNS = [
    "+",
    "-",
    "*",
    "/",
    "//",
    "%",
    "**",
    "<<",
    ">>",
    "&",
    "|",
    "^",
    "<",
    "<=",
    "==",
    "!=",
    ">",
    "and",
    "or",
]
CALLS = {"max": 2, "min": 3, "abs": 1, "int": 1, "round": 1, "ceil": 1, "floor": 1, "pow": 2}


def expression(rng: random.Random, depth: int) -> str:
    def part() -> str:
        return expression(rng, depth - 1)

    kind = rng.randrange(8) if depth else 0
    if kind == 0:
        return rng.choice(["0", "1", "2", "3", "2.5", "0.75"])
    if kind == 1:
        return f"-{part()}"
    if kind == 2:
        name = rng.choice(list(CALLS))
        return f"{name}({', '.join(part() for _ in range(CALLS[name]))})"
    if kind == 3:
        return f"({part()} if {part()} else {part()})"
    sign = rng.choice(SIGNS)
    # A tower of powers would keep Python busy.
    text = f"{part()} {sign} {rng.choice('0123') if sign == '**' else part()}"
    return f"({text})" if kind == 4 or sign == "**" else text


def ours(text: str) -> float:
    """The value comes back as the area of the one compute unit."""
    design = {
        "arithmetic": {"name": "MAC", "area": f"1e6 + ({text})"},
        "storage": [{"name": "DRAM", "technology": "DRAM"}],
    }
    layer = {"shape": "gemm", "M": 1, "N": 1, "K": 1}
    loops = [{"target": "DRAM", "type": "temporal", "factors": "M1"}]
    return mapping.load({"arch": design, "problem": layer}).evaluate(loops).area_um2


def test_random_expressions_have_pythons_values() -> None:
    rng, compared = random.Random(1), 0
    for _ in range(1500):
        text = expression(rng, 3)
        try:
            expected = 1e6 + eval(text, {"ceil": math.ceil, "floor": math.floor})
        except (ArithmeticError, TypeError, ValueError):
            with pytest.raises(Error):
                ours(text)
            continue
        if isinstance(expected, float) and 0 < expected < 2e6:
            compared += 1
            assert ours(text) == pytest.approx(expected, rel=1e-15), text
    assert compared > 500
