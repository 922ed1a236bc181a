"""Each of the communicator's calls gives what NumPy computes, blocking or not."""

import gc
import os
import weakref

import numpy as np
import pytest

import plait
from ranks import on_communicator


class Waiting:
    """Makes each call through a request."""

    def __init__(self, comm):
        self.start = comm.start

    def __getattr__(self, name):
        return lambda *arguments, **options: getattr(self.start, name)(*arguments, **options).wait()


either_way = pytest.mark.parametrize("way", [lambda comm: comm, Waiting], ids=["block", "request"])


def data(rank, length=6):
    return np.random.default_rng(rank).integers(1, 50, length)


@either_way
@on_communicator(3)
def test_reductions(comm, way):
    calls, every = way(comm), np.stack([data(rank) for rank in range(3)])
    for op, function in [("sum", np.add), ("prod", np.multiply), (" MAX ", np.maximum)]:
        x = data(comm.rank)
        calls.allreduce(x, op=op)
        assert (x == function.reduce(every)).all()

    x, out = data(comm.rank), np.zeros(6, int)
    calls.allreduce(x, out)
    assert (out == every.sum(0)).all()
    assert (x == data(comm.rank)).all()

    calls.reduce(x, op="min", root=1)
    assert (x == (every.min(0) if comm.rank == 1 else data(comm.rank))).all()

    parts = np.split(data(comm.rank), [1, 1, 4])
    calls.allreduce_list(parts)
    assert (np.concatenate(parts) == every.sum(0)).all()
    calls.allreduce_list([])

    calls.reduce_scatter(data(comm.rank), out[:2])
    assert (out[:2] == np.split(every.sum(0), 3)[comm.rank]).all()
    counts = [5, 0, 1]
    out = np.zeros(counts[comm.rank], int)
    calls.reduce_scatter(data(comm.rank), out, counts=counts)
    assert (out == np.split(every.sum(0), [5, 5])[comm.rank]).all()


@either_way
@on_communicator(3)
def test_movement(comm, way):
    calls, every = way(comm), np.stack([data(rank) for rank in range(3)])
    x = data(comm.rank)
    x.flags.writeable = comm.rank != 2
    calls.broadcast(x, 2)
    assert (x == every[2]).all()

    out = np.zeros((3, 6), int)
    calls.allgather(data(comm.rank), out)
    assert (out == every).all()
    out = np.zeros(3, int)
    calls.allgather(np.full(comm.rank, comm.rank), out, counts=np.arange(3))
    assert out.tolist() == [1, 2, 2]

    x = data(comm.rank)
    calls.alltoall(x)
    assert (x == every.reshape(3, 3, 2)[:, comm.rank].ravel()).all()
    out = np.zeros(3 * comm.rank, int)
    calls.alltoall(np.full(3, comm.rank), out, counts=[0, 1, 2], out_counts=[comm.rank] * 3)
    assert (out == np.repeat(range(3), comm.rank)).all()

    out = np.zeros((3, 6), int) if comm.rank == 1 else None
    calls.gather(data(comm.rank), out, root=1)
    x = np.zeros(6, int)
    calls.scatter(out[::-1] if comm.rank == 1 else None, x, root=1)
    assert (x == every[2 - comm.rank]).all()
    calls.barrier()


@on_communicator(3)
def test_a_receive_reports_its_sender(comm):
    if comm.rank:
        comm.send(np.array(comm.rank), 0, tag=comm.rank)
        return
    out = np.array(0)
    assert comm.recv(out, tag=2) == out == 2
    request = comm.start.recv(out, tag=1)
    assert request.wait()
    assert request.done()
    assert request.source == out == 1


@on_communicator(2)
def test_a_wait_that_times_out_leaves_the_call_going(comm):
    if comm.rank == 1:
        comm.barrier()
        comm.send(b"late", 0)
        return
    out = bytearray(4)
    request = comm.start.recv(out, 1)
    assert not request.wait(timeout=0.1)
    assert not request.done()
    assert request.source is None
    comm.barrier()
    assert request.wait()
    assert out == b"late"


@on_communicator(2)
def test_a_dropped_request_keeps_its_tensor_only_while_in_flight(comm, meet):
    x = np.full(1 << 22, comm.rank + 1.0)
    if comm.rank == 1:
        meet(2)
        comm.allreduce(x)
        assert (x == 3).all()
        comm.barrier()
        comm.barrier()
        return
    alive = weakref.ref(x)
    comm.start.allreduce(x)
    del x
    gc.collect()
    assert alive() is not None
    meet(2)
    comm.barrier()
    comm.barrier()
    assert alive() is None


@on_communicator(1)
def test_many_dropped_requests_release_their_tensors(comm):
    tensors = [np.zeros(1) for _ in range(1000)]
    alive = [weakref.ref(tensor) for tensor in tensors]
    while tensors:
        comm.start.recv(tensors.pop(), 0)
    for _ in alive:
        comm.send(np.ones(1), 0)
    comm.send(np.ones(1), 0)  # a short send ends before its receive does, so one more is waited for
    comm.recv(np.zeros(1), 0)
    for _ in range(100):
        comm.barrier()
    assert not any(reference() is not None for reference in alive)


@on_communicator(4)
def test_groups_outlive_their_parent(comm):
    group = comm.split(None if comm.rank == 3 else comm.rank % 2, key=-comm.rank)
    comm.close()
    if comm.rank == 3:
        assert group is None
        return
    with group:
        members = np.zeros(group.size, int)
        group.allgather(np.array(comm.rank), members)
        assert members.tolist() == ([1] if comm.rank == 1 else [2, 0])


@on_communicator(2)
def test_shared_arrays_outlive_the_communicator_and_are_freed_with_their_last_view(comm):
    x = comm.empty((512, 1024), np.int32)
    x[:] = comm.rank + 1
    comm.allreduce(x)
    assert comm.empty(0).shape == (0,)
    for shape, dtype in [(-1, "f4"), (3, object)]:
        with pytest.raises((ValueError, plait.UnsupportedError)):
            comm.empty(shape, dtype)
    comm.close()
    row, descriptors = x[-1], len(os.listdir("/proc/self/fd"))
    del x
    assert (row == 3).all()
    del row
    assert len(os.listdir("/proc/self/fd")) == descriptors - 1


@on_communicator(2, transport="tcp")
def test_settings_reach_the_library_and_queries_return_them(comm):
    comm.allreduce(np.zeros(1000, np.uint8))
    assert comm.peer(1 - comm.rank).transport == "tcp"
    assert comm.counters.calls == 1
    assert comm.counters.bytes_sent >= 1000
    assert comm.error is None
    assert comm.address != 0


def test_every_status_has_its_own_class():
    assert sorted(error.status for error in plait.Error.__subclasses__()) == list(range(1, 10))
