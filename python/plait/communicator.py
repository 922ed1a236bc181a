"""The communicator: creating, querying, splitting, growing and closing it."""

import contextlib
import os
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import (
    Any,
    NamedTuple,
    NoReturn,
    Protocol,
    Self,
    SupportsFloat,
    SupportsIndex,
    runtime_checkable,
)

import numpy as np
from numpy.typing import DTypeLike, NDArray

from plait import _closing, _core, _dtypes, _pickling, _scalars, errors, reductions
from plait.collectives import Requests, Tensor
from plait.errors import Error, UnsupportedError
from plait.messages import MessageInfo
from plait.objects import ObjectCollectives

_core.set_callbacks(
    errors.from_status,
    _dtypes.of_array,
    reductions.resolve,
    _dtypes.describe_message,
    _pickling.make_pickler,
    _scalars.issue,
    np.generic,
)


@runtime_checkable
class Store(Protocol):
    """A key-value store through which ranks find each other. It may hold earlier jobs' keys."""

    def set(self, key: str, value: bytes, /) -> object:
        """Stores the value, replacing any that the key had."""

    def get(self, key: str, /) -> bytes | None:
        """The key's value, or None at once if it has none."""


class Peer(NamedTuple):
    """Where a rank is, and how this rank reaches it."""

    host: int
    pid: int
    hostname: str
    addresses: str
    transport: str
    isa: str


class Counters(NamedTuple):
    """What this rank has done on a communicator. The straggler is the rank that waits least."""

    calls: int
    bytes_sent: int
    bytes_received: int
    seconds_waiting: float


# The settings that are not text.
_SETTING_TYPES: dict[str, tuple[Any, str]] = {
    "rank": (SupportsIndex, "an integer"),
    "size": (SupportsIndex, "an integer"),
    "master_port": (SupportsIndex, "an integer"),
    "tls": (SupportsIndex, "True or False"),
    "timeout": (SupportsFloat, "a number of seconds"),
    "keepalive": (SupportsFloat, "a number of seconds"),
    "store": ((str, Store), "a URL, such as file:///folder, or an object with set and get"),
    "trace": ((str, os.PathLike), "a path"),
}


class Communicator(ObjectCollectives):
    """The ranks of a job, as one of them sees them. Creating a communicator is collective.

    A setting that is left out comes from the environment. Without a launcher, the job has one
    rank. The collectives block, and return their output, or for a scalar its result.
    `comm.start.allreduce(x)` and the like return a request instead.
    """

    start: Requests

    def __init__(
        self,
        *,
        rank: int | None = None,
        size: int | None = None,
        master_addr: str | None = None,
        master_port: int | None = None,
        store: Store | str | None = None,
        timeout: float | None = None,
        keepalive: float | None = None,
        transport: str | None = None,
        interface: str | None = None,
        ports: str | None = None,
        host: str | None = None,
        secret: str | None = None,
        tls: bool | None = None,
        isa: str | None = None,
        log: str | None = None,
        trace: str | os.PathLike[str] | None = None,
    ) -> None:
        settings = {name: value for name, value in locals().items() if value is not None}
        del settings["self"]
        self._open(_core.create, settings)

    @classmethod
    def join(cls, **settings: Any) -> Self:
        """Waits until the job at the store or address admits this process, by calling `grow`.

        It takes the settings of a new communicator, except the rank and the size.
        """
        if refused := settings.keys() - (
            set(Communicator.__init__.__kwdefaults__ or ()) - {"rank", "size"}
        ):
            raise TypeError(f"join() takes no setting {min(refused)!r}")
        given = {name: value for name, value in settings.items() if value is not None}
        return object.__new__(cls)._open(_core.join, given)

    def _open(self, open_handle: Callable[..., _core.Handle], settings: dict[str, Any]) -> Self:
        for name, value in settings.items():
            kind, description = _SETTING_TYPES.get(name, (str, "a string"))
            if not isinstance(value, kind):
                raise TypeError(f"{name} must be {description}, not {type(value).__name__}")
        if settings.get("keepalive") == 0:  # which the C library would take for unset
            raise errors.ArgumentError("keepalive is 0, but keep-alives cannot be turned off")
        if "trace" in settings:
            settings["trace"] = os.fspath(settings["trace"])
        if isinstance(settings.get("store"), str):
            settings["store_url"] = settings.pop("store")
        return self._attach(open_handle(**settings), settings.get("store"))

    def _derive(self, handle: _core.Handle) -> "Communicator":
        return object.__new__(Communicator)._attach(handle, self._store)

    def _attach(self, handle: _core.Handle, store: Store | None) -> Self:
        self._store = store  # the library borrows it, for grow
        self._before_close = _closing.track(handle)
        super().__init__(handle)
        self.start = Requests(handle.start, self.rank, handle.skip)
        return self

    def recv(
        self, out: Tensor, source: int | None = None, *, tag: int = 0, timeout: float | None = None
    ) -> int:
        """Receives the oldest message with this tag from `source` or any rank; gives its sender."""
        sender: int = self._receive(_core.RECV, out, source, tag, timeout)
        return sender

    def recv_up_to(
        self, out: Tensor, source: int | None = None, *, tag: int = 0, timeout: float | None = None
    ) -> MessageInfo:
        """Like recv, but the message may be shorter than `out`, whose other elements are unchanged.

        A longer one raises ArgumentError, and stays for another receive.
        """
        info: MessageInfo = self._receive(_core.RECV_UP_TO, out, source, tag, timeout)
        return info

    def probe(
        self, source: int | None = None, *, tag: int = 0, timeout: float | None = None
    ) -> MessageInfo:
        """Waits for a message, and describes it without receiving it."""
        info: MessageInfo = self._receive(_core.PROBE, None, source, tag, timeout)
        return info

    def split(
        self, color: int | None, key: int = 0, *, timeout: float | None = None
    ) -> "Communicator | None":
        """Collective. Ranks with the same color form a group, ordered by key; None joins none."""
        handle = self._handle.split(-1 if color is None else color, key, timeout)
        return None if handle is None else self._derive(handle)

    def shrink(self, *, timeout: float | None = None) -> "Communicator":
        """After a failure: a new communicator of the ranks that join within the timeout."""
        return self._derive(self._handle.shrink(timeout))

    def grow(self, timeout: float = 0) -> "Communicator | None":
        """Collective. A new communicator that adds those who wait in `join`, or None if none do.

        It waits up to `timeout` seconds for the first of them. This communicator goes on working.
        """
        store = self._store  # another thread may close the communicator meanwhile
        handle = self._handle.grow(timeout)
        return None if handle is None else object.__new__(Communicator)._attach(handle, store)

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """Collective. An array in shared memory, which collectives on a host use without a copy."""
        model = np.broadcast_to(np.empty((), dtype), shape)
        if model.dtype.hasobject:
            raise UnsupportedError("Python objects cannot be shared between processes")
        return np.ndarray(model.shape, model.dtype, self._handle.allocate(model.nbytes))

    def abort(self) -> None:
        """Makes pending and later calls on every rank raise AbortedError. It is thread-safe."""
        self._handle.abort()

    def close(self, *, timeout: float | None = None) -> None:
        """Delivers what was sent, aborts what is pending, and raises a failure not yet reported."""
        _closing.close(self._handle, timeout)
        self._store = None

    def set_timeout(self, seconds: float) -> None:
        """Sets how long this rank's calls may go without progress."""
        self._handle.set_timeout(seconds)

    @property
    def error(self) -> str | None:
        """The message of the error that every call now raises, or None if nothing has failed."""
        message, _ = self._handle.failure()
        return None if message is None else message.decode(errors="backslashreplace")

    @property
    def failed_ranks(self) -> list[int]:
        """The ranks that died, or that a call was waiting for when it timed out."""
        _, ranks = self._handle.failure()
        return memoryview(ranks).cast("i").tolist()

    @property
    def counters(self) -> Counters:
        return Counters(*self._handle.counters())

    @property
    def address(self) -> int:
        """The plait_comm pointer, for compiled code. It is valid until the communicator closes."""
        return self._handle.address()

    def peer(self, rank: int) -> Peer:
        return Peer(*self._handle.peer(rank))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None:
            self.close()
            return
        with contextlib.suppress(Error):  # it would hide the first cause
            self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a communicator belongs to its process, and cannot be copied or pickled")

    def __repr__(self) -> str:
        return f"<plait.Communicator, rank {self.rank} of {self.size}>"
