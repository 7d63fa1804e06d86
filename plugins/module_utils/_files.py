# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Files that the collection writes on the controller."""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

_START = 4 * 2**20


def can_be_written(path: Path) -> bool:
    folder = next((each for each in path.absolute().parents if each.exists()), path)
    return (path.is_file() or not path.exists()) and folder.is_dir() and os.access(folder, os.W_OK)


def why_not_ours(path: Path, is_ours: Callable[[bytes], bool], what: str) -> str | None:
    """Why it may be neither replaced nor deleted. `is_ours` is given the start of a file that is not empty."""
    if not can_be_written(path):
        return f"{path} cannot be written as a file"
    try:
        with path.open("rb") as file:
            start = file.read(_START)
    except FileNotFoundError:
        return None
    except OSError as error:
        return f"{path} cannot be read ({error.strerror})"
    if start.strip() and not is_ours(start):
        return f"{path} holds something other than {what}, which would be lost; choose another file"
    return None


def own_place(usual: Path, location: str, is_ours: Callable[[bytes], bool]) -> Path:
    """The usual path, unless another's file stands there. A cluster that has made way once stays where it is."""
    usual = usual.expanduser().absolute()
    beside = usual.with_stem(f"{usual.stem}-{hashlib.sha256(location.encode()).hexdigest()[:8]}")
    return beside if beside.exists() or (usual.exists() and why_not_ours(usual, is_ours, "")) else usual


def write_privately(path: Path, text: str) -> None:
    """With mode 0600, whole or not at all. A file that holds the text already is not written again."""
    if path.is_file() and os.access(path, os.R_OK) and path.read_bytes() == text.encode():
        if path.stat().st_mode & 0o077:
            path.chmod(0o600)
        return
    write_whole(path, text, mode=0o600)


def write_whole(path: Path, text: str, *, mode: int) -> None:
    path.parent.mkdir(mode=0o755 if mode & 0o004 else 0o700, parents=True, exist_ok=True)
    target = path.resolve()
    with tempfile.NamedTemporaryFile("w", dir=target.parent, delete=False, encoding="utf-8") as draft:
        draft.write(text)
    Path(draft.name).chmod(mode)
    Path(draft.name).replace(target)
