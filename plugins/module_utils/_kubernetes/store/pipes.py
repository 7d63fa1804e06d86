# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs the controller's programs through which a backup streams."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from signal import SIGPIPE
from typing import Any

_LAST_WORDS = 600


class StoreError(ValueError):
    """A store or a key failed. The text gives the cause."""


class ProgramFailed(StoreError):
    def __init__(self, doing: str, status: int, said: str) -> None:
        super().__init__(f"{doing} failed: {said}")
        self.status, self.said = status, said


@contextmanager
def piped(command: Sequence[str], doing: str, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Its own failure beats that of whoever read from it or wrote to it, which would only follow from that."""
    if not shutil.which(command[0]):
        raise StoreError(f"{doing} needs the program {command[0]} on the controller, and that is not on PATH")
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE} | options
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        # In a session of its own it has no terminal, and so cannot wait for a passphrase.
        process = subprocess.Popen(command, stderr=errors, umask=0o077, start_new_session=True, **streams)
        try:
            yield process
        finally:
            for pipe in filter(None, (process.stdin, process.stdout)):
                with suppress(OSError):
                    pipe.close()
            if process.wait() not in (0, -SIGPIPE):
                errors.seek(0)
                lines = [each for each in errors.read().splitlines() if each and "report unexpected" not in each]
                raise ProgramFailed(doing, process.returncode, "".join(lines[-1:])[-_LAST_WORDS:].rstrip("."))
