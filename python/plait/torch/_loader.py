"""Loads the backend's native module, which has to be built for each release of PyTorch.

It takes a ready-built module from the package if there is one. Otherwise it takes one from the
user's cache, where the first process that needs it compiles it while the others wait.
"""

import fcntl
import functools
import importlib.util
import os
import stat
import sys
from pathlib import Path
from types import ModuleType

import torch

from plait import _core
from plait.errors import SystemCallError, UnsupportedError
from plait.torch import _compiler

PREBUILT = Path(_core.__file__).with_name("torch") / "prebuilt"
_MODULE_NAME = "plait.torch._native"
_CHOOSE_CACHE = "set PLAIT_CACHE_DIR to a folder that you can write, on a local disk if possible"


def _cache_folder() -> Path:
    """Each user has a folder of their own, so that users can share one PLAIT_CACHE_DIR."""
    root = os.environ.get("PLAIT_CACHE_DIR", "").strip()
    if not root:
        root = os.path.join(os.environ.get("XDG_CACHE_HOME", "").strip() or "~/.cache", "plait")
    return Path(os.path.expanduser(root), f"user-{os.geteuid()}").absolute()


def _require_private(path: Path) -> None:
    """Whoever can write the module can run code in this process."""
    status = path.lstat()
    if status.st_uid != os.geteuid():
        fault = "belongs to another user"
    elif stat.S_ISLNK(status.st_mode):
        fault = "is a symbolic link"
    elif status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        fault = "can be written by other users"
    else:
        return
    raise SystemCallError(
        f"plait will not load its PyTorch backend from {path}, which {fault}. Remove it, or "
        f"{_CHOOSE_CACHE}."
    )


def _compile_once(module: Path) -> None:
    # The kernel releases the lock if its holder is killed, and then the next process compiles.
    with open(f"{module}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not module.exists():
            print(
                f"plait: compiling the backend for PyTorch {torch.__version__} into "
                f"{module.parent}, which takes about a minute and happens once",
                file=sys.stderr,
                flush=True,
            )
            _compiler.build(module)


def _cached_module(name: str) -> Path:
    folder = _cache_folder()
    module = folder / name
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        _require_private(folder)
        if not module.exists():
            _compile_once(module)
        _require_private(module)
    except OSError as error:
        raise SystemCallError(
            f"plait cannot keep its compiled PyTorch backend in {folder}: {error.strerror}. "
            f"To keep it elsewhere, {_CHOOSE_CACHE}."
        ) from error
    return module


def _import(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(_MODULE_NAME, path)
    assert spec
    assert spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    sys.modules[_MODULE_NAME] = module
    return module


@functools.cache
def load() -> ModuleType:
    """The module that is built from the sources in native/."""
    name = _compiler.module_file_name()
    path = PREBUILT / name
    if not path.exists():
        path = _cached_module(name)
    try:
        return _import(path)
    except ImportError as error:
        raise UnsupportedError(
            f"plait cannot load its PyTorch backend: {error}. Remove {path}, and plait will "
            f"compile it again. If its file system does not allow programs, also {_CHOOSE_CACHE}."
        ) from error
