"""The process group around the backend.

Calls go through PyTorch's dispatcher, so that its modes, hooks and tensor subclasses see them. On
the way back PyTorch wraps a Python backend's work in a holder that can only be waited for: it never
counts as completed, and has no source rank. Python callers get the real work instead.
"""

import operator
from collections.abc import Callable
from types import MethodType
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch._C import _distributed_c10d as c10d

from plait.torch.backend import Backend
from plait.torch.life import NAME
from plait.torch.work import Work, this_thread

_CUSTOM = c10d.ProcessGroup.BackendType.CUSTOM
_OPERATIONS = (
    "_allgather_base",
    "_reduce_scatter_base",
    "all_gather_single",
    "all_gather_single_coalesced",
    "all_to_all_single",
    "allgather",
    "allgather_coalesced",
    "allgather_into_tensor_coalesced",
    "allreduce",
    "allreduce_coalesced",
    "alltoall",
    "alltoall_base",
    "barrier",
    "broadcast",
    "gather",
    "recv",
    "recv_anysource",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_single",
    "reduce_scatter_single_coalesced",
    "reduce_scatter_tensor_coalesced",
    "scatter",
    "send",
)


class _Unwrapping:
    """One of ProcessGroup's methods, changed only in that it gives plait's work as it is."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, group: c10d.ProcessGroup | None, owner: type) -> Callable[..., Any]:
        if group is None:
            return self._method

        def call(*arguments: Any, **keywords: Any) -> Any:
            outer = this_thread.made
            made: list[Work] = []
            this_thread.made = made
            try:
                holder = self._method(group, *arguments, **keywords)
            finally:
                this_thread.made = outer
            return made[0] if len(made) == 1 else holder

        # To pybind11 a built-in function is no override, so calls from C++ do not come here.
        return MethodType(operator.call, call)


def _unwrap_works(kind: type[c10d.ProcessGroup]) -> None:
    for name in _OPERATIONS:
        setattr(kind, name, _Unwrapping(getattr(c10d.ProcessGroup, name)))


class Group(c10d.ProcessGroup):
    """A group that has no backend but plait."""

    def __init__(self, store: c10d.Store, backend: Backend) -> None:
        super().__init__(store, backend.rank(), backend.size())
        self._set_default_backend(_CUSTOM)
        self._register_backend(torch.device("cpu"), _CUSTOM, backend)
        self._backend = backend

    def getBackendName(self) -> str:  # noqa: N802 (C++ looks it up by this name)
        return NAME

    def gather_single(self, *arguments: Any) -> Work:
        """PyTorch has no way from here to a Python backend."""
        return self._backend.gather_single(*arguments)


_unwrap_works(Group)

# With TORCH_DISTRIBUTED_DEBUG=DETAIL, PyTorch keeps only the C++ half of a backend alive.
_backends: WeakKeyDictionary[c10d.ProcessGroup, Backend] = WeakKeyDictionary()


def create(options: Any, _backend_options: object) -> Backend | Group:
    backend = Backend(options.store, options.group_rank, options.group_size, options.timeout)
    begun = options.process_group
    if begun.name() == "custom":
        return Group(begun.get_group_store(), backend)
    # Another device has another backend, so the group must remain PyTorch's own.
    _unwrap_works(c10d.ProcessGroup)
    _backends[begun] = backend
    return backend
