"""The calls for objects. PLAIT_TEST_LARGE=1 adds objects of over 2 GiB, which need 16 GiB."""

import os
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import torch

import plait
from ranks import on_communicator


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, dict):
        assert_same(list(got.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        assert got.flags.aligned
        assert got.flags.writeable
        assert np.array_equal(got, expected)
    elif isinstance(expected, torch.Tensor):
        assert (got.requires_grad, got.is_leaf) == (expected.requires_grad, True)
        assert vars(got) == vars(expected)
        assert (got.dtype, got.layout) == (expected.dtype, expected.layout)
        assert got.is_sparse or got.stride() == expected.stride()
        assert torch.equal(got.to_dense(), expected.to_dense())
    else:
        assert got == expected


def numpy_arrays(rank):
    grid = np.arange(120_000.0).reshape(300, 400) + rank
    odd = np.full(40_001 + rank, rank, np.uint8)  # the next rank's array must be aligned even so
    kinds = [grid.astype(ml_dtypes.bfloat16), np.full(9000, str(rank), object), grid[:0], grid[0]]
    return [grid if rank % 2 else odd, grid.T, grid[::-1, ::2], *kinds, *[grid + 1] * rank]


def tensors(rank):
    grid = torch.arange(60_000.0).reshape(200, 300) + rank
    labelled = grid.clone()
    labelled.label = rank
    plain = [grid, grid.bfloat16(), grid > 7, grid[5], grid[1, 1], grid[:0], grid.T, grid[3:, ::7]]
    others = [grid[:2].to_sparse(), (grid * 1j).conj(), torch.nn.Parameter(grid), labelled]
    return {"plain": plain, "others": others, "learned": grid.clone().requires_grad_()}


MAKERS = [
    lambda rank: None,
    lambda rank: {"rank": rank},
    lambda rank: bytes(492 + rank),  # some of these fit in a header, and some do not
    lambda rank: bytes(16_364 + rank),  # the same for the longer header of a send
    lambda rank: list(range(50_000 * rank)),
    lambda rank: numpy_arrays(rank) if rank != 1 else "small",
    numpy_arrays,
    tensors,
]


def make_every_call(comm, make, root):
    every = [make(rank) for rank in range(comm.size)]
    own, is_root = every[comm.rank], comm.rank == root
    after, before = (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
    assert_same(comm.broadcast_object(own if is_root else None, root), every[root])
    assert_same(comm.allgather_object(own), every)
    assert_same(comm.gather_object(own, root), every if is_root else None)
    assert_same(comm.scatter_object(iter(every) if is_root else None, root), own)
    assert_same(comm.sendrecv_object(own, after, before, comm.rank, recv_tag=before), every[before])
    if not is_root:
        comm.send_object(own, root, 7)
    for rank in reversed(range(comm.size)):
        if is_root and rank != root:
            assert_same(comm.recv_object(rank, 7), every[rank])


@pytest.mark.parametrize(("size", "transport"), [(1, "auto"), (4, "auto"), (3, "tcp")])
def test_every_call_carries_every_kind_of_object(size, transport):
    @on_communicator(size, transport=transport)
    def run(comm):
        torch.set_num_threads(1)
        for index, make in enumerate(MAKERS):
            make_every_call(comm, make, (index + 2) % size)

    run()


@on_communicator(2)
def test_a_ranks_own_object_is_a_copy_except_in_a_broadcast(comm):
    own = {"small": np.zeros(3), "large": np.zeros(100_000)}
    assert comm.broadcast_object(own, 1) is own or comm.rank == 0
    copies = [*comm.allgather_object(own), *(comm.gather_object(own) or [])]
    copies.append(comm.scatter_object([own, own]))
    for array in own.values():
        array += 1
    assert not any(array.any() for copy in copies for array in copy.values())


@on_communicator(2)
def test_large_arrays_are_not_copied_into_the_pickle(comm):
    own = [np.ones(1_000_000), torch.ones(1_000_000, dtype=torch.float64)]
    tracemalloc.start()
    comm.broadcast_object(own)
    _, peak = tracemalloc.get_traced_memory()
    assert abs(peak - 16_000_000 * comm.rank) < 1_000_000


@on_communicator(3)
def test_an_object_that_does_not_pickle_raises_on_every_rank(comm):
    for others in ["small", np.ones(100_000)]:
        own = [np.ones(100_000), threading.Lock()] if comm.rank == 1 else others
        for call, arguments in [
            (comm.broadcast_object, (own, 1)),
            (comm.allgather_object, (own,)),
            (comm.gather_object, (own, 2)),
            (comm.scatter_object, ([others, others, own], 1)),
        ]:
            with pytest.raises(plait.ArgumentError, match=r"rank 1 cannot pickle.*lock") as raised:
                call(*arguments)
            assert isinstance(raised.value.__cause__, TypeError) == (comm.rank == 1)
            assert comm.allgather_object(comm.rank) == [0, 1, 2]
    with pytest.raises(plait.ArgumentError, match="cannot pickle"):
        comm.send_object(lambda: 0, comm.rank)
    with pytest.raises(plait.ArgumentError, match="rank 3"):
        comm.sendrecv_object("refused", comm.rank, 3)
    assert comm.sendrecv_object("next", comm.rank) == "next"
    with pytest.raises(plait.ArgumentError, match="the root has 2 objects for 3 ranks"):
        comm.scatter_object([1, 2])
    with pytest.raises(plait.ArgumentError, match="the root has no list of objects"):
        comm.scatter_object(None)
    with pytest.raises(plait.ArgumentError, match="root is 3"):
        comm.gather_object(1, 3)
    assert comm.error is None


def fail_in(pid):
    if os.getpid() == pid:
        raise LookupError("not here")


class Unwelcome:
    def __init__(self, pid):
        self.pid = pid

    def __reduce__(self):
        return fail_in, (self.pid,)


@on_communicator(3)
def test_an_object_that_does_not_unpickle_raises_only_there(comm):
    after = (comm.rank + 1) % 3
    for rest in [0, np.ones(100_000)]:
        own = [Unwelcome(comm.peer(1).pid), rest]
        for call, arguments in [
            (comm.broadcast_object, (own,)),
            (comm.allgather_object, (own,)),
            (comm.gather_object, (own, 1)),
            (comm.scatter_object, ([own] * 3, 1)),
            (comm.sendrecv_object, (own, after)),
        ]:
            if comm.rank == 1:
                with pytest.raises(LookupError, match="not here"):
                    call(*arguments)
            else:
                call(*arguments)
    assert comm.allgather_object(comm.rank) == [0, 1, 2]


@on_communicator(3)
def test_threads_send_and_receive_with_one_tag_from_any_source(comm):
    def make(rank, thread, index):
        value = 10_000 * rank + 100 * thread + index
        return (rank, thread, index), [np.full(5000 + value, value) for _ in range(index % 3)]

    def send(thread):
        for index in range(40):
            comm.send_object(make(comm.rank, thread, index), 0)

    def receive(_):
        keys = []
        for _ in range(60):
            key, arrays = comm.recv_object()
            assert_same((key, arrays), make(*key))
            keys.append(key)
        assert sorted(keys, key=lambda key: key[:2]) == sorted(keys)
        return keys

    with ThreadPoolExecutor(4) as pool:
        if comm.rank == 0:
            assert len({key for keys in pool.map(receive, range(4)) for key in keys}) == 240
        else:
            list(pool.map(send, range(3)))


@on_communicator(2)
def test_a_probe_tells_who_sent_an_object(comm):
    if comm.rank == 1:
        comm.send_object(np.ones(100_000), 0, 5)
    else:
        assert comm.recv_object(comm.probe(tag=5).source, 5).sum() == 100_000


@on_communicator(3)
def test_ranks_that_disagree_on_the_root_get_a_mismatch(comm):
    with pytest.raises(plait.MismatchError, match="root 1"):
        comm.gather_object(comm.rank, comm.rank % 2)


@on_communicator(2)
def test_a_rank_that_cannot_take_a_part_leaves_nobody_waiting(comm):
    if comm.rank == 0:
        endless = np.lib.stride_tricks.as_strided(np.zeros(1, np.uint8), (2**55,), (1,))
        with pytest.raises(plait.AbortedError):
            comm.send_object(endless, 1)
    else:
        with pytest.raises(MemoryError):
            comm.recv_object()


@pytest.mark.skipif(not os.environ.get("PLAIT_TEST_LARGE"), reason="it needs PLAIT_TEST_LARGE=1")
@pytest.mark.parametrize("kind", [np.asarray, bytes])
@on_communicator(2, timeout=100)
def test_an_object_may_have_over_2_gib(comm, kind):
    length = 2**31 + 5
    own = None
    if comm.rank == 0:
        own = np.zeros(length, np.uint8)
        own[-1] = 7
        own = kind(own)

    def check(got):
        assert (len(got), got[0], got[-1]) == (length, 0, 7)

    check(comm.broadcast_object(own))
    if comm.rank == 0:
        comm.send_object(own, 1)
        comm.gather_object(own, 1)
        comm.scatter_object([None, own])
    else:
        check(comm.recv_object())
        check(comm.gather_object(None, 1)[0])
        check(comm.scatter_object())
