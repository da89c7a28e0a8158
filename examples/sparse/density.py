"""What a sparse design saves: under one mapping, and with the best one for each density."""

from pathlib import Path

from plansmith import Control, mapping

files = [Path(__file__).with_name(f"{name}.yaml") for name in ("accelerator", "gemm", "mapping")]

problem = mapping.load(*files)
dense = problem.with_sparse_optimizations([]).evaluate()
for density in (0.1, 0.5):
    cost = problem.with_density("A", density, distribution="hypergeometric").evaluate()
    print(f"at {density}: {cost.cycles / dense.cycles:.0%} of the dense design's cycles")

survey = mapping.sweep(*files, densities={"A": [0.1, 0.25, 0.5]}, control=Control(evaluations=5000))
print(survey.to_csv())
