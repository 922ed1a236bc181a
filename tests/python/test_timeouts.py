"""A call's own timeout applies to that call, and to no other."""

import math
import threading
import time
from datetime import timedelta

import numpy as np
import pytest

import plait
from ranks import on_communicator

SHORT, LATE, HOUR = 0.05, 0.9, 3600


def calls_for(comm):
    """Arguments with which each call, on two ranks, cannot end without the other rank."""
    peer, one, two = 1 - comm.rank, np.ones(1), np.ones(2)
    return {
        "allreduce": ([one], {}),
        "allreduce_list": ([[one, two]], {}),
        "reduce": ([one], {"root": comm.rank}),
        "reduce_scatter": ([two, one], {}),
        "broadcast": ([one, peer], {}),
        "barrier": ([], {}),
        "allgather": ([one, two], {}),
        "alltoall": ([two], {}),
        "gather": ([one, two], {"root": comm.rank}),
        "scatter": ([None, one], {"root": peer}),
        "send": ([np.ones(1 << 16), peer], {}),
        "recv": ([one, peer], {}),
        "recv_up_to": ([one, peer], {}),
        "probe": ([peer], {}),
    }


def blocking(comm, name, timeout):
    arguments, options = calls_for(comm)[name]
    getattr(comm, name)(*arguments, **options, timeout=timeout)


def by_request(comm, name, timeout):
    arguments, options = calls_for(comm)[name]
    getattr(comm.start, name)(*arguments, **options, timeout=timeout).wait()


either_way = pytest.mark.parametrize("make", [blocking, by_request])


@either_way
@on_communicator(2, timeout=HOUR)
def test_every_call_takes_a_shorter_timeout(comm, make):
    for name in calls_for(comm):
        with comm.split(0) as group:
            comm.barrier()
            if comm.rank == 0:
                with pytest.raises(plait.TimeoutError, match="rank 1"):
                    make(group, name, SHORT)
            comm.barrier()
            with pytest.raises(plait.TimeoutError):
                group.barrier()


@on_communicator(2, timeout=HOUR)
def test_split_shrink_and_close_take_a_shorter_timeout(comm):
    first, second = comm.split(0), comm.split(0)
    second.barrier()
    if comm.rank == 0:
        with pytest.raises(plait.TimeoutError, match="rank 1"):
            first.split(0, timeout=SHORT)
        # After a broadcast, closing waits until the other ranks have entered it.
        second.broadcast(b"x")
        with pytest.raises(plait.TimeoutError, match="rank 1"):
            second.close(timeout=SHORT)
        with first.shrink(timeout=SHORT) as alone:
            assert alone.size == 1
    comm.barrier()


@pytest.mark.parametrize("timeout", [HOUR, math.inf])
@either_way
@on_communicator(2)
def test_a_longer_timeout_or_none_outlasts_the_communicators(comm, make, timeout, meet):
    comm.barrier()
    if comm.rank == 1:
        time.sleep(LATE)
        comm.barrier()
        time.sleep(LATE)
        comm.send(np.ones(1), 0)
    else:
        comm.set_timeout(SHORT)
        make(comm, "barrier", timeout)
        make(comm, "recv", timeout)
        with pytest.raises(plait.TimeoutError):
            comm.barrier()
    meet(2)
    with pytest.raises(plait.TimeoutError):
        comm.barrier()


@on_communicator(2)
def test_a_timeout_does_not_reach_a_later_call(comm):
    def wait_for_a_late_rank():
        time.sleep(LATE * comm.rank)
        comm.barrier()

    comm.send(b"x", comm.rank, timeout=SHORT)
    wait_for_a_late_rank()
    # The library refuses the first, and the extension the second.
    for source in [2, 2**40]:
        with pytest.raises((plait.ArgumentError, OverflowError)):
            comm.start.probe(source, timeout=SHORT)
        wait_for_a_late_rank()


@on_communicator(2)
def test_a_bad_timeout_is_refused_and_loses_nothing(comm):
    comm.send(b"kept", 1 - comm.rank)
    uses = [
        lambda timeout, make=make, name=name: make(comm, name, timeout)
        for make in [blocking, by_request]
        for name in calls_for(comm)
    ]
    uses += [lambda timeout: comm.split(0, timeout=timeout)]
    uses += [lambda timeout, call=call: call(timeout=timeout) for call in [comm.shrink, comm.close]]
    for use in uses:
        for timeout in [0, -1, -math.inf, math.nan]:
            with pytest.raises(plait.ArgumentError, match=f"timeout is {timeout}, .* above 0"):
                use(timeout)
        for timeout in ["3", timedelta(seconds=3)]:
            with pytest.raises(TypeError, match="timeout must be a number of seconds"):
                use(timeout)
    out = bytearray(4)
    comm.recv(out, timeout=np.float32(30))
    assert out == b"kept"
    comm.barrier()


@on_communicator(2)
def test_a_slow_reduction_holds_up_neither_messages_nor_other_communicators(comm, meet):
    reducing, others_done = threading.Event(), threading.Event()

    def slow(x, y):
        reducing.set()
        assert others_done.wait(60)
        return x + y

    with comm.split(0) as group:
        x = np.ones(1)
        # Rank 0 starts first, so its reduction runs on a progress thread.
        if comm.rank == 1:
            meet(2)
            others_done.set()
        request = comm.start.allreduce(x, op=slow)
        if comm.rank == 0:
            meet(2)
        assert reducing.wait(60)
        y = np.ones(1)
        group.start.allreduce(y, op=np.add).wait()
        comm.send(y, 1 - comm.rank)
        comm.start.recv(y).wait()
        others_done.set()
        request.wait()
        assert x == y == 2
