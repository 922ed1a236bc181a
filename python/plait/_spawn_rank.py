"""The main function of a rank that plait.spawn has started."""

import contextlib
import io
import linecache
import os
import pickle
import sys
import traceback
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from plait import _spawn_parent
from plait.communicator import Communicator
from plait.errors import AbortedError, PeerLostError


class _ParentStore:
    """The parent keeps the store in memory, so the job needs no file and no agreed port."""

    def __init__(self, parent: Connection) -> None:
        self._parent = parent

    def set(self, key: str, value: bytes, /) -> None:
        self._parent.send(("set", key, value))

    def get(self, key: str, /) -> bytes | None:
        self._parent.send(("get", key))
        value: bytes | None = self._parent.recv()
        return value


def main() -> None:
    parent = Connection(int(sys.argv[1]))
    os.set_inheritable(parent.fileno(), False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Lines stay whole, and are not lost when another rank's failure ends this one.
        sys.stdout.reconfigure(line_buffering=True, write_through=False)
    rank, size, sys.argv, work = parent.recv()
    try:
        function, arguments, settings = _load(work)
        settings = {"interface": "127.0.0.0/8", **settings}
        comm = Communicator(rank=rank, size=size, store=_ParentStore(parent), **settings)
        result = cloudpickle.dumps(function(comm, *arguments))
        comm.close()
        outcome: tuple[str, object] = "result", result
    except BaseException as error:
        outcome = "failure", _describe(error)
    sys.stdout.flush()
    # After a failure the communicator is still open, so this report precedes any that it causes.
    parent.send(outcome)


def _load(work: bytes) -> Any:
    _spawn_parent.is_loading = True
    call, definitions, sources = pickle.loads(work)
    _spawn_parent.is_loading = False
    vars(sys.modules["__main__"]).update(definitions)
    for name, lines in sources.items():
        linecache.cache[name] = (0, None, lines, name)
    return call


def _describe(error: BaseException) -> _spawn_parent.Failure:
    pickled = None
    with contextlib.suppress(Exception):
        pickled = cloudpickle.dumps(error)
    text = "".join(traceback.format_exception(error)).rstrip()
    follows_another = type(error) in (PeerLostError, AbortedError) and not error.__cause__
    return _spawn_parent.Failure(f"failed:\n{text}", pickled, follows_another)
