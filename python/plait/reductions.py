"""User-defined reductions: Python functions and C function pointers."""

import ctypes
from _ctypes import CFuncPtr
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from plait import _dtypes
from plait.errors import ArgumentError, UnsupportedError

Function: TypeAlias = Callable[[NDArray[Any], NDArray[Any]], Any]

_BUILT_IN = ("sum", "prod", "min", "max", "avg", "band", "bor", "bxor")
# These do not combine x with y, and Python's sum would not even raise an error.
_REDUCING_ONE_ARRAY = (sum, min, max, np.sum, np.prod, np.min, np.max, np.amin, np.amax, np.mean)


@dataclass(frozen=True)
class Reduction:
    """An associative function that combines the earlier ranks' `x` with the later ranks' `y`.

    A Python function gets two flat NumPy arrays, and returns the result or updates `x` and returns
    None. A C function is a plait_reduce_fn, given as a ctypes pointer or an address; it needs its
    `dtype`, and gets the address `user`. Ranks match reductions by `name`.
    """

    function: Function | int
    _: KW_ONLY
    name: str | None = None
    dtype: DTypeLike | None = None
    user: int = 0


Op: TypeAlias = str | Reduction | Function


def resolve(op: object, tensor: object, dtype_name: str | None) -> str | tuple[str, Any, int, int]:
    """For the extension: a built-in name, or (name, what to call or keep, C address, user)."""
    if isinstance(op, str):
        if op.strip().lower() in _BUILT_IN:
            return op.strip().lower()
        raise ArgumentError(f"there is no reduction {op!r}; there are {', '.join(_BUILT_IN)}")
    if callable(op):
        op = Reduction(op)
    if not isinstance(op, Reduction):
        raise TypeError(f"a reduction is a name, a function or a plait.Reduction, not {op!r}")
    if tensor is None:
        return "sum"  # the list of tensors is empty, so the function is never needed

    function = op.function
    name = op.name or getattr(function, "__name__", "custom")
    if not (callable(function) or isinstance(function, int)):
        raise TypeError(f"a plait.Reduction takes a function or its address, not {function!r}")
    if any(function is each for each in _REDUCING_ONE_ARRAY):
        raise ArgumentError(
            f"the function {name} reduces one array, but a reduction combines two, element by "
            f"element; pass one of the names {', '.join(_BUILT_IN)} as a string"
        )
    dtype = _dtypes.of_tensor(tensor, dtype_name)
    if op.dtype is not None and np.dtype(op.dtype) != dtype:
        raise UnsupportedError(f"the reduction {name} is for {np.dtype(op.dtype)}, not {dtype}")
    if not isinstance(function, int | CFuncPtr):
        return name, _wrap_for_bytes(function, dtype), 0, 0
    if op.dtype is None:
        raise ArgumentError("a C function needs its dtype: plait.Reduction(function, dtype=...)")
    address = ctypes.cast(function, ctypes.c_void_p).value
    if not address:
        raise ArgumentError(f"the reduction {name} is a null pointer")
    return name, op, address, op.user


def _wrap_for_bytes(function: Function, dtype: np.dtype[Any]) -> Callable[[bytearray, bytes], None]:
    def combine(left: bytearray, right: bytes) -> None:
        x = np.frombuffer(left, dtype)
        result = function(x, np.frombuffer(right, dtype))
        if result is None:
            return
        if np.shape(result) != x.shape:
            raise ValueError(f"the reduction made shape {np.shape(result)} of shape {x.shape}")
        x[...] = result

    return combine
