"""The C extension, whose source is in python/extension."""

from collections.abc import Callable
from typing import Any, final

from plait.messages import MessageInfo

VERSION: str
HEADER_BYTES: int

ALLREDUCE: int
ALLREDUCE_LIST: int
REDUCE: int
SCAN: int
EXSCAN: int
REDUCE_SCATTER: int
BROADCAST: int
BARRIER: int
ALLGATHER: int
ALLTOALL: int
GATHER: int
SCATTER: int
SEND: int
SENDRECV: int
SENDRECV_HEADER: int
RECV_HEADER: int
RECV: int
RECV_UP_TO: int
PROBE: int

@final
class Request:
    @property
    def source(self) -> int | None: ...
    @property
    def info(self) -> MessageInfo | None: ...
    def wait(self, timeout: float | None = None) -> bool: ...
    def done(self) -> bool: ...

@final
class Allocation:
    def __buffer__(self, flags: int, /) -> memoryview: ...

@final
class Handle:
    def run(self, kind: int, timeout: float | None, /, *arguments: object) -> Any:
        """The arguments are those that call_parse takes, in python/extension/call.h."""
    def start(self, kind: int, timeout: float | None, /, *arguments: object) -> Request: ...
    def skip(self) -> None:
        """Uses up a number in the sequence of collectives, for a call that Python refuses."""
    def split(self, color: int, key: int, timeout: float | None, /) -> Handle | None: ...
    def shrink(self, timeout: float | None, /) -> Handle: ...
    def grow(self, seconds: float, /) -> Handle | None: ...
    def allocate(self, size: int, /) -> Allocation: ...
    def set_timeout(self, seconds: float, /) -> None: ...
    def abort(self) -> None: ...
    def close(self, timeout: float | None, /) -> None: ...
    def rank_and_size(self) -> tuple[int, int]: ...
    def address(self) -> int: ...
    def failure(self) -> tuple[bytes | None, bytes]:
        """The message, and the failed ranks as an array of int32."""
    def peer(self, rank: int, /) -> tuple[int, int, str, str, str, str]: ...
    def counters(self) -> tuple[int, int, int, float]: ...

def check_timeout(timeout: float | None, /) -> None: ...
def create(**settings: object) -> Handle: ...
def join(**settings: object) -> Handle: ...
def find_dtype(name: str, /) -> tuple[int, int, int] | None: ...
def pack_for_collective(obj: object, /) -> bytes | list[Any] | Exception:
    """The header if that holds the whole object, or else the parts, or what pickling raised."""

def pack_for_send(obj: object, /) -> bytes | list[Any] | Exception:
    """The same, with a header that is not padded and may be longer."""

def set_callbacks(
    make_error: Callable[[int, bytes, BaseException | None], BaseException],
    describe_dtype: Callable[[object], tuple[int, int, int] | None],
    resolve_reduction: Callable[[object, object, str | None], object],
    describe_message: Callable[[int, tuple[int, int, int], str, int], MessageInfo],
    make_pickler: Callable[[], tuple[object, ...]],
    issue_with_scalar: Callable[..., Any],
    numpy_scalar_type: type,
    /,
) -> None:
    """Registers the Python functions that the extension calls. It must come before create()."""
