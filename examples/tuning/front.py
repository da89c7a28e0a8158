"""Finds zlib's trade-off between speed and ratio, and writes a report."""

import sys
from pathlib import Path

from plansmith import tuning

here = Path(__file__).parent
space = tuning.Space.load(here / "compress.json")
tuner = tuning.Tuner(space, objectives={"megabytes_per_s": "max", "ratio": "max"}, max_trials=20)
flags = [f"--{name}={{{name}}}" for name in ("strategy", "level", "window", "memory")]
tuner.run_command([sys.executable, here / "_compress.py", *flags], "compress.tuning", timeout=10)
for point in tuner.result().front:
    print(point.metrics, point.config)
Path("compress.html").write_text(tuner.to_html(), encoding="utf-8")
