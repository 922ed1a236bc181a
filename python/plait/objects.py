"""The calls for anything that pickles. Each is made of calls on tensors of bytes.

A collective first passes every rank's header (see _pickling.py), which is all that a small object
needs. A rank whose object does not pickle takes part with a refusal, so that all ranks raise and
stay in step. A rank unpickles only after its last message, so a failure there disturbs no other.
"""

import functools
import itertools
from collections.abc import Iterable
from pickle import loads
from typing import Any, NoReturn

import numpy as np

from plait import _core, _pickling
from plait._core import (
    ALLGATHER,
    BROADCAST,
    GATHER,
    HEADER_BYTES,
    RECV,
    RECV_HEADER,
    SCATTER,
    SEND,
    SENDRECV_HEADER,
    pack_for_collective,
    pack_for_send,
)
from plait._pickling import PICKLE, REFUSAL, Packed
from plait.collectives import Collectives
from plait.errors import ArgumentError

# Each long object's parts are sent with a tag of their own, which its header names. So they reach
# whoever has received the header, however many threads send and receive.
_FIRST_PART_TAG, _PART_TAGS = -(2**31), 2**30
_ALIGNMENT = 16  # enough for any dtype


class ObjectCollectives(Collectives[Any]):
    """The blocking calls, with those for objects.

    Unpickling can run any code, so exchange objects only with ranks that you trust.
    """

    rank: int
    size: int

    def __init__(self, handle: _core.Handle) -> None:
        self._handle = handle
        self.rank, self.size = handle.rank_and_size()
        self._all_pickles = bytes([PICKLE]) * self.size
        self._long_objects = itertools.count()
        self._abort_on_error = _AbortOnError(handle)
        super().__init__(handle.run, self.rank, handle.skip)

    def broadcast_object(
        self, obj: Any = None, root: int = 0, *, timeout: float | None = None
    ) -> Any:
        """Returns the root's object: at the root the object itself, and elsewhere a copy."""
        if root == self.rank:
            packed = pack_for_collective(obj)
            header = packed if type(packed) is bytes else self._describe(packed)
            self._issue(BROADCAST, timeout, header, None, None, root)
            if isinstance(packed, Exception):
                _raise_refusal(header, packed)
            if isinstance(packed, list):
                with self._abort_on_error:
                    for message in _pickling.messages(packed):
                        self._issue(BROADCAST, timeout, message, None, None, root)
            return obj
        received = bytearray(HEADER_BYTES)
        self._issue(BROADCAST, timeout, received, received, None, root)
        if received[0] == PICKLE:
            return loads(received)
        if received[0] == REFUSAL:
            _raise_refusal(received)
        with self._abort_on_error:
            parts = _pickling.receive_parts(
                received, lambda out, *_: self._issue(BROADCAST, timeout, out, out, None, root)
            )
        return _pickling.unpack(parts)

    def allgather_object(self, obj: Any, *, timeout: float | None = None) -> list[Any]:
        """Returns a copy of every rank's object, in rank order."""
        packed = pack_for_collective(obj)
        header = packed if type(packed) is bytes else self._describe(packed)
        headers = self._issue(ALLGATHER, timeout, header, bytearray(HEADER_BYTES * self.size))
        kinds = headers[::HEADER_BYTES]
        if kinds == self._all_pickles:
            return [loads(headers[at]) for at in self._header_slices]
        if isinstance(packed, Exception):
            _raise_refusal(header, packed)
        if REFUSAL in kinds:
            _raise_refusal(headers[self._header_slices[kinds.index(REFUSAL)]])
        with self._abort_on_error:
            parts_by_rank = self._allgather_parts(
                headers, packed if isinstance(packed, list) else [], timeout
            )
        return [
            _pickling.unpack(parts) if parts else loads(headers[at])
            for parts, at in zip(parts_by_rank, self._header_slices, strict=True)
        ]

    def gather_object(
        self, obj: Any, root: int = 0, *, timeout: float | None = None
    ) -> list[Any] | None:
        """As allgather_object at the root. The other ranks get None."""
        packed = pack_for_collective(obj)
        header = packed if type(packed) is bytes else self._describe(packed)
        if root != self.rank:
            self._issue(GATHER, timeout, header, None, None, root)
            refused = bytearray(1)
            self._issue(BROADCAST, timeout, refused, refused, None, root)
            if refused[0]:
                first = self.broadcast(bytearray(HEADER_BYTES), root, timeout=timeout)
                _raise_refusal(header if isinstance(packed, Exception) else first, packed)
            if header is not packed:
                self._send_parts(header, packed, root, timeout)
            return None
        headers = self._issue(
            GATHER, timeout, header, bytearray(HEADER_BYTES * self.size), None, root
        )
        kinds = headers[::HEADER_BYTES]
        self._issue(BROADCAST, timeout, b"\1" if REFUSAL in kinds else b"\0", None, None, root)
        if kinds == self._all_pickles:
            return [loads(headers[at]) for at in self._header_slices]
        if REFUSAL in kinds:
            first = self.broadcast(
                headers[self._header_slices[kinds.index(REFUSAL)]], root, timeout=timeout
            )
            _raise_refusal(header if isinstance(packed, Exception) else first, packed)
        with self._abort_on_error:
            parts_by_rank = [
                self._receive_parts(headers[at], timeout) if rank != root else []
                for rank, at in enumerate(self._header_slices)
            ]
        parts_by_rank[root] = _pickling.copy_parts(packed)
        return list(map(_pickling.unpack, parts_by_rank))

    def scatter_object(
        self, objects: Iterable[Any] | None = None, root: int = 0, *, timeout: float | None = None
    ) -> Any:
        """The root passes an object for each rank. Returns a copy of this rank's."""
        header = bytearray(HEADER_BYTES)
        if root != self.rank:
            self._issue(SCATTER, timeout, None, header, None, root)
            if header[0] == PICKLE:
                return loads(header)
            if header[0] == REFUSAL:
                _raise_refusal(header)
            return _pickling.unpack(self._receive_parts(header, timeout))
        packed: list[Any]
        try:
            packed = list(map(pack_for_collective, objects))  # type: ignore[arg-type]
        except Exception as error:
            reason = f"the root has no list of objects: {type(error).__name__}: {error}"
            self._scatter_refusal(_pickling.refuse(reason), error, timeout)
        if len(packed) != self.size:
            reason = f"the root has {len(packed)} objects for {self.size} ranks"
            self._scatter_refusal(_pickling.refuse(reason), None, timeout)
        for each in packed:
            if type(each) is not bytes:
                return self._scatter_long(packed, timeout)
        self._issue(SCATTER, timeout, b"".join(packed), header, None, root)
        return loads(header)

    def send_object(
        self, obj: Any, destination: int, tag: int = 0, *, timeout: float | None = None
    ) -> None:
        """Sends a copy of the object. As with send, a long one waits for its receive."""
        packed = pack_for_send(obj)
        if type(packed) is bytes:
            self._issue(SEND, timeout, packed, None, None, destination, tag)
            return
        header = self._describe(packed)
        if isinstance(packed, Exception):
            _raise_refusal(header, packed)
        self._issue(SEND, timeout, header, None, None, destination, tag)
        self._send_parts(header, packed, destination, timeout)

    def recv_object(
        self, source: int | None = None, tag: int = 0, *, timeout: float | None = None
    ) -> Any:
        """Returns the oldest object that was sent with this tag, by `source` or by any rank."""
        header = self._issue(RECV_HEADER, timeout, None, None, None, source, tag)
        if header[0] == PICKLE:
            return loads(header)
        return _pickling.unpack(self._receive_parts(header, timeout))

    def sendrecv_object(
        self,
        obj: Any,
        destination: int,
        source: int | None = None,
        tag: int = 0,
        *,
        recv_tag: int | None = None,
        timeout: float | None = None,
    ) -> Any:
        """Sends one object, and returns another that it receives meanwhile. See sendrecv."""
        packed = pack_for_send(obj)
        header = packed if type(packed) is bytes else self._describe(packed)
        if header is not packed and isinstance(packed, Exception):
            _raise_refusal(header, packed)
        recv_tag = tag if recv_tag is None else recv_tag
        received = self._issue(
            SENDRECV_HEADER,
            timeout,
            header,
            None,
            None,
            destination,
            tag,
            None,
            None,
            source,
            recv_tag,
        )
        if header is packed and received[0] == PICKLE:
            return loads(received)
        with self._abort_on_error:
            sends = (
                [] if header is packed else self._start_parts(header, packed, destination, timeout)
            )
            parts = self._receive_parts(received, timeout)
            for send in sends:
                send.wait()
        return _pickling.unpack(parts)

    @functools.cached_property
    def _header_slices(self) -> list[slice]:
        return [slice(rank * HEADER_BYTES, (rank + 1) * HEADER_BYTES) for rank in range(self.size)]

    def _describe(self, packed: Packed) -> bytes:
        """The header of an object that is not its own."""
        if isinstance(packed, Exception):
            cause = f"{type(packed).__name__}: {packed}"
            return _pickling.refuse(f"rank {self.rank} cannot pickle its object: {cause}")
        tag = _FIRST_PART_TAG + next(self._long_objects) % _PART_TAGS
        return _pickling.describe(packed, self.rank, tag)

    def _send_parts(
        self, header: bytes, parts: Any, destination: int, timeout: float | None
    ) -> None:
        tag = _pickling.tag_of_parts(header)
        with self._abort_on_error:
            for message in _pickling.messages(parts):
                self._issue(SEND, timeout, message, None, None, destination, tag)

    def _start_parts(
        self, header: bytes, parts: Any, destination: int, timeout: float | None
    ) -> list[_core.Request]:
        tag = _pickling.tag_of_parts(header)
        return [
            self._handle.start(SEND, timeout, message, None, None, destination, tag)
            for message in _pickling.messages(parts)
        ]

    def _receive_parts(self, header: Any, timeout: float | None) -> list[Any]:
        with self._abort_on_error:
            return _pickling.receive_parts(
                header,
                lambda out, source, tag: self._issue(RECV, timeout, None, out, None, source, tag),
            )

    def _scatter_refusal(
        self, header: bytes, cause: Exception | None, timeout: float | None
    ) -> NoReturn:
        self.scatter(header * self.size, bytearray(HEADER_BYTES), root=self.rank, timeout=timeout)
        _raise_refusal(header, cause)

    def _scatter_long(self, packed: list[Packed], timeout: float | None) -> Any:
        headers = []
        for each in packed:
            headers.append(each if type(each) is bytes else self._describe(each))
            if isinstance(each, Exception):
                self._scatter_refusal(headers[-1], each, timeout)
        self._issue(SCATTER, timeout, b"".join(headers), bytearray(HEADER_BYTES), None, self.rank)
        with self._abort_on_error:
            sends = []
            for rank, each in enumerate(packed):
                if rank != self.rank and isinstance(each, list):
                    sends += self._start_parts(headers[rank], each, rank, timeout)
            for send in sends:
                send.wait()
        return _pickling.unpack(_pickling.copy_parts(packed[self.rank]))

    def _allgather_parts(
        self, headers: bytearray, parts: list[Any], timeout: float | None
    ) -> list[list[Any]]:
        """By rank. All the first parts travel in one call, then the second parts, and so on."""
        pickle_lengths, most_arrays = _pickling.read_lengths(headers)
        lengths = [pickle_lengths]
        if most_arrays:
            table = np.zeros((self.size, most_arrays), np.int64)
            table[self.rank, : len(parts[1:])] = [len(array) for array in parts[1:]]
            lengths += self._issue(ALLGATHER, timeout, table[self.rank], table).T.tolist()
        parts_by_rank: list[list[Any]] = [[] for _ in pickle_lengths]
        for index, counts in enumerate(lengths):
            own = parts[index] if index < len(parts) else b""
            whole = _pickling.allocate(sum(counts))
            self._issue(ALLGATHER, timeout, own, whole, None, None, None, None, counts)
            start = 0
            for rank, count in enumerate(counts):
                if count:
                    part = whole[start : start + count]
                    parts_by_rank[rank].append(
                        part.copy() if index and start % _ALIGNMENT else part
                    )
                start += count
        return parts_by_rank


class _AbortOnError:
    """A rank that gives up between an object's messages would leave the others waiting."""

    def __init__(self, handle: _core.Handle) -> None:
        self._handle = handle

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: object) -> None:
        if kind:
            self._handle.abort()


def _raise_refusal(header: Any, cause: object = None) -> NoReturn:
    raise ArgumentError(_pickling.read_refusal(header)) from (
        cause if isinstance(cause, Exception) else None
    )
