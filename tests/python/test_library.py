import re
import subprocess
import sys
from pathlib import Path

import pytest

import plansmith


@pytest.mark.skipif(sys.platform != "linux", reason="reads an ELF file")
def test_shared_object_has_a_soname_and_exports_exactly_the_header(root):
    [library] = Path(plansmith.__file__).parent.glob("_native/*.so")
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    header = re.sub(r"//.*|/\*[\s\S]*?\*/", "", (root / "include/plansmith.h").read_text())
    assert set(symbols.split()[2::3]) == set(re.findall(r"\b(plansmith_\w+)\(", header))
    assert "[libplansmith.so.1]" in subprocess.check_output(["readelf", "-d", library], text=True)
