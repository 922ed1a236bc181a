"""Converts between NumPy's and DLPack's dtypes where the buffer protocol cannot describe them."""

import contextlib
import functools
from typing import Any

import numpy as np

from plait import _core
from plait.errors import UnsupportedError
from plait.messages import MessageInfo

_OPAQUE = 3
_MOST_LANES = 0xFFFF


def of_array(array: object) -> tuple[int, int, int] | None:
    """DLPack's code, bits and lanes, or None if this is no NumPy array. The extension calls it."""
    return _describe(array.dtype) if isinstance(array, np.ndarray) else None


@functools.lru_cache(maxsize=256)
def _describe(dtype: np.dtype[Any]) -> tuple[int, int, int]:
    if dtype.hasobject:
        raise UnsupportedError(f"an array of dtype {dtype} holds Python objects, not numbers")
    if not dtype.isnative:
        raise UnsupportedError(f"the dtype {dtype} is not in this machine's byte order")
    if (dtype.names or dtype.name.startswith("float6_")) and 0 < dtype.itemsize <= _MOST_LANES:
        return _OPAQUE, 8, dtype.itemsize
    found = _core.find_dtype(dtype.name)
    if found is None:
        raise UnsupportedError(f"plait does not know the dtype {dtype}")
    return found


def of_tensor(tensor: object, name: str | None) -> np.dtype[Any]:
    """NumPy's dtype for any tensor, given plait's name for its elements."""
    if isinstance(tensor, np.ndarray):
        return np.dtype(tensor.dtype)
    found = None if name is None else _find(name)
    if found is not None:
        return found
    raise UnsupportedError(
        f"NumPy has no dtype for {name or 'these elements'}, which a custom reduction needs; "
        "narrow floats need the package ml_dtypes"
    )


def describe_message(
    source: int, dtype: tuple[int, int, int], name: str, length: int
) -> MessageInfo:
    """The extension calls it, with DLPack's code, bits and lanes, and plait's name for them."""
    return MessageInfo(source, _of_message(*dtype, name), length)


@functools.lru_cache(maxsize=256)
def _of_message(code: int, bits: int, lanes: int, name: str) -> np.dtype[Any] | str:
    if (code, bits) == (_OPAQUE, 8):
        return np.dtype([("bytes", f"V{lanes}")])
    # NumPy keeps an element of under 8 bits in a byte, which plait treats as a vector.
    if lanes != max(8 / bits, 1):
        return name
    found = _find(name.removesuffix(f"x{lanes}"))
    return name if found is None else found


def _find(name: str) -> np.dtype[Any] | None:
    with contextlib.suppress(ImportError):
        import ml_dtypes  # noqa: F401 (it teaches NumPy the narrow types' names)
    with contextlib.suppress(TypeError):
        return np.dtype(name)
    return None
