"""plait.spawn: its results, its failures, and that it leaves no process behind."""

import linecache
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import plait
from ranks import DEADLINE, run_command, run_script


def assert_all_end(pids):
    def runs(pid):
        try:
            return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return False

    deadline = time.monotonic() + 20
    while any(map(runs, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def sum_and_describe(comm, x, label):
    time.sleep(0.02 * (comm.size - comm.rank))
    return label, comm.rank, comm.allreduce(x).sum(), comm.peer((comm.rank + 1) % 3).transport


def test_results_come_in_rank_order():
    descriptors = os.listdir("/proc/self/fd")
    results = plait.spawn(sum_and_describe, 3, np.ones(500_000), "a", transport="tcp")
    assert results == [("a", rank, 1_500_000, "tcp") for rank in range(3)]
    assert os.listdir("/proc/self/fd") == descriptors


def test_a_program_needs_no_file_and_no_guard():
    """As in a notebook, nothing could import these definitions."""
    program = """if True:
        import dataclasses, plait
        print("the program runs once")
        @dataclasses.dataclass
        class Share:
            value: int
        def scaled(comm):
            print("rank", comm.rank)
            shares = comm.allgather_object(Share(factor * comm.scan(1)))
            return shares[comm.rank]
        factor = 10
        assert plait.spawn(lambda comm: scaled(comm), 2) == [Share(10), Share(20)]"""
    lines = run_command(sys.executable, "-c", program).stdout.splitlines()
    assert sorted(lines) == ["rank 0", "rank 1", "the program runs once"]


def test_a_traceback_shows_the_source_of_a_notebooks_cell():
    """IPython keeps a cell's source in linecache, under the name of no file."""
    source, cell = "def divide(comm):\n    return 12345 / comm.rank\n", {"__name__": "__main__"}
    linecache.cache["cell-1.py"] = (len(source), None, source.splitlines(True), "cell-1.py")
    exec(compile(source, "cell-1.py", "exec"), cell)
    with pytest.raises(plait.SpawnError, match=r'"cell-1.py", line 2, in divide\s+return 12345'):
        plait.spawn(cell["divide"], 1)


def fail_on_rank_1(comm, fail, folder):
    (folder / str(os.getpid())).touch()
    comm.barrier()
    if comm.rank == 1:
        return fail()
    if comm.rank == 0:
        time.sleep(DEADLINE)
    return comm.recv(bytearray(1), 1)


class TwoPartError(Exception):
    def __init__(self, first, second):
        super().__init__(first + second)


def raise_what_does_not_unpickle():
    raise TwoPartError("two ", "parts")


@pytest.mark.parametrize(
    ("fail", "words", "cause"),
    [
        (lambda: 1 / 0, r"(?s)in fail_on_rank_1.*ZeroDivisionError", ZeroDivisionError),
        (raise_what_does_not_unpickle, "TwoPartError: two parts", type(None)),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), r"killed by signal 9 \(Killed", type(None)),
        (lambda: os._exit(0), "exited with status 0", type(None)),
        (lambda: threading.Lock(), "cannot pickle '_thread.lock'", TypeError),
    ],
)
def test_the_parent_raises_the_first_failure_and_ends_the_rest(fail, words, cause, tmp_path):
    with pytest.raises(plait.SpawnError, match=words) as raised:
        plait.spawn(fail_on_rank_1, 3, fail, tmp_path)
    assert str(raised.value).startswith("rank 1 of 3 ")
    assert (raised.value.rank, type(raised.value.__cause__)) == (1, cause)
    assert [Path("/proc", file.name).exists() for file in tmp_path.iterdir()] == [False] * 3


def test_a_rank_that_returns_too_early_is_named():
    with pytest.raises(plait.SpawnError, match=r"(?s)rank 1 of 2 failed.*PeerLostError.*rank 0"):
        plait.spawn(lambda comm: comm.rank and comm.barrier(), 2)


def test_bad_arguments_are_refused():
    with pytest.raises(plait.ArgumentError, match="n is 0"):
        plait.spawn(print, 0)
    with pytest.raises(TypeError, match="a function and then the number of ranks, not 2"):
        plait.spawn(2, print)
    with pytest.raises(plait.ArgumentError, match=r"cannot pickle the function.*lock"):
        plait.spawn(print, 2, threading.Lock())


def test_a_module_that_spawns_on_import_does_not_do_so_for_ever(tmp_path):
    (tmp_path / "eager.py").write_text("import plait\ndef work(comm): ...\nplait.spawn(work, 1)")
    assert "while a rank imports it" in run_script(tmp_path, "import eager", check=False).stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_the_parent(ending):
    """The ranks ignore Ctrl-C, have children, and hold the GIL."""
    program = """if True:
        import os, signal, subprocess, plait
        def work(comm):
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            child = subprocess.Popen(["sleep", "120"])
            os.write(1, f"{os.getpid()} {child.pid} {os.getpgrp()}\\n".encode())
            sum(range(10**10))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        plait.spawn(work, 2)"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        pids = [int(pid) for _ in range(2) for pid in parent.stdout.readline().split()]
        assert len(pids) == 6
        parent.send_signal(ending)
        assert parent.wait(DEADLINE) == -ending
    assert_all_end(pids)
