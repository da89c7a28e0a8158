"""The best layouts for a job, and what it would cost on other numbers of nodes."""

from pathlib import Path

from plansmith import train

job = train.Job.load(Path(__file__).with_name("qwen3-30b.yaml"))
solution = job.search(plans=3)
for plan in solution.plans:
    print(f"{plan.step_time_s:.2f} s: pp {plan.layout.pp}, ep {plan.layout.ep}, {plan.description}")
print(solution.plans[0].settings)
for size in job.sweep().sizes:
    print(f"{size.nodes} nodes: {size.plan.gpu_hours:.0f} GPU-hours")
