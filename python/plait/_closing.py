"""Closes communicators, and at exit those that the program has left open."""

import atexit
import contextlib
from collections.abc import Callable
from weakref import WeakKeyDictionary

from plait._core import Handle
from plait.errors import Error

# By handle, since a request keeps its handle working after the Communicator has gone.
_before_close: WeakKeyDictionary[Handle, list[Callable[[], None]]] = WeakKeyDictionary()


def track(handle: Handle) -> list[Callable[[], None]]:
    """Gives the list of functions to call before it closes, for those who use its address."""
    return _before_close.setdefault(handle, [])


def close(handle: Handle) -> None:
    functions = track(handle)
    try:
        while functions:
            functions.pop()()
    finally:
        handle.close()


def close_all() -> None:
    """Says goodbye, and ends all work, while Python can still run reductions and free tensors."""
    for handle in list(_before_close):
        with contextlib.suppress(Error):
            close(handle)


class _Last:
    """atexit lets go of its handlers when it has called them all, or uncalled in a forked child."""

    def __init__(self, function: Callable[[], None]) -> None:
        self._function = function
        self._is_due = False

    def __call__(self) -> None:
        self._is_due = True

    def __del__(self) -> None:
        if self._is_due:
            self._function()


def after_exit_handlers(function: Callable[[], None]) -> None:
    """A program's handlers may still communicate, even if they are older than plait's import."""
    atexit.register(_Last(function))


after_exit_handlers(close_all)
