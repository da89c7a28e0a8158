"""Estimate a table of runs, and show where each one's time goes."""

from pathlib import Path

from plansmith.estimate import Estimates

for row in Estimates.load(Path(__file__).with_name("runs.csv")).rows:
    largest = max(row.time_breakdown_s, key=row.time_breakdown_s.__getitem__)
    verdict = "fits" if row.fits else "does not fit"
    print(f"line {row.line}: {row.time_s:.1f} s, mostly {largest}; {verdict}")
