# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Notices that the playbook which started this process is gone, so that nothing is written for nobody."""

from __future__ import annotations

import os
from pathlib import Path

_DEEPEST = 8


class Ancestors:
    """The parent, and where /proc tells, the processes above it as far as `ansible-playbook`."""

    def __init__(self) -> None:
        self._line = _line_to_ansible()

    def lost(self) -> bool:
        return any(_parent_of(child) != parent for child, parent in self._line)


def is_running(process: int) -> bool:
    try:
        os.kill(process, 0)
    except OSError:
        return False
    return _status_of(process)[:1] != ["Z"]  # ended, but not yet collected


def _parent_of(process: int) -> int | None:
    if process == os.getpid():
        return os.getppid()
    status = _status_of(process)
    return int(status[1]) if status else None


def _status_of(process: int) -> list[str]:
    try:
        return Path(f"/proc/{process}/stat").read_text(encoding="utf-8").rpartition(")")[2].split()
    except OSError:
        return []


def _is_ansible(process: int) -> bool:
    try:
        words = Path(f"/proc/{process}/cmdline").read_bytes().split(b"\0")[:2]
    except OSError:
        return False
    return any(word.rpartition(b"/")[2] in (b"ansible-playbook", b"ansible") for word in words)


def _line_to_ansible() -> list[tuple[int, int]]:
    """Stops at the nearest playbook, above its worker: what started that may well go, as under nohup."""
    line = [(os.getpid(), os.getppid())]
    while len(line) < _DEEPEST and (parent := _parent_of(line[-1][1])):
        if _is_ansible(line[-1][1]) and not _is_ansible(parent):
            return line
        line.append((line[-1][1], parent))
    return line if _is_ansible(line[-1][1]) else line[:1]
