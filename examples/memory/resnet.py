"""Plans the buffers of a ResNet-50 training step, and draws the plan."""

from pathlib import Path

from plansmith.memory import Problem

problem = Problem.load(Path(__file__).with_name("resnet50_train.csv"))
plan = problem.plan()
print(f"{plan.status}: {len(plan.placements)} buffers in {plan.arena_bytes:,} bytes")
Path("resnet50_plan.csv").write_text(problem.to_csv(plan))
Path("resnet50_plan.svg").write_text(plan.to_svg())

print(problem.plan(capacity=2 * 2**30).reason)
