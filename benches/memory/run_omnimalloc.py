"""Prints [arena bytes, seconds] of omnimalloc's best allocator: BUFFERS.csv SECONDS THREADS."""

import csv
import sys
import time

from omnimalloc import Allocation
from omnimalloc.allocators.supermalloc import SupermallocAllocator

with open(sys.argv[1], newline="") as table:
    buffers = tuple(
        Allocation(id=index, size=int(row["size"]), start=int(row["lower"]), end=int(row["upper"]))
        for index, row in enumerate(csv.DictReader(table))
    )
allocator = SupermallocAllocator(timeout=float(sys.argv[2]), num_threads=int(sys.argv[3]))
started = time.perf_counter()
peak = allocator.solve(buffers).peak
print([peak, time.perf_counter() - started])
