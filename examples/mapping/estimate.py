"""Energy and area from a design's components, and the tables that Timeloop would want."""

from pathlib import Path

from plansmith import mapping

HERE = Path(__file__).parent
FILES = [HERE / f"{name}.yaml" for name in ("components", "conv", "mapping")]

for kib in (64, 256):
    cost = mapping.evaluate(*FILES, defines={"KIB": kib})
    print(f"{kib} KiB: {cost.energy_pj / 1e6:.1f} uJ, {cost.area_um2 / 1e6:.2f} mm^2")

print(mapping.load(*FILES).export("art"))
