"""conda_forge.py FOLDER PACKAGE...: installs packages from conda-forge."""

import asyncio
import os
import sys

import rattler


async def install(folder: str, *packages: str) -> None:
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, folder, show_progress=False)


asyncio.run(install(*sys.argv[1:]))
os._exit(0)  # rattler's threads may still call into Python, which aborts an interpreter that is shutting down
