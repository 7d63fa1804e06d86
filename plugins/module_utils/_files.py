# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Files that the collection writes on the controller."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path


def can_be_written(path: Path) -> bool:
    folder = next((each for each in path.absolute().parents if each.exists()), path)
    return (path.is_file() or not path.exists()) and folder.is_dir() and os.access(folder, os.W_OK)


def write_privately(path: Path, text: str) -> None:
    """With mode 0600, whole or not at all. A file that holds the text already is left alone."""
    if path.is_file() and os.access(path, os.R_OK) and path.read_bytes() == text.encode():
        return
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    target = path.resolve()
    with tempfile.NamedTemporaryFile("w", dir=target.parent, delete=False, encoding="utf-8") as draft:
        draft.write(text)
    Path(draft.name).replace(target)
