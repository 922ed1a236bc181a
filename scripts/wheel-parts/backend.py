"""backend.py RELEASE MODULES NOTICES COMPILER...

Builds the backend for PyPI's newest build of a minor release of PyTorch, and for this Python. It
puts the module in the folder MODULES, and PyTorch's notices in the folder NOTICES.

That PyTorch could not be imported without gigabytes of CUDA's libraries, so it is only unpacked.
"""

import runpy
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from plait import _torch_recipe as recipe

PARTS = ["version.py", "include/", "lib/libc10.so", "lib/libtorch_cpu.so", "lib/libtorch_python.so"]


def unpack_pytorch(release: str, scratch: Path, notices: Path) -> Path:
    download = ["download", "--quiet", "--no-deps", "--no-cache-dir", "--only-binary=:all:"]
    subprocess.run(
        [sys.executable, "-m", "pip", *download, f"--dest={scratch}", f"torch=={release}.*"],
        check=True,
    )
    (wheel,) = scratch.glob("torch-*.whl")
    wanted = tuple(f"torch/{part}" for part in PARTS)
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        archive.extractall(scratch, (name for name in names if name.startswith(wanted)))
        # The module holds code from the headers of PyTorch and of the libraries that it brings.
        (notices / f"PyTorch-{release}.txt").write_bytes(
            b"".join(
                f"==> {name} <==\n".encode() + archive.read(name) + b"\n"
                for name in names
                if ".dist-info/licenses/" in name
            )
        )
    wheel.unlink()
    return scratch / "torch"


def main(release: str, modules: str, notices: str, *compiler: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        pytorch = unpack_pytorch(release, scratch, Path(notices))
        build = runpy.run_path(str(pytorch / "version.py"))
        name = recipe.module_file_name(
            recipe.SOURCES, pytorch, build["__version__"], build["git_version"]
        )
        headers = [pytorch / "include", pytorch / "include/torch/csrc/api/include"]
        inputs = recipe.prepare_inputs(recipe.SOURCES, pytorch, scratch)
        flags = [*recipe.compile_flags(headers), f"-ffile-prefix-map={scratch}/="]
        subprocess.run([*compiler, *flags, *inputs, "-o", scratch / name], check=True)
        shutil.move(scratch / name, modules)
    print(f"Built {name}", flush=True)


main(*sys.argv[1:])
