"""Connects compiled programs to the library, through XLA's handler and jax_bridge.c."""

import ctypes
import enum
import functools
import os
import shlex
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from plait import _core
from plait.errors import UnsupportedError


class Kind(enum.IntEnum):
    """In the order of python/extension/jax_bridge.c."""

    ALLREDUCE = 0
    REDUCE = enum.auto()
    REDUCE_SCATTER = enum.auto()
    BROADCAST = enum.auto()
    ALLGATHER = enum.auto()
    ALLTOALL = enum.auto()


class _DataType(ctypes.Structure):
    _fields_ = (("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16))


_library = ctypes.CDLL(_core.__file__)
_library.plait_reduction_find.restype = ctypes.c_void_p


@functools.cache
def target() -> str:
    """The handler's name. It is compiled now, so that it fits whichever jaxlib is installed."""
    compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
    source = Path(__file__).with_name("handler.c")
    flags = ["-O1", "-shared", "-fPIC", "-I", jax.ffi.include_dir()]
    with tempfile.TemporaryDirectory() as folder:
        built = f"{folder}/handler.so"
        try:
            command = [*compiler, *flags, str(source), _core.__file__, "-o", built]
            subprocess.run(command, check=True, capture_output=True, text=True, errors="replace")
            handler = ctypes.CDLL(built).plait_jax_handler
        except (OSError, subprocess.CalledProcessError) as error:
            raise UnsupportedError(
                "plait.jax compiles a small handler for XLA, which needs a C compiler (cc, or CC) "
                f"and a TMPDIR that allows programs: {getattr(error, 'stderr', None) or error}"
            ) from error
    jax.ffi.register_ffi_target("plait", jax.ffi.pycapsule(handler), platform="cpu")
    return "plait"


def _find_dtype(dtype: np.dtype[Any]) -> _DataType:
    found = _core.find_dtype(dtype.name)
    if found is None:
        raise UnsupportedError(f"plait does not know the dtype {dtype}")
    return _DataType(*found)


def check_dtype(dtype: np.dtype[Any], op: str) -> None:
    """`op` is a built-in reduction, or empty."""
    found = _find_dtype(dtype)
    if not op:
        return
    reduction = ctypes.c_void_p(_library.plait_reduction_find(op.encode()))
    if not _library.plait_reduction_supports(reduction, found):
        raise UnsupportedError(f"the reduction {op} has no meaning for {dtype}")


def describe(number: int, kind: Kind, root: int, dtype: np.dtype[Any], op: str) -> NDArray[Any]:
    """jax_bridge.c's struct `call`, as an attribute. It holds no address, so XLA may cache it."""
    found = _find_dtype(dtype)
    packed = struct.pack("5q8s", number, kind, root, found.code, found.bits, op.encode())
    return np.frombuffer(packed, np.int64)
