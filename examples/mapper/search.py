"""The best mapping of a layer, and the trade between its cycles and the area that it uses."""

from pathlib import Path

from plansmith import Control, mapping

DESIGN = Path(__file__).parents[1] / "mapping"
problem = mapping.load(*(DESIGN / f"{name}.yaml" for name in ("accelerator", "tables", "conv")))

best = problem.search("edp", control=Control(seconds=1))
assert best.cost is not None, best.message
print(best.cost.loop_nest)
print(f"{best.status}: {best.cost.cycles} cycles, {best.cost.energy_pj / 1e6:.1f} uJ")

trade = problem.search(["latency", "area"], pareto=True, control=Control(evaluations=50_000))
for point in trade.front[:5]:
    print("{:.0f} cycles on {:.0f} um^2".format(*point["values"]))
