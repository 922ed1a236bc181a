"""torch.distributed on plait and on gloo: torchrun --nproc-per-node 2 torch_distributed.py"""

import argparse
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook

import plait
import plait.torch
from timing import TimedCall, compare

MIB = 1 << 20


def all_reduce(group: Any, size: int, dtype: torch.dtype) -> TimedCall:
    x = torch.zeros(size // dtype.itemsize, dtype=dtype)
    return TimedCall(
        prepare=lambda: x.fill_(1),
        call=lambda: dist.all_reduce(x, group=group),
        is_right=lambda: bool((x == group.size()).all()),
    )


class Tables(nn.Module):
    """A recommender's embedding tables, with dense gradients."""

    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(16384, 64) for _ in range(25))

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return torch.cat([table(rows) for table in self.tables])


def make_model(kind: str) -> tuple[nn.Module, torch.Tensor]:
    """100 MiB of weights, and a batch so small that each gradient takes little computing."""
    if kind == "tables":
        return Tables(), torch.randint(16384, (32,))
    layers = (nn.Linear(1024, 1024, bias=False) for _ in range(25))
    return nn.Sequential(*layers), torch.randn(1, 1024)


def ddp_step(group: Any, comm: plait.Communicator, kind: str, hook: Any) -> TimedCall:
    module, batch = make_model(kind)
    model = nn.parallel.DistributedDataParallel(module, process_group=group)
    if hook:
        model.register_comm_hook(group, hook)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    def step() -> None:
        optimizer.zero_grad()
        model(batch).sum().backward()
        optimizer.step()

    def ranks_agree() -> bool:
        gradient = next(model.parameters()).grad
        assert gradient is not None
        largest = torch.empty_like(gradient)
        comm.allreduce(gradient, largest, op="max")
        return hook is noop_hook or (torch.equal(gradient, largest) and bool(gradient.any()))

    return TimedCall(lambda: None, step, ranks_agree)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["all_reduce", "tables", "layers"])
    what = parser.parse_args().what
    torch.set_num_threads(1)
    dist.init_process_group("plait")
    groups: dict[str, Any] = {"plait": dist.group.WORLD, "gloo": dist.new_group(backend="gloo")}
    comm = groups["plait"]._get_backend(torch.device("cpu")).comm
    if what == "all_reduce":
        for dtype in (torch.float32, torch.bfloat16):
            for size in (8, 1024, 16384, MIB, 25 * MIB):
                timed_calls = {name: all_reduce(groups[name], size, dtype) for name in groups}
                compare(comm, f"{dtype} {size} B"[6:], timed_calls, 100 if size < MIB else 15)
    else:
        torch.manual_seed(comm.rank)
        steps = {
            "plait": ddp_step(groups["plait"], comm, what, None),
            "shared": ddp_step(groups["plait"], comm, what, plait.torch.shared_buckets_hook),
            "none": ddp_step(None, comm, what, noop_hook),
            "gloo": ddp_step(groups["gloo"], comm, what, None),
        }
        compare(comm, f"DDP step, {what}", steps, rounds=5)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
