"""Lets the default group be destroyed and created again at once, on the same port.

Rank 0 serves the store, and closes it some time after the group is destroyed. A rank that is
quicker would connect to the old store, and lose its connection. So the other ranks wait a moment
for the old store to close. If rank 0 is later than that, it finds them in the old store and keeps
that open, and PyTorch gives the new group the same server.
"""

import contextlib
import os
import socket
import time
from collections.abc import Callable

from torch._C._distributed_c10d import Store, TCPStore

from plait.torch._load_barrier import count_arrivals

_SECONDS_FOR_STORE_TO_CLOSE = 0.25
# A client that finds no server yet waits for up to 0.75 s before it tries again.
_SECONDS_FOR_STORE_TO_REOPEN = 0.1

_stores_kept_open: list[Store] = []


def _await_closing(address: tuple[str, int]) -> None:
    with (
        contextlib.suppress(OSError),
        socket.create_connection(address, _SECONDS_FOR_STORE_TO_CLOSE) as connection,
    ):
        connection.recv(1)
        time.sleep(_SECONDS_FOR_STORE_TO_REOPEN)


def steps_for_default_group(store: Store, rank: int, size: int) -> list[Callable[[], None]]:
    """Gives what this rank must do when the group is destroyed."""
    _stores_kept_open.clear()
    server = getattr(store, "_underlying_non_prefix_store", store)
    is_launchers = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
    if not isinstance(server, TCPStore) or is_launchers or size == 1:
        return []
    if rank > 0:
        address = server.host, server.port
        return [lambda: _await_closing(address)]

    def keep_open_for_early_ranks() -> None:
        with contextlib.suppress(RuntimeError):  # another process served the store, and has gone
            if count_arrivals(store) % size:
                _stores_kept_open.append(store)

    return [keep_open_for_early_ranks]
