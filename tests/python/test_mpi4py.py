"""Each call beside its counterpart in mpi4py. The test runs this file under mpirun."""

import sys

import numpy as np

import plait
from ranks import run_command


def test_results_are_those_of_mpi4py():
    launcher = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", 3]
    loopback = ["--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
    output = run_command(*launcher, *loopback, sys.executable, "-m", "mpi4py", __file__).stdout
    assert output.count("all equal") == 3


def assert_equal(ours, theirs):
    assert type(ours) is type(theirs)
    np.testing.assert_equal(ours, theirs)


def compare_objects(comm, world):
    rank, after, before = comm.rank, (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
    grid = np.random.default_rng(rank).random((300, 200 + rank))
    for own in [None, {"rank": rank}, "x" * 400 * rank, {"grid": grid, "view": grid[::2].T}]:
        each = [(own, other) for other in range(comm.size)]
        assert_equal(comm.broadcast_object(own, 1), world.bcast(own, 1))
        assert_equal(comm.allgather_object(own), world.allgather(own))
        assert_equal(comm.gather_object(own, 2), world.gather(own, 2))
        assert_equal(comm.scatter_object(each, 1), world.scatter(each, 1))
        assert_equal(
            comm.sendrecv_object(own, after, before), world.sendrecv(own, after, source=before)
        )
        if rank == 0:
            comm.send_object(own, 1, 9)
            world.send(own, 1, 9)
        elif rank == 1:
            assert_equal(comm.recv_object(tag=9), world.recv(tag=9))


def compare_scalars(comm, world, ops):
    rank = comm.rank
    for own in [
        rank + 2,
        rank - 0.25,
        rank > 0,
        complex(rank, 1),
        np.float32(rank),
        np.int16(rank),
    ]:
        for name, op in ops.items():
            if name.startswith("b") and not isinstance(own, int | np.integer):
                continue
            if name.startswith("m") and isinstance(own, complex):
                continue
            assert_equal(comm.allreduce(own, op=name), world.allreduce(own, op))
            assert_equal(comm.reduce(own, op=name, root=1), world.reduce(own, op, 1))
            # Where there is one operand, mpi4py leaves a bool a bool.
            assert comm.scan(own, op=name) == world.scan(own, op)
            assert comm.exscan(own, op=name) == world.exscan(own, op)
        assert_equal(comm.broadcast(own, 2), world.bcast(own, 2))
        assert_equal(list(comm.allgather(own)), world.allgather(own))


def compare_arrays(comm, world, ops):
    rank, after, before = comm.rank, (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
    for length in [1, 70_001]:
        x = np.random.default_rng(rank).integers(-99, 99, length)
        for name, op in ops.items():
            for call, counterpart in [(comm.scan, world.Scan), (comm.exscan, world.Exscan)]:
                counterpart(x, theirs := np.zeros_like(x), op)
                assert_equal(call(x, np.zeros_like(x), op=name), theirs)
        world.Sendrecv(x, after, 3, theirs := np.zeros_like(x), before, 3)
        assert_equal(comm.sendrecv(x, after, np.zeros_like(x), before, tag=3), theirs)

        counts = [length, 0, length // 2]
        block, whole = x[: counts[rank]], np.zeros(sum(counts), x.dtype)
        world.Gatherv(block, [whole, counts], 1)
        gathered = comm.gather(block, np.zeros_like(whole), root=1, counts=counts)
        assert_equal(gathered, whole if rank == 1 else None)
        world.Scatterv([whole, counts], theirs := np.zeros_like(block), 1)
        assert_equal(comm.scatter(gathered, np.zeros_like(block), root=1, counts=counts), theirs)


def main():
    from mpi4py import MPI

    names = ["sum", "prod", "min", "max", "band", "bor", "bxor"]
    ops = {name: getattr(MPI, name.upper()) for name in names}
    with plait.Communicator(timeout=60, interface="lo") as comm:
        compare_objects(comm, MPI.COMM_WORLD)
        compare_scalars(comm, MPI.COMM_WORLD, ops)
        compare_arrays(comm, MPI.COMM_WORLD, ops)
    print("all equal")


if __name__ == "__main__":
    main()
