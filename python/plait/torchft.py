"""plait as the process group between the replicas of a torchft job."""

from datetime import timedelta
from typing import Any

import torch
from torch._C._distributed_c10d import Store
from torchft.process_group import ProcessGroupWrapper

from plait.torch import _backend
from plait.torch._loader import load
from plait.torch.group import group_of_plait_alone


class ProcessGroupPlait(ProcessGroupWrapper):  # type: ignore[misc]
    """Takes the place of torchft's ProcessGroupGloo. Each quorum gets a new communicator."""

    def __init__(self, timeout: timedelta = timedelta(seconds=60)) -> None:
        super().__init__(timeout)
        load()  # any compiling happens now, and not while the other replicas wait in a quorum

    def _create_pg(self, store: Store, rank: int, world_size: int) -> Any:
        backend = _backend.create(store, rank, world_size, self._timeout)
        accelerator = torch.accelerator.current_accelerator()
        devices = ["cpu"] if accelerator is None else ["cpu", accelerator.type]
        return group_of_plait_alone(store, backend, devices)

    def getBackendName(self) -> str:  # noqa: N802
        return "torchft-plait"
