"""Finds zlib's fastest settings that still compress fourfold, in 25 of 720 configurations."""

import sys
from pathlib import Path

from plansmith import tuning

here = Path(__file__).parent
tuner = tuning.Tuner(tuning.Space.load(here / "deflate.json"), "max", max_trials=25)
command = [sys.executable, here / "_deflate.py"]
best = tuner.run_command(command, "deflate.tuning", metric="megabytes_per_s", timeout=10)
if best is None:
    sys.exit(f"all trials failed: {tuner.report()['failures']}")
print(f"{best.value} MB/s with {tuner.space[best.index]}")
