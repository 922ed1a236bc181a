"""The backend "plait" of torch.distributed. PyTorch finds it through the package's entry point."""

import torch.distributed as dist

from plait.torch.backend import NAME, Backend
from plait.torch.group import create

__all__ = ["Backend", "register"]


def register() -> None:
    dist.Backend.register_backend(NAME, create, extended_api=True, devices=["cpu"])
