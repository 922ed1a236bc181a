"""The one timing loop of the Python benchmarks, for ranks on one host.

A round prepares fresh input, passes a barrier, times one call and checks the result. Its time is
the slowest rank's. The libraries take turns in bursts of rounds, and a burst's time is its median
round. A ratio is the median of the turns' ratios.
"""

import mmap
import os
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import plait

TURNS = 15
_BURST_SECONDS = 0.005
_CACHE_LINE = 64


class TimedCall(NamedTuple):
    prepare: Callable[[], object]
    call: Callable[[], object]
    is_right: Callable[[], bool]


class Turns(dict[str, NDArray[np.float64]]):
    """For each library, its seconds in each turn."""

    def median(self, name: str) -> float:
        return float(np.median(self[name]))

    def ratio(self, numerator: str, denominator: str) -> float:
        return float(np.median(self[numerator] / self[denominator]))


class Timer:
    """The communicator only sets up the barrier and collects the times, outside any round."""

    def __init__(self, comm: plait.Communicator) -> None:
        self._comm = comm
        with tempfile.NamedTemporaryFile() as file:
            file.truncate(comm.size * _CACHE_LINE)
            name = bytearray(os.fsencode(file.name).ljust(4096))
            comm.broadcast(name, 0)
            with open(bytes(name.rstrip()), "r+b") as shared:
                memory = mmap.mmap(shared.fileno(), 0)
            comm.barrier()
        self._arrivals = memoryview(memory).cast("q")[:: _CACHE_LINE // 8]

    def _barrier(self) -> None:
        arrivals, rank = self._arrivals, self._comm.rank
        arrivals[rank] = count = arrivals[rank] + 1
        while min(arrivals) < count:
            os.sched_yield()

    def _burst(self, timed_call: TimedCall, rounds: int) -> float:
        prepare, call, is_right = timed_call
        seconds = np.zeros(rounds)
        for index in range(rounds):
            prepare()
            self._barrier()
            start = time.perf_counter()
            call()
            seconds[index] = time.perf_counter() - start
            self._barrier()  # a rank that checks must not take the processor from one that works
            if not is_right():
                raise SystemExit("the result is wrong")
        self._comm.allreduce(seconds, op="max")
        return float(np.median(seconds))

    def _rounds_in_a_burst(self, timed_call: TimedCall) -> int:
        """Finding that out also warms the call up."""
        seconds = self._burst(timed_call, 3)
        fitting = int(_BURST_SECONDS / seconds)
        return min(max(fitting, 3 if seconds < 4 * _BURST_SECONDS else 1), 100)

    def compare(self, timed_calls: Mapping[str, TimedCall]) -> Turns:
        rounds = {name: self._rounds_in_a_burst(each) for name, each in timed_calls.items()}
        turns = Turns({name: np.zeros(TURNS) for name in timed_calls})
        for turn in range(TURNS):
            for name, timed_call in timed_calls.items():
                turns[name][turn] = self._burst(timed_call, rounds[name])
        return turns

    def print_table(self, title: str, heads: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        """In Markdown, as the page on performance has it."""
        lines = [heads, ["---"] + ["---:"] * (len(heads) - 1), *rows]
        if self._comm.rank == 0:
            table = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
            print(f"#### {title}\n\n{table}\n", flush=True)


def duration(seconds: float) -> str:
    value, unit = (seconds * 1e6, "µs") if seconds < 1e-3 else (seconds * 1e3, "ms")
    return f"{figure(value)} {unit}"


def figure(value: float) -> str:
    """With three significant digits."""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
