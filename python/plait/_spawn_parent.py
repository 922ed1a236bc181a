"""Starts the ranks of plait.spawn, and waits for their outcomes.

Each rank is a new interpreter, since forking a process that has threads is unsafe. The function
travels by cloudpickle, so the ranks never import the caller's script. A rank's one connection to
the parent carries its work, its use of the store, and its outcome. _spawn_rank.py is the other end.
"""

import contextlib
import io
import linecache
import marshal
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection, Pipe, wait
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import cloudpickle

from plait.errors import ArgumentError, SpawnError

# A process that a rank has forked may keep the rank's connection open, so exits are polled for.
_POLL_SECONDS = 0.05
# How long to look for the first failure, once a rank has failed because of another.
_CAUSE_SECONDS = 2.0
_BOOTSTRAP = "import sys; sys.path[:] = sys.argv[2:]; from plait._spawn_rank import main; main()"

is_loading = False  # this process is a rank that is unpickling its function


class Failure(NamedTuple):
    text: str  # to follow "rank 3 "
    pickled_exception: bytes | None = None
    follows_another: bool = False


def run(size: int, call: object) -> list[Any]:
    """`call` is the function, its arguments and the communicator's settings."""
    if is_loading:
        raise ArgumentError(
            "a module calls plait.spawn while a rank imports it; "
            'put that call under `if __name__ == "__main__":`'
        )
    try:
        work = _pickle_work(call)
    except Exception as error:
        raise ArgumentError(
            f"cannot pickle the function, a variable that it uses, or an argument: {error}"
        ) from error

    ranks: list[_Rank] = []
    try:
        with _process_group() as group:
            ranks.extend(_Rank(number, group) for number in range(size))
            for rank in ranks:
                rank.send((rank.number, size, sys.argv, work))
            _serve(ranks)
    finally:
        for rank in ranks:
            rank.close()
    return [pickle.loads(rank.result or b"") for rank in ranks]


def _pickle_work(call: object) -> bytes:
    """The call, and two things that a rank cannot import: the definitions in __main__ that the call
    uses, without which their instances would not pickle there, and the source for tracebacks."""
    main: dict[str, object] = vars(sys.modules["__main__"])
    definitions: dict[str, object] = {}
    sources: dict[str, list[str]] = {}

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, obj: object) -> Any:
            if isinstance(obj, CodeType):  # cloudpickle would drop the file's name
                sources[obj.co_filename] = linecache.getlines(obj.co_filename)
                return marshal.loads, (marshal.dumps(obj),)
            if isinstance(obj, type | FunctionType) and main.get(name := obj.__name__) is obj:
                definitions[name] = obj
            return super().reducer_override(obj)

    with io.BytesIO() as file:
        Pickler(file).dump((call, definitions, sources))  # the first fills the other two
        return file.getvalue()


@contextlib.contextmanager
def _process_group() -> Iterator[int]:
    """A group whose processes and their children are killed when the block or this process ends.

    Its leader does that when its input closes, which not even SIGKILL here can prevent.
    """
    command = ["/bin/sh", "-c", "read line; kill -KILL 0"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0) as leader:
        try:
            yield leader.pid
        finally:
            os.killpg(leader.pid, signal.SIGKILL)


class _Rank:
    def __init__(self, number: int, group: int) -> None:
        self.number = number
        self.result: bytes | None = None
        self.failure: Failure | None = None
        self.connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=group,
            )

    def send(self, message: object) -> None:
        with contextlib.suppress(ConnectionError):  # its exit will tell why
            self.connection.send(message)

    def answer(self, store: dict[str, bytes]) -> None:
        """Takes all that the rank has sent."""
        try:
            while not self.connection.closed and self.connection.poll():
                match self.connection.recv():
                    case "set", key, value:
                        store[key] = value
                    case "get", key:
                        self.send(store.get(key))
                    case "result", result:
                        self.result = result
                    case "failure", failure:
                        self.failure = failure
        except (EOFError, OSError):
            self.connection.close()

    def has_ended(self, store: dict[str, bytes]) -> bool:
        code = self._process.poll()
        self.answer(store)
        if code is not None and not self.failure and (code != 0 or self.result is None):
            self.failure = Failure(_describe_exit(code))
        return code is not None or self.failure is not None

    def close(self) -> None:
        self._process.kill()  # in case it has left the group
        self._process.wait()
        self.connection.close()


def _describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    return f"was killed by signal {-code} ({signal.strsignal(-code)})"


def _serve(ranks: list[_Rank]) -> None:
    """Until all ranks have exited with a result, or until the cause of a failure is known."""
    store: dict[str, bytes] = {}
    running = ranks
    failures: list[tuple[int, Failure]] = []
    deadline = float("inf")
    while running and time.monotonic() < deadline:
        connections: list[Connection] = [r.connection for r in running if not r.connection.closed]
        wait(connections, _POLL_SECONDS if len(connections) == len(running) else _POLL_SECONDS / 10)
        ended = [rank for rank in running if rank.has_ended(store)]
        running = [rank for rank in running if rank not in ended]
        failures += [(rank.number, rank.failure) for rank in ended if rank.failure]
        if any(not failure.follows_another for _, failure in failures):
            break
        if failures:
            deadline = min(deadline, time.monotonic() + _CAUSE_SECONDS)
    if not failures:
        return
    number, failure = min(failures, key=lambda each: each[1].follows_another)
    error = SpawnError(f"rank {number} of {len(ranks)} {failure.text}", number)
    with contextlib.suppress(Exception):  # many exceptions do not unpickle, and the text says all
        error.__cause__ = pickle.loads(failure.pickled_exception or b"")
    raise error
