"""Installs the programs that the lab needs from the distribution."""

import os
import shutil
import subprocess
import sys
import threading
from contextlib import suppress

_APT = threading.Lock()


def find_or_install(program: str, packages: str) -> str | None:
    with _APT:
        if not shutil.which(program):
            print(f"lab: installing {packages} with apt", file=sys.stderr)
            apt = [*(["sudo"] if os.geteuid() else []), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
            with suppress(OSError):  # no sudo: the caller reports what is missing
                for step in (["update"], ["install", "-y", "--no-install-recommends", *packages.split()]):
                    subprocess.run([*apt, *step], stdout=sys.stderr)
    return shutil.which(program)
