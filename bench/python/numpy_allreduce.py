"""Allreduce of NumPy arrays, beside mpi4py: mpirun -n 2 python numpy_allreduce.py"""

import tempfile

import numpy as np
from mpi4py import MPI

import plait
from timing import TimedCall, Timer, duration, figure


def measure(timer: Timer, comm: plait.Communicator, size: int) -> list[str]:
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
    turns = timer.compare(timed_calls)
    times = [duration(turns.median(name)) for name in timed_calls]
    return [f"{size:,} B", *times, figure(turns.ratio("mpi4py", "plait"))]


def main() -> None:
    world = MPI.COMM_WORLD
    with tempfile.TemporaryDirectory() as folder:
        store = f"file://{world.bcast(folder)}"
        with plait.Communicator(rank=world.rank, size=world.size, store=store) as comm:
            timer = Timer(comm)
            timer.print_table(
                f"Allreduce of NumPy arrays, {comm.size} ranks",
                ["size", "plait", "mpi4py", "speed against mpi4py"],
                [measure(timer, comm, size) for size in (8, 128, 1024, 16384)],
            )


if __name__ == "__main__":
    main()
