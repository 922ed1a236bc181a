"""torch.distributed on plait and on gloo: torchrun --nproc-per-node 2 torch_distributed.py"""

import argparse
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

import plait
from timing import Contender, compare

MIB = 1 << 20


def all_reduce(group: Any, size: int, dtype: torch.dtype) -> Contender:
    x = torch.zeros(size // dtype.itemsize, dtype=dtype)
    return Contender(
        prepare=lambda: x.fill_(1),
        call=lambda: dist.all_reduce(x, group=group),
        is_right=lambda: bool((x == group.size()).all()),
    )


def ddp_step(group: Any, comm: plait.Communicator, bucket_views: bool) -> Contender:
    """100 MiB of weights and a batch of one, so there is little to compute for each gradient."""
    layers = nn.Sequential(*(nn.Linear(1024, 1024, bias=False) for _ in range(25)))
    model = nn.parallel.DistributedDataParallel(
        layers, process_group=group, gradient_as_bucket_view=bucket_views
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    batch = torch.randn(1, 1024, generator=torch.Generator().manual_seed(comm.rank))

    def step() -> None:
        optimizer.zero_grad()
        model(batch).sum().backward()
        optimizer.step()

    def ranks_agree() -> bool:
        gradient = next(model.parameters()).grad
        assert gradient is not None
        largest = torch.empty_like(gradient)
        comm.allreduce(gradient, largest, op="max")
        return torch.equal(gradient, largest) and bool(gradient.any())

    return Contender(lambda: None, step, ranks_agree)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["all_reduce", "ddp", "ddp_bucket_views"])
    what = parser.parse_args().what
    torch.set_num_threads(1)
    dist.init_process_group("plait")
    groups: dict[str, Any] = {"plait": dist.group.WORLD, "gloo": dist.new_group(backend="gloo")}
    comm = groups["plait"]._get_backend(torch.device("cpu")).comm
    if what == "all_reduce":
        for dtype in (torch.float32, torch.bfloat16):
            for size in (8, 1024, 16384, MIB, 25 * MIB):
                contenders = {name: all_reduce(groups[name], size, dtype) for name in groups}
                compare(comm, f"{dtype} {size} B"[6:], contenders, 100 if size < MIB else 15)
    else:
        steps = {name: ddp_step(groups[name], comm, what != "ddp") for name in groups}
        compare(comm, what, steps, rounds=5)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
