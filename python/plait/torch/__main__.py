"""Checks every link of a job, and times plait beside gloo on its hosts. It takes under a minute.

Start it as you start your program: torchrun --nproc-per-node 4 -m plait.torch
"""

import argparse
import collections
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

import plait_replace_gloo
from plait.errors import Error
from plait.torch.group import communicator

_TIMEOUT = timedelta(seconds=30)
_SIZES = {"4 KiB": 4 << 10, "256 KiB": 256 << 10, "4 MiB": 4 << 20, "32 MiB": 32 << 20}
_TURNS = 5
_SECONDS_FOR_A_TURN = 0.05
_SECONDS_FOR_THE_TABLE = 40

Call = Callable[[Any], Any]


def _check_links() -> str:
    """Every rank sends to every other. A link that fails raises an error that names its ranks."""
    comm = communicator()
    for step in range(1, comm.size):
        sender, received = (comm.rank - step) % comm.size, torch.empty(1, dtype=torch.int64)
        request = comm.start.recv(received, sender)
        comm.send(torch.tensor([comm.rank]), (comm.rank + step) % comm.size)
        request.wait()
        if received.item() != sender:
            sys.exit(f"rank {comm.rank} received a wrong message from rank {sender}")
    comm.barrier()
    peers = [comm.peer(rank) for rank in range(comm.size)]
    transports = collections.Counter(peer.transport for peer in peers[1:])
    reached = ", ".join(f"{count} over {name}" for name, count in transports.items())
    hosts = len({peer.host for peer in peers})
    return (
        f"{comm.size} ranks on {hosts} host{'s' * (hosts > 1)}, PyTorch {torch.__version__}.\n"
        f"Every pair of ranks can talk. Rank 0 reaches {reached}."
    )


def _calls(size: int) -> dict[str, Call]:
    """The size is that of the larger tensor."""
    ranks = dist.get_world_size()
    whole, other = torch.zeros(2, max(size // 4 // ranks, 1) * ranks)
    block = other.chunk(ranks)[0]
    return {
        "all_reduce": lambda group: dist.all_reduce(whole, group=group),
        "broadcast": lambda group: dist.broadcast(whole, 0, group),
        "all_gather": lambda group: dist.all_gather_into_tensor(whole, block, group),
        "reduce_scatter": lambda group: dist.reduce_scatter_tensor(block, whole, group=group),
        "all_to_all": lambda group: dist.all_to_all_single(other, whole, group=group),
    }


def _slowest(seconds: float) -> float:
    """All ranks get the same number, and so take the same decisions."""
    times = torch.tensor([seconds], dtype=torch.float64)
    dist.all_reduce(times, dist.ReduceOp.MAX)
    return times.item()


def _time(call: Call, group: Any, rounds: int) -> float:
    dist.barrier()
    start = time.perf_counter()
    for _ in range(rounds):
        call(group)
    return _slowest(time.perf_counter() - start) / rounds


def _compare(call: Call, groups: list[Any]) -> list[float]:
    """The backends take turns. Gives the median turn of each, in seconds for a call."""
    first = [_time(call, group, 1) for group in groups]
    rounds = [max(min(int(_SECONDS_FOR_A_TURN / seconds), 100), 1) for seconds in first]
    turns = [
        [_time(call, *each) for each in zip(groups, rounds, strict=True)]
        for _ in range(_TURNS if sum(first) < 0.2 else 1)
    ]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def _duration(seconds: float) -> str:
    return f"{seconds * 1e6:,.1f} us" if seconds < 1e-3 else f"{seconds * 1e3:,.2f} ms"


def _print_table(show: Callable[[str], None]) -> None:
    groups = [dist.group.WORLD, dist.new_group(backend="gloo", timeout=_TIMEOUT)]
    row = "{:<15}{:>9}{:>13}{:>13}{:>20}".format
    show("\n" + row("call", "size", "plait", "gloo", "speed against gloo"))
    start = time.monotonic()
    seconds_per_byte: dict[str, float] = {}
    for size_name, size in _SIZES.items():
        for name, call in _calls(size).items():
            expected = 2 * size * seconds_per_byte.get(name, 0)
            if _slowest(time.monotonic() - start) + expected > _SECONDS_FOR_THE_TABLE:
                show(row(name, size_name, "-", "-", "too slow to time"))
                continue
            on_plait, on_gloo = _compare(call, groups)
            seconds_per_byte[name] = (on_plait + on_gloo) / size
            times = map(_duration, (on_plait, on_gloo))
            show(row(name, size_name, *times, f"{on_gloo / on_plait:.1f}"))


def main() -> None:
    argparse.ArgumentParser("python -m plait.torch", description=__doc__).parse_args()
    if os.environ.get("WORLD_SIZE", "").strip() in ("", "1"):
        sys.exit(
            "Start this on two or more ranks, as in: torchrun --nproc-per-node 2 -m plait.torch"
        )
    warnings.simplefilter("ignore", FutureWarning)  # only the old names are in every release
    plait_replace_gloo.restore()
    try:
        dist.init_process_group("plait", timeout=_TIMEOUT)
        is_first = dist.get_rank() == 0

        def show(text: str) -> None:
            if is_first:
                print(text, flush=True)

        show(_check_links())
        _print_table(show)
    except Error as error:
        sys.exit(f"plait: {error}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
