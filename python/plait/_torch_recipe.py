"""The name of the PyTorch backend's module, and the compiler's arguments that make it.

This does not import PyTorch, so that scripts/wheel can build for one that it has only unpacked.
`pytorch` is the folder of the package torch.
"""

import hashlib
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from plait import _core

SOURCES = Path(__file__).with_name("torch") / "native"
_HEADERS = Path(_core.__file__).with_name("include")
_FLAGS = (
    "-std=c++20",
    "-O2",
    "-DNDEBUG",
    "-fPIC",
    "-fno-plt",
    "-fvisibility=hidden",
    "-D_GLIBCXX_USE_CXX11_ABI=1",
    "-DTORCH_EXTENSION_NAME=_native",
)


def module_file_name(sources: Path, pytorch: Path, version: str, git_version: str) -> str:
    """A name that differs for each source, each build of PyTorch and each version of Python."""
    # Two builds of one release, such as PyPI's and conda-forge's, need not have the same ABI. The
    # size of a library tells them apart, and is the same wherever that build is installed.
    build = (git_version, (pytorch / "lib/libtorch_python.so").stat().st_size)
    digest = hashlib.sha256(repr((build, _FLAGS)).encode())
    for path in sorted([*sources.glob("*.cpp"), *sources.glob("*.hpp")]):
        digest.update(path.read_bytes())
    digest.update((_HEADERS / "plait/plait.h").read_bytes())
    return f"torch-{version}-{digest.hexdigest()[:16]}{sysconfig.get_config_var('EXT_SUFFIX')}"


def compile_flags(pytorch_headers: Iterable[str | Path]) -> list[str]:
    flags = [*_FLAGS]
    for folder in (_HEADERS, sysconfig.get_path("include"), *pytorch_headers):
        flags += ["-isystem", str(folder)]
    return flags


def prepare_inputs(sources: Path, pytorch: Path, scratch: Path) -> list[str]:
    """Writes a file in `scratch`, and returns the arguments that name it and the libraries."""
    # PyTorch's headers take far longer than plait's code, so all files are compiled as one.
    source = scratch / "backend.cpp"
    files = sorted(sources.glob("*.cpp"))
    source.write_text("".join(f"#include <{path.name}>\n" for path in files))
    # The module calls the copy of libplait that is in plait._core, which it finds by its soname.
    libraries = [_core.__file__, f"-L{pytorch / 'lib'}", "-lc10", "-ltorch_cpu", "-ltorch_python"]
    return [f"-I{sources}", "-shared", str(source), *libraries]
