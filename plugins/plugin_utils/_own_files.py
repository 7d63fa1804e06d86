# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The report and the SSH config. A file is replaced or deleted only if we wrote it for this very cluster."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ..module_utils._files import own_place, why_not_ours, write_privately

_REPORT = re.compile(rb'\{\s*"format": \d+,\s*"name": ("(?:[^"\\]|\\.)*"),\s*"(?:playbook|location": "([^"]*))?')
_HEADING = "# Written by capo.infra for the cluster {} in {}. Each run replaces this file.\n"
# Releases up to 0.2.0.dev1 wrote these lines, and no heading.
_UNHEADED = re.compile(rb"(\n?Host \S+\n(  (HostName|User|HostKeyAlias|StrictHostKeyChecking|ProxyJump) \S+\n)+)+")


def against_reporting(path: Path, name: str, location: str | None = None) -> str | None:
    """A run that was refused may know neither its cluster's name nor its location."""

    def is_ours(start: bytes) -> bool:
        if not (found := _REPORT.match(start)):
            return False
        is_here = not (location and found[2]) or found[2].decode() == location
        return is_here and found[1].decode() in ('""', json.dumps(name))

    return why_not_ours(path, is_ours, "a report on this cluster")


@dataclass(frozen=True)
class SshConfig:
    given: str
    cluster: str
    location: str = ""  # unknown before the login
    servers: Collection[str] | None = None  # the ids of those that stood as the run began

    @property
    def _is_usual(self) -> bool:
        return self.given == f"~/.ssh/capo/{self.cluster}.conf"

    @property
    def path(self) -> Path:
        given = Path(self.given).expanduser()
        return (own_place(given, self.location, self._is_ours) if self._is_usual else given).resolve()

    def _is_ours(self, start: bytes) -> bool:
        heading = _HEADING.format(self.cluster, self.location).encode()
        if start.startswith(heading if self.location else heading.partition(b" in ")[0] + b" in "):
            return True
        if not (_UNHEADED.fullmatch(start) and b"HostKeyAlias" in start):
            return False
        return self.servers is None or any(each.encode() in start for each in self.servers)

    def obstacle(self) -> str | None:
        return why_not_ours(self.path, self._is_ours, "this cluster's SSH config")

    def write(self, text: str) -> None:
        write_privately(self.path, _HEADING.format(self.cluster, self.location) + text)
