"""Creates a backend, for a group of plait's, of gloo's or of torchft's."""

import sys
import traceback
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from torch._C._distributed_c10d import Store

from plait.torch import _restart
from plait.torch._load_barrier import load_on_all_ranks
from plait.torch._loader import load
from plait_torch_entry import NAME


def variables_of_group_creation() -> Mapping[str, Any]:
    """The local variables of PyTorch's function that is creating a group, if it is the caller.

    PyTorch tells a backend neither of the group nor of its other backends.
    """
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name == "_new_process_group_helper":
            return frame.f_locals
    return {}


def create(
    store: Store,
    rank: int,
    size: int,
    timeout: timedelta,
    *,
    name: str = NAME,
    interfaces: str = "",
    enable_reconfigure: bool = False,
) -> Any:
    """Collective, but with enable_reconfigure it waits for no other rank."""
    if not enable_reconfigure:
        load_on_all_ranks(store, rank, size, timeout)
    backend = load().Backend(store, rank, size, timeout, name, interfaces, enable_reconfigure)
    if not enable_reconfigure and variables_of_group_creation().get("is_default_group"):
        backend._connection.after_shutdown += _restart.steps_for_default_group(store, rank, size)
    return backend
