# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The definition's `files`. A record says which are ours, since they cannot all hold a mark."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from .system import StepFailed, read, write

_RECORD = "/var/lib/capo/files.json"  # a stored format: see docs/stored-format.md


def recorded() -> dict[str, Any]:
    """By path, each file's content and mode."""
    return json.loads(read(_RECORD) or "{}")


def set_files(files: dict[str, Any] | None) -> None:
    ours, wanted = recorded(), files or {}
    if foreign := [path for path, (content, _mode) in wanted.items() if path not in ours and _is_other(path, content)]:
        raise StepFailed(
            f"kubernetes.files would replace what the collection did not write: {', '.join(foreign)}. Choose another "
            "path, or remove that from the machine."
        )
    write(_RECORD, json.dumps(ours | wanted), 0o600)
    for path in ours.keys() - wanted.keys():
        Path(path).unlink(missing_ok=True)
    for path, (content, mode) in wanted.items():
        write(path, content, mode)
    write(_RECORD, json.dumps(wanted), 0o600)


def _is_other(path: str, content: str) -> bool:
    return os.path.lexists(path) and (Path(path).is_symlink() or not Path(path).is_file() or read(path) != content)


def put_back_missing() -> None:
    """kubeadm's reset empties some folders."""
    for path, (content, mode) in recorded().items():
        if not Path(path).exists():
            write(path, content, mode)
