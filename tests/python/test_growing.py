"""Communicator.grow and Communicator.join."""

import gc
import os
import signal
import weakref
from pathlib import Path

import numpy as np
import pytest

import plait
from ranks import on_communicator, run_ranks


class FolderStore:
    def __init__(self, folder):
        self.folder = Path(folder)

    def set(self, key, value):
        (self.folder / f"{key}.new").write_bytes(value)
        (self.folder / f"{key}.new").rename(self.folder / key)

    def get(self, key):
        return (self.folder / key).read_bytes() if (self.folder / key).exists() else None


@pytest.mark.parametrize("make_store", [FolderStore, "file://{}".format])
def test_a_newcomer_replaces_rank_0(make_store):
    def body(rank, folder):
        if rank == 3:
            comm = plait.Communicator.join(store=make_store(folder), timeout=30, secret=None)
        else:
            with plait.Communicator(rank=rank, size=3, store=make_store(folder)) as first:
                if rank == 0:
                    first.recv(np.empty(0), 1)
                    first.recv(np.empty(0), 2)
                    os.kill(os.getpid(), signal.SIGKILL)
                first.send(np.empty(0), 0)
                with pytest.raises(plait.PeerLostError):
                    first.barrier()
                survivors = first.shrink()
            del first
            gc.collect()
            with survivors:
                comm = survivors.grow(30)
        with comm:
            assert (comm.rank, comm.size) == (rank - 1, 3)
            x = np.array([rank])
            comm.allreduce(x)
            assert x[0] == 6
            assert comm.grow() is None

    run_ranks(4, body, [-signal.SIGKILL, 0, 0, 0])


@on_communicator(2)
def test_a_bad_timeout_loses_nothing(comm):
    with pytest.raises(TypeError):
        comm.grow("soon")
    with pytest.raises(plait.ArgumentError, match="0 or more"):
        comm.grow(-1)
    assert comm.grow(timeout=0.01) is None


def test_join_checks_its_settings_and_times_out():
    def body(rank, folder):
        with pytest.raises(TypeError, match="no setting 'rank'"):
            plait.Communicator.join(rank=1)
        with pytest.raises(TypeError, match="timeout must be a number"):
            plait.Communicator.join(timeout="1")
        with pytest.raises(TimeoutError, match="nobody admitted"):
            plait.Communicator.join(store=f"file://{folder}", timeout=0.1)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        with pytest.raises(KeyboardInterrupt):
            plait.Communicator.join(store=f"file://{folder}")

    run_ranks(1, body)


def test_closing_lets_go_of_the_store():
    def body(rank, folder):
        store = FolderStore(folder)
        alive = weakref.ref(store)
        with plait.Communicator(rank=0, size=1, store=store) as comm:
            del store
            assert comm.grow() is None
            assert alive().get("plait.grow")
        assert alive() is None

    run_ranks(1, body)
