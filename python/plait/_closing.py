"""Closes communicators, and at exit those that the program has left open."""

import atexit
import contextlib
import functools
import os
import sys
from collections.abc import Callable
from weakref import WeakKeyDictionary

from plait._core import Handle, check_timeout
from plait.errors import Error

# Keyed by handle, since a request keeps its handle working after the Communicator is gone.
_before_close: WeakKeyDictionary[Handle, list[Callable[[], None]]] = WeakKeyDictionary()


def track(handle: Handle) -> list[Callable[[], None]]:
    """Returns the functions to call before the handle closes. Users of its address add to it."""
    _close_when_forked_process_returns(os.getpid())
    return _before_close.setdefault(handle, [])


def close(handle: Handle, timeout: float | None = None) -> None:
    check_timeout(timeout)
    functions = track(handle)
    try:
        while functions:
            functions.pop()()
    finally:
        handle.close(timeout)


def close_all() -> None:
    """Closes every communicator, while Python can still run reductions and free tensors."""
    for handle in list(_before_close):
        with contextlib.suppress(Error):
            close(handle)


@functools.cache
def _close_when_forked_process_returns(_pid: int) -> None:
    """multiprocessing ends a forked process without exit handlers, which looks like a death."""
    package = sys.modules.get("multiprocessing")
    if package and package.parent_process() and package.get_start_method() != "spawn":
        package.util.Finalize(None, close_all, exitpriority=-sys.maxsize)


class _CallOnRelease:
    """An atexit handler that runs its function after all the other handlers.

    atexit drops its references only once it has called every handler. In a forked child it may drop
    them without calling any, and then the function must not run.
    """

    def __init__(self, function: Callable[[], None]) -> None:
        self._function = function
        self._was_called = False

    def __call__(self) -> None:
        self._was_called = True

    def __del__(self) -> None:
        if self._was_called:
            self._function()


def after_exit_handlers(function: Callable[[], None]) -> None:
    """Runs the function last, so even handlers registered before plait's import can communicate."""
    atexit.register(_CallOnRelease(function))


after_exit_handlers(close_all)
