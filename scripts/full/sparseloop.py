"""Compares `plansmith map eval` with the results that Sparseloop's users have published.

    python scripts/full/sparseloop.py PLANSMITH FOLDER...

The folders are checkouts of Arcana-2236/sparseloop-results and
Accelergy-Project/micro22-sparseloop-artifact. A result agrees if its cycles are equal and its energy
is within 2%. One that does not is compared with the timeloop-model that TIMELOOP_MODEL names, if any.
"""

import collections
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path


def inputs(stats: Path) -> list[Path]:
    """The files behind a result, as the repositories' own scripts put them together."""
    run = stats.parent.parent
    if (run / "aggregated_input.yaml").exists():
        files = [run / f"{name}.yaml" for name in ("aggregated_input", "ERT", "ART", "map")]
        return [file for file in files if file.exists()]
    setup = next(folder for folder in stats.parents if folder.name.endswith("_setup"))
    tables = [setup / "ert_art/ERT.yaml", setup / "ert_art/ART.yaml"]
    if (setup / "hardware-specs").exists():
        layer = run.parent.name
        patterns = ["hardware-specs/designs/arch.yaml", "hardware-specs/configurations/*.yaml"]
        patterns += [f"workload/*/{run.name}/{layer}.yaml", f"mappings/*/{layer}-*.yaml"]
    else:
        _, density, kind = stats.parent.name.split("_", 2)
        patterns = ["arch/arch.yaml", f"sparse-opt/{kind}.yaml", f"workload/*.{density}.yaml"]
        tables += [stats.with_name("timeloop-mapper.map.yaml")]
    return tables + [file for pattern in patterns for file in setup.glob(pattern)]


def figures(stats: Path) -> tuple[int, float]:
    summary = stats.read_text().split("Summary Stats")[1]
    cycles, computes, total, energy = (
        float(re.findall(pattern, summary)[-1])
        for pattern in (r"Cycles: (\d+)", r"Computes = (\d+)", r"Total += (\S+)", r"Energy: (\S+)")
    )
    # Each of the two figures is printed with two decimals; take the one with more digits.
    precise = total * computes / (1e3 if "fJ/" in summary else 1)
    return int(cycles), energy * 1e6 if energy > total else precise


def agrees(ours: dict, theirs: tuple[int, float]) -> bool:
    return ours["cycles"] == theirs[0] and abs(ours["energy_pj"] / theirs[1] - 1) <= 0.02


def today(files: list[Path]) -> tuple[int, float] | None:
    program = os.environ.get("TIMELOOP_MODEL")
    if program is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([program, *files], cwd=folder, capture_output=True, check=False)
        stats = Path(folder, "timeloop-model.stats.txt")
        return figures(stats) if stats.exists() else None


def verdict(stats: Path) -> tuple[str, str]:
    files = inputs(stats)
    command = [sys.argv[1], "map", "eval", "--json", *files]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode:
        return "refused", json.loads(run.stdout)["message"] if run.stdout else run.stderr.strip()
    ours, published = json.loads(run.stdout), figures(stats)
    if agrees(ours, published):
        return "as published", ""
    current = today(files)
    if current and agrees(ours, current):
        return "as today's Timeloop", ""
    if current and agrees(ours, (ours["cycles"], current[1])):
        slip = abs(ours["cycles"] / current[0] - 1)
        if slip < 1e-4:
            return "as today's Timeloop, but for cycles within 0.01%", ""
    return "differs", f"ours {ours['cycles'], ours['energy_pj']}, {published=}, {current=}"


if __name__ == "__main__":
    counts: collections.Counter[str] = collections.Counter()
    for folder in sys.argv[2:]:
        for stats in sorted(Path(folder).resolve().rglob("timeloop-*.stats.txt")):
            kind, detail = verdict(stats)
            counts[kind] += 1
            if detail:
                print(f"{kind}: {stats.parent.relative_to(Path(folder).resolve())}: {detail}")
    print(dict(counts))
