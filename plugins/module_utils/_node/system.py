# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Commands and files on a node.

This package runs on the nodes, so it uses nothing but the standard library of Python 3.9.
"""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path

LOCK = "/run/capo.lock"
MARK = "# Written by capo.infra.\n"  # starts a file that we may replace
_LAST_LINES = 15
LONGEST_COMMAND = 1800


class StepFailed(Exception):
    """Its text is fit to show to the user."""


def attempt(*command: str, text: str = "") -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, input=text, capture_output=True, errors="replace", timeout=LONGEST_COMMAND, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 127, "", str(error))


def run(*command: str, text: str = "") -> str:
    done = attempt(*command, text=text)
    if done.returncode:
        raise StepFailed(failure_of(done))
    return done.stdout


def failure_of(done: subprocess.CompletedProcess[str]) -> str:
    lines = (done.stdout + done.stderr).strip().splitlines()[-_LAST_LINES:]
    return "\n".join([f"`{' '.join(done.args)}` ended with status {done.returncode}:", *lines])


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def read(name: str) -> str:
    """Empty if there is no such file."""
    return Path(name).read_bytes().decode(errors="surrogateescape") if Path(name).exists() else ""


def mode_of(name: str, otherwise: int = 0o644) -> int:
    return Path(name).stat().st_mode & 0o777 if Path(name).exists() else otherwise


def control(verb: str, service: str) -> None:
    if attempt("systemctl", verb, service).returncode:
        log = attempt("journalctl", f"--unit={service}", "--lines=10", "--output=cat").stdout
        raise StepFailed(f"The service {service} did not start. Its log ends:\n{log.strip()}")


def write(name: str, content: str | bytes, mode: int = 0o644, owner: tuple[int, int] = (-1, -1)) -> None:
    """The file is whole or not there, and never more open than its mode. A draft's dot hides it from the kubelet."""
    path = Path(name)
    draft = path.with_name(f".{path.name}.capo-draft")
    path.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
        os.fchown(file.fileno(), *owner)
        os.fchmod(file.fileno(), mode)
        file.write(content.encode(errors="surrogateescape") if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    os.fsync(folder)  # or a power cut could bring the old file back
    os.close(folder)
