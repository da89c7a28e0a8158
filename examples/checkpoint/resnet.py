"""Plans a measured ResNet-50 for three budgets, and plots its time against its memory."""

from pathlib import Path

from plansmith import checkpoint

chain = checkpoint.Chain.load(Path(__file__).with_name("resnet50.json"))
for budget in (100_000_000, 300_000_000, 600_000_000):
    solution = checkpoint.solve(chain, budget)
    if solution.status == "infeasible":
        print(f"{budget}: too little; {solution.smallest_budget_bytes} would do")
    else:
        regions = [(region.first, region.last) for region in solution.regions]
        print(f"{budget}: {solution.time_s:.3f} s a step, recomputing {regions}")
Path("resnet50.svg").write_text(checkpoint.curve(chain).to_svg())
