"""The library of python/xla_mpi, which jaxlib loads in place of an MPI library."""

import contextlib
import ctypes
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from plait import _core
from plait.errors import UnsupportedError

PATH = Path(_core.__file__).parent / "_xla" / "libplait_xla_mpi.so"
_library = ctypes.CDLL(str(PATH))


@contextlib.contextmanager
def offered_to_jaxlib() -> Iterator[None]:
    """jaxlib reads MPItrampoline's variables as it is loaded. A real MPI or a child process may
    need the user's values afterwards."""
    names = [name for name in os.environ if name.startswith("MPITRAMPOLINE_")]
    users_values = {name: os.environ.pop(name) for name in names}
    os.environ["MPITRAMPOLINE_LIB"] = str(PATH)
    try:
        yield
    finally:
        del os.environ["MPITRAMPOLINE_LIB"]
        os.environ.update(users_values)
    if not _library.plait_xla_is_loaded_by_jaxlib():
        raise UnsupportedError(
            "plait cannot replace JAX's collectives. Either it is too late, since a part of jaxlib "
            "was imported before jax, or this jaxlib was built without MPI collectives"
        )


@contextlib.contextmanager
def offered_to_split(first_device: int, numbers: Sequence[int], name: str) -> Iterator[None]:
    """Meanwhile, a device of rank k in the group that XLA creates gets communicator numbers[k]."""
    array, text = (ctypes.c_int64 * len(numbers))(*numbers), name.encode()
    try:
        _library.plait_xla_offer(first_device, len(numbers), array, text)
        yield
    finally:
        _library.plait_xla_offer(0, 0, None, None)
