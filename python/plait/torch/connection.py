"""The Python half of a native backend: it creates the communicator, and closes it."""

import contextlib
import sys
import warnings
from collections.abc import Callable
from typing import Any

from torch._C._distributed_c10d import Store

from plait import _closing
from plait.communicator import Communicator
from plait.errors import Error, MismatchError
from plait.torch._loader import load


class _Store:
    def __init__(self, store: Store) -> None:
        self._store: Any = store

    def set(self, key: str, value: bytes) -> None:
        self._store.set(key, value)

    def get(self, key: str) -> bytes | None:
        # The store's own wait would log every timeout, and be deaf to Ctrl-C.
        return bytes(self._store.get(key)) if self._store.check([key]) else None


class Connection:
    def __init__(self, store: Store, rank: int, size: int, timeout: float, interface: str) -> None:
        self.comm = Communicator(
            rank=rank, size=size, store=_Store(store), timeout=timeout, interface=interface or None
        )
        self.address = self.comm.address
        # Functions to call once, when the group is destroyed, unless Python is exiting by then.
        self.after_shutdown: list[Callable[[], None]] = []

    def before_close(self, function: Callable[[], None]) -> None:
        """Calls the function before the communicator closes, whoever closes it."""
        self.comm._before_close.append(function)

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
            pass  # about ranks that went first, which no longer matters
        while self.after_shutdown and not sys.is_finalizing():
            self.after_shutdown.pop()()


def _stop() -> None:
    _closing.close_all()
    load().stop_threads()


_closing.after_exit_handlers(_stop)
