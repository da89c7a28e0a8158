"""Times ColossalAI's `rotorc.compute_table`: original.py FOLDER CHAIN_JSON SLOTS.

Prints the CPU seconds of the table alone, and of the whole call. The first Python containers that
the call makes set off the garbage collector, and that marks the end of the table.
"""

import gc
import json
import os
import sys
import time


class Chain:
    def __init__(self, lists: dict[str, list[float]]) -> None:
        self.__dict__.update(lists)
        self.stages = len(lists["ftime"])

    def __len__(self) -> int:
        return self.stages


def main() -> None:
    sys.path.insert(0, sys.argv[1])
    import rotorc

    chain, slots = Chain(json.loads(sys.argv[2])), int(sys.argv[3])
    marks = []

    def mark(*_: object) -> None:
        marks.append(time.process_time())
        gc.callbacks.clear()

    gc.collect()
    gc.callbacks.append(mark)
    started = time.process_time()
    tables = rotorc.compute_table(chain, slots)
    ended = time.process_time()
    if not marks or marks[0] >= ended:
        sys.exit("run this with Python 3.11 or older, whose collector runs inside extensions")
    print(json.dumps([marks[0] - started, ended - started]), flush=True)
    os._exit(0 if tables else 1)  # Freeing the tables would take seconds.


main()
