"""Unusual tensors: those that gloo takes and the C interface refuses, and those without data."""

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp

import plait
from ranks import on_process_group
from torch_versions import all_gather_single, reduce_scatter_single

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:.*quantized tensor")


@on_process_group(2)
def test_a_receive_may_have_room_to_spare(rank):
    for length in (0, 3, 1 << 20):
        sent = torch.arange(length)
        for source in (0, None):
            room = torch.full((length + 5,), -1)
            if rank == 0:
                dist.send(sent, 1)
            else:
                assert dist.recv(room, source) == 0
                assert torch.equal(room, torch.cat([sent, torch.full((5,), -1)]))


@on_process_group(2)
def test_a_receive_takes_the_bytes_of_another_dtype(rank):
    sent, received = torch.tensor([1.5, -2]), torch.zeros(8, dtype=torch.uint8)
    if rank == 0:
        dist.send(sent, 1)
    else:
        dist.recv(received, 0)
        assert torch.equal(received.view(torch.float32), sent)


@on_process_group(2)
def test_a_message_that_does_not_fit_is_an_error(rank, meet):
    memory = torch.zeros(8)
    if rank == 0:
        dist.isend(torch.ones(8), 1)
    else:
        with pytest.raises(plait.MismatchError):
            dist.recv(memory[:4], 0)
        assert not memory[4:].any()
    meet(2)


@on_process_group(2)
def test_tensors_may_overlap(rank):
    def fresh():
        return torch.arange(4) + 10 * rank

    x = fresh()
    dist.all_reduce_coalesced([x, x, x[1:3]])
    assert x.tolist() == [10, 12, 14, 16]

    x = fresh()
    dist.all_gather([x, x], fresh())
    assert x.tolist() == [10, 11, 12, 13]

    x = fresh()
    all_gather_single(x, x[1:3])
    assert x.tolist() == [1, 2, 11, 12]

    x = fresh()
    reduce_scatter_single(x[1:3], x)
    assert x[1:3].tolist() == [[10, 12], [14, 16]][rank]

    x = fresh()
    dist.all_to_all_single(x, x)
    assert x.tolist() == [[0, 1, 10, 11], [2, 3, 12, 13]][rank]

    x = fresh()
    dist.scatter(x, None if rank else [x + 1, x], 0)
    assert x.tolist() == [[1, 2, 3, 4], [0, 1, 2, 3]][rank]


@on_process_group(2)
def test_a_rank_may_give_a_tensor_for_each_of_its_devices_as_with_gloo(rank):
    def results(group):
        summed, largest, copied, gathered = (
            [torch.tensor([rank + 1.0, 10 * index]) for index in range(3)] for _ in range(4)
        )
        sparse = [tensor.to_sparse() for tensor in summed]
        lists = [[torch.zeros(2) for _ in range(6)] for _ in range(3)]
        broadcast = dist.BroadcastOptions()
        broadcast.rootRank, broadcast.rootTensor = 1, 2
        works = [
            group.allreduce(summed),
            group.allreduce(largest, ReduceOp.MAX),
            group.broadcast(copied, broadcast),
            group.allgather(lists, gathered),
            group.allreduce(sparse),
        ]
        values = [work.get_future().wait() for work in works]
        return summed, largest, copied, lists, values[:4], [each.to_dense() for each in values[4]]

    torch.testing.assert_close(results(dist.group.WORLD), results(dist.new_group(backend="gloo")))


@on_process_group(3)
def test_the_mean_of_integers_is_rounded_towards_zero(rank):
    for dtype in (torch.int8, torch.int16, torch.int32, torch.int64):
        values = torch.tensor([[7, -7, 1], [7, -7, 0], [9, -9, 1]], dtype=dtype)[rank]
        means = [7, -7, 0]
        x = values.clone()
        dist.all_reduce(x, ReduceOp.AVG)
        assert x.tolist() == means
        x = values.clone()
        assert dist.all_reduce(x, ReduceOp.AVG, async_op=True).get_future().wait()[0] is not None
        assert x.tolist() == means
        x = values.clone()
        dist.all_reduce_coalesced([x[:1], x[1:]], ReduceOp.AVG)
        assert x.tolist() == means
        x = values.clone()
        dist.reduce(x, 1, ReduceOp.AVG)
        assert x.tolist() == (means if rank == 1 else values.tolist())
        reduce_scatter_single(x[:1], values, ReduceOp.AVG)
        assert x[0] == means[rank]
    beyond_floats = torch.tensor([2**60 + rank])
    dist.all_reduce(beyond_floats, ReduceOp.AVG)
    assert beyond_floats.item() == 2**60 + 1


class WithoutData(torch.Tensor):
    """A subclass that only wraps, and that hands itself on to the backend."""

    @staticmethod
    def __new__(cls):
        return torch.Tensor._make_wrapper_subclass(cls, (4,))

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), keywords=None):
        with torch._C._DisableTorchDispatch():
            return function(*arguments, **(keywords or {}))


def view_of_storage_resized_to(length):
    whole = torch.ones(1028)
    view = whole[1024:]
    whole.untyped_storage().resize_(length)
    return view


def calls_on(target, tensor, rank):
    """With a tensor of 4 elements in each role, on a group or on its backend."""

    def good(length=4):
        return torch.ones(length)

    return [
        lambda: target.allreduce([tensor]),
        lambda: target.allreduce_coalesced([good(), tensor]),
        lambda: target.broadcast([tensor]),
        lambda: target.reduce([tensor]),
        lambda: target.allgather([[good(), good()]], [tensor]),
        lambda: target.allgather([[good(), tensor]], [good()]),
        lambda: target._allgather_base(tensor, good(2)),
        lambda: target._reduce_scatter_base(good(2), tensor),
        lambda: target.reduce_scatter([good()], [[tensor, good()]]),
        lambda: target.alltoall_base(tensor, good(), [], []),
        lambda: target.gather([] if rank else [[good(), good()]], [tensor]),
        lambda: target.scatter([tensor], [] if rank else [[good(), good()]]),
        lambda: target.send([tensor], 1 - rank, 0),
        lambda: target.recv([tensor], 1 - rank, 0),
    ]


BAD_TENSORS = {
    "freed": lambda: view_of_storage_resized_to(0),
    "shrunk": lambda: view_of_storage_resized_to(4100),
    "wrapper": WithoutData,
    "meta": lambda: torch.ones(4, device="meta"),
    "quantised": lambda: torch.quantize_per_tensor(torch.ones(4), 0.1, 0, torch.qint8),
    "mkldnn": lambda: torch.ones(4).to_mkldnn(),
    "compressed rows": lambda: torch.ones(2, 2).to_sparse_csr(),
    "nested": lambda: torch.nested.nested_tensor([torch.ones(1), torch.ones(3)]),
}


@pytest.mark.parametrize("kind", BAD_TENSORS)
@on_process_group(2)
def test_a_tensor_without_plain_data_is_refused_and_the_next_call_works(rank, kind):
    group, tensor = dist.group.WORLD, BAD_TENSORS[kind]()
    calls = calls_on(group._get_backend(torch.device("cpu")), tensor, rank)
    for call in calls:
        with pytest.raises(plait.Error):
            call().wait()
    if kind != "meta":  # PyTorch itself answers a call on meta tensors, by doing nothing
        for call in calls_on(group, tensor, rank):
            with pytest.raises(RuntimeError):
                call().wait()
    x = torch.ones(2)
    dist.all_reduce(x)
    assert x.tolist() == [2, 2]


@on_process_group(2)
def test_conjugate_and_negative_views(rank):
    def views():
        return [
            torch.tensor([1 + 2j]).mul(rank + 1).conj(),
            torch.ones(1).mul(rank + 1)._neg_view(),
        ]

    backend = dist.group.WORLD._get_backend(torch.device("cpu"))
    for view, value in zip(views(), [1 - 2j, -1], strict=True):
        out = torch.zeros(2, dtype=view.dtype)
        dist.group.WORLD._allgather_base(out, view).wait()
        assert out.tolist() == [value, 2 * value]
        backend.allreduce([view]).wait()
        assert view.item() == 3 * value

    # As an output, PyTorch gives any backend a copy in the view's place. The manual says so.
    gloo = dist.new_group(backend="gloo")
    for on_plait, on_gloo in zip(views(), views(), strict=True):
        dist.group.WORLD.broadcast([on_plait]).wait()
        gloo.broadcast([on_gloo]).wait()
        assert on_plait.item() == on_gloo.item()
