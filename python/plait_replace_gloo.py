"""With PLAIT_REPLACE_GLOO, puts a class that creates plait's backend in place of ProcessGroupGloo.

Every way to a gloo group ends in that class, whether PyTorch or a program constructs it. This runs
during `import torch`, and imports nothing of plait until the first group. So whatever is wrong
with plait or with the variable fails that group, and gloo is never started in its place.
"""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch._C import _distributed_c10d as c10d

_MODULES = (c10d, dist, dist.distributed_c10d)
_gloo: Any = c10d.ProcessGroupGloo


@dataclass(frozen=True)
class Device:
    """Where a group is to listen. Creating one of gloo's would start gloo's thread."""

    hostname: str = ""
    interface: str = ""


class Options(_gloo._Options):  # type: ignore[misc]
    """gloo's own class, which PyTorch's C++ takes, but with a list of the devices above."""

    _devices: Any = ()


class _StandIn(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, c10d.Backend) and instance.name() == "gloo"

    def __getattr__(cls, name: str) -> Any:
        return getattr(_gloo, name)


class ProcessGroupGloo(metaclass=_StandIn):
    _Options = Options
    Device = Device

    def __new__(
        cls,
        store: c10d.Store,
        rank: int,
        size: int,
        timeout: timedelta | Options = timedelta(minutes=30),
        enable_reconfigure: bool = False,
        *,
        options: Options | None = None,
    ) -> Any:
        from plait.torch import _as_gloo

        _as_gloo.check_request(cls is ProcessGroupGloo)
        timeout_or_options = timeout if options is None else options
        return _as_gloo.create(store, rank, size, timeout_or_options, enable_reconfigure)

    @staticmethod
    def create_device(hostname: str = "", interface: str = "", lazy_init: Any = None) -> Any:
        if not hostname and not interface:
            raise ValueError("create_device needs a hostname or an interface")
        return Device(hostname, interface)

    @staticmethod
    def create_default_device(lazy_init: Any = None) -> Any:
        return Device()


def _install(kind: type) -> None:
    for module in _MODULES:
        module.ProcessGroupGloo = kind  # type: ignore[attr-defined]


def replace() -> None:
    _install(ProcessGroupGloo)


def restore() -> None:
    _install(_gloo)
