"""Allreduce of NumPy arrays, beside mpi4py: mpirun -n 2 python numpy_allreduce.py"""

import tempfile

import numpy as np
from mpi4py import MPI

import plait
from timing import TimedCall, compare


def measure(comm: plait.Communicator, size: int) -> None:
    world, in_place = MPI.COMM_WORLD, MPI.IN_PLACE
    x = np.zeros(size // 4, np.float32)

    def prepare() -> None:
        x.fill(1)

    def is_right() -> bool:
        return bool((x == comm.size).all())

    timed_calls = {
        "plait": TimedCall(prepare, lambda: comm.allreduce(x), is_right),
        "mpi4py": TimedCall(prepare, lambda: world.Allreduce(in_place, x), is_right),
    }
    compare(comm, f"float32 {size} B", timed_calls, rounds=5000)


def main() -> None:
    world = MPI.COMM_WORLD
    with tempfile.TemporaryDirectory() as folder:
        store = f"file://{world.bcast(folder)}"
        with plait.Communicator(rank=world.rank, size=world.size, store=store) as comm:
            for size in (8, 128, 1024, 16384):
                measure(comm, size)


if __name__ == "__main__":
    main()
