"""One exception class for each status of the C library."""

import builtins
from typing import ClassVar


class Error(RuntimeError):
    """Any failure of plait. `status` is the C library's number for it."""

    status: ClassVar[int]


class ArgumentError(Error, ValueError):
    """A bad argument or setting. Nothing was sent."""

    status = 1


class UnsupportedError(Error):
    """Well formed, but plait cannot do it. Nothing was sent."""

    status = 2


class MismatchError(Error):
    """The ranks made different calls."""

    status = 3


class TimeoutError(Error, builtins.TimeoutError):
    """A call made no progress for as long as the timeout."""

    status = 4


class PeerLostError(Error):
    """A rank died, left, or can no longer be reached."""

    status = 5


class AbortedError(Error):
    """A rank aborted the communicator, or a reduction function failed."""

    status = 6


class AuthError(Error):
    """The ranks do not share one secret."""

    status = 7


class SystemCallError(Error):
    """The operating system refused something."""

    status = 8


class NoMemoryError(Error, MemoryError):
    """An allocation failed."""

    status = 9


_BY_STATUS = {error.status: error for error in Error.__subclasses__()}


class SpawnError(AbortedError):
    """A rank of plait.spawn has failed. The message has its traceback, or how it ended."""

    def __init__(self, message: str, rank: int | None = None) -> None:
        super().__init__(message)
        self.rank = rank


def from_status(status: int, message: bytes, cause: BaseException | None = None) -> BaseException:
    """What the extension raises. `cause` is what the call's Python reduction raised."""
    if cause is not None and not isinstance(cause, Exception):
        return cause  # Ctrl-C or sys.exit
    error = _BY_STATUS.get(status, Error)(message.decode(errors="backslashreplace"))
    if cause is not None:
        error.__cause__ = cause
    return error
