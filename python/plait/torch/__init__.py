"""The backend "plait" of torch.distributed. PyTorch finds it through the package's entry point."""

from typing import Any

from plait.torch._loader import load as _load
from plait.torch.buckets import shared_buckets_hook
from plait.torch.compression import compress_gradients
from plait.torch.group import communicator
from plait_torch_entry import register

__all__ = ["Backend", "communicator", "compress_gradients", "register", "shared_buckets_hook"]

Backend: Any


def __getattr__(name: str) -> Any:
    """The class is in the native module, which may have to be compiled first."""
    if name == "Backend":
        return _load().Backend
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
