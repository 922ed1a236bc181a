"""JAX's processes: creating communicators among them, and noticing those that have ended."""

import contextlib
import sys
from collections.abc import Collection, Sequence
from typing import Any

import jax

from plait.communicator import Communicator
from plait.errors import Error, PeerLostError

_LEFT = "plait/left/"


class Job:
    """`client` is this process's connection to JAX's coordinator, whose store plait uses.

    A store cannot tell that a process has died. A communicator of all the processes, `world`, can.
    It carries no data, and stays open until all have left, so only a lost process fails it.
    """

    def __init__(self, client: Any, process: int, count: int) -> None:
        self._client, self.process = client, process
        self._world: Communicator | None = None
        self._world = self.create("world", process, range(count))

    def create(self, name: str, rank: int, processes: Sequence[int]) -> Communicator:
        """Collective among these processes alone. A process has one rank for each mention."""
        store = _Store(self, self._client, f"plait/{name}/", set(processes))
        return Communicator(rank=rank, size=len(processes), store=store)

    def check(self, processes: Collection[int]) -> None:
        """Raises if one of them will never come."""
        if self._world and self._world.error:
            raise PeerLostError(f"JAX's job has lost a process: {self._world.error}")
        for key, _ in self._client.key_value_dir_get(_LEFT):
            if (process := int(key.rpartition("/")[2])) in processes:
                raise PeerLostError(
                    f"JAX's process {process} has ended without running this program"
                )

    def leave(self) -> None:
        """Tells the other processes that this one runs no more programs."""
        if self._world and not self._world.error:
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                self._client.key_value_set(f"{_LEFT}{self.process}", "1", allow_overwrite=True)

    def wait_for_all(self, timeout: float) -> bool:
        """Waits until the others call this too. Returns False if a process never does."""
        assert self._world
        with contextlib.suppress(Error), self._world as world:
            try:
                world.barrier(timeout=timeout)
                return True
            except PeerLostError:
                # JAX aborts a process whose coordinator goes, so process 0 waits for the survivors.
                world.shrink(timeout=timeout).close()
            except Error as error:
                print(f"plait: ending without JAX's other processes: {error}", file=sys.stderr)
        return False


class _Store:
    def __init__(self, job: Job, client: Any, prefix: str, processes: set[int]) -> None:
        self._job, self._client, self._prefix, self._processes = job, client, prefix, processes

    def set(self, key: str, value: bytes, /) -> None:
        self._client.key_value_set_bytes(self._prefix + key, value, allow_overwrite=True)

    def get(self, key: str, /) -> bytes | None:
        try:
            value: bytes = self._client.key_value_try_get_bytes(self._prefix + key)
        except jax.errors.JaxRuntimeError as error:
            if not str(error).startswith("NOT_FOUND"):
                raise
            self._job.check(self._processes)
            return None
        return value
