"""The monitored barrier, in which rank 0 names the ranks that do not come.

Programs match the words of gloo's errors, so these have the same key phrases.
"""

import time

from plait._core import Request
from plait.communicator import Communicator
from plait.errors import Error, TimeoutError


def barrier(comm: Communicator, tag: int, seconds: float, name_all: bool) -> None:
    if comm.rank == 0:
        _await_all(comm, tag, seconds, name_all)
        return
    try:
        comm.send(b"", 0, tag=tag)
        comm.recv(bytearray(), 0, tag=tag)
    except Error as error:
        raise type(error)(
            f"Rank {comm.rank} successfully reached monitoredBarrier, but received errors while "
            f"waiting for send/recv from rank 0, whose log names the late ranks: {error}"
        ) from None


def _await_all(comm: Communicator, tag: int, seconds: float, name_all: bool) -> None:
    others = range(1, comm.size)
    if seconds <= 0:
        comm.abort()
        raise TimeoutError("Rank 0 timed out in monitoredBarrier after 0 ms")
    deadline = time.monotonic() + seconds
    try:
        arrivals: list[Request] = [comm.start.recv(bytearray(), rank, tag=tag) for rank in others]
        waits = zip(others, arrivals, strict=True)
        late = [rank for rank, arrival in waits if not arrival.wait(deadline - time.monotonic())]
    except Error as error:
        if not comm.failed_ranks:
            raise
        raise type(error)(f"{_blame(comm.failed_ranks, name_all)}: {error}") from None
    if late:
        comm.abort()
        raise TimeoutError(f"{_blame(late, name_all)} in {round(seconds * 1000)} ms")
    for rank in others:
        comm.send(b"", rank, tag=tag)


def _blame(ranks: list[int], name_all: bool) -> str:
    who = f"Ranks {', '.join(map(str, ranks))}" if name_all else f"Rank {ranks[0]}"
    return f"{who} failed to pass monitoredBarrier"
