"""Compares `plansmith map eval` with the results that Sparseloop's users have published.

    python scripts/full/sparseloop.py PLANSMITH FOLDER...

The folders are checkouts of Arcana-2236/sparseloop-results and
Accelergy-Project/micro22-sparseloop-artifact. A result agrees if its cycles are equal and its energy
is within 2%. One that does not is compared with the timeloop-model that TIMELOOP_MODEL names, if any.

Each release of Timeloop passes over one spelling of a key that these files use. A result that agrees
only once both programs read the same design is counted apart.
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


def edited(files: list[Path], folder: str, pattern: str, replacement: str) -> list[Path]:
    """The files, with a changed copy in place of each that has the pattern."""
    copies = []
    for index, file in enumerate(files):
        text, changes = re.subn(pattern, replacement, file.read_text())
        copies.append(Path(folder, f"{index}-{file.name}") if changes else file)
        if changes:
            copies[-1].write_text(text)
    return copies


def today(files: list[Path]) -> tuple[int, float] | None:
    program = os.environ.get("TIMELOOP_MODEL")
    if program is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([program, *files], cwd=folder, capture_output=True, check=False)
        stats = Path(folder, "timeloop-model.stats.txt")
        return figures(stats) if stats.exists() else None


def evaluate(files: list[Path]) -> dict | str:
    """The result, or why there is none."""
    command = [sys.argv[1], "map", "eval", "--json", *files]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode:
        return json.loads(run.stdout)["message"] if run.stdout else run.stderr.strip()
    return json.loads(run.stdout)


def verdict(stats: Path, checkout: Path, scratch: str) -> tuple[str, str]:
    # The artifact names some masks by their place in its container.
    files = edited(inputs(stats), scratch, "/home/workspace/", f"{checkout}/workspace/")
    ours, published = evaluate(files), figures(stats)
    if isinstance(ours, str):
        return "refused", ours
    if agrees(ours, published):
        return "as published", ""
    if any("only with a hyphen" in warning for warning in ours["warnings"]):
        plain = evaluate(edited(files, scratch, r"(flattened_rankIDs:)\n( *- .*\n)+", r"\1 []\n"))
        if isinstance(plain, dict) and agrees(plain, published):
            return "as published, without the `flattened_rankIDs` that the run did not read", ""
    current = today(files)
    if current and agrees(ours, current):
        return "as today's Timeloop", ""
    respelled = edited(files, scratch, "payload-word-bits", "payload_word_bits")
    if current and respelled != files and (current := today(respelled)) and agrees(ours, current):
        return "as today's Timeloop, with `payload_word_bits` spelled so that it reads it", ""
    return "differs", f"ours {ours['cycles'], ours['energy_pj']}, {published=}, {current=}"


if __name__ == "__main__":
    counts: collections.Counter[str] = collections.Counter()
    for checkout in (Path(folder).resolve() for folder in sys.argv[2:]):
        for stats in sorted(checkout.rglob("timeloop-*.stats.txt")):
            with tempfile.TemporaryDirectory() as scratch:
                kind, detail = verdict(stats, checkout, scratch)
            counts[kind] += 1
            if detail:
                print(f"{kind}: {stats.parent.relative_to(checkout)}: {detail}")
    for kind, count in counts.most_common():
        print(f"{count:4} {kind}")
