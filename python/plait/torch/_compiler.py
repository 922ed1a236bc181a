"""Compiles the backend's C++ source, which the package ships, for the PyTorch that is imported."""

import os
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import torch

from plait import _torch_recipe
from plait._torch_recipe import SOURCES
from plait.errors import UnsupportedError

OLDEST_PYTORCH = (2, 9)
_PYTORCH = Path(torch.__file__).parent
_MOST_LINES_SHOWN = 30
_WITHOUT_COMPILER = (
    "A host without a compiler can use a module that `python -m plait.torch.prebuild` built on "
    "another."
)


def module_file_name() -> str:
    version = str(torch.__version__)
    if tuple(map(int, version.split(".")[:2])) < OLDEST_PYTORCH:
        oldest = "{}.{}".format(*OLDEST_PYTORCH)
        raise UnsupportedError(
            f"plait's backend needs PyTorch {oldest} or later, and this is {version}. Upgrade it, "
            f"as with: pip install 'torch>={oldest}'"
        )
    return _torch_recipe.module_file_name(SOURCES, _PYTORCH, version, torch.version.git_version)


def compile_flags() -> list[str]:
    from torch.utils.cpp_extension import include_paths  # slow to import, and seldom needed

    return _torch_recipe.compile_flags(include_paths())


def compiler() -> list[str]:
    try:
        return shlex.split(os.environ.get("CXX", "")) or ["c++"]
    except ValueError as error:
        raise UnsupportedError(f"CXX is not a valid command: {error}") from error


def _failure(command: str, result: subprocess.CompletedProcess[str]) -> UnsupportedError:
    lines = result.stdout.splitlines()
    # GCC and clang run the compiler proper as a child, and report its death in these words.
    if result.returncode < 0 or "Killed" in result.stdout:
        how = signal.strsignal(-result.returncode) if result.returncode < 0 else "Killed"
        advice = f"was stopped by a signal ({how}). It needs about 2 GB of memory. Try again."
    elif "Python.h" in result.stdout:
        advice = "did not find Python's headers. Install them (on Debian, python3-dev)."
    else:
        advice = "failed. It must support C++20, as GCC 12 does. To choose another, set CXX."
    first_error = next((index for index, line in enumerate(lines) if "error" in line), 0)
    return UnsupportedError(
        "\n".join(
            [
                f"plait could not compile its backend for PyTorch {torch.__version__}: "
                f"{command} {advice} {_WITHOUT_COMPILER}",
                *lines[first_error : first_error + _MOST_LINES_SHOWN],
            ]
        )
    )


def _run_compiler(output: Path) -> None:
    command = compiler()
    inputs = _torch_recipe.prepare_inputs(SOURCES, _PYTORCH, output.parent)
    try:
        result = subprocess.run(
            [*command, *compile_flags(), *inputs, "-o", str(output)],
            env={**os.environ, "TMPDIR": str(output.parent)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise UnsupportedError(
            f"plait must compile its backend for PyTorch {torch.__version__}, and cannot run the "
            f"C++ compiler {command[0]}: {error.strerror}. Install one (on Debian, g++), or name "
            f"one in CXX. {_WITHOUT_COMPILER}"
        ) from error
    if result.returncode != 0 or not output.exists():
        raise _failure(command[0], result)


def build(module: Path) -> None:
    """Makes the module's file, which appears whole or not at all.

    No other process of this host may be building the same file. Raises OSError if the folder cannot
    be written.
    """
    prefix = f"{module.name}.{socket.gethostname()}.build-"
    for other in module.parent.iterdir():
        if other.name.startswith(prefix):  # left by a process that was killed
            shutil.rmtree(other, ignore_errors=True)
    with tempfile.TemporaryDirectory(
        prefix=prefix, dir=module.parent, ignore_cleanup_errors=True
    ) as folder:
        output = Path(folder, "backend.so")
        _run_compiler(output)
        output.chmod(0o755)
        with output.open("rb") as file:
            os.fsync(file.fileno())
        output.replace(module)
