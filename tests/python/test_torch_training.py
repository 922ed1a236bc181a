"""What runs on top of the backend trains as one process would, or as it does on gloo."""

import copy
import functools
import re
import sys
import time
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

from plait.torch import shared_buckets_hook
from ranks import on_process_group, run_command
from torch_versions import functional_all_gather, functional_reduce_scatter

same = torch.testing.assert_close


def make_model():
    return nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 32), nn.Linear(32, 3))


def train(model, part=slice(None), steps=4):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(steps):
        batch = torch.randn(4, 8, generator=torch.Generator().manual_seed(step))
        optimizer.zero_grad()
        model(batch[part]).square().mean().backward()
        optimizer.step()
    return [
        each.full_tensor() if hasattr(each, "placements") else each for each in model.parameters()
    ]


def share(rank):
    return slice(rank, None, dist.get_world_size())


@pytest.mark.parametrize(
    ("hook", "tolerance"),
    [
        (None, 1e-6),
        (default_hooks.allreduce_hook, 1e-6),
        (default_hooks.fp16_compress_hook, 1e-3),
    ],
)
@on_process_group(2)
def test_ddp_with_many_buckets(rank, hook, tolerance):
    alone = make_model()
    model = DistributedDataParallel(copy.deepcopy(alone), bucket_cap_mb=0.0005)
    if hook:
        model.register_comm_hook(None, hook)
    same(train(model, share(rank)), train(alone), atol=tolerance, rtol=0)


@on_process_group(2)
def test_powersgd_keeps_its_order_when_ranks_differ_in_pace(rank):
    def run(model, pause):
        model = DistributedDataParallel(model, bucket_cap_mb=0.0005)
        model.module[1].register_full_backward_hook(lambda *_: time.sleep(pause))
        state = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2, min_compression_rate=0.5)
        model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
        return train(model, share(rank), steps=8)

    model = make_model()
    same(run(copy.deepcopy(model), 0.03 * rank), run(model, 0.03), atol=0, rtol=0)


@on_process_group(2)
def test_a_slow_callback_of_one_step_does_not_reorder_the_next(rank):
    def hook(_, bucket):
        time.sleep(0.02 * rank)
        future = dist.all_reduce(bucket.buffer().div_(2), async_op=True).get_future()
        averaged = future.then(lambda done: done.value()[0])
        if rank == 0 and bucket.is_last():
            future.add_done_callback(lambda _: time.sleep(0.1))
        return averaged

    alone = nn.Sequential(*[nn.Linear(8, 8, bias=False) for _ in range(2)])
    model = DistributedDataParallel(copy.deepcopy(alone), bucket_cap_mb=0.0002)
    model.register_comm_hook(None, hook)
    same(train(model, share(rank)), train(alone))


@on_process_group(2)
def test_a_hooks_callbacks_may_go_through_another_group_and_back(rank):
    other = dist.new_group()

    def average(tensor, group=None):
        time.sleep(0.02 * rank)
        return dist.all_reduce(tensor, dist.ReduceOp.AVG, group, async_op=True).get_future()

    def hook(_, bucket):
        def second(_):
            third = average(bucket.buffer(), other).then(lambda _: average(bucket.buffer()).wait())
            return third.wait()[0]

        return average(bucket.buffer()).then(second)

    alone = make_model()
    model = DistributedDataParallel(copy.deepcopy(alone), bucket_cap_mb=0.0005)
    model.register_comm_hook(None, hook)
    same(train(model, share(rank)), train(alone))


@pytest.mark.parametrize("divides", [False, True])
@on_process_group(2)
def test_ddp_with_uneven_inputs(rank, divides):
    """Without the division, DDP's C++ waits for a work whose Python object is gone."""
    model = DistributedDataParallel(nn.Linear(2, 1, bias=False))
    gradients = []
    with model.join(divide_by_initial_world_size=divides):
        for _ in range(1 + 2 * rank):
            model.zero_grad()
            model(torch.ones(1, 2)).sum().backward()
            gradients.append(model.module.weight.grad[0, 0].item())
    assert gradients == [1] + [0.5 if divides else 1] * 2 * rank


@on_process_group(2)
def test_powersgd_with_uneven_inputs(rank):
    model = DistributedDataParallel(make_model(), bucket_cap_mb=0.0005)
    state = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2, min_compression_rate=0.5)
    model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    before = model.module[2].weight.detach().clone()
    with model.join():
        train(model, share(rank), steps=4 + 4 * rank)
    weight = model.module[2].weight.detach()
    assert weight.isfinite().all()
    assert not torch.equal(weight, before)
    same(*functional_all_gather(weight, 0, dist.group.WORLD).chunk(2), atol=0, rtol=0)


@on_process_group(2)
def test_autograds_hooks_may_reach_their_groups_in_any_order(rank):
    groups = [dist.new_group() for _ in range(3)]
    weights = [torch.full((2,), 1.0 + index, requires_grad=True) for index in range(3)]
    futures = []

    def start_sum(group, weight):
        work = dist.all_reduce(weight.grad, group=group, async_op=True)
        futures.append(work.get_future().then(lambda done: done.value()[0]))

    for group, weight in zip(groups, weights, strict=True):
        weight.register_post_accumulate_grad_hook(functools.partial(start_sum, group))
    sum(weight.square().sum() for weight in weights[:: 1 if rank else -1]).backward()
    firsts = [gradient[0].item() for gradient in torch.futures.wait_all(futures)]
    assert firsts == [4, 8, 12][:: -1 if rank else 1]


def is_mapped_from_a_memfd(address):
    for line in Path("/proc/self/maps").read_text().splitlines():
        low, high = (int(bound, 16) for bound in line.split()[0].split("-"))
        if low <= address < high:
            return "/memfd:" in line
    return False


@pytest.mark.parametrize("as_view", [False, True], ids=["copied", "views"])
@on_process_group(2)
def test_ddps_buckets_can_live_in_shared_memory(rank, as_view):
    places = []

    def hook(group, bucket):
        future = shared_buckets_hook(group, bucket)
        places.append(bucket.buffer().data_ptr())
        return future

    alone = nn.Sequential(nn.Linear(8, 512), nn.Linear(512, 512), nn.Linear(512, 512))
    model = DistributedDataParallel(
        copy.deepcopy(alone), bucket_cap_mb=1, gradient_as_bucket_view=as_view
    )
    model.register_comm_hook(None, hook)
    same(train(model, share(rank)), train(alone))
    assert places[-3:] == places[-6:-3]
    assert [is_mapped_from_a_memfd(place) for place in places[-3:]] == [True, True, False]
    with model.join():
        train(model, steps=1 + rank)
    same(*functional_all_gather(model.module[1].weight.detach(), 0, dist.group.WORLD).chunk(2))


@pytest.mark.parametrize("hook", [None, shared_buckets_hook])
@on_process_group(2)
def test_ddp_with_sparse_gradients(rank, hook):
    model = DistributedDataParallel(nn.Embedding(4, 2, sparse=True))
    if hook:
        model.register_comm_hook(None, hook)
    model(torch.tensor([rank, 3])).sum().backward()
    assert model.module.weight.grad.to_dense()[:, 0].tolist() == [0.5, 0.5, 0, 1]


@pytest.mark.parametrize("shape", [(4,), (2, 2)], ids=["sharded", "hybrid"])
@on_process_group(4)
def test_fsdp2(rank, shape):
    mesh = init_device_mesh("cpu", shape, mesh_dim_names=("replicate", "shard")[-len(shape) :])
    alone = make_model()
    model = copy.deepcopy(alone)
    for module in (model[0], model[2], model):
        fully_shard(module, mesh=mesh)
    model[2].set_gradient_divide_factor(4.0)
    same(train(model, share(rank)), train(alone))


@on_process_group(4)
def test_dtensor(rank):
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
    a, b = torch.randn(5, 6), torch.randn(6, 7)
    left = distribute_tensor(a, mesh, [Shard(0), Shard(1)])
    product = left @ distribute_tensor(b, mesh, [Replicate(), Shard(0)])
    same(product.redistribute(mesh, [Shard(1), Shard(0)]).full_tensor(), a @ b)

    alone = make_model()
    plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
    same(train(parallelize_module(copy.deepcopy(alone), mesh["tensor"], plan)), train(alone))


@pytest.mark.parametrize("compiler", [None, "inductor"])
@on_process_group(2)
def test_functional_collectives(rank, compiler):
    def step(x):
        world = dist.group.WORLD
        total = functional.all_reduce(x, "sum", world)
        gathered = functional_all_gather(x, 0, world)
        mean = functional_reduce_scatter(gathered, "avg", 0, world)
        exchanged = functional.all_to_all_single(x, None, None, world)
        largest = x.clone()
        dist.all_reduce(largest, dist.ReduceOp.MAX)
        return torch.cat([total, gathered, mean, exchanged, largest])

    if compiler:
        step = torch.compile(step, backend=compiler, fullgraph=True)
    both = torch.tensor([[1.0, 2], [30, 40]])
    expected = torch.cat([both.sum(0), both.flatten(), both[rank], both[:, rank], both[1]])
    same(step(both[rank]), expected)


@on_process_group(2)
def test_compiled_ddp(rank):
    alone = make_model()
    model = torch.compile(DistributedDataParallel(copy.deepcopy(alone)), backend="aot_eager")
    same(train(model, share(rank)), train(alone))


def test_the_example_has_the_same_losses_on_both_backends():
    example = Path(__file__).parents[2] / "examples/python/finetune.py"

    def losses(backend):
        words = ["plait-run", "-n", 2, sys.executable, example, "--backend", backend, "--steps", 3]
        return [float(loss) for loss in re.findall(r"loss ([\d.]+)", run_command(*words).stdout)]

    on_plait = losses("plait")
    assert len(on_plait) == 3
    assert on_plait[-1] < on_plait[0]
    assert on_plait == pytest.approx(losses("gloo"), abs=1e-3)
