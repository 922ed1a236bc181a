"""PyTorch's tools for debugging see plait's calls as they see gloo's."""

import gc
import json
import os
import time

import pytest
import torch
import torch.distributed as dist
from torch._C._distributed_c10d import _dump_fr_trace_json

from ranks import on_launched_ranks, on_process_group
from torch_versions import all_gather_single, needs_pytorch


def make_collectives(group, rank):
    x, blocks = torch.ones(2, 3), [torch.ones(2, 3), torch.ones(2, 3)]
    dist.all_reduce(x, group=group)
    dist.all_reduce(torch.ones(5, dtype=torch.int64), group=group, async_op=True).wait()
    dist.broadcast(x, 1, group)
    dist.reduce(x, 0, group=group)
    dist.all_gather(blocks, x, group)
    dist.gather(x, None if rank else blocks, 0, group)
    dist.scatter(x, None if rank else blocks, 0, group)
    dist.all_to_all_single(blocks[0], x, group=group)
    dist.barrier(group)


def both_groups():
    return {name: dist.new_group(backend=name) for name in ("gloo", "plait")}


@on_process_group(2)
def test_the_profiler_has_gloos_events(rank):
    seen = {}
    for name, group in both_groups().items():
        with torch.autograd.profiler.profile(record_shapes=True) as profile:
            make_collectives(group, rank)
            dist.recv(torch.ones(7), 0, group) if rank else dist.send(torch.ones(7), 1, group)
            dist.recv(torch.ones(8), None, group) if rank else dist.send(torch.ones(8), 1, group)
        seen[name] = [
            (event.name.removeprefix(name), event.input_shapes)
            for event in profile.function_events
            if event.name.startswith(f"{name}:")
        ]
    assert seen["plait"][:2] == [(":all_reduce", [[2, 3]]), (":all_reduce", [[5]])]
    assert seen["plait"] == seen["gloo"]


@on_process_group(2)
def test_dispatch_modes_see_collectives(rank):
    from torch.distributed.tensor.debug import CommDebugMode

    with CommDebugMode() as mode:
        dist.all_reduce(torch.ones(1))
    assert mode.get_total_counts() == 1


def dump(group):
    """From 2.15 on, each backend but gloo has a recorder of its own."""
    has_own = torch.__version__ >= "2.15" and group.name() == "plait"
    return json.loads(_dump_fr_trace_json(**({"backend": "plait"} if has_own else {})))


def recorded(group):
    entries = dump(group).get("entries", [])
    return [entry for entry in entries if entry["process_group"][0] == group.group_name]


def wait_until_retired(group):
    deadline = time.monotonic() + 30
    while not all(entry["retired"] for entry in recorded(group)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def summary(entry):
    """PyTorch names other backends' calls in its own way, and only gloo stacks a list's shapes."""
    name = entry["profiling_name"].split(":")[1].replace("_", "").replace("single", "")
    tensors = entry["input_sizes"] + entry["output_sizes"]
    return (
        name,
        entry["collective_seq_id"],
        tensors[0][-2:] if tensors else None,
        entry["timeout_ms"],
    )


@needs_pytorch("2.14", "only PyTorch's own backends can write to the flight recorder")
@on_launched_ranks(2)
def test_the_flight_recorder_has_gloos_entries(rank, meet):
    os.environ["TORCH_FR_BUFFER_SIZE"] = "100"
    dist.init_process_group("plait")
    groups, seen = both_groups(), {}
    for name, group in groups.items():
        make_collectives(group, rank)
        wait_until_retired(group)
        seen[name] = list(map(summary, recorded(group)))
    assert len(seen["plait"]) == 9
    assert seen["plait"] == seen["gloo"]
    group = groups["plait"]
    assert dump(group)["pg_config"][group.group_name]["ranks"] == "[0, 1]"

    # What the recorder is for: it shows the call that another rank has not made.
    if rank == 1:
        meet(2)
    work = dist.all_reduce(torch.ones(4), group=group, async_op=True)
    if rank == 0:
        stuck = recorded(group)[-1]
        assert (stuck["input_sizes"], stuck["retired"]) == ([[4]], False)
        meet(2)
    work.wait()
    wait_until_retired(group)
    dist.destroy_process_group()


@pytest.mark.parametrize("backend", ["plait", "cpu:plait,cuda:gloo"])
@on_process_group(2)
def test_detailed_debugging_passes_calls_on_and_compares_shapes(rank, backend):
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    group = dist.new_group(backend=backend)
    gc.collect()
    make_collectives(group, rank)
    out = torch.zeros(2)
    all_gather_single(out, torch.tensor([rank + 1.0]), group)
    assert out.tolist() == [1, 2]
    with pytest.raises(RuntimeError, match="Detected mismatch between collectives"):
        dist.all_reduce(torch.ones((2, 3) if rank else (3, 2)), group=group)


@on_launched_ranks(2)
def test_ddp_trains_under_detailed_debugging(rank):
    import plait.torch

    os.environ["TORCH_DISTRIBUTED_DEBUG"] = "DETAIL"
    dist.set_debug_level_from_env()
    dist.init_process_group("plait")
    assert plait.torch.communicator().rank == rank
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
    model(torch.tensor([2.0 * rank])).backward()
    assert model.module.weight.grad.item() == 1
    dist.destroy_process_group()
