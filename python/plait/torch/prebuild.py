"""Builds the backend for the installed PyTorch, so that jobs need neither a compiler nor a cache.

Run it as `python -m plait.torch.prebuild`. It prints the path of the module.
"""

import argparse
import sys
from pathlib import Path

from plait.errors import Error
from plait.torch import _compiler, _loader


def main() -> None:
    parser = argparse.ArgumentParser("python -m plait.torch.prebuild", description=__doc__)
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=_loader.PREBUILT,
        help="where to put the module (default: in the installed package, where plait finds it)",
    )
    folder = parser.parse_args().folder.absolute()
    try:
        module = folder / _compiler.module_file_name()
        folder.mkdir(parents=True, exist_ok=True)
        _compiler.build(module)
    except OSError as error:
        sys.exit(f"plait cannot write to {folder}: {error.strerror}")
    except Error as error:
        sys.exit(str(error))
    print(module)


if __name__ == "__main__":
    main()
