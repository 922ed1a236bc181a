"""A user's program for gloo. It prints the weight that it learns, and which library ran."""

import sys

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
x = torch.linspace(0, 2, 100)[dist.get_rank() :: dist.get_world_size(), None]
with torch.profiler.profile() as profile:
    for _ in range(50):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), 3 * x).backward()
        optimizer.step()
libraries = {event.name.split(":")[0] for event in profile.events() if ":all_reduce" in event.name}
sys.stdout.write(f"on {' and '.join(sorted(libraries))}: {model.module.weight.item():.3f}\n")
dist.destroy_process_group()
