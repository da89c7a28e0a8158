"""From a job to AReaL's settings and a report, and the fewest nodes that it needs."""

from pathlib import Path

from plansmith.placement import Job

job = Job.load(Path(__file__).with_name("ppo.yaml"))
answer = job.search(target="areal")
for call in answer.allocations[0].calls:
    print(f"{call.call:13} {call.placement} {call.time_s:.1f} s")
print(answer.settings)
Path("report.html").write_text(answer.to_html(), encoding="utf-8")

print("fewest nodes:", job.sweep().fewest_nodes)
