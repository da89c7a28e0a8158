"""Plans an ONNX model, and shows what made its arena smaller."""

from pathlib import Path

from plansmith.memory import Graph

graph = Graph.load(Path(__file__).with_name("fire.onnx"), dims={"batch": 1})
plan = graph.plan()
assert graph.check_plan(plan) is None
for cause, peak in plan.savings.items():
    print(f"{cause:>14}: {peak:,} bytes")
for way in plan.shared:
    print(f"{way.output} lies on {way.input} ({way.kind})")
