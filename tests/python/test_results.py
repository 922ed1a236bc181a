"""What blocking calls return, scalars, scans, uneven gather and scatter, and sendrecv."""

import ml_dtypes
import numpy as np
import pytest
import torch

import plait
from ranks import on_communicator


def assert_same(got, expected):
    assert type(got) is type(expected)
    assert got == expected


@on_communicator(2)
def test_blocking_calls_return_their_output(comm):
    x, out, both, is_root = torch.ones(2), np.zeros(2, "f4"), np.zeros(4, "f4"), comm.rank == 0
    for call in [comm.allreduce, comm.alltoall, comm.scan, comm.exscan]:
        assert call(x) is x
        assert call(x, out) is out
    assert comm.broadcast(x) is x
    assert comm.allgather(x, both) is both
    assert comm.reduce_scatter(both, out) is out
    assert comm.scatter(both, out) is out
    assert comm.reduce(x) is (x if is_root else None)
    assert comm.gather(x, both) is (both if is_root else None)
    assert [id(each) for each in comm.allreduce_list([x, out])] == [id(x), id(out)]
    assert comm.sendrecv(x, 1 - comm.rank, out) is out
    assert comm.barrier() is None
    assert comm.send(x, 1 - comm.rank) is None
    assert comm.recv(out) == 1 - comm.rank


@on_communicator(3)
def test_a_scalars_result_has_its_type(comm):
    rank = comm.rank
    for kind in [int, float, complex, np.float64, np.float16, np.uint8, ml_dtypes.bfloat16]:
        own = kind(rank + 1)
        assert_same(comm.allreduce(own), kind(6))
        assert_same(comm.reduce(own, root=1), kind(6) if rank == 1 else None)
        assert_same(comm.scan(own, op="prod"), kind([1, 2, 6][rank]))
        assert_same(comm.exscan(own), kind([0, 1, 3][rank]) if rank else None)
        assert_same(comm.broadcast(own, 2), kind(3))
        assert_same(comm.sendrecv(own, (rank + 1) % 3), kind((rank - 1) % 3 + 1))
        assert own == kind(rank + 1)
    assert_same(comm.allgather(rank / 2), [0, 0.5, 1])
    assert_same(comm.gather(rank, root=2), [0, 1, 2] if rank == 2 else None)
    gathered = comm.allgather(np.int8(rank))
    assert (gathered.dtype, gathered.tolist()) == (np.int8, [0, 1, 2])
    assert comm.allreduce(rank, np.zeros(1, np.int64)) == [3]
    total, counts = comm.allreduce_list([0.5, np.ones(2)])
    assert (type(total), total, counts.tolist()) == (float, 1.5, [3, 3])
    assert_same(comm.allreduce(rank - 1, op=np.minimum), -1)
    comm.start.send(rank, rank).wait()
    assert comm.probe().dtype == np.int64


@on_communicator(3)
def test_pythons_numbers_keep_its_arithmetic(comm):
    assert_same(comm.allreduce(comm.rank > 0), 2)
    assert_same(comm.allreduce(comm.rank > 0, op="bor"), True)
    assert_same(comm.allreduce(comm.rank > 0, op="min"), False)
    assert_same(comm.allreduce(np.bool_(comm.rank)), np.True_)
    assert_same(comm.allreduce(comm.rank**2, op=" AVG"), 5 / 3)
    assert_same(comm.allreduce(2**63 - 1 - comm.rank, op="max"), 2**63 - 1)


@on_communicator(2)
def test_a_refused_scalar_uses_up_its_call(comm):
    with pytest.raises(plait.ArgumentError, match="65 bits does not fit in int64"):
        comm.allreduce(2**64)
    for call in [comm.start.allreduce, comm.start.broadcast, comm.start.allgather]:
        with pytest.raises(plait.ArgumentError, match="a request cannot return a scalar's result"):
            call(1.0)
    assert comm.allreduce(1) == 2
    if comm.rank == 0:
        with pytest.raises(plait.ArgumentError):
            comm.allreduce(2**64)
    with pytest.raises(plait.MismatchError):
        comm.allreduce(1)


@on_communicator(2)
def test_an_int_and_a_float_are_a_mismatch(comm):
    with pytest.raises(plait.MismatchError, match=r"int64.*float64|float64.*int64"):
        comm.allreduce([0, 0.5][comm.rank])


@on_communicator(5)
def test_scans_round_once_and_keep_the_ranks_in_order(comm):
    x = np.full(70_000, 1 if comm.rank else 2048, np.float16)
    request = comm.start.scan(x)
    request.wait()
    assert (x == np.float16(2048 + comm.rank)).all()

    def append_digits(x, y):
        return x * 10 ** np.ceil(np.log10(y + 1)) + y

    digits = comm.exscan(np.array([comm.rank + 1.0]), op=append_digits)
    assert digits == [1, 1, 12, 123, 1234][comm.rank]
    with pytest.raises(plait.UnsupportedError, match="scan cannot use avg"):
        comm.scan(1.0, op="avg")


@on_communicator(3)
def test_uneven_gather_and_scatter(comm):
    counts, whole = [2, 0, 3], np.arange(5)
    own = np.zeros(counts[comm.rank], whole.dtype)
    comm.start.scatter(whole if comm.rank == 1 else None, own, root=1, counts=counts).wait()
    assert own.tolist() == [[0, 1], [], [2, 3, 4]][comm.rank]
    gathered = comm.gather(own, np.zeros_like(whole), root=2, counts=np.array(counts))
    assert gathered.tolist() == whole.tolist() if comm.rank == 2 else gathered is None
    with pytest.raises(plait.ArgumentError, match="add up to 5, but out has 6"):
        comm.gather(own, np.arange(6), root=comm.rank, counts=counts)
    with pytest.raises(plait.ArgumentError, match="2 counts for 3 ranks"):
        comm.scatter(whole, own, counts=[2, 3])
    comm.barrier()


@on_communicator(3)
def test_sendrecv_passes_long_tensors_round_a_ring(comm):
    after, before = (comm.rank + 1) % 3, (comm.rank - 1) % 3
    x, out = np.full(300_000, comm.rank), np.zeros(300_000, np.int64)
    assert (comm.sendrecv(x, after, out, before, tag=comm.rank, recv_tag=before) == before).all()
    request = comm.start.sendrecv(x, before, out)
    request.wait()
    assert request.source == after
    assert (out == after).all()
    with pytest.raises(plait.ArgumentError, match="overlap"):
        comm.sendrecv(x, after, x)
