# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The admin's kubeconfig on the controller. It is for the user alone: no run reads the cluster through it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from .._model.snapshot import Record
from .._spec.problems import Failure
from .yaml_text import dump, load


def kubeconfig_text(cluster: str, server: str, authority: str, user: Record) -> str:
    """Its entries have the cluster's name, so that those of several clusters can be merged."""
    return dump(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": cluster, "cluster": {"server": server, "certificate-authority-data": authority}}],
            "users": [{"name": f"{cluster}-admin", "user": user}],
            "contexts": [{"name": cluster, "context": {"cluster": cluster, "user": f"{cluster}-admin"}}],
            "current-context": cluster,
        }
    )


def can_be_written(path: Path) -> bool:
    folder = next((each for each in path.parents if each.exists()), path)
    return (path.is_file() or not path.exists()) and folder.is_dir() and os.access(folder, os.W_OK)


def why_not_writable(path: Path, cluster: str) -> str | None:
    if not can_be_written(path):
        return f"{path} cannot be written as a file"
    try:
        held = load(path.read_bytes()) if path.exists() else None
    except (OSError, ValueError):
        held = "unreadable"
    entries = held.get("clusters") if isinstance(held, Mapping) else None
    only_ours = isinstance(entries, list) and all(
        isinstance(each, Mapping) and each.get("name") == cluster for each in entries
    )
    if held and not only_ours:
        return f"{path} holds something other than this cluster's kubeconfig, which would be lost; choose another file"
    return None


def is_current(path: Path, text: str) -> bool:
    return path.is_file() and os.access(path, os.R_OK) and path.read_bytes() == text.encode()


def write_kubeconfig(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        target = path.resolve()
        with tempfile.NamedTemporaryFile("w", dir=target.parent, delete=False, encoding="utf-8") as draft:  # mode 0600
            draft.write(text)
        Path(draft.name).replace(target)
    except OSError as error:
        raise Failure(f"kubeconfig_dest: cannot write {path}: {error.strerror}") from None
