"""The numbers by which compiled programs refer to communicators, in extension/jax_registry.c."""

import ctypes

from plait import _core
from plait.errors import NoMemoryError

_library = ctypes.CDLL(_core.__file__)
_library.plait_jax_register.restype = ctypes.c_int64


def register(address: int) -> int:
    """Returns the number by which programs refer to this plait_comm until it is unregistered."""
    number: int = _library.plait_jax_register(ctypes.c_void_p(address))
    if not number:
        raise NoMemoryError("out of memory for a communicator")
    return number


def unregister(number: int) -> None:
    """If a program is inside a call, this aborts the communicator."""
    _library.plait_jax_unregister(ctypes.c_int64(number))
