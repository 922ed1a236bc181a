"""conda_install.py FOLDER PACKAGE...: makes an environment of conda-forge's packages."""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def main(folder: str, *packages: str) -> None:
    records = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)


asyncio.run(main(*sys.argv[1:]))
os._exit(0)  # rattler's threads may still be in Python, and would crash if it were finalised
