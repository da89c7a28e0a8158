"""Find the three best placements of a PPO graph, and draw the first."""

from pathlib import Path

from plansmith import Control
from plansmith.placement import Problem

problem = Problem.load(Path(__file__).with_name("ppo-8gpu.json"))
solution = problem.search(plans=3, distinct_layouts=True, control=Control(seconds=2))
print(solution.status, [ranked.makespan_us for ranked in solution.plans])

best = solution.plans[0].plan
for call, placement in best.items():
    print(f"{call:13} {placement}")
Path("timeline.svg").write_text(problem.score(best).to_svg(), encoding="utf-8")
