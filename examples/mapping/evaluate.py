"""The cost of a mapping, from Timeloop's files."""

from pathlib import Path

from plansmith import mapping

HERE = Path(__file__).parent
FILES = [HERE / f"{name}.yaml" for name in ("accelerator", "tables", "conv", "mapping")]

cost = mapping.evaluate(*FILES)
print(cost.loop_nest)
print(f"{cost.cycles} cycles, bound by {cost.bound_by}; {cost.energy_pj / 1e6:.1f} uJ")
print("Inputs in Global:", cost.levels["Global"]["Inputs"])

print("With 8 columns:", mapping.evaluate(*FILES, defines={"columns": 8}).message)
