"""Compression between hosts: the arguments in Python, and the hook for DDP."""

import os

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import plait
import plait.torch
from ranks import on_launched_ranks, run_ranks


def on_two_hosts(body):
    def connected(rank, folder):
        settings = {"store": f"file://{folder}", "host": "aab"[rank], "timeout": 30}
        with plait.Communicator(rank=rank, size=3, **settings) as comm:
            body(comm)

    run_ranks(3, connected)


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(("form", "bound"), [("bfloat16", 0.004), (" INT8\n", 0.012)])
def test_both_calls_are_close_and_a_residual_makes_up_the_difference(form, bound):
    inputs = np.random.default_rng(1).standard_normal((3, 6000), np.float32)

    def body(comm):
        x, exact = inputs[comm.rank], inputs.sum(0)
        assert 0 < relative_error(comm.allreduce(x.copy(), compress=form), exact) < bound
        block = comm.reduce_scatter(x, np.empty(2000, np.float32), op="avg", compress=form)
        assert relative_error(block, exact.reshape(3, -1)[comm.rank] / 3) < bound
        residual, out, total = np.zeros_like(x), np.empty_like(x), 0
        for _ in range(50):
            comm.start.allreduce(x, out, compress=form, residual=residual).wait()
            total = total + out.astype(np.float64)
        assert relative_error(total / 50, exact) < bound / 20

    on_two_hosts(body)


def test_bad_arguments_are_refused_and_the_communicator_goes_on():
    def body(comm):
        x = np.ones(6, np.float32)
        for error, words, arguments in [
            (plait.ArgumentError, '"int4".*bfloat16.*int8', {"compress": "int4"}),
            (TypeError, "compress must be", {"compress": True}),
            (plait.UnsupportedError, "max", {"compress": "int8", "op": "max"}),
            (plait.ArgumentError, "has 5 .* has 6", {"compress": "int8", "residual": x[1:] * 0}),
            (plait.ArgumentError, "overlaps", {"compress": "int8", "residual": x[::-1]}),
        ]:
            with pytest.raises(error, match=words):
                comm.allreduce(x, **arguments)
        with pytest.raises(plait.UnsupportedError, match="int64"):
            comm.allreduce(np.ones(6, np.int64), compress="int8")
        with pytest.raises(plait.UnsupportedError, match="counts"):
            comm.reduce_scatter(x, x[:2] * 0, counts=[2, 2, 2], compress="int8")
        assert comm.allreduce(x, compress="bfloat16").tolist() == [3] * 6

    on_two_hosts(body)


def start_on_a_host_each(rank):
    os.environ["PLAIT_HOST"] = str(rank)
    dist.init_process_group("plait")


def make_model():
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Linear(40, 300), nn.Tanh(), nn.Linear(300, 300), nn.Linear(300, 3))
    return DistributedDataParallel(layers, bucket_cap_mb=0.05)


def gradients_of(model, rank):
    model.zero_grad()
    batch = torch.randn(16, 40, generator=torch.Generator().manual_seed(rank))
    model(batch).square().mean().backward()
    return torch.cat([each.grad.flatten() for each in model.parameters()]).double()


@on_launched_ranks(2)
def test_the_hook_averages_and_carries_what_it_drops(rank):
    start_on_a_host_each(rank)
    exact, model = gradients_of(make_model(), rank), make_model()
    with pytest.raises(plait.ArgumentError, match="int4"):
        plait.torch.compress_gradients(model, "int4")
    plait.torch.compress_gradients(model)
    steps = torch.stack([gradients_of(model, rank) for _ in range(30)])
    first, average = relative_error(steps[0], exact), relative_error(steps.mean(0), exact)
    assert 1e-4 < first < 0.02
    assert average < first / 8
    others = steps.clone()
    dist.broadcast(others, 0)
    assert torch.equal(others, steps)
    dist.destroy_process_group()


@on_launched_ranks(2)
def test_a_failure_in_the_hook_reaches_backward(rank):
    start_on_a_host_each(rank)
    model = make_model()
    plait.torch.compress_gradients(model)
    for _ in range(3):
        gradients_of(model, rank)
    dist.barrier()
    if rank == 0:
        with pytest.raises(RuntimeError, match="rank 1"):
            gradients_of(model, rank)
    dist.destroy_process_group()
