"""Chooses, for each of four layers, one of three ways to keep it."""

from pathlib import Path

from plansmith import checkpoint

chain = checkpoint.Chain.load(Path(__file__).with_name("options.json"))
for budget in ("300MB", "500MB", "700MB"):
    solution = checkpoint.solve(chain, budget)
    print(f"{budget}: {solution.time_s:.3f} s a step, with options {solution.options}")
