"""Waits for `import jax`, and then puts JAX's collectives on plait.

With PLAIT_REPLACE_JAX, plait_replace_jax.pth runs this as Python starts. It therefore lies outside
the package, and imports nothing of plait until JAX is imported. So whatever is wrong with plait or
with the variable fails that import, and gloo is never started in plait's place.
"""

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from plait_torch_entry import OFF, ON, setting

REPLACE_JAX = "PLAIT_REPLACE_JAX"


class _Finder:
    """Lets the other finders find JAX. A program may look for it without importing it."""

    is_done = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "jax" or self.is_done:
            return None
        specs = (other.find_spec(name, path, target) for other in sys.meta_path if other != self)
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module
            loader.exec_module = lambda module: self._import(execute, module)
        return spec

    def _import(self, execute: Any, module: ModuleType) -> None:
        from plait._xla import shim
        from plait.errors import ArgumentError

        if setting(REPLACE_JAX) not in (*ON, *OFF):
            raise ArgumentError(
                f"{REPLACE_JAX} is {os.environ[REPLACE_JAX]!r}, but must be one of {', '.join(ON)} "
                f"to replace JAX's collectives, or one of {', '.join(filter(None, OFF))} not to"
            )
        with shim.offered_to_jaxlib():
            execute(module)
        importlib.import_module("plait._xla.hooks").install()  # which imports JAX
        self.is_done = True


finder = _Finder()


def watch() -> None:
    if finder not in sys.meta_path:
        sys.meta_path.insert(0, finder)


def watch_if_asked() -> None:
    if setting(REPLACE_JAX) not in OFF:
        watch()
