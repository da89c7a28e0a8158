"""Life inside another program's process: its threads, its forks, its exceptions and its memory."""

import ctypes
import math
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import child
import header
import pytest
from calls import Call, is_stateful, use
from header import FALLIBLE, FUNCTIONS
from test_boundary import NUMBERS

import plansmith
from plansmith._ffi import ffi

CONTROL = "const plansmith_control *"
SEARCHES = [name for name in FALLIBLE if CONTROL in FUNCTIONS[name].parameters.values()]
READERS = [f for f in FALLIBLE if header.is_reader(f) and not is_stateful(header.subject(f))]
MAKERS = {header.made_by(name): name for name in FALLIBLE if header.made_by(name)}


def passes(work, folder):
    outcome = child.run(work, folder)
    assert outcome.status == 0, outcome.stderr


def outputs(call):
    numbers = [f"{c_type} *" for c_type in NUMBERS]
    arrays = [call.arguments[name] for name, c_type in call.parameters.items() if c_type in numbers]
    return call.texts, [bytes(ffi.buffer(array)) for array in arrays]


@pytest.mark.parametrize("function", READERS)
def test_threads_that_share_a_const_handle_read_the_same(function, tmp_path):
    def read_together():
        expected = outputs(Call(function).succeed())
        together = threading.Barrier(4)

        def read(call):
            together.wait()
            assert all(outputs(call.succeed()) == expected for _ in range(10))

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(read, [Call(function) for _ in range(4)]))

    passes(read_together, tmp_path)


@pytest.mark.parametrize("function", SEARCHES)
def test_a_search_runs_on_threads_before_and_after_a_fork(function, tmp_path):
    def search():
        call = Call(function, {"control": {"threads": 4}}).succeed()
        if call.made:
            use(header.made_by(function), call.made)

    def search_and_fork():
        search()
        passes(search, tmp_path)

    passes(search_and_fork, tmp_path)


@pytest.mark.parametrize("function", SEARCHES)
def test_a_search_with_no_limit_ends_at_its_first_cancellation(function, tmp_path):
    def cancel():
        callers = []

        @ffi.callback("plansmith_progress_fn")
        def refuse(_progress, _user):
            callers.append(threading.get_ident())
            return False

        control = {"seconds": math.inf, "evaluations": 0, "threads": 2, "progress": refuse}
        code = Call(function, {"control": control}).run().code
        assert code in (header.OK, header.CANCELLED)
        assert callers in ([], [threading.get_ident()])

    passes(cancel, tmp_path)


def endless_search(progress):
    problem = plansmith.placement.Problem.load(header.ROOT / "examples/placement/ppo-8gpu.json")
    return problem.search(
        prove=False, control=plansmith.Control(seconds=math.inf, progress=progress)
    )


def test_another_thread_cancels_a_search_which_gives_its_best():
    found, stop = threading.Event(), threading.Event()

    def progress(now):
        if now.best:
            found.set()
        return not stop.is_set()

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(endless_search, progress)
        found.wait(60)
        stop.set()
        assert running.result().plan


@pytest.mark.parametrize("exception", [ZeroDivisionError, KeyboardInterrupt, SystemExit])
def test_an_exception_in_a_callback_ends_the_search_and_is_raised_again(exception):
    def progress(_now):
        raise exception

    with pytest.raises(exception):
        endless_search(progress)


class Heap(ctypes.Structure):
    _fields_ = [("figures", ctypes.c_size_t * 10)]


def heap_bytes():
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Heap
    figures = mallinfo().figures
    mapped, in_use = figures[4], figures[7]
    return mapped + in_use


@pytest.mark.parametrize("function", sorted(MAKERS.values()))
def test_memory_is_flat_over_thousands_of_handles(function, tmp_path):
    # A job estimates all its candidates, however short its search.
    most = 2000 if re.search("_job_(search|sweep|load)", function) else 10_000

    def rounds():
        call = Call(function).succeed()
        refused = Call(function, {call.pointer_outputs[0]: ffi.NULL})
        levels = []
        for count in (500, most):
            for _ in range(count):
                call.succeed(), refused.run()
            levels.append(heap_bytes())
        # The smallest block lost in each round would make 32 bytes a round.
        assert levels[1] - levels[0] < 10 * most, levels

    passes(rounds, tmp_path)
