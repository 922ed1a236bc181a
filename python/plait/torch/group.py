"""Creates the process group around a backend, and finds a group's communicator."""

from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import DebugLevel, Store, get_debug_level

from plait.communicator import Communicator
from plait.errors import ArgumentError, UnsupportedError
from plait.torch import _backend, _older_releases
from plait.torch._loader import load
from plait_torch_entry import NAME

_CUSTOM = dist.ProcessGroup.BackendType.CUSTOM


def backend_of(group: dist.ProcessGroup | None, device: torch.device) -> Any:
    """The group's backend for the device if that is plait, and otherwise None."""
    group = group or dist.distributed_c10d._get_default_group()
    if device.type not in (each.type for each in group._device_types):
        return None
    backend = group._get_backend(device)
    backend = getattr(backend, "wrapped_pg", backend)  # with TORCH_DISTRIBUTED_DEBUG=DETAIL
    return backend if hasattr(backend, "_connection") else None


def communicator(group: dist.ProcessGroup | None = None) -> Communicator:
    """The communicator of a group, or of the default group.

    Its collectives and the group's count as one sequence. It closes when the group is destroyed.
    """
    if dist.distributed_c10d._rank_not_in_group(group):
        raise ArgumentError("this rank is not in the group, so it has no communicator")
    group = group or dist.distributed_c10d._get_default_group()
    for device in (torch.device("cpu"), *group._device_types):
        if (backend := backend_of(group, device)) is not None:
            comm: Communicator = backend.comm
            return comm
    raise UnsupportedError(f"the group's backend is {group.name()}, and not plait")


def group_of_plait_alone(store: Store, backend: Any, devices: list[str]) -> Any:
    group = load().new_process_group(store, backend.rank(), backend.size())
    group._set_default_backend(_CUSTOM)
    for device in devices:
        group._register_backend(torch.device(device), _CUSTOM, backend)
    return group


def _group_in_place_of(begun: Any, devices: list[str], backend: Any, options: Any) -> Any:
    """PyTorch takes a group as it is, so this does what it would have done with the backend."""
    rank, size = backend.rank(), backend.size()
    if get_debug_level() == DebugLevel.DETAIL and dist.is_gloo_available():
        backend = dist.distributed_c10d._create_process_group_wrapper(
            backend, options.group_id, options.store, rank, size, options.timeout
        )
    group = group_of_plait_alone(begun.get_group_store(), backend, devices)
    group.bound_device_id = begun.bound_device_id
    return group


def create(options: Any, _backend_options: object) -> Any:
    """Gives PyTorch a whole group, or only a backend if other devices have other backends."""
    variables = _backend.variables_of_group_creation()
    begun = variables.get("pg")
    backends = {} if begun is None else variables["backend_config"].get_device_backend_map()
    _older_releases.refuse_second_custom_backend(backends)
    _older_releases.allow_monitored_barrier()
    backend = _backend.create(
        options.store,
        options.group_rank,
        options.group_size,
        options.timeout,
        enable_reconfigure=getattr(options, "enable_reconfigure", False),
    )
    backend.options.group_name = options.group_id
    backend.options.global_ranks_in_group = options.global_ranks_in_group
    if begun is None:
        return backend
    if set(backends.values()) != {NAME}:
        _older_releases.give_default_backend(begun)
        return backend
    group = _group_in_place_of(begun, list(backends), backend, options)
    detach = _older_releases.attach_flight_recorder(group, options.group_id)
    backend._connection.after_shutdown += detach
    return group
