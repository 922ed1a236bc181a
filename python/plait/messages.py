"""What a probe or a receive learns about a message."""

from typing import Any, NamedTuple

import numpy as np


class MessageInfo(NamedTuple):
    """A message's sender, dtype and number of elements. `np.empty(length, dtype)` can receive it.

    Where NumPy has no such dtype, as for packed 4-bit elements, `dtype` is plait's name for it.
    """

    source: int
    dtype: np.dtype[Any] | str
    length: int
