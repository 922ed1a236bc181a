"""Starting, failing, signals, threads, forks and exiting."""

import functools
import os
import pickle
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import plait
from ranks import free_port, in_forked_child, on_communicator, run_command, run_ranks, run_script


def during(call, action):
    """Makes the call, and has another thread take the action once the call releases the GIL."""
    go = threading.Event()
    threading.Thread(target=lambda: (go.wait(), action())).start()
    sys.setswitchinterval(60)
    go.set()
    call()


def ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


def interrupt_a_receive_on_rank_0(comm, meet, action):
    receive = functools.partial(comm.recv, bytearray(1), 1 - comm.rank)
    meet(2)
    during(receive, action if comm.rank == 0 else lambda: None)


def test_with_no_launcher_the_job_is_one_rank(tmp_path):
    source = "import plait, sys; print(plait.Communicator(), 'torch' in sys.modules)"
    assert run_script(tmp_path, source).stdout == "<plait.Communicator, rank 0 of 1> False\n"


def test_the_wheel_installs_the_tools():
    assert plait.__version__ in run_command("plait-info").stdout
    assert plait.__version__ in run_command("plait-status", "--version").stdout
    run_command("plait-run", "-n", 2, "plait-bench", "-b", 8, "-e", 8)


def test_exiting_without_closing_is_quiet(tmp_path):
    source = """
        import numpy as np, plait
        comm = plait.Communicator()
        x = np.ones(3)
        comm.allreduce(x)
        assert (x == 2).all()
        pending = comm.start.recv(x, tag=1)
        comm.start.allreduce(np.ones(1 << 20), op=np.add)
    """
    assert run_script(tmp_path, source, "plait-run", "-n", 2).stderr == ""


def test_exiting_with_requests_whose_communicator_is_gone_is_quiet(tmp_path):
    source = """
        import faulthandler, numpy as np, plait
        faulthandler.dump_traceback_later(60, exit=True)
        world = plait.Communicator()
        start = world.split(0).start
        requests = [start.allreduce(np.ones(1 << 20), op=np.logaddexp) for _ in range(30)]
        world.barrier()
    """
    assert run_script(tmp_path, source, "plait-run", "-n", 2).stderr == ""


def test_an_exit_handler_from_before_the_import_may_communicate(tmp_path):
    source = """
        import atexit
        atexit.register(lambda: print(comm.barrier() or "met"))
        import plait
        comm = plait.Communicator()
    """
    result = run_script(tmp_path, source, "plait-run", "-n", 2)
    assert (result.stdout.count("met"), result.stderr) == (2, "")


class FolderStore:
    def __init__(self, folder):
        self.folder = Path(folder)

    def set(self, key, value):
        draft = self.folder / str(os.getpid())
        draft.write_bytes(value)
        draft.rename(self.folder / key.encode().hex())

    def get(self, key):
        path = self.folder / key.encode().hex()
        return path.read_bytes() if path.exists() else None


def test_ranks_rendezvous_through_a_python_store():
    def body(rank, folder):
        with plait.Communicator(rank=rank, size=3, store=FolderStore(folder), timeout=30) as comm:
            x = np.ones(1)
            comm.allreduce(x)
            assert x == 3

    run_ranks(3, body)


def test_an_exception_from_a_store_reaches_the_caller():
    def body(rank, folder):
        with pytest.raises(FileNotFoundError):
            plait.Communicator(rank=0, size=2, store=FolderStore(f"{folder}/missing"), timeout=30)
        with pytest.raises(plait.ArgumentError, match="pigeon"):
            plait.Communicator(transport="pigeon")
        for seconds in (0, -1, float("nan"), 1000):
            with pytest.raises(plait.ArgumentError, match="keepalive"):
                plait.Communicator(keepalive=seconds)
        plait.Communicator(keepalive=45).close()

    run_ranks(1, body)


def test_a_setting_of_the_wrong_type_is_named(tmp_path):
    wrong = {"master_port": "29500", "timeout": "3", "ports": 5000, "store": tmp_path, "tls": "1"}
    for name, value in wrong.items():
        with pytest.raises(TypeError, match=f"{name} must be .*, not {type(value).__name__}"):
            plait.Communicator(**{name: value})

    def body(rank, folder):
        settings = {"rank": np.int64(0), "size": 1, "timeout": 30, "trace": tmp_path / "trace"}
        with plait.Communicator(**settings) as comm:
            comm.barrier()

    run_ranks(1, body)
    assert any("barrier" in path.read_text() for path in tmp_path.iterdir())


@on_communicator(2)
def test_use_after_close_is_refused(comm):
    request = comm.start.recv(bytearray(1), 1 - comm.rank)
    comm.barrier()
    comm.close()
    comm.close()
    with pytest.raises((plait.AbortedError, plait.PeerLostError)):
        request.wait()
    for use in [comm.barrier, comm.start.barrier, lambda: comm.split(0), lambda: comm.counters]:
        with pytest.raises(plait.ArgumentError, match="closed"):
            use()


@on_communicator(2)
def test_a_forked_child_is_refused_and_disturbs_nothing(comm):
    out = bytearray(1)
    request = comm.start.recv(out, 1 - comm.rank)

    def child():
        for use in [comm.barrier, comm.abort, request.wait, request.done]:
            with pytest.raises(plait.ArgumentError, match="forked child"):
                use()
        comm.close()
        with plait.Communicator() as own:
            own.barrier()

    in_forked_child(child)
    with pytest.raises(TypeError, match="pickled"):
        pickle.dumps(comm)
    comm.barrier()
    comm.send(b"!", 1 - comm.rank)
    request.wait()
    assert out == b"!"


@on_communicator(2)
def test_a_mismatch_shows_both_calls(comm):
    with pytest.raises(plait.MismatchError, match=r"(?=.*1000)(?=.*1001)"):
        comm.allreduce(np.ones(1000 + comm.rank))


@on_communicator(2)
def test_a_timeout_names_the_absent_rank(comm, meet):
    if comm.rank == 0:
        comm.set_timeout(0.3)
        with pytest.raises(TimeoutError, match="rank 1") as caught:
            comm.barrier()
        assert isinstance(caught.value, plait.TimeoutError)
        assert comm.failed_ranks == [1]
    meet(2)
    with pytest.raises(plait.TimeoutError):
        comm.barrier()


@on_communicator(3, exit_codes=[0, -signal.SIGKILL, 0])
def test_survivors_go_on_without_a_killed_rank(comm, meet):
    meet(3)
    if comm.rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(plait.PeerLostError, match="rank 1"):
        comm.allreduce(np.ones(3))
    assert "rank 1" in comm.error
    with comm.shrink() as survivors:
        x = np.array([comm.rank + 1])
        survivors.allreduce(x)
        assert x == 4


@on_communicator(2)
def test_ctrl_c_ends_a_blocking_call_and_aborts_the_others(comm, meet):
    with pytest.raises(plait.AbortedError if comm.rank else KeyboardInterrupt):
        interrupt_a_receive_on_rank_0(comm, meet, ctrl_c)


@on_communicator(2)
def test_ctrl_c_ends_a_wait_but_not_its_call(comm, meet):
    if comm.rank == 1:
        meet(2)
        comm.barrier()
        return
    request = comm.start.barrier()
    with pytest.raises(KeyboardInterrupt):
        during(request.wait, ctrl_c)
    meet(2)
    assert request.wait()


def test_ctrl_c_ends_start_up():
    def body(rank, folder):
        address = {"master_addr": "127.0.0.1", "master_port": free_port()}
        with pytest.raises(KeyboardInterrupt):
            during(lambda: plait.Communicator(rank=0, size=2, **address), ctrl_c)

    run_ranks(1, body)


@on_communicator(2)
def test_a_signal_handler_may_close_but_not_communicate(comm, meet):
    def handler(*_):
        with pytest.raises(plait.ArgumentError, match="signal handler"):
            comm.barrier()
        comm.close()

    signal.signal(signal.SIGINT, handler)
    with pytest.raises(plait.AbortedError):
        interrupt_a_receive_on_rank_0(comm, meet, ctrl_c)


@on_communicator(2)
def test_other_threads_run_and_communicate_during_a_call(comm):
    out = bytearray(1)
    receiver = threading.Thread(target=comm.recv, args=(out, 1 - comm.rank))
    receiver.start()
    time.sleep(0.1)
    comm.barrier()
    comm.send(b"!", 1 - comm.rank)
    receiver.join()
    assert out == b"!"


@on_communicator(2)
def test_closing_under_another_threads_call_aborts_it(comm, meet):
    with pytest.raises(plait.AbortedError):
        interrupt_a_receive_on_rank_0(comm, meet, comm.close)
