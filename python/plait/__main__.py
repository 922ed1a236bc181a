"""Tells a C project's build where the package has plait's headers and library."""

import argparse
from pathlib import Path

from plait import _core

parser = argparse.ArgumentParser("python -m plait", description=__doc__)
parser.add_argument(
    "--prefix",
    action="store_true",
    required=True,
    help="print the folder that has include/, lib/, lib/cmake/ and lib/pkgconfig/",
)
parser.parse_args()
print(Path(_core.__file__).parent)
