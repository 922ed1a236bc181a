"""Creates plait's backend for a caller that has asked for gloo's. See plait_replace_gloo.py."""

import os
import socket
import sys
from datetime import timedelta
from typing import Any

from torch._C._distributed_c10d import Store

from plait.errors import ArgumentError, UnsupportedError
from plait.torch import _backend
from plait_torch_entry import OFF, ON, REPLACE_GLOO, setting


def check_request(is_plain_class: bool) -> None:
    if setting(REPLACE_GLOO) not in (*ON, *OFF):
        raise ArgumentError(
            f"{REPLACE_GLOO} is {os.environ[REPLACE_GLOO]!r}, but must be one of "
            f"{', '.join(ON)} to replace gloo, or one of {', '.join(filter(None, OFF))} not to"
        )
    if setting("GLOO_DEVICE_TRANSPORT") == "tcp_tls" and setting("PLAIT_TLS") not in ON:
        raise ArgumentError(
            "GLOO_DEVICE_TRANSPORT asks for encryption, which plait in place of gloo gives only "
            "with PLAIT_TLS=1 and PLAIT_SECRET"
        )
    if not is_plain_class:
        raise UnsupportedError(
            f"plait cannot stand in for a subclass of gloo's. Unset {REPLACE_GLOO}"
        )


def _interfaces(devices: list[Any]) -> tuple[str, str]:
    """Where the caller wants gloo to listen, unless plait has a setting. Also gives who said so."""
    if setting("PLAIT_INTERFACE"):
        return "", "PLAIT_INTERFACE"
    named = [device.interface for device in devices if device.interface]
    for device in devices:
        if device.hostname:
            named.append(str(socket.getaddrinfo(device.hostname, None)[0][4][0]))
    if named:
        return ",".join(named), "the devices in ProcessGroupGloo's options"
    return os.environ.get("GLOO_SOCKET_IFNAME", "").strip(), "GLOO_SOCKET_IFNAME"


def create(
    store: Store, rank: int, size: int, timeout_or_options: Any, enable_reconfigure: bool
) -> Any:
    options = None if isinstance(timeout_or_options, timedelta) else timeout_or_options
    timeout = timeout_or_options if options is None else options._timeout
    interfaces, source = _interfaces([] if options is None else options._devices)
    enable_reconfigure = enable_reconfigure or getattr(options, "enable_reconfigure", False)
    try:
        backend = _backend.create(
            store,
            rank,
            size,
            timeout,
            name="gloo",
            interfaces=interfaces,
            enable_reconfigure=enable_reconfigure,
        )
    except ArgumentError as error:
        if interfaces:
            error.add_note(f"The interfaces {interfaces!r} come from {source}.")
        raise
    if options is not None:
        backend.options.group_name = options.group_name
        backend.options.global_ranks_in_group = options.global_ranks_in_group
    if setting("PLAIT_LOG") in ("info", "debug"):
        line = f"plait[{os.getpid()}]: rank {rank} of {size} runs on plait in place of gloo\n"
        sys.stderr.write(line)
    return backend
