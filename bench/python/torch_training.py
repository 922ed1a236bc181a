"""A training step of DistributedDataParallel, ready to be timed."""

from typing import Any

import torch
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook

import plait
from timing import TimedCall


class Tables(nn.Module):
    """A recommender's embedding tables, with dense gradients."""

    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(16384, 64) for _ in range(25))

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return torch.cat([table(rows) for table in self.tables])


def _make_model(kind: str) -> tuple[nn.Module, torch.Tensor]:
    """100 MiB of weights, and a batch so small that each gradient takes little computing."""
    if kind == "tables":
        return Tables(), torch.randint(16384, (32,))
    layers = (nn.Linear(1024, 1024, bias=False) for _ in range(25))
    return nn.Sequential(*layers), torch.randn(1, 1024)


def ddp_step(group: Any, comm: plait.Communicator, kind: str, hook: Any) -> TimedCall:
    module, batch = _make_model(kind)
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
