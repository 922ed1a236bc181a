"""The one timing loop of the Python benchmarks.

A round prepares fresh input, passes a barrier and times one call. Its time is the slowest rank's.
The libraries take turns, and the figure is the median over the turns of each turn's median round.
"""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

import plait

TURNS = 5


class TimedCall(NamedTuple):
    prepare: Callable[[], object]
    call: Callable[[], object]
    is_right: Callable[[], bool]


def _median_round(comm: plait.Communicator, timed_call: TimedCall, rounds: int) -> float:
    prepare, call, is_right = timed_call
    warm_up = max(rounds // 10, 2)
    seconds = np.zeros(warm_up + rounds)
    for index in range(len(seconds)):
        prepare()
        comm.barrier()
        start = time.perf_counter()
        call()
        seconds[index] = time.perf_counter() - start
    if not is_right():
        raise SystemExit("the result is wrong")
    comm.allreduce(seconds, op="max")
    return float(np.median(seconds[warm_up:]))


def compare(
    comm: plait.Communicator, title: str, timed_calls: Mapping[str, TimedCall], rounds: int
) -> None:
    """Prints each call's time, and the last one's as a multiple of the first one's."""
    turns = [
        [_median_round(comm, timed_call, rounds) for timed_call in timed_calls.values()]
        for _ in range(TURNS)
    ]
    medians = np.median(turns, axis=0)
    if comm.rank == 0:
        pairs = zip(timed_calls, medians, strict=True)
        times = "".join(f"{name:>8} {median * 1e6:10.2f} us" for name, median in pairs)
        print(f"{title:<24}{times}   ratio {medians[-1] / medians[0]:5.2f}", flush=True)
