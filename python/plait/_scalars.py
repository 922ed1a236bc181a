"""Calls whose input is a Python or NumPy scalar. The extension hands them to `issue`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait import _core
from plait.errors import ArgumentError

TYPES = (int, float, complex, np.generic)

_IN_PLACE = {_core.ALLREDUCE, _core.REDUCE, _core.SCAN, _core.EXSCAN, _core.BROADCAST}
_GATHERING = {_core.ALLGATHER, _core.GATHER}
_RETURNING = {_core.BROADCAST, _core.ALLGATHER, _core.SENDRECV}  # on every rank, without `out`


def issue(
    handle: _core.Handle,
    blocks: bool,
    kind: int,
    timeout: float | None,
    scalar: Any,
    out: Any,
    op: object = None,
    *rest: object,
) -> Any:
    """Makes the call with an array in the scalar's place. The arguments are those of Handle.run."""
    try:
        if kind == _core.ALLREDUCE_LIST:
            arrays = tuple(
                _to_array(each, op) if isinstance(each, TYPES) else each for each in scalar
            )
        else:
            array = _to_array(scalar, op)
        if not blocks and (out is scalar or (out is None and kind in _RETURNING)):
            raise ArgumentError(
                "a request cannot return a scalar's result; make the blocking call, or pass arrays"
            )
    except ArgumentError:
        if kind < _core.SEND:
            handle.skip()
        raise
    call: Callable[..., Any] = handle.run if blocks else handle.start

    if kind == _core.ALLREDUCE_LIST:
        outputs = call(kind, timeout, arrays, arrays if out is scalar else out, op)
        return tuple(map(_like, scalar, arrays)) if out is scalar else outputs
    if kind in _IN_PLACE and (out is scalar or out is None) and blocks:
        result = call(kind, timeout, array, None if out is None else array, op, *rest)
        if result is None or (kind == _core.EXSCAN and handle.rank_and_size()[0] == 0):
            return None
        return _like(scalar, array)
    if out is None and kind == _core.SENDRECV:
        return _like(scalar, call(kind, timeout, array, np.empty_like(array), op, *rest))
    if out is None and kind in _GATHERING and blocks:
        rank, size = handle.rank_and_size()
        has_result = kind == _core.ALLGATHER or rest[0] == rank
        values = call(
            kind, timeout, array, np.empty(size, array.dtype) if has_result else None, op, *rest
        )
        return values.tolist() if has_result and not isinstance(scalar, np.generic) else values
    return call(kind, timeout, array, out, op, *rest)


def _to_array(scalar: Any, op: object) -> NDArray[Any]:
    """Python's numbers keep its arithmetic: a sum counts bools, and a mean of ints is a float."""
    if not isinstance(scalar, int):
        return np.array(scalar)
    name = op.strip().lower() if isinstance(op, str) else None
    if not -(2**63) <= scalar < 2**63:
        raise ArgumentError(f"an integer of {scalar.bit_length()} bits does not fit in int64")
    if name == "avg":
        return np.array(scalar, np.float64)
    return np.array(scalar, np.int64 if name in ("sum", "prod") else None)


def _like(original: object, array: Any) -> Any:
    if isinstance(original, np.generic):
        return array[()]
    return array.item() if isinstance(original, TYPES) else array
