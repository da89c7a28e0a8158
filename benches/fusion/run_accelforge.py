"""AccelForge's mapper on one thread. Takes its files and a JSON object of the templates' names."""

import json
import sys
import time

import accelforge
from accelforge.mapper.FFM import map_workload_to_arch

if __name__ == "__main__":
    *files, names = sys.argv[1:]
    accelforge.set_n_parallel_jobs(1)
    started = time.process_time()
    spec = accelforge.Spec.from_yaml(*files, jinja_parse_data=json.loads(names))
    spec.mapper.metrics = accelforge.Metrics.ENERGY
    found = map_workload_to_arch(spec, print_progress=False, eval_in_detail=False)
    energy = float(found["Total<SEP>energy"].min())
    print(json.dumps({"seconds": time.process_time() - started, "energy": energy}))
