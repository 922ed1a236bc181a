"""What ends a wait in torch.distributed and what does not: timeouts, signals and Ctrl-C."""

import os
import signal
import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

import plait
from ranks import on_process_group
from torch_versions import barrier

SHORT, LONG = timedelta(seconds=0.3), timedelta(seconds=60)
MORE_THAN_SHORT = 0.7


def group_with(timeout):
    """Its ranks have met, so that starting does not count against the timeout."""
    group = dist.new_group()
    dist.barrier(group)
    group.set_timeout(timeout)
    return group


def options_with(kind, timeout, async_op):
    options = kind()
    options.timeout, options.asyncOp = timeout, async_op
    return options


def finish(work):
    if work is not None:
        work.wait()


def calls_with(timeout, rank):
    """Each way in which PyTorch gives one call a timeout. All of them make rank 0 wait."""
    x, blocks = torch.ones(2), [torch.ones(2), torch.ones(2)]

    def allreduce(group, async_op):
        return group.allreduce([x], options_with(dist.AllreduceOptions, timeout, async_op))

    def gather(group):
        options = options_with(dist.GatherOptions, timeout, False)
        finish(group.gather([] if rank else [blocks], [x], options))

    def send_long(group):
        message = torch.ones(1 << 23)
        (dist.irecv if rank else dist.isend)(message, 1 - rank, group).wait(timeout)

    return {
        "barrier": lambda group: barrier(group, timeout),
        "async barrier": lambda group: barrier(group, timeout, async_op=True).wait(),
        "allreduce": lambda group: finish(allreduce(group, False)),
        "future": lambda group: allreduce(group, True).get_future().wait(),
        "gather": gather,
        "monitored barrier": lambda group: group.monitored_barrier(timeout),
        "receive": lambda group: (dist.isend if rank else dist.irecv)(x, 1 - rank, group).wait(
            timeout
        ),
        "send": send_long,
    }


@on_process_group(2)
def test_a_calls_own_timeout_may_be_longer_than_the_groups(rank):
    group = group_with(SHORT)
    for call in calls_with(LONG, rank).values():
        time.sleep(MORE_THAN_SHORT * rank)
        call(group)
        dist.barrier()
    if rank == 0:  # the group's own is still in force
        with pytest.raises(plait.TimeoutError):
            dist.barrier(group)
    dist.barrier()


@on_process_group(2)
def test_a_calls_own_timeout_may_be_shorter_than_the_groups(rank):
    for name, call in calls_with(SHORT, rank).items():
        group = group_with(timedelta(hours=1))
        if rank == 0:
            # A future's exception is always a plain RuntimeError.
            with pytest.raises(RuntimeError if name == "future" else plait.TimeoutError):
                call(group)
        dist.barrier()
        group.abort()


@on_process_group(2)
def test_a_calls_own_timeout_applies_to_no_other_call(rank):
    group = group_with(LONG)
    x, y = torch.full((1,), rank), torch.ones(1)
    earlier = dist.irecv(x, 1, group) if rank == 0 else None
    time.sleep(2.5)
    dist.barrier()
    barrier(group, timedelta(seconds=2))
    time.sleep(2.5 * rank)
    dist.all_reduce(y, group=group)
    earlier.wait() if rank == 0 else dist.send(x, 0, group)
    assert (x, y) == (1, 2)


@on_process_group(2)
def test_a_messages_time_counts_only_while_somebody_waits_for_it(rank):
    group = group_with(timedelta(seconds=1.5))
    word, long = torch.full((1,), rank), torch.full((1 << 23,), rank)
    if rank == 0:
        standing = [dist.irecv(word, 1, group), dist.isend(long, 1, group)]
        never = dist.irecv(torch.ones(1), None, group, tag=1)
    time.sleep(2)
    dist.barrier()
    dist.barrier(group)
    if rank == 1:
        standing = [dist.isend(word, 0, group), dist.irecv(long, 0, group)]
    for work in standing:
        work.wait()
    assert word == 1
    assert not long.any()
    if rank == 0:
        start = time.monotonic()
        with pytest.raises(plait.TimeoutError):
            never.wait()
        assert time.monotonic() - start >= 1.4
    dist.barrier()


def signal_soon(number, then=lambda: None):
    """The caller's next call has begun to wait by the time that the signal comes."""

    def send():
        os.kill(os.getpid(), number)
        time.sleep(0.3)
        then()

    threading.Timer(0.5, send).start()


WAITS = {
    "blocking": lambda x, rank: dist.all_reduce(x),
    "work": lambda x, rank: dist.all_reduce(x, async_op=True).wait(),
    "message": lambda x, rank: dist.send(2 * x, 0) if rank else dist.recv(x, 1),
}


@pytest.mark.parametrize("wait", WAITS)
@on_process_group(2)
def test_a_signal_handler_may_communicate_while_a_call_waits(rank, meet, wait):
    """So Lightning tells the other ranks of a SIGTERM, and saves a checkpoint."""
    x, states = torch.ones(1), [None, None]

    def save(*_):
        dist.all_gather_object(states, f"state {rank}")

    dist.barrier()
    if rank == 0:
        signal.signal(signal.SIGTERM, save)
        signal_soon(signal.SIGTERM, then=lambda: meet(2))
        WAITS[wait](x, rank)
        assert x == 2
    else:
        meet(2)
        WAITS[wait](x, rank)
        save()
    assert states == ["state 0", "state 1"]


@on_process_group(2)
def test_ctrl_c_ends_a_call_that_waits(rank):
    x = torch.ones(1)
    calls = [
        lambda group: dist.all_reduce(x, group=group),
        lambda group: dist.all_reduce(x, group=group, async_op=True).wait(),
        lambda group: dist.barrier(group),
        lambda group: dist.recv(x, 1, group),
        lambda group: dist.send(torch.ones(1 << 23), 1, group),
        lambda group: dist.gather(x, [x.clone(), x.clone()], 0, group),
        lambda group: group.monitored_barrier(timedelta(hours=1)),
    ]
    for call in calls:
        group = group_with(timedelta(hours=1))
        if rank == 0:
            signal_soon(signal.SIGINT)
            with pytest.raises(KeyboardInterrupt):
                call(group)
        dist.barrier()
        group.abort()
