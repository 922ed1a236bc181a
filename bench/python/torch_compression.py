"""Times the mean of a bucket of gradients, exact and compressed, beside gloo and PyTorch's hook.

bench/compression runs it on two hosts. Its argument is the table's title.
"""

import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import bf16_compress_hook

import plait
from timing import TimedCall, Timer, duration, figure

COUNT = 25 << 18
EXACT = "plait, exact"


def main() -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    with plait.Communicator(master_port=29501) as comm:
        inputs = [
            torch.randn(COUNT, generator=torch.Generator().manual_seed(rank))
            for rank in range(comm.size)
        ]
        mean = torch.stack(inputs).mean(0)
        tensor, residual = torch.empty(COUNT), torch.zeros(COUNT)
        bucket: Any = SimpleNamespace(buffer=lambda: tensor)
        world: Any = dist.group.WORLD
        calls: dict[str, Callable[[], object]] = {
            EXACT: lambda: comm.allreduce(tensor, op="avg"),
            "plait, bfloat16": lambda: comm.allreduce(tensor, op="avg", compress="bfloat16"),
            "plait, int8": lambda: comm.allreduce(tensor, op="avg", compress="int8"),
            "plait, int8 with a residual": lambda: comm.allreduce(
                tensor, op="avg", compress="int8", residual=residual
            ),
            "gloo, exact": lambda: dist.all_reduce(tensor.div_(comm.size)),
            "gloo, `bf16_compress_hook`": lambda: bf16_compress_hook(world, bucket).wait(),
        }
        errors: dict[str, float] = {}

        def timed(name: str) -> TimedCall:
            def is_right() -> bool:
                errors[name] = float(torch.dist(tensor, mean) / mean.norm())
                return errors[name] < 0.02

            return TimedCall(lambda: tensor.copy_(inputs[comm.rank]), calls[name], is_right)

        timer = Timer(comm)
        turns = timer.compare({name: timed(name) for name in calls})
        rows = [
            [name, duration(turns.median(name)), figure(turns.ratio(EXACT, name)), f"{error:.4f}"]
            for name, error in errors.items()
        ]
        timer.print_table(sys.argv[1], ["", "time", "speed-up", "relative L2 error"], rows)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
