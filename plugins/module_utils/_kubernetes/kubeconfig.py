# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The admin's kubeconfig on the controller. It is for the user alone: no run reads the cluster through it."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from .._files import can_be_written, write_privately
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


def write_kubeconfig(path: Path, text: str) -> None:
    try:
        write_privately(path, text)
    except OSError as error:
        raise Failure(f"kubeconfig_dest: cannot write {path}: {error.strerror}") from None
