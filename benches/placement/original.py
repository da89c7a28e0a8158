"""Run ReaLHF's built `mdm_search` for a time. Usage: original.py FOLDER PROBLEM.json SECONDS

At a beta of 0 it accepts every proposal, so the `valid_count` that it prints is its count of plans.
"""

import importlib
import json
import sys
from pathlib import Path

from realhf_objects import arguments

folder, problem, seconds = sys.argv[1:]
sys.path.insert(0, folder)
inputs = arguments(json.loads(Path(problem).read_text()))
importlib.import_module("mdm_search").multi_mcmc_search(*inputs, 0.0, 0.5, 1.0, float(seconds), 1)
