"""Probes, and receives that offer room to spare, blocking or not."""

import ml_dtypes
import numpy as np
import pytest
import torch

import plait
from ranks import on_communicator


def blocking(comm, name, *arguments, **options):
    return getattr(comm, name)(*arguments, **options)


def by_request(comm, name, *arguments, **options):
    request = getattr(comm.start, name)(*arguments, **options)
    assert request.wait()
    assert request.source == request.info.source
    return request.info


either_way = pytest.mark.parametrize("make", [blocking, by_request])

DTYPES = [np.float32, np.bool_, np.complex64, ml_dtypes.bfloat16, ml_dtypes.int4]


@either_way
@on_communicator(3)
def test_a_probe_describes_a_message_and_leaves_it(comm, make):
    for tag, dtype in enumerate(DTYPES):
        for length in [0, 5, 300_000]:
            sent = (np.arange(length) % 7).astype(dtype)
            if comm.rank == 1 + tag % 2:
                comm.send(sent, 0, tag=tag)
            elif comm.rank == 0:
                info = make(comm, "probe", tag=tag)
                assert info == plait.MessageInfo(1 + tag % 2, np.dtype(dtype), length)
                assert make(comm, "probe", info.source, tag=tag) == info
                out = np.empty(info.length, info.dtype)
                comm.recv(out, info.source, tag=tag)
                assert out.tobytes() == sent.tobytes()


@on_communicator(1)
def test_a_probe_describes_dtypes_that_numpy_cannot_name(comm):
    records = np.array([(1.5, 2), (2.5, 3)], [("score", "f4"), ("rank", "i8")])
    comm.send(records, 0)
    info = comm.probe()
    out = np.empty(info.length, info.dtype)
    comm.recv(out)
    assert (out.view(records.dtype) == records).all()

    comm.send(torch.zeros(3, dtype=torch.uint8).view(torch.float4_e2m1fn_x2), 0)
    assert comm.probe() == (0, ml_dtypes.float4_e2m1fn, 3)


@either_way
@on_communicator(2)
def test_a_receive_with_room_to_spare_learns_how_much_came(comm, make):
    for length in [0, 3, 200_000, 250_000]:
        if comm.rank == 1:
            comm.send(np.arange(length), 0)
            continue
        room = np.full(500_000, -1)
        assert make(comm, "recv_up_to", room[::2]) == (1, np.int64, length)
        assert (room[: 2 * length : 2] == np.arange(length)).all()
        assert (room == -1).sum() == room.size - length


@either_way
@on_communicator(2)
def test_a_message_that_is_longer_than_the_room_is_kept(comm, make):
    for length in [11, 200_000]:
        if comm.rank == 1:
            comm.send(np.arange(length), 0)
            continue
        room = np.full(10, -1)
        with pytest.raises(plait.ArgumentError, match=f"rank 1 .* has {length} elements"):
            make(comm, "recv_up_to", room, 1)
        assert (room == -1).all()
        room = np.empty(length, np.int64)
        assert make(comm, "recv_up_to", room, 1).length == length
        assert (room == np.arange(length)).all()
    comm.barrier()


@either_way
@on_communicator(2)
def test_a_source_that_is_no_rank_is_refused(comm, make):
    comm.send(b"kept", 1 - comm.rank)
    out = bytearray(4)
    for call in [("probe",), ("recv_up_to", out), ("recv", out)]:
        for source, cause in [(2, "rank 2, .* 0 to 1"), (-1, "rank -1"), (-(2**31), "negative")]:
            with pytest.raises(plait.ArgumentError, match=cause):
                make(comm, *call, source)
        with pytest.raises(TypeError, match="source"):
            make(comm, *call, "1")
    assert comm.recv(out) == 1 - comm.rank
    assert out == b"kept"
    comm.barrier()


@on_communicator(2)
def test_a_request_has_no_info_until_it_has_ended(comm):
    request = comm.start.probe()
    assert (request.info, request.source) == (None, None)
    comm.barrier()
    comm.send(b"ab", 1 - comm.rank)
    request.wait()
    assert request.info == (1 - comm.rank, np.uint8, 2)
    comm.barrier()


@on_communicator(1)
def test_recv_takes_no_shorter_message(comm):
    comm.send(b"ab", 0)
    with pytest.raises(plait.MismatchError, match=r"2 x uint8.*3 x uint8"):
        comm.recv(bytearray(3))
