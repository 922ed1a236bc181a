"""torch.distributed's collectives, above all those that PyTorch's suite runs only on gloo."""

import re
import time

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp

import plait
import plait.torch
from ranks import on_process_group
from torch_versions import all_gather_single, needs_pytorch, reduce_scatter_single

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:.*experimental")
either_way = pytest.mark.parametrize("async_op", [False, True], ids=["block", "async"])
same = torch.testing.assert_close

DTYPES = sorted(
    {
        dtype
        for name, dtype in vars(torch).items()
        if isinstance(dtype, torch.dtype) and not name.startswith("q")
    },
    key=str,
)


def call(collective, *arguments, async_op, **options):
    work = collective(*arguments, async_op=async_op, **options)
    if async_op:
        work.wait()


def data(rank, *shape):
    return torch.randint(1, 9, shape, generator=torch.Generator().manual_seed(rank)).float()


def every(*shape):
    return torch.stack([data(rank, *shape) for rank in range(dist.get_world_size())])


@either_way
@on_process_group(3)
def test_every_reduce_op_in_every_reducing_collective(rank, async_op):
    whole, integers = every(3, 4), every(3, 4).long()
    premultiplied = dist._make_nccl_premul_sum
    cases = [
        (ReduceOp.SUM, whole, whole.sum(0)),
        (ReduceOp.AVG, whole, whole.mean(0)),
        (ReduceOp.PRODUCT, whole, whole.prod(0)),
        (ReduceOp.MIN, whole, whole.amin(0)),
        (ReduceOp.MAX, whole, whole.amax(0)),
        (premultiplied(0.5), whole, whole.sum(0) / 2),
        (premultiplied(torch.tensor([2.0])), whole, whole.sum(0) * 2),
        (ReduceOp.BAND, integers, integers[0] & integers[1] & integers[2]),
        (ReduceOp.BOR, integers, integers[0] | integers[1] | integers[2]),
        (ReduceOp.BXOR, integers, integers[0] ^ integers[1] ^ integers[2]),
    ]
    for op, inputs, expected in cases:
        x = inputs[rank].clone()
        call(dist.all_reduce, x, op, async_op=async_op)
        same(x, expected)

        x = inputs[rank].clone()
        call(dist.all_reduce_coalesced, [x[0], x[1:]], op, async_op=async_op)
        same(x, expected)

        x = inputs[rank].clone()
        call(dist.reduce, x, 1, op, async_op=async_op)
        same(x, expected if rank == 1 else inputs[rank])

        x = inputs[rank].clone()
        for collective, given in [(reduce_scatter_single, x), (dist.reduce_scatter, list(x))]:
            out = torch.zeros_like(x[0])
            call(collective, out, given, op, async_op=async_op)
            same(out, expected[rank])
            same(x, inputs[rank])


@either_way
@on_process_group(3)
def test_uneven_lists(rank, async_op):
    def blocks(fill):
        return [fill(other, other, 2) for other in range(3)]

    def zeros(_, *shape):
        return torch.zeros(shape)

    out = blocks(zeros)
    call(dist.all_gather, out, data(rank, rank, 2), async_op=async_op)
    same(out, blocks(data))

    out = blocks(zeros) if rank == 2 else None
    call(dist.gather, data(rank, rank, 2), out, 2, async_op=async_op)
    same(out, blocks(data) if rank == 2 else None)

    x = torch.zeros(rank, 2)
    call(dist.scatter, x, out, 2, async_op=async_op)
    same(x, data(rank, rank, 2))

    call(dist.reduce_scatter, x, blocks(data), async_op=async_op)
    same(x, 3 * data(rank, rank, 2))

    out = [torch.zeros(rank, 2) for _ in range(3)]
    call(dist.all_to_all, out, [block + rank for block in blocks(data)], async_op=async_op)
    same(out, [data(rank, rank, 2) + sender for sender in range(3)])


@either_way
@on_process_group(3)
def test_lists_of_long_blocks_give_the_bits_of_the_single_tensor_forms(rank, async_op):
    """Each of such blocks has a collective of its own."""
    for dtype, op in [(torch.float32, ReduceOp.SUM), (torch.bfloat16, ReduceOp.AVG)]:
        whole = torch.randn(3, 200_000, generator=torch.Generator().manual_seed(rank)).to(dtype)
        expected, gathered = torch.empty_like(whole[0]), torch.empty_like(whole)
        reduce_scatter_single(expected, whole, op)
        all_gather_single(gathered, expected)
        blocks = list(whole)
        call(dist.reduce_scatter, blocks[1], blocks, op, async_op=async_op)
        assert torch.equal(blocks[1], expected)
        call(dist.all_gather, blocks, blocks[1], async_op=async_op)
        assert torch.equal(whole, gathered)


@either_way
@on_process_group(3)
def test_single_tensor_forms(rank, async_op):
    out = torch.zeros(3, 2)
    call(dist.all_to_all_single, out, data(rank, 3, 2), async_op=async_op)
    same(out, every(3, 2)[:, rank])

    out = torch.zeros(3 * rank, 2)
    call(dist.all_to_all_single, out, data(rank, 3, 2), [rank] * 3, [0, 1, 2], async_op=async_op)
    same(out, every(3, 2).split([0, 1, 2], dim=1)[rank].reshape(-1, 2))

    out = torch.zeros(3, 4)
    out[rank] = data(rank, 4)
    call(all_gather_single, out, out[rank], async_op=async_op)
    same(out, every(4))


@needs_pytorch("2.14", "there is no gather_single")
@either_way
@on_process_group(3)
def test_gather_into_a_single_tensor(rank, async_op):
    out = torch.zeros(3, 4)
    call(dist.gather_single, data(rank, 4), out, 1, async_op=async_op)
    same(out, every(4) if rank == 1 else torch.zeros(3, 4))


@either_way
@on_process_group(3)
def test_coalesced_forms(rank, async_op):
    lengths = [2, 5]
    inputs = [data(rank, length) for length in lengths]
    out = [[torch.zeros(length) for length in lengths] for _ in range(3)]
    call(dist.all_gather_coalesced, out, inputs, async_op=async_op)
    same(out, [[data(other, length) for length in lengths] for other in range(3)])

    def coalesced(collective, *lists):
        with dist._coalescing_manager(async_ops=async_op) as manager:
            for arguments in zip(*lists, strict=True):
                collective(*arguments)
        manager.wait()

    wholes = [torch.zeros(3, length) for length in lengths]
    coalesced(all_gather_single, wholes, inputs)
    same(wholes, [every(length) for length in lengths])
    coalesced(reduce_scatter_single, inputs, wholes)
    same(inputs, [3 * data(rank, length) for length in lengths])
    inputs[1] = inputs[1].long()
    coalesced(dist.all_reduce, inputs)
    same(inputs, [3 * every(2).sum(0), 3 * every(5).sum(0).long()])


@either_way
@on_process_group(3)
def test_sparse_allreduce(rank, async_op):
    dense = every(6, 5, 2) * (every(6, 5, 1) > 6)
    dense[1] = 0
    for sparse_dimensions in (1, 2, 3):
        for op, expected in [(ReduceOp.SUM, dense.sum(0)), (ReduceOp.AVG, dense.mean(0))]:
            x = dense[rank].to_sparse(sparse_dimensions)
            call(dist.all_reduce, x, op, async_op=async_op)
            same(x.to_dense(), expected)
    with pytest.raises(plait.UnsupportedError, match="sparse"):
        dist.all_reduce(x, ReduceOp.MAX)
    with pytest.raises(plait.MismatchError, match="sparse tensor of shape"):
        dist.all_reduce(torch.ones(rank + 1).to_sparse())


@on_process_group(2)
def test_every_dtype_is_moved(rank):
    for dtype in DTYPES:
        raw = torch.arange(64, dtype=torch.uint8).view(2, 2, 16) % (2 if dtype == torch.bool else 9)
        raw[1] = raw[1].flip(1)
        mine = raw[rank].clone().view(dtype)
        outs = [torch.zeros_like(raw) for _ in range(5)]
        single, listed, gathered, exchanged, broadcast = (out.view(dtype) for out in outs)
        all_gather_single(single, mine)
        dist.all_gather(list(listed), mine)
        for root in range(2):
            dist.gather(mine, list(gathered) if rank == root else None, root)
        dist.all_to_all(list(exchanged), [mine, mine])
        outs[4][:] = raw * rank
        dist.broadcast(broadcast, 1)
        assert all(torch.equal(out, raw) for out in outs), dtype


@on_process_group(2)
def test_every_dtype_with_arithmetic_is_summed(rank):
    for dtype in DTYPES:
        if re.fullmatch(r"torch\.(bits.*|float4.*|u?int[1-7])", str(dtype)):
            continue  # PyTorch cannot even convert to these
        x, out = torch.tensor([1.0, 2, 4]).to(dtype), torch.tensor([8.0]).to(dtype)
        expected = torch.tensor([2.0, 4, 8]).to(dtype)
        dist.all_reduce(x)
        assert torch.equal(x.view(torch.uint8), expected.view(torch.uint8)), dtype
        dist.reduce_scatter(out, [x[:1], x[:1]])
        assert torch.equal(out.view(torch.uint8), expected[1:2].view(torch.uint8)), dtype


@either_way
@on_process_group(2)
def test_strided_tensors_leave_their_gaps_alone(rank, async_op):
    base = data(rank, 4, 6)
    expected = base.clone()
    expected[:, ::2] = every(4, 6).sum(0)[:, ::2]
    call(dist.all_reduce, base[:, ::2], async_op=async_op)
    same(base, expected)

    expected[:, 1], expected[:, 4] = every(4)
    call(dist.all_gather, [base[:, 1], base[:, 4]], data(rank, 4), async_op=async_op)
    same(base, expected)

    x = data(rank, 3, 4) if rank else data(rank, 3, 4).t().contiguous().t()
    call(dist.all_reduce, x, async_op=async_op)
    same(x, every(3, 4).sum(0))


@either_way
@on_process_group(2)
def test_parameters_and_inference_tensors(rank, async_op):
    for dtype in (torch.float32, torch.complex64):
        out = [torch.zeros(3, dtype=dtype, requires_grad=True) for _ in range(2)]
        call(dist.all_gather, out, data(rank, 3).to(dtype).requires_grad_(), async_op=async_op)
        same(torch.stack(out), every(3).to(dtype))
        call(dist.reduce, out[0], 0, async_op=async_op)
        same(out[0], data(0, 3).to(dtype) * (2 - rank))
    with torch.inference_mode():
        out = [torch.zeros(3) for _ in range(2)]
        dist.all_gather(out, data(rank, 3), async_op=True).get_future().wait()
    same(torch.stack(out), every(3))


@on_process_group(3)
def test_batched_send_and_receive(rank):
    length = 1 << 21
    received = [torch.zeros(length) for _ in range(2)]
    operations = [
        dist.P2POp(dist.isend, data(rank, length), (rank + 1) % 3, tag=1),
        dist.P2POp(dist.isend, -data(rank, length), (rank + 1) % 3, tag=2),
        dist.P2POp(dist.irecv, received[1], (rank - 1) % 3, tag=2),
        dist.P2POp(dist.irecv, received[0], (rank - 1) % 3, tag=1),
    ]
    for work in dist.batch_isend_irecv(operations):
        work.wait()
    same(received, [data((rank - 1) % 3, length), -data((rank - 1) % 3, length)])


@on_process_group(2)
def test_object_collectives(rank):
    gathered = [None, None]
    dist.all_gather_object(gathered, {"rank": "x" * rank})
    assert gathered == [{"rank": ""}, {"rank": "x"}]
    objects = [None, None] if rank else gathered
    (dist.recv_object_list if rank else dist.send_object_list)(objects, 1 - rank)
    assert objects == gathered


@on_process_group(2)
def test_bad_arguments_are_refused_and_the_next_call_works(rank):
    x = torch.ones(3)
    refusals = [
        (lambda: dist.all_gather([x], x), "1 tensors for 2 ranks"),
        (lambda: dist.all_reduce(x, ReduceOp.BAND), "band.*float32"),
        (lambda: dist.all_reduce(torch.ones(1).expand(3)), "overlap"),
        (lambda: dist.all_to_all_single(x.clone(), x), "3 rows cannot be split"),
        (lambda: dist.all_to_all_single(x.clone(), x, [1, 1], [1, 1]), "do not add up"),
        (lambda: all_gather_single(torch.ones(5), x), "5"),
        (lambda: dist.send(x, 1 - rank, tag=-1), "negative"),
    ]
    for refused, words in refusals:
        with pytest.raises(plait.Error, match=words):
            refused()
    dist.all_reduce(x)
    same(x, torch.full((3,), 2.0))


@either_way
@on_process_group(2)
def test_the_roots_tensor_may_be_another_ranks_place_in_its_list(rank, async_op):
    x, other = data(rank, 3), torch.zeros(3)
    dist.gather(x.clone(), [x.clone(), other] if rank else None, 1)  # opens the links
    time.sleep(0.1 * rank)
    call(dist.gather, x, [x, other] if rank else None, 1, async_op=async_op)
    if rank:
        same(torch.stack([x, other]), every(3))


@pytest.mark.parametrize("collective", [dist.gather, dist.scatter])
@on_process_group(2)
def test_a_block_that_is_refused_is_not_taken_for_the_next_calls(rank, collective):
    def move(value, tensor=None):
        tensor = torch.full((3,), value) if tensor is None else tensor
        collective(tensor, None if rank else [torch.full((3,), value), tensor], 0)

    if rank == (collective is dist.scatter):
        with pytest.raises(RuntimeError, match="overlap"):
            move(1.0, torch.ones(1).expand(3))
        with pytest.raises(plait.AbortedError):
            move(2.0)
    else:
        with pytest.raises(plait.AbortedError):  # noqa: PT012 (a small block is sent at once)
            move(1.0)
            dist.barrier()


@on_process_group(2)
def test_the_communicator_takes_pytorchs_tensors(rank):
    comm = plait.torch.communicator()
    assert comm is dist.group.WORLD._get_backend(torch.device("cpu")).comm
    alone = [dist.new_group([each]) for each in range(2)][rank]
    assert (comm.size, plait.torch.communicator(alone).size) == (2, 1)
    x = torch.nn.Parameter(torch.ones(3, dtype=torch.bfloat16))
    exported = x if torch.__version__ >= "2.14" else x.detach()  # older ones export no parameter
    comm.allreduce(exported, op=lambda x, y: x + y)
    assert x.tolist() == [2, 2, 2]
    refusals = [
        (torch.ones(2, dtype=torch.complex64).conj(), "conjugate"),
        (torch.ones(2, dtype=torch.complex64).conj().imag, "negative"),
        (torch.ones(2, device="meta"), "meta"),
        (torch.ones(2).to_sparse(), "layout"),
    ]
    for tensor, words in refusals:
        with pytest.raises((BufferError, RuntimeError), match=words):
            comm.allreduce(tensor)
