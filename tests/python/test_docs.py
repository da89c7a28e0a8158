"""Runs the code in README.md and docs/*.md, each page in a scratch copy of the repository's root.

A page's `python` blocks share one namespace, and `c` and `cpp` blocks are whole programs. Shell
lines that install, build or measure are left to scripts/full and the benchmarks, and only the
paths that they name are checked. A block fenced as `python fragment` is only compiled. In one
fenced as `console checked`, the output that it shows must be printed; `...` stands for lines left out.
"""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import plansmith

PACKAGE = Path(plansmith.__file__).parent
ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXTRAS = ("torch", "ray", "deepspeed", "optuna")
BUILDS = re.compile(r"\b(cargo|pip|git|cmake|ctest|maturin|pytest|venv)\b|scripts/|\.ci/")
NOT_CODE = ("", "text", "yaml", "csv", "toml", "cmake", "diff", "mermaid")


def blocks(page):
    """The line, the fence's words and the code of each block."""
    text = page.read_text()
    for block in re.finditer(r"(?ms)^```([^\n]*)\n(.*?)^```$", text):
        yield text.count("\n", 0, block.start()) + 1, block[1].split() or [""], block[2]


def run_shell(code, is_console, is_checked):
    lines = code.replace("\\\n", " ").splitlines()
    lines = [line[2:] for line in lines if line.startswith("$ ")] if is_console else lines
    for line in filter(BUILDS.search, lines):
        for path in re.findall(r"(?<![\w/])(?:scripts|\.ci|tests|examples|benches)/[\w./-]*", line):
            assert (ROOT / path).exists(), f"there is no {path}"
        for bench in re.findall(r"--bench (\w+)", line):
            assert (ROOT / "benches" / bench).is_dir(), f"there is no benchmark {bench}"
    shims = [
        f'python() {{ "{sys.executable}" "$@"; }}',
        'plansmith() { python -m plansmith "$@"; }',
    ]
    script = "\n".join(shims + [line for line in lines if not BUILDS.search(line)])
    command = ["bash", "-euo", "pipefail", "-c", script]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    rest = iter(printed.splitlines())
    for line in code.splitlines() if is_checked else []:
        is_output = line not in ("", "...") and not line.startswith("$ ")
        assert not is_output or line in rest, f"{printed}\ndoes not have, in its place:\n{line}"


def run_program(code, language):
    [library] = PACKAGE.glob("_native/*.so")
    compiler = {"c": ["cc", "-std=c99"], "cpp": ["c++", "-std=c++17"]}[language]
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, f"main.{language}"), Path(folder, "main")
        source.write_text(code)
        Path(folder, "libplansmith.so.1").symlink_to(library)
        flags = ["-Wall", "-Werror", f"-I{ROOT}/include", f"-Wl,-rpath,{folder}"]
        subprocess.run([*compiler, *flags, source, library, "-o", program], check=True)
        subprocess.run([program], check=True)


def run_page(page):
    namespace = {"__name__": "__main__"}
    for line, (language, *marks), code in blocks(page):
        print(f"== {page.name}:{line}", flush=True)
        if language == "python":
            compiled = compile("\n" * line + code, page, "exec")
            if "fragment" not in marks:
                exec(compiled, namespace)  # noqa: S102
        elif "fragment" in marks or language in NOT_CODE:
            continue
        elif language in ("sh", "bash", "console"):
            run_shell(code, language == "console", "checked" in marks)
        elif language in ("c", "cpp"):
            run_program(code, language)
        else:
            assert language == "json", f"this test cannot run {language}"
            json.loads(code)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, tmp_path):
    code = "\n".join(code for _, words, code in blocks(page) if "fragment" not in words)
    for extra in EXTRAS:
        is_needed = re.search(rf"(?m)^(import|from) (plansmith\.)?{extra}\b", code)
        # The folder tests/torch is found too, but has no origin.
        if is_needed and not getattr(importlib.util.find_spec(extra), "origin", None):
            pytest.skip(f"{page.name} needs {extra}")
    for folder in ("examples", "tests/stored"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    run = subprocess.run(
        [sys.executable, __file__, page],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(PACKAGE.parent)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert run.returncode == 0, run.stdout[-4000:]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```$|`[^`\n]*`", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        goal = page.parent / path if path else page
        assert goal.exists(), f"there is no {path}"
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", goal.read_text())
            slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert anchor in slugs, f"{goal.name} has no section #{anchor}"


if __name__ == "__main__":
    run_page(Path(sys.argv[1]))
