"""torch.distributed on plait and on gloo: torchrun --nproc-per-node 2 torch_distributed.py

It prints the tables of the page on performance, and fails if a figure misses its target.
"""

import argparse
import platform
import re
import sys
import warnings
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.testing._internal.distributed.fake_pg  # registers the backend "fake"
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook

import plait.torch
from timing import TimedCall, Timer, duration, figure
from torch_calls import Tensors, barriers, every_call, ways_to_wait
from torch_generation import MODEL, NEW_TOKENS, generations
from torch_training import ddp_step

SIZES = {"12 B": 12, "16 KiB": 16 << 10, "4 MiB": 4 << 20}
CALLS_IN_A_ROW = 100

# The targets are for 2 ranks.
LEAST_SPEED_AGAINST_GLOO = 2.5
MOST_TIME_OVER_FAKE = {"blocking": 1.6, "through its future": 4.0}


class Benchmark:
    """Each public method prints one table."""

    def __init__(self) -> None:
        self._comm = plait.torch.communicator()
        self._timer = Timer(self._comm)
        self._groups: dict[str, Any] = {
            name: dist.new_group(backend=name) for name in ("plait", "gloo")
        }
        self._ranks = f"{self._comm.size} ranks"
        self.misses: list[str] = []

    def overhead(self) -> None:
        tensors, rows = Tensors(12), []
        groups = {"fake": dist.new_group(backend="fake"), **self._groups}
        for calls, how in [(CALLS_IN_A_ROW, "back to back"), (1, "alone")]:
            ways = {
                name: ways_to_wait(tensors, groups[name], name == "fake", calls) for name in groups
            }
            for way in ways["plait"]:
                turns = self._timer.compare({name: ways[name][way] for name in groups})
                ratio = turns.ratio("plait", "fake")
                target = MOST_TIME_OVER_FAKE.get(way) if calls > 1 else None
                times = [duration(turns.median(name) / calls) for name in groups]
                rows.append([f"{way}, {how}", *times, figure(ratio)])
                if target and ratio > target:
                    self.misses.append(f"all_reduce, {way}: {ratio:.2f} times fake's time")
        heads = ["", *groups, "plait's time over fake's"]
        self._timer.print_table(f"`all_reduce` of 12 B, {self._ranks}", heads, rows)

    def calls(self) -> None:
        rows: dict[str, list[str]] = {}
        for size_name, size in SIZES.items():
            tensors = Tensors(size)
            calls = {name: every_call(tensors, group) for name, group in self._groups.items()}
            if size == min(SIZES.values()):
                for name, group in self._groups.items():
                    calls[name] |= barriers(tensors, group)
            for title in calls["plait"]:
                pair = {name: calls[name][title] for name in calls}
                rows.setdefault(title, []).extend(self._cells(f"{title}, {size_name}", pair))
        heads = [head for size in SIZES for head in (size, "speed against gloo")]
        self._timer.print_table(
            f"Every call of `torch.distributed`, {self._ranks}",
            ["", *heads],
            [[title, *cells, *[""] * (len(heads) - len(cells))] for title, cells in rows.items()],
        )

    def _cells(self, title: str, pair: dict[str, TimedCall]) -> list[str]:
        try:
            turns = self._timer.compare(pair)
        except RuntimeError as error:
            if "gloo does not support" not in str(error):
                raise
            return [duration(self._timer.compare({"plait": pair["plait"]}).median("plait")), ""]
        speed = turns.ratio("gloo", "plait")
        if speed < LEAST_SPEED_AGAINST_GLOO:
            self.misses.append(f"{title}: {speed:.2f} times gloo's speed")
        return [duration(turns.median("plait")), figure(speed)]

    def ddp(self) -> None:
        on_plait, on_gloo = self._groups.values()
        variants = {
            "gloo": (on_gloo, None),
            "plait": (on_plait, None),
            "plait, shared buckets": (on_plait, plait.torch.shared_buckets_hook),
            "no communication": (on_plait, noop_hook),
        }
        rows = [[name] for name in variants]
        torch.manual_seed(self._comm.rank)
        for kind in ("tables", "layers"):
            turns = self._timer.compare(
                {
                    name: ddp_step(group, self._comm, kind, hook)
                    for name, (group, hook) in variants.items()
                }
            )
            for row, name in zip(rows, variants, strict=True):
                row += [duration(turns.median(name)), figure(turns.ratio("gloo", name))]
        heads = [
            "",
            "embedding tables",
            "speed against gloo",
            "linear layers",
            "speed against gloo",
        ]
        self._timer.print_table(f"A DDP step with 100 MiB of weights, {self._ranks}", heads, rows)

    def generation(self) -> None:
        turns = self._timer.compare(generations({**self._groups, "one rank alone": None}))
        self._timer.print_table(
            f"Generation by {MODEL} under tensor parallelism, {self._ranks}",
            ["", "tokens a second", "speed against gloo"],
            [
                [name, figure(NEW_TOKENS / turns.median(name)), figure(turns.ratio("gloo", name))]
                for name in turns
            ],
        )


def main() -> None:
    tables = ["overhead", "calls", "ddp", "generation"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=tables, default=tables)
    chosen = parser.parse_args().only
    warnings.simplefilter("ignore", FutureWarning)  # PyTorch deprecates the coalesced forms
    torch.set_num_threads(1)
    dist.init_process_group("plait")
    rank, size = dist.get_rank(), dist.get_world_size()
    if size % 2:
        sys.exit("the ranks exchange messages in pairs, so their number must be even")
    if rank == 0:
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        print(f"PyTorch {torch.__version__} on {(processor or [platform.machine()])[0]}.\n")
    benchmark = Benchmark()
    for table in chosen:
        getattr(benchmark, table)()
    dist.destroy_process_group()
    if rank == 0 and size == 2 and benchmark.misses:
        sys.exit("\n".join(["These miss their targets:", *benchmark.misses]))


if __name__ == "__main__":
    main()
