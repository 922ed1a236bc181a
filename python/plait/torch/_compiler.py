"""Compiles the backend's C++ source, which the package ships, for the PyTorch that is imported."""

import hashlib
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import torch

from plait import _core
from plait.errors import UnsupportedError

SOURCES = Path(__file__).with_name("native")
OLDEST_PYTORCH = (2, 9)
_HEADERS = Path(_core.__file__).with_name("include")
_LIBRARIES = Path(torch.__file__).with_name("lib")
_FLAGS = (
    "-std=c++20",
    "-O2",
    "-DNDEBUG",
    "-fPIC",
    "-fno-plt",
    "-fvisibility=hidden",
    "-DTORCH_EXTENSION_NAME=_native",
)
_MOST_LINES_SHOWN = 30
_WITHOUT_COMPILER = (
    "A host without a compiler can use a module that `python -m plait.torch.prebuild` built on "
    "another."
)


def module_file_name() -> str:
    """A name that differs for each source, each build of PyTorch and each version of Python."""
    version = str(torch.__version__)
    if tuple(map(int, version.split(".")[:2])) < OLDEST_PYTORCH:
        oldest = "{}.{}".format(*OLDEST_PYTORCH)
        raise UnsupportedError(
            f"plait's backend needs PyTorch {oldest} or later, and this is {version}. Upgrade it, "
            f"as with: pip install 'torch>={oldest}'"
        )
    # Two builds of one release, such as PyPI's and conda-forge's, need not have the same ABI. The
    # size of a library tells them apart, and is the same wherever that build is installed.
    build = (torch.version.git_version, (_LIBRARIES / "libtorch_python.so").stat().st_size)
    digest = hashlib.sha256(repr((build, _FLAGS)).encode())
    for path in sorted([*SOURCES.glob("*.cpp"), *SOURCES.glob("*.hpp")]):
        digest.update(path.read_bytes())
    digest.update((_HEADERS / "plait/plait.h").read_bytes())
    return f"torch-{version}-{digest.hexdigest()[:16]}{sysconfig.get_config_var('EXT_SUFFIX')}"


def compile_flags() -> list[str]:
    from torch.utils.cpp_extension import include_paths  # slow to import, and seldom needed

    flags = [*_FLAGS, f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"]
    for folder in (_HEADERS, sysconfig.get_path("include"), *include_paths()):
        flags += ["-isystem", str(folder)]
    return flags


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
    # PyTorch's headers take far longer than plait's code, so all files are compiled as one.
    source = output.with_name("backend.cpp")
    files = sorted(SOURCES.glob("*.cpp"))
    source.write_text("".join(f"#include <{path.name}>\n" for path in files))
    command = compiler()
    # The module calls the copy of libplait that is in plait._core, which it finds by its soname.
    libraries = [_core.__file__, f"-L{_LIBRARIES}", "-lc10", "-ltorch_cpu", "-ltorch_python"]
    arguments = [*compile_flags(), f"-I{SOURCES}", "-shared", str(source), *libraries]
    try:
        result = subprocess.run(
            [*command, *arguments, "-o", str(output)],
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
