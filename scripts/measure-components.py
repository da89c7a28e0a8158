"""Measures the tables in src/mapping/energy/figures by running Accelergy's plug-ins.

    python scripts/measure-components.py PLUG_INS [logic] [sram]

Run it with the Python of an installed Accelergy. PLUG_INS is its share/accelergy/estimation_plug_ins,
with the CACTI, Aladdin, library and NeuroSim plug-ins. `sram` takes about ten minutes.
"""

import importlib.util
import itertools
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from accelergy.plug_in_interface.interface import AccelergyQuery

FIGURES = Path(__file__).parent.parent / "src/mapping/energy/figures"
Row = tuple[object, ...]


def plug_in(folder: str, file: str) -> Any:
    path = next(Path(sys.argv[1]).glob(f"*{folder}*/{file}"))
    sys.path.insert(0, str(path.parent))
    spec = importlib.util.spec_from_file_location(folder, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def save(name: str, header: str, rows: Iterable[Row]) -> None:
    lines = [",".join(f"{x:.5g}" if isinstance(x, float) else str(x) for x in row) for row in rows]
    (FIGURES / name).write_text("\n".join([header, *lines, ""]))


def measure(tool: Any, kind: str, action: str, ns: float, **attributes: object) -> list[float]:
    """Picojoules for the action, milliwatts of leakage, and square micrometres."""
    attributes |= {"global_cycle_seconds": ns / 1e9, "cycle_seconds": ns / 1e9}

    def query(name: str) -> Any:
        return AccelergyQuery(kind, dict(attributes), name, {"action_latency_cycles": 1})

    energy, leak = (tool.estimate_energy(query(name)).get_value() for name in (action, "leak"))
    return [energy * 1e12, leak * 1e12 / ns, tool.estimate_area(query(action)).get_value() * 1e12]


def logic() -> Iterator[Row]:
    """Aladdin's units at each clock period that it was synthesised for."""
    aladdin = plug_in("aladdin", "aladdin_table.py").AladdinTable()
    words = ["intadder", "intmultiplier", "comparator", "counter"]
    units: list[tuple[str, str, dict[str, int]]] = [(kind, kind, {"width": 32}) for kind in words]
    units += [(kind, kind, {"width": 1}) for kind in ("reg", "bitwise")]
    units += [("crossbar", "crossbar", {"width": 32, "n_inputs": 1, "n_outputs": 4})]
    for kind, bits in itertools.product(("fpadder", "fpmultiplier"), (32, 64)):
        units += [(f"{kind}{bits}", kind, {"exponent": 8, "mantissa": bits - 8})]
    for (name, kind, size), ns in itertools.product(units, (0.5, 1, 2, 3, 4, 5, 6, 10)):
        yield name, ns, *measure(aladdin, kind, "access", ns, technology=45, **size)


def nodes() -> Iterator[Row]:
    """The energy and area of logic at each node, over those at 45 nm."""
    library = plug_in("library", "accelergywrapper.py").LibraryEstimator()
    adders = {
        node: measure(library, "aladdin_adder", "add", 1, technology=f"{node}nm", width=32)
        for node in (7, 10, 14, 16, 20, 32, 45, 65, 90, 130)
    }
    for node, (energy, _, area) in adders.items():
        yield "logic", node, energy / adders[45][0], energy / adders[45][0], area / adders[45][2]


def gates() -> Iterator[Row]:
    """NeuroSim's parts, for one bit."""
    neurosim = plug_in("neurosim", "accelergywrapper.py").NeuroWrapper()
    kinds = {"intadder": 8, "flip_flop": 8}
    for (kind, bits), node in itertools.product(
        kinds.items(), (7, 10, 14, 22, 32, 45, 65, 90, 130)
    ):
        figures = measure(neurosim, kind, "read", 1, technology=node, n_bits=bits)
        yield kind, node, *(figure / bits for figure in figures)


def sram() -> Iterator[Row]:
    """CACTI's memories of up to 32 MiB: one bank and port at every node, and more at 45 nm."""
    cacti = plug_in("cacti", "cacti_wrapper.py").CactiSRAM
    kinds = [(node, 1, 1) for node in (22, 32, 45, 65, 90)]
    kinds += [(45, 2**power, 1) for power in range(1, 7)] + [(45, 1, 2), (45, 1, 4)]
    for node, banks, ports in kinds:
        for width, depth in itertools.product(range(5, 13), range(6, 21)):
            if 2**depth < 64 * banks or width + depth > 28:
                continue
            memory = cacti(node, 2**width, 2**depth, ports, banks)
            try:
                figures = memory.read() * 1e12, memory.write() * 1e12, memory.leak(1) * 1e3
            except Exception:  # noqa: BLE001, S112 - CACTI finds no layout for a few shapes.
                continue
            yield node, banks, ports, 2**width, 2**depth, *figures, memory.get_area() * 1e12


if __name__ == "__main__":
    wanted = sys.argv[2:] or ["logic", "sram"]
    if "logic" in wanted:
        save("logic.csv", "unit,ns,energy_pj,leak_mw,area_um2", logic())
        save("nodes.csv", "unit,nm,energy,leak,area", nodes())
        save("gates.csv", "unit,nm,energy_pj,leak_mw,area_um2", gates())
    if "sram" in wanted:
        save("sram.csv", "nm,banks,ports,width,depth,read_pj,write_pj,leak_mw,area_um2", sram())
