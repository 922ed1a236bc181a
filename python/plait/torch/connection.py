"""The Python half of a native backend: it creates the communicator, and closes it."""

import contextlib
import hashlib
import re
import secrets
import sys
import warnings
from collections.abc import Callable
from typing import Any

from torch._C._distributed_c10d import PrefixStore, Store

from plait import _closing, errors
from plait.communicator import Communicator
from plait.errors import ArgumentError, Error, MismatchError, PeerLostError
from plait.torch._loader import load

_HANDLE = re.compile(r"plait:([0-9]{1,10}):[0-9a-f]{16}")


class _Store:
    def __init__(self, store: Store) -> None:
        self._store: Any = store

    def set(self, key: str, value: bytes) -> None:
        self._store.set(key, value)

    def get(self, key: str) -> bytes | None:
        # The store's own wait would log every timeout, and be deaf to Ctrl-C.
        return bytes(self._store.get(key)) if self._store.check([key]) else None


def _store_for(store: Store, call: str, arguments: object) -> Store:
    """Ranks that disagree on the arguments get different keys, and so never form a group."""
    digest = hashlib.sha256(repr(arguments).encode()).hexdigest()[:16]
    return PrefixStore(f"{call}/{digest}", store)


def _in_rank_order(handles: list[str] | set[str]) -> list[str]:
    """A set is ordered by the ranks that its processes were created with."""
    first_ranks: dict[str, int] = {}
    for handle in handles:
        if not (match := _HANDLE.fullmatch(handle)):
            raise ArgumentError(f"{handle[:80]!r} is not a reconfigure handle of plait's")
        if handle in first_ranks:
            raise ArgumentError(f"the reconfigure handle {handle!r} is given twice")
        first_ranks[handle] = int(match[1])
    if isinstance(handles, list):
        return handles
    return sorted(handles, key=lambda handle: (first_ranks[handle], handle))


class Connection:
    def __init__(self, store: Store, rank: int, interface: str) -> None:
        self._first_store = self._store = store
        self._interface = interface or None
        self._comm: Communicator | None = None
        # A replacement may have the rank of the process that it replaces.
        self.handle = f"plait:{rank}:{secrets.token_hex(8)}"
        # Functions to call once, when the group is destroyed, unless Python is exiting by then.
        self.after_shutdown: list[Callable[[], None]] = []

    @property
    def comm(self) -> Communicator:
        if self._comm is None:
            raise ArgumentError("this process group has no communicator until it is reconfigured")
        return self._comm

    def connect(
        self, rank: int, size: int, timeout: float, store: Store | None = None
    ) -> Communicator:
        found_in = _Store(self._first_store if store is None else store)
        return Communicator(
            rank=rank, size=size, store=found_in, timeout=timeout, interface=self._interface
        )

    def connect_handles(
        self, uuid: int, handles: list[str] | set[str], timeout: float, group_timeout: float
    ) -> Communicator:
        """For reconfigure. A timeout of 0 stands for the group's."""
        members = _in_rank_order(handles)
        if self.handle not in members:
            raise ArgumentError(f"this process's handle {self.handle!r} is not among those given")
        rank = members.index(self.handle)
        store = _store_for(self._first_store, "reconfigure", (uuid, members))
        try:
            comm = self.connect(rank, len(members), timeout or group_timeout, store)
        except errors.TimeoutError as error:
            error.add_note("Every process in the handles must pass the same uuid and handles.")
            raise
        if timeout and group_timeout:
            comm.set_timeout(group_timeout)
        self._store = store
        return comm

    def attach(self, comm: Communicator, before_close: Callable[[], None]) -> None:
        """The function is called before the communicator closes, whoever closes it."""
        comm._before_close.append(before_close)
        self._comm = comm

    def store_for_shrink(self, remaining: list[int]) -> Store:
        """Refuses to keep a rank that is known to be dead, which would only time out."""
        if lost := sorted(self._lost_ranks().intersection(remaining)):
            raise ArgumentError(f"ranks_to_exclude lacks the lost ranks {lost}: {self.comm.error}")
        return _store_for(self._store, "shrink", remaining)

    def _lost_ranks(self) -> set[int]:
        """Ranks that a call timed out on have failed too, but may be alive."""
        try:
            if self.comm.error is not None:
                self.comm.barrier()  # which raises that error at once
        except PeerLostError:
            return set(self.comm.failed_ranks)
        except Error:
            pass
        return set()

    def close(self) -> None:
        with contextlib.suppress(Error):
            self.comm.close()

    def shutdown(self) -> None:
        """An exception would leave PyTorch's state half cleared."""
        try:
            self.comm.close()
        except MismatchError as error:
            warnings.warn(str(error), RuntimeWarning, stacklevel=2)
        except Error:
            pass  # there was none, or it is about ranks that went first, which no longer matters
        while self.after_shutdown and not sys.is_finalizing():
            self.after_shutdown.pop()()


def _stop() -> None:
    _closing.close_all()
    load().stop_threads()


_closing.after_exit_handlers(_stop)
