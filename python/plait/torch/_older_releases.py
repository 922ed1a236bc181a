"""What newer releases of PyTorch do for any backend, and older ones only for their own."""

import functools
import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d

from plait.errors import UnsupportedError
from plait.torch._loader import load
from plait_torch_entry import NAME

_BEFORE_2_14 = torch.__version__ < "2.14.0a0"
_BUILT_IN = {NAME, "gloo", "mpi", "nccl", "ucc", "xccl"}


def refuse_second_custom_backend(backends: dict[str, str]) -> None:
    """A group keeps one backend of each type, and would give one device the other's."""
    others = sorted(set(backends.values()) - _BUILT_IN)
    if _BEFORE_2_14 and others:
        raise UnsupportedError(
            f"before 2.14, PyTorch cannot have both plait and {others[0]} in one group. "
            f'Give plait a group of its own, with new_group(backend="plait"), or upgrade PyTorch'
        )


def give_default_backend(group: dist.ProcessGroup) -> None:
    """A group of several backends is left without one, unless it has NCCL."""
    if _BEFORE_2_14 and group.name() == "undefined":
        group._set_default_backend(dist.ProcessGroup.BackendType.CUSTOM)


@functools.cache
def allow_monitored_barrier() -> None:
    """`dist.monitored_barrier` refuses every name but gloo. This wraps it, to let plait's pass."""
    if not _BEFORE_2_14:
        return
    original = distributed_c10d.monitored_barrier

    @functools.wraps(original)
    def monitored_barrier(
        group: Any = None, timeout: timedelta | float | None = None, wait_all_ranks: bool = False
    ) -> None:
        if distributed_c10d._rank_not_in_group(group) or dist.get_backend(group) != NAME:
            original(group, timeout, wait_all_ranks)
            return
        if not isinstance(timeout, timedelta):
            timeout = dist.default_pg_timeout if timeout is None else timedelta(seconds=timeout)
        group = group or dist.group.WORLD
        group.monitored_barrier(timeout, wait_all_ranks=wait_all_ranks)

    dist.monitored_barrier = distributed_c10d.monitored_barrier = monitored_barrier


def attach_flight_recorder(group: dist.ProcessGroup, name: Any) -> list[Callable[[], None]]:
    """For 2.14, which leaves that to the backend. Gives the function that detaches it.

    Recording costs more than a short collective, so it is on only if the user sets its size.
    """
    attach = getattr(load(), "attach_flight_recorder", None)
    if attach is None or os.environ.get("TORCH_FR_BUFFER_SIZE", "").strip() in ("", "0"):
        return []
    group._set_group_name(name)
    return [attach(group)]
