"""Runs GAMMA's search in each of its modes, from a folder that scripts/full/gamma.sh prepares."""

import csv
import itertools
import math
import random
from pathlib import Path

import numpy as np
from gamma_timeloop_env import GammaTimeloopEnv

from plansmith import mapping

# GAMMA predates NumPy 2 and Python 3.11, which took these two away.
np.NINF = -np.inf
random.sample = lambda items, count, sample=random.sample: sample(sorted(items), count)

for use_io, use_pool, use_sparse in itertools.product([False, True], repeat=3):
    report = Path(f"report-{use_io}-{use_pool}-{use_sparse}")
    gamma = GammaTimeloopEnv(
        fitness_obj=["edp", "utilization"],
        report_dir=str(report),
        use_pool=use_pool,
        use_IO=use_io,
        use_sparse=use_sparse,
        density={"Weights": 0.5, "Inputs": 0.25, "Outputs": 1},
        explore_bypass=True,
    )
    gamma.run(num_pops=6, num_gens=8)
    [stated] = csv.DictReader((report / "Gamma-Timeloop.csv").read_text().splitlines())
    cost = mapping.evaluate(*report.glob("*.yaml"))
    sign = -1 if use_io else 1
    assert math.isclose(sign * float(stated["EDP (uJ cycles)"]), cost.edp / 1e6), (stated, cost)
    assert 0 < float(stated["Utilization"]) <= 1
print("GAMMA's reports agree with the files that it wrote")
