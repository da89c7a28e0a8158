"""The first release's examples, with its headers and its input files, on today's library."""

import functools
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

import plansmith

RELEASE = "cdea9ea"
PACKAGE = Path(plansmith.__file__).parent
GIT = ["git", "-C", Path(__file__).resolve().parents[2]]
COMPILERS = {".c": ["cc", "-std=c99"], ".cpp": ["c++", "-std=c++17"]}
# Without AVX-512, one convolution's workspace in oneDNN leaves a ResNet over its example's budget, in
# the first release too. PyTorch's own kernels take the same memory on every CPU.
WITHOUT_ONEDNN = """import runpy, sys, torch
torch.backends.mkldnn.enabled = False
runpy.run_path(sys.argv.pop(1), run_name="__main__")"""
run = functools.partial(subprocess.run, check=True, stdin=subprocess.DEVNULL)

try:
    FILES = subprocess.check_output([*GIT, "ls-tree", "-r", "--name-only", RELEASE], text=True)
except (OSError, subprocess.CalledProcessError):
    pytest.skip(f"this checkout lacks the first release, {RELEASE}", allow_module_level=True)
EXAMPLES = [
    path
    for path in map(Path, FILES.split())
    if path.parts[0] == "examples" and path.suffix in (*COMPILERS, ".py") and path.name[0] != "_"
]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.check_output([*GIT, "archive", RELEASE, "examples", "include"])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    [library] = PACKAGE.glob("_native/*.so")
    (folder / "libplansmith.so.1").symlink_to(library)
    # Where plain_ctypes.py looks.
    (folder / "release").mkdir()
    (folder / "release/libplansmith.so").symlink_to(library)
    return folder


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_example_still_runs(example, release):
    # The folder tests/torch is found too, but has no origin.
    has_torch = getattr(importlib.util.find_spec("torch"), "origin", None)
    if example.name.startswith("torch_") and not has_torch:
        pytest.skip(f"{example} needs torch")
    command = [sys.executable, example]
    if example.name.startswith("torch_"):
        command[1:1] = ["-c", WITHOUT_ONEDNN]
    if example.suffix in COMPILERS:
        linking = ["libplansmith.so.1", "-lm", "-pthread", f"-Wl,-rpath,{release}"]
        compiler = [*COMPILERS[example.suffix], "-O1", "-Iinclude"]
        run([*compiler, example, *linking, "-o", "program"], cwd=release)
        command = ["./program"]
    environment = {
        **os.environ,
        "PYTHONPATH": str(PACKAGE.parent),
        "CARGO_TARGET_DIR": str(release),
    }
    assert run(command, cwd=release, env=environment, stdout=subprocess.PIPE).stdout
