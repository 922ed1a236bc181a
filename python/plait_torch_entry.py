"""Makes the name "plait" known to torch.distributed. PyTorch calls this through entry points.

Every `import torch` runs this module. It therefore lies outside the package, and imports nothing of
plait until a process group asks for the backend.
"""

import contextlib
import os
from typing import Any

NAME = "plait"
REPLACE_GLOO = "PLAIT_REPLACE_GLOO"
ON, OFF = ("1", "true", "on", "yes"), ("", "0", "false", "off", "no")


def setting(variable: str) -> str:
    return os.environ.get(variable, "").strip().lower()


def _create(options: Any, backend_options: object) -> Any:
    from plait.torch.group import create

    return create(options, backend_options)


def register() -> None:
    """Registers the backend, and replaces gloo if that is asked. Calling it again does no harm."""
    import torch.distributed as dist

    if setting(REPLACE_GLOO) not in OFF and dist.is_gloo_available():
        import plait_replace_gloo

        plait_replace_gloo.replace()
        os.environ.setdefault("RAY_RUNTIME_ENV_HOOK", "plait_ray_hook.add_variable")

    # These are gloo's devices. To name another would make plait that device's default backend.
    dist.Backend.register_backend(NAME, _create, extended_api=True, devices=["cpu", "cuda"])
    # A group keeps one backend of each type. As a custom one, plait would displace a vendor's.
    dist.Backend.backend_type_map[NAME] = dist.ProcessGroup.BackendType.UNDEFINED


def register_on_import() -> None:
    """An exception here would end `import torch`, even in a program that does not use plait.

    A PyTorch that was built without torch.distributed raises one, for example.
    """
    with contextlib.suppress(Exception):
        register()
