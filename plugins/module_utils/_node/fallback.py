# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Copies of the files that an update or a restore replaces, until the node has been seen to serve without them."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from .kubelet import IMAGE_FLAGS
from .system import run, write

# A stored format: see docs/stored-format.md.
_FOLDER = Path("/var/lib/capo/fallback")
_INDEX = _FOLDER / "index.json"
UPDATE, RESTORE = "update", "restore"
KUBELET_FILES = [
    *("/usr/local/bin/kubelet", "/var/lib/kubelet/config.yaml", "/var/lib/kubelet/kubeadm-flags.env"),
    *("/etc/systemd/system/kubelet.service", "/etc/systemd/system/kubelet.service.d/20-capo.conf"),
    IMAGE_FLAGS,
]


def index() -> dict[str, Any]:
    """Its purpose, the saved paths, and whatever has been noted."""
    return json.loads(_INDEX.read_text(encoding="utf-8")) if _INDEX.exists() else {"purpose": None, "paths": []}


def note(**notes: Any) -> None:
    write(str(_INDEX), json.dumps(index() | notes), 0o600)


def copy_of(path: str) -> Path:
    return _FOLDER / "files" / path.lstrip("/")


def save(purpose: str, paths: list[str]) -> None:
    """What a stopped run saved is the last good state, and stays. A path that is missing is saved as missing."""
    if index()["purpose"] != purpose:
        discard()
    _FOLDER.mkdir(mode=0o700, parents=True, exist_ok=True)
    saved = index()["paths"]
    for path in paths:
        if not any(Path(path).is_relative_to(each) for each in saved):
            copy(Path(path), copy_of(path))
            saved.append(path)
    note(purpose=purpose, paths=saved)


def put_back(paths: list[str]) -> None:
    for path in set(paths).intersection(index()["paths"]):
        copy(copy_of(path), Path(path))


def forget(paths: list[str]) -> None:
    note(paths=[each for each in index()["paths"] if each not in paths])


def discard() -> None:
    _INDEX.unlink(missing_ok=True)
    run("rm", "-rf", str(_FOLDER))


def copy(source: Path, target: Path) -> None:
    """The target becomes what the source is, even if that is missing. A draft's dot hides it from the kubelet."""
    draft = target.with_name(f".{target.name}.capo-draft")
    run("rm", "-rf", str(draft))
    if not source.exists():
        run("rm", "-rf", str(target))
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    run("cp", "--archive", "--reflink=auto", str(source), str(draft))
    run("find", str(draft), "-type", "f", "-exec", "sync", "{}", "+")
    if target.is_dir():
        run("rm", "-rf", str(target))
    draft.replace(target)
