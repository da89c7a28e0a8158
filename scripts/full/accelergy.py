"""Compares the estimates of random SRAMs with those of an installed Accelergy.

python scripts/full/accelergy.py PLANSMITH SEED
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

LEVELS = 40


def memory(name: str) -> dict:
    depth = round(2 ** random.uniform(7, 15))
    attributes = {
        "technology": f"{random.choice([22, 28, 32, 40, 45, 55, 65])}nm",
        "width": 16 * round(2 ** random.uniform(1, 5)),
        "depth": depth,
        "n_banks": random.choice([banks for banks in (1, 2, 4, 8) if depth >= 64 * banks]),
    }
    return {"name": name, "class": "SRAM", "attributes": attributes}


def design() -> dict:
    parts = [memory(f"L{index}") for index in range(LEVELS)] + [{"name": "MAC", "class": "intmac"}]
    shared = {"technology": "45nm", "datawidth": 16, "global_cycle_seconds": 1e-9}
    chip = {"name": "chip", "attributes": shared, "local": parts}
    return {
        "architecture": {"version": 0.4, "subtree": [chip]},
        "problem": {"shape": "gemm", "instance": {"M": 2, "N": 2, "K": 2}},
        "mapping": [{"target": "L0", "type": "temporal", "factors": "M=2 N=2 K=2"}],
    }


def levels(file: Path, *flags: str) -> list[dict]:
    command = [sys.argv[1], "map", "eval", "--json", file, *flags]
    return json.loads(subprocess.check_output(command))["breakdown"]


if __name__ == "__main__":
    random.seed(int(sys.argv[2]))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "design.json")
        file.write_text(json.dumps(design()))
        pairs = list(zip(levels(file), levels(file, "--accelergy"), strict=True))
    for key in ("energy_pj", "area_um2"):
        errors = sorted(abs(ours[key] / theirs[key] - 1) for ours, theirs in pairs)
        median = statistics.median(errors)
        print(
            f"{key}: median {median:.1%}, nine in ten {errors[LEVELS * 9 // 10 - 1]:.1%}, worst {errors[-1]:.1%}"
        )
        assert median < 0.15
