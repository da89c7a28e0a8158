"""Runs work in a forked process under caps on memory and time, so that a crash is a result."""

import functools
import json
import os
import resource
import shlex
import signal
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NamedTuple

import pytest

from plansmith._ffi import ffi, lib

STORED = Path(__file__).resolve().parents[2] / "stored"
SAMPLES = json.loads((STORED / "samples.json").read_text())
# A deadlock uses no CPU time.
WALL_SECONDS = 300


class Outcome(NamedTuple):
    status: int  # negative for a signal
    stdout: str
    stderr: str
    cpu_seconds: float
    peak_bytes: int


def _enter(folder, stdout, stderr, cpu_seconds, more_bytes):
    os.chdir(folder)
    os.dup2(stdout.fileno(), 1)
    os.dup2(stderr.fileno(), 2)
    sys.stdout, sys.stderr = stdout, stderr
    # Field 5 is the data that the process had before the work.
    held = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (held + more_bytes, resource.RLIM_INFINITY))
    resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds + 1))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.alarm(WALL_SECONDS)


def run(work, folder, *, cpu_seconds=60, more_bytes=2 << 30):
    """`work` returns the exit status or None; an exception gives 70."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        if (pid := os.fork()) == 0:
            status = 70
            try:
                _enter(folder, stdout, stderr, cpu_seconds, more_bytes)
                status = work() or 0
            except BaseException:  # noqa: BLE001 - the parent reports it
                traceback.print_exc(limit=-2)
            finally:
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(status)
        _, status, used = os.wait4(pid, 0)
        stdout.seek(0)
        stderr.seek(0)
        cost = used.ru_utime + used.ru_stime, used.ru_maxrss << 10
        return Outcome(os.waitstatus_to_exitcode(status), stdout.read(), stderr.read(), *cost)


def command(line, folder=STORED, **caps):
    """Runs `plansmith LINE`."""
    words = [ffi.new("char[]", word.encode()) for word in ["plansmith", *shlex.split(line)]]
    return run(lambda: lib.plansmith_cli_main(len(words), words), folder, **caps)


def open_as(sample, contents=None, beside=(), **caps):
    """Runs a stored sample's command on a copy of its files, each under its `name` if it has one.

    `contents` takes the sample's place: text, bytes, or the size of a file of zeros.
    """
    line = SAMPLES[sample]["command"]
    files = {name: (STORED / name).read_bytes() for name in {sample, *line.split()} & set(SAMPLES)}
    files |= dict(beside) | ({} if contents is None else {sample: contents})
    with tempfile.TemporaryDirectory() as folder:
        for name, data in files.items():
            with Path(folder, SAMPLES.get(name, {}).get("name", name)).open("wb") as file:
                if isinstance(data, int):
                    file.truncate(data)
                else:
                    file.write(data.encode() if isinstance(data, str) else data)
        return command(f"--json {line}", folder, **caps)


def _part(value, key):
    return value[int(key)] if isinstance(value, list) else value.get(key)


def assert_answers(sample, contents=None):
    """The sample's command gives the answer that was stored with it."""
    outcome = open_as(sample, contents)
    assert outcome.status == 0, outcome.stderr
    result, stored = json.loads(outcome.stdout), SAMPLES[sample]["answer"]
    given = {keys: functools.reduce(_part, keys.split("."), result) for keys in stored}
    assert stored and given == pytest.approx(stored), f"{given} is not {stored}"
