"""plait.spawn: runs a function on new ranks, and gives their results."""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

from plait.errors import ArgumentError

Result = TypeVar("Result")


def spawn(
    function: Callable[..., Result], n: int, /, *arguments: object, **settings: Any
) -> list[Result]:
    """Runs function(comm, *arguments) on `n` new processes, and returns their results by rank.

    The settings are those of plait.Communicator. If a rank fails, this ends the others and raises
    SpawnError. No process outlives the call, or this process.
    """
    from plait import _spawn_parent  # only here, since what it needs would slow every import

    if not callable(function):
        raise TypeError(f"spawn takes a function and then the number of ranks, not {function!r}")
    if operator.index(n) < 1:
        raise ArgumentError(f"n is {n}, but a job needs at least one rank")
    return _spawn_parent.run(operator.index(n), (function, arguments, settings))
