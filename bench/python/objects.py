"""The calls for objects and scalars, beside mpi4py: mpirun -n 2 python objects.py

mpi4py has two sets of these calls. Those of its communicators copy arrays into the pickle, and
those of mpi4py.util.pkl5 send them out of band. The ratio is against whichever is faster.
"""

import functools
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5

import plait
from timing import TimedCall, Timer, duration, figure


def small_dictionary(rank: int) -> dict[str, Any]:
    return {"rank": rank, "step": 1200, "loss": 0.731, "phase": "train", "shape": [32, 128]}


def metrics(rank: int) -> dict[str, Any]:
    return {"rank": rank} | {f"layer{i}/gradient_norm": i / 7 for i in range(100)}


def arrays(rank: int) -> dict[str, Any]:
    return {"rank": rank} | {f"layer{i}": np.full(2_500_000, rank + i, "f4") for i in range(10)}


OBJECTS = {
    "a small dictionary": small_dictionary,
    "100 metrics": metrics,
    "100 MB of arrays": arrays,
}


def is_same(got: Any, expected: Any) -> bool:
    if isinstance(expected, list):
        return len(got) == len(expected) and all(map(is_same, got, expected))
    if isinstance(expected, dict):
        return list(got) == list(expected) and is_same(list(got.values()), list(expected.values()))
    return bool(np.all(got == expected))


def timed(call: Callable[[], Any], expected: Any) -> TimedCall:
    """The result is freed outside the timing."""
    results: list[Any] = []
    return TimedCall(
        lambda: None, lambda: results.append(call()), lambda: is_same(results.pop(), expected)
    )


def measure(
    timer: Timer, name: str, calls: dict[str, Callable[[], Any]], expected: Any
) -> list[str]:
    turns = timer.compare({library: timed(call, expected) for library, call in calls.items()})
    ratio = min(turns.ratio(library, "plait") for library in calls if library != "plait")
    return [name, *(duration(turns.median(library)) for library in calls), figure(ratio)]


def measure_objects(
    timer: Timer, comm: plait.Communicator, make: Callable[[int], Any]
) -> list[list[str]]:
    rank, size = comm.rank, comm.size
    every = [make(each) for each in range(size)]
    own, at_root = every[rank], every if rank == 0 else None
    after, before = (rank + 1) % size, (rank - 1) % size
    # A row has plait's call, mpi4py's, their arguments and their result.
    rows: dict[str, tuple[str, str, tuple[Any, ...], Any]] = {
        "broadcast_object": ("broadcast_object", "bcast", (own, 0), every[0]),
        "allgather_object": ("allgather_object", "allgather", (own,), every),
        "gather_object": ("gather_object", "gather", (own, 0), at_root),
        "scatter_object": ("scatter_object", "scatter", (at_root, 0), own),
        "send_object, recv_object": ("send_object", "send", (own, after), None)
        if rank % 2 == 0
        else ("recv_object", "recv", (), every[before]),
        "sendrecv_object": ("sendrecv_object", "sendrecv", (own, after), every[before]),
    }
    libraries = {"plait": comm, "mpi4py": MPI.COMM_WORLD, "pkl5": pkl5.Intracomm(MPI.COMM_WORLD)}
    return [
        measure(
            timer,
            name,
            {
                library: functools.partial(
                    getattr(world, ours if world is comm else theirs), *arguments
                )
                for library, world in libraries.items()
            },
            expected,
        )
        for name, (ours, theirs, arguments, expected) in rows.items()
    ]


def measure_scalars(timer: Timer, comm: plait.Communicator) -> list[list[str]]:
    results = {
        "allreduce": 1.5 * comm.size,
        "scan": 1.5 * (comm.rank + 1),
        "allgather": [1.5] * comm.size,
    }
    libraries = {"plait": comm, "mpi4py": MPI.COMM_WORLD}
    return [
        measure(
            timer,
            name,
            {
                library: functools.partial(getattr(world, name), 1.5)
                for library, world in libraries.items()
            },
            expected,
        )
        for name, expected in results.items()
    ]


def main() -> None:
    world = MPI.COMM_WORLD
    if world.size % 2:
        sys.exit("send and receive need an even number of ranks")
    with tempfile.TemporaryDirectory() as folder:
        store = f"file://{world.bcast(folder)}"
        with plait.Communicator(rank=world.rank, size=world.size, store=store) as comm:
            timer = Timer(comm)
            heads = ["call", "plait", "mpi4py", "speed against mpi4py"]
            timer.print_table(
                f"A Python float, {comm.size} ranks", heads, measure_scalars(timer, comm)
            )
            heads = ["call", "plait", "mpi4py", "its pkl5", "speed against the faster"]
            for title, make in OBJECTS.items():
                rows = measure_objects(timer, comm, make)
                timer.print_table(f"With {title}, {comm.size} ranks", heads, rows)


if __name__ == "__main__":
    main()
