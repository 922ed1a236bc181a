"""Gives jax.distributed.initialize() the arguments that the program has left out."""

import contextlib
import os
import socket
from collections.abc import Iterator
from typing import Any

from jax._src import clusters

from plait.communicator import Communicator

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_ADDRESS_BYTES = 64


@contextlib.contextmanager
def completing(arguments: dict[str, Any]) -> Iterator[None]:
    """Changes the arguments, and reserves the coordinator's port meanwhile."""
    for name in ("coordinator_address", "coordinator_bind_address"):
        arguments[name] = arguments[name] or os.environ.get(f"JAX_{name.upper()}") or None
    needed = (arguments[name] for name in ("coordinator_address", "num_processes", "process_id"))
    with contextlib.ExitStack() as sockets:
        if None in needed and arguments["cluster_detection_method"] is None:
            _ask_launcher(arguments, sockets)
        address = arguments["coordinator_address"] or ""
        if address.rpartition(":")[0] in _LOOPBACK and not arguments["coordinator_bind_address"]:
            arguments["coordinator_bind_address"] = address  # JAX would listen on all addresses
        yield


def _ask_launcher(arguments: dict[str, Any], sockets: contextlib.ExitStack) -> None:
    with Communicator(
        rank=arguments["process_id"],
        size=arguments["num_processes"],
        timeout=arguments["initialization_timeout"],
    ) as comm:
        if comm.size == 1 and "WORLD_SIZE" not in os.environ and _is_cluster_that_only_jax_knows():
            return
        arguments.update(process_id=comm.rank, num_processes=comm.size)
        if arguments["coordinator_address"]:
            return
        text = bytearray(_ADDRESS_BYTES)
        if comm.rank == 0:
            host = comm.peer(0).addresses.split(",")[0].rpartition(":")[0] or "127.0.0.1"
            port = os.environ.get("JAX_COORDINATOR_PORT", "").strip() or _reserve(host, sockets)
            text[:] = f"{host}:{port}".encode().ljust(_ADDRESS_BYTES)
        comm.broadcast(text, 0)
    arguments["coordinator_address"] = address = text.decode().strip()
    arguments["coordinator_bind_address"] = arguments["coordinator_bind_address"] or address


def _is_cluster_that_only_jax_knows() -> bool:
    """Such as a JobSet of Kubernetes, whose pods plait would take for jobs of one rank."""
    return any(
        kind.name not in ("ompi", "slurm") and not kind.opt_in_only_method and kind.is_env_present()
        for kind in clusters.ClusterEnv._cluster_types
    )


def _reserve(host: str, sockets: contextlib.ExitStack) -> int:
    """The socket never listens. So the coordinator can take its port, which nobody else gets."""
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    reserved = sockets.enter_context(socket.socket(family))
    reserved.bind((host.strip("[]"), 0))
    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    port: int = reserved.getsockname()[1]
    return port
