"""The part of the backend that starts, divides and ends a group."""

import contextlib
import warnings
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Self

from torch._C import _distributed_c10d as c10d

from plait._core import Request
from plait.communicator import Communicator
from plait.errors import Error, MismatchError, UnsupportedError
from plait.torch.arguments import Checks, Options

NAME = "plait"


class _Store:
    def __init__(self, store: c10d.Store) -> None:
        self._store: Any = store

    def set(self, key: str, value: bytes) -> None:
        self._store.set(key, value)

    def get(self, key: str) -> bytes | None:
        # The store's own wait would log every timeout, and be deaf to Ctrl-C.
        return bytes(self._store.get(key)) if self._store.check([key]) else None


class Life(c10d.Backend):
    # Reading one of these that a Python backend inherits recurses until the process crashes.
    supports_coalescing = False
    supports_reconfigure = False
    supports_shrinking = False
    supports_splitting = False
    supports_time_estimate = False
    supports_window = False

    def __init__(self, store: c10d.Store, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)
        self.comm = Communicator(
            rank=rank, size=size, store=_Store(store), timeout=timeout.total_seconds()
        )
        self._check = Checks(self.comm)
        self._timeout = timeout
        self._sequence = 0
        self._latest: Sequence[Request] = ()

    def getBackendName(self) -> str:  # noqa: N802 (C++ looks it up by this name)
        return NAME

    @property
    def options(self) -> c10d.Backend.Options:
        return c10d.Backend.Options(NAME, self._timeout)

    def set_timeout(self, timeout: timedelta) -> None:
        self.comm.set_timeout(timeout.total_seconds())
        self._timeout = timeout

    def _set_sequence_number_for_group(self) -> None:
        """Every rank counts from 0."""

    def _get_sequence_number_for_group(self) -> int:
        return self._sequence

    def split(self, store: c10d.Store, ranks: list[int], options: Options) -> Self:
        """PyTorch asks for this when it splits a group that also has NCCL."""
        if self.comm.rank not in ranks:
            raise UnsupportedError("with plait, split_group needs every rank to join a group")
        return type(self)(store, ranks.index(self.comm.rank), len(ranks), options._timeout)

    def abort(self) -> None:
        self.comm.abort()
        with contextlib.suppress(Error):
            self.comm.close()

    def shutdown(self) -> None:
        """Lets collectives in flight end. An exception would leave PyTorch's state half cleared."""
        with contextlib.suppress(Error):
            for request in self._latest:
                request.wait()
        try:
            self.comm.close()
        except MismatchError as error:
            warnings.warn(str(error), RuntimeWarning, stacklevel=2)
        except Error:
            pass  # about ranks that went first, which no longer matters
