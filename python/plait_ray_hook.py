"""Gives PLAIT_REPLACE_GLOO to the workers of a Ray cluster that was started without it.

They inherit the environment of `ray start`, and not the driver's. Child processes inherit the hook
and may never use PyTorch, so this imports neither that nor the package.
"""

import os
import sys
import traceback
from collections.abc import Mapping
from typing import Any

from plait_torch_entry import REPLACE_GLOO


def _runtime_env_of_job_config() -> Mapping[str, Any]:
    """Ray does not show a hook the one in `ray.init(job_config=...)`, but would overwrite it."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if "job_config" in frame.f_locals:
            return getattr(frame.f_locals["job_config"], "runtime_env", None) or {}
    return {}


def add_variable(runtime_env: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """`ray.init` calls this. A value that the program has put in `env_vars` stays."""
    if REPLACE_GLOO not in os.environ:
        return runtime_env
    given = runtime_env or _runtime_env_of_job_config()
    variables = {REPLACE_GLOO: os.environ[REPLACE_GLOO], **(given.get("env_vars") or {})}
    return {**given, "env_vars": variables}
