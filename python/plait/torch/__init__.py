"""The backend "plait" of torch.distributed. PyTorch finds it through the package's entry point."""

import torch.distributed as dist

from plait.torch.backend import Backend
from plait.torch.buckets import shared_buckets_hook
from plait.torch.group import create
from plait.torch.life import NAME

__all__ = ["Backend", "register", "shared_buckets_hook"]


def register() -> None:
    dist.Backend.register_backend(NAME, create, extended_api=True, devices=["cpu"])
