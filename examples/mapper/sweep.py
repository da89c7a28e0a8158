"""A network on nine designs, searched by a pool of processes."""

from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from plansmith import Control, mapping

HERE = Path(__file__).parent

if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        survey = mapping.sweep(
            HERE.parent / "mapping/accelerator.yaml",
            HERE.parent / "mapping/tables.yaml",
            layers=HERE / "layers",
            sizes={"Global": [4096, 16384, 65536]},
            arrays={"PE": [(4, 4), (8, 8), (16, 16)]},
            control=Control(evaluations=10_000),
            executor=pool,
        )
    for design in survey.front:
        area, edp = design["area_um2"] / 1e6, design["totals"]["edp"]
        print(*design["settings"], f"{area:.2f} mm^2, {edp:.3g} pJ cycles", sep="\t")
    print(*survey.notes, sep="\n")
