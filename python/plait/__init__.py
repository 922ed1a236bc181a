"""Collective communication over DLPack tensors. PyTorch's backend is in plait.torch."""

from plait._core import VERSION, Request
from plait._replace_jax import replace_jax_collectives
from plait.collectives import Collectives, Tensor
from plait.communicator import Communicator, Counters, Peer, Store
from plait.errors import (
    AbortedError,
    ArgumentError,
    AuthError,
    Error,
    MismatchError,
    NoMemoryError,
    PeerLostError,
    SpawnError,
    SystemCallError,
    TimeoutError,
    UnsupportedError,
)
from plait.messages import MessageInfo
from plait.reductions import Reduction
from plait.spawning import spawn

__version__ = VERSION
__all__ = [
    "AbortedError",
    "ArgumentError",
    "AuthError",
    "Collectives",
    "Communicator",
    "Counters",
    "Error",
    "MessageInfo",
    "MismatchError",
    "NoMemoryError",
    "Peer",
    "PeerLostError",
    "Reduction",
    "Request",
    "SpawnError",
    "Store",
    "SystemCallError",
    "Tensor",
    "TimeoutError",
    "UnsupportedError",
    "replace_jax_collectives",
    "spawn",
]
