# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Makes the kubelet wait for the node's disks. Without its disk, etcd would start an empty cluster."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path

from .boot import unmounted, wanted_mounts
from .system import run, write

_GUARD = "/etc/systemd/system/{}.service.d/40-capo-disks.conf"
_RUNTIME_FOLDER = "/var/lib/containerd"


def _holder_of(folder: str) -> str:
    path = Path(folder).resolve()
    there = next(each for each in (path, *path.parents) if each.exists())
    return run("findmnt", "--noheadings", "--first-only", "--list", "--output=TARGET", "--target", str(there)).strip()


def _needed(etcd_folder: str) -> dict[str, set[str]]:
    """By service. A local volume may lie on any disk of fstab."""
    listed = (row for row in wanted_mounts()["fstab"] if "noauto" not in row[3] and not re.search(":|^//", row[0]))
    places = [row[1] for row in listed if row[1].startswith("/") and not row[1].startswith("/boot")]
    mounted = {os.path.realpath(each) for each in set(places).difference(unmounted(places))}
    runtime = {_holder_of(_RUNTIME_FOLDER)}
    kubelet = {*mounted, *runtime, _holder_of(etcd_folder), _holder_of("/var/lib/kubelet")}
    return {"kubelet": kubelet - {"/"}, "containerd": runtime - {"/"}}


def _line(place: str) -> str:
    """Unlike RequiresMountsFor, it is tried again, so the service starts by itself once a late disk is there.

    With `nofail`, mount succeeds without the disk, so the last command decides.
    """
    word = json.dumps(place, ensure_ascii=False).replace("%", "%%").replace("$", "$$")
    return f"""ExecStartPre=/bin/sh -c 'mountpoint -q "$$0" || mount "$$0"; mountpoint "$$0"' {word}\n"""


def _text(service: str) -> str:
    path = Path(_GUARD.format(service))
    return path.read_text(encoding="utf-8") if path.exists() else "[Service]\n"


def unguarded(etcd_folder: str) -> list[str]:
    return sorted(each for each in _needed(etcd_folder)["kubelet"] if _line(each) not in _text("kubelet"))


def guard(etcd_folder: str) -> list[str]:
    """Only adds, since a disk that is missing now is needed all the more. Returns what it added."""
    added: set[str] = set()
    for service, places in _needed(etcd_folder).items():
        if new := sorted(each for each in places if _line(each) not in _text(service)):
            write(_GUARD.format(service), _text(service) + "".join(map(_line, new)))
            added.update(new)
    if added:
        run("systemctl", "daemon-reload")
    return sorted(added)
