"""An accelerator's tensors are staged through the host, in the order of its streams.

The accelerator is delayed_device.cpp. Its streams really run later, so a copy that does not wait
for the right event moves the wrong values.
"""

import copy
import subprocess
import types
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch._dynamo  # DDP and assert_close would import it anew in every rank
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from plait.torch import _compiler, _loader
from ranks import run_ranks

DEVICE = "delayed"
LONG = 6 * 2**20 + 3  # float32 elements: several chunks, and the last is short


@pytest.fixture(scope="module")
def on_device(tmp_path_factory):
    """on_device(size) calls the function that it decorates with each rank of a group."""
    _loader.load()
    library = tmp_path_factory.mktemp("device") / "delayed_device.so"
    source = Path(__file__).with_name("delayed_device.cpp")
    flags = [*_compiler.compile_flags(), "-O0", "-shared", "-o", library]
    libraries = [f"-L{Path(torch.__file__).with_name('lib')}", "-lc10", "-ltorch_cpu"]
    subprocess.run([*_compiler.compiler(), *flags, source, *libraries], check=True)

    def install_device():
        """A process has only one such device and cannot remove it, so only ranks install it."""
        torch.ops.load_library(library)
        torch.utils.rename_privateuse1_backend(DEVICE)
        module = types.ModuleType(DEVICE)
        module.is_available = module.is_initialized = lambda: True
        module.device_count = lambda: 1
        module.current_device = lambda: 0
        torch._register_device_module(DEVICE, module)

    def run(size, test):
        def body(rank, folder):
            torch.set_num_threads(1)
            torch.manual_seed(0)
            install_device()
            backends, store = f"cpu:plait,{DEVICE}:plait", f"file://{folder}/store"
            dist.init_process_group(backends, store, timedelta(seconds=60), size, rank)
            test(rank)
            dist.destroy_process_group()

        run_ranks(size, body)

    return lambda size: lambda test: run(size, test)


def occupy_stream():
    torch.ops.delayed.occupy_stream(0.1)


def late(values):
    """A tensor on the device, which holds garbage until the current stream has done its work."""
    source = values.to(DEVICE)
    tensor = torch.empty_like(source)
    occupy_stream()
    return tensor.copy_(source)


def room(*shape):
    return torch.empty(shape, device=DEVICE)


def values(rank, count=6):
    return torch.arange(count).remainder_(1009).float() + 2000 * rank


def same(tensor, expected):
    assert tensor.device.type == DEVICE
    torch.testing.assert_close(tensor.cpu(), expected, atol=0, rtol=0)


def test_the_device_shows_a_missing_wait(on_device):
    @on_device(1)
    def _(rank):
        source, tensor = values(0).to(DEVICE), torch.zeros(6).to(DEVICE)
        producer = torch.accelerator.current_stream()
        torch.ops.delayed.occupy_stream(2)
        tensor.copy_(source)
        with torch.Stream(DEVICE) as other:
            same(tensor, torch.zeros(6))
            other.wait_stream(producer)
            same(tensor, values(0))


@pytest.mark.parametrize("count", [6, LONG])
@pytest.mark.parametrize("async_op", [False, True])
def test_collectives_wait_for_their_input_and_the_stream_waits_for_them(on_device, async_op, count):
    @on_device(2)
    def _(rank):
        def call(collective, *arguments, **keywords):
            work = collective(*arguments, **keywords, async_op=async_op)
            if async_op:
                work.wait()

        both = [values(0, 2 * count), values(1, 2 * count)]
        mine, total = both[rank], both[0] + both[1]

        call(dist.all_reduce, tensor := late(mine))
        same(tensor, total)
        call(dist.broadcast, tensor := late(mine), 1)
        same(tensor, both[1])
        call(dist.reduce, tensor := late(mine), 0)
        if rank == 0:
            same(tensor, total)
        call(dist.all_gather_into_tensor, out := room(4 * count), late(mine))
        same(out, torch.cat(both))
        call(dist.reduce_scatter_tensor, out := room(count), late(mine))
        same(out, total.chunk(2)[rank])
        call(dist.all_to_all_single, out := room(2 * count), late(mine))
        same(out, torch.cat([each.chunk(2)[rank] for each in both]))


def test_collectives_of_lists(on_device):
    @on_device(3)
    def _(rank):
        everyone = torch.stack([values(each) for each in range(3)])
        dist.all_gather(out := [room(6) for _ in range(3)], late(values(rank)))
        same(torch.stack(out), everyone)
        out = [room(6) for _ in range(3)]
        dist.gather(late(values(rank)), out if rank == 1 else None, 1)
        if rank == 1:
            same(torch.stack(out), everyone)
        dist.scatter(out := room(6), list(late(everyone)) if rank == 2 else None, 2)
        same(out, values(rank))
        dist.reduce_scatter(out := room(6), list(late(everyone)))
        same(out, 3 * values(rank))
        dist.all_to_all(out := [room(2) for _ in range(3)], list(late(values(rank)).chunk(3)))
        same(torch.stack(out), everyone.chunk(3, 1)[rank])


@pytest.mark.parametrize("count", [6, LONG])
def test_messages(on_device, count):
    @on_device(2)
    def _(rank):
        received = room(count)
        works = [dist.irecv(received, 1 - rank), dist.isend(late(values(rank, count)), 1 - rank)]
        for work in works:
            work.wait()
        same(received, values(1 - rank, count))


def test_an_output_is_not_written_while_the_stream_still_reads_it(on_device):
    @on_device(2)
    def _(rank):
        tensor, earlier = values(rank).to(DEVICE), room(6)
        if rank == 1:
            occupy_stream()
        earlier.copy_(tensor)
        dist.broadcast(tensor, 0)
        same(earlier, values(rank))
        same(tensor, values(0))


def test_any_stream_may_call_and_any_other_may_wait(on_device):
    @on_device(2)
    def _(rank):
        with torch.Stream(DEVICE):
            tensor = late(values(rank, LONG))
            work = dist.all_reduce(tensor, async_op=True)
        with torch.Stream(DEVICE):
            work.wait()
            same(tensor[-6:], (values(0, LONG) + values(1, LONG))[-6:])


def test_a_futures_callback_sees_the_result(on_device):
    @on_device(2)
    def _(rank):
        future = dist.all_reduce(late(values(rank, LONG)), async_op=True).get_future()
        result = future.then(lambda done: done.value()[0][-6:].clone()).wait()
        same(result, (values(0, LONG) + values(1, LONG))[-6:])


def test_calls_on_the_host_and_on_the_device_keep_their_order(on_device):
    """Only one rank's stream is busy, and that must not let its later call overtake."""

    @on_device(2)
    def _(rank):
        first = late(values(rank)) if rank else values(rank).to(DEVICE)
        second = -values(rank)
        works = [dist.all_reduce(tensor, async_op=True) for tensor in (first, second)]
        for work in reversed(works):
            work.wait()
        same(first, values(0) + values(1))
        assert second.equal(-values(0) - values(1))


def test_only_a_views_elements_are_written(on_device):
    @on_device(2)
    def _(rank):
        matrix = late(values(rank, 24).view(4, 6))
        dist.all_reduce(matrix.t()[1::2])
        expected = values(rank, 24).view(4, 6)
        expected[:, 1::2] += values(1 - rank, 24).view(4, 6)[:, 1::2]
        same(matrix, expected)


def test_a_long_tensor_crosses_in_chunks_through_pinned_memory(on_device):
    @on_device(2)
    def _(rank):
        tensor = values(rank, LONG).to(DEVICE)
        dist.all_reduce(tensor)
        copies = torch.ops.delayed.take_asynchronous_copies()
        assert sum(copies) == 2 * tensor.nbytes
        assert max(copies) < tensor.nbytes / 2


def test_ddp(on_device):
    @on_device(2)
    def _(rank):
        alone = nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 3))
        model = DistributedDataParallel(copy.deepcopy(alone).to(DEVICE), bucket_cap_mb=0.0005)
        batch = torch.randn(4, 8)
        for _ in range(2):
            alone(batch).square().mean().backward()
            model(batch[rank::2].to(DEVICE)).square().mean().backward()
        torch.testing.assert_close(
            [each.grad.cpu() for each in model.parameters()],
            [each.grad for each in alone.parameters()],
        )
