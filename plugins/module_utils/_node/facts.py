# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a node holds, and how far we have come with it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .fallback import UPDATE, index
from .proxy import keep_off
from .system import LOCK, attempt, read, run, write
from .user_files import recorded

# A stored format: see docs/stored-format.md.
PROGRESS = "/var/lib/capo/progress"
INITIALISING, JOINING, RESTORING, JOINED = "initialising", "joining", "restoring", "joined"
RENEWING = "/var/lib/capo/renewing"
STOPPED = "/run/capo/stopped"
HARDENING = "/etc/kubernetes/pki/capo/hardening.json"
_CLUSTER_DATA = (
    *("etc/kubernetes/*.conf", "etc/kubernetes/manifests/*.yaml", "etc/kubernetes/pki/*", "etc/kubernetes/ssl/*"),
    *("var/lib/etcd/member", "var/lib/kubelet/pki/kubelet-client-*", "var/lib/kubelet/kubeconfig"),
    *("var/lib/rancher/k3s/*", "var/lib/rancher/rke2/*", "var/lib/k0s/*", "var/snap/microk8s/*"),
)
_CLOUD_INIT_RESULT = "/run/cloud-init/result.json"  # written as its last stage ends
_MADE_BY_NOVA = ("config-2", "ephemeral")


def note_progress(life: str, reached: str) -> None:
    write(PROGRESS, f"{life} {reached}\n")


def progress() -> list[str]:
    return Path(PROGRESS).read_text(encoding="utf-8").split() if Path(PROGRESS).exists() else ["", ""]


def look(address: str, etcd_folder: str, direct: list[str], booted: bool) -> dict[str, Any]:
    """With `booted`, only once the user data has run: it may mount a volume, or set up a cluster of its own.

    It is a connection's first call, so it also says what must never go to a proxy.
    """
    keep_off(direct)
    if booted and not Path(_CLOUD_INIT_RESULT).exists():
        attempt("cloud-init", "status", "--wait")
    life, reached = progress()
    links = json.loads(run("ip", "-json", "address"))
    holders = (link["ifname"] for link in links for each in link["addr_info"] if each["local"] == address)
    disks = json.loads(attempt("lsblk", "--json", "--output=PATH,TYPE,FSTYPE,LABEL,MOUNTPOINT").stdout or "{}")
    devices = [each for each in disks.get("blockdevices", ()) if each["type"] != "loop"]
    found = {path for pattern in _CLUSTER_DATA for path in Path("/").glob(pattern)} | set(_etcd_data_on(devices))
    found -= set(map(Path, recorded()))
    own = [Path(etcd_folder, "member")] if Path(etcd_folder, "member").exists() else []
    return {
        "life": life,
        "progress": reached,
        "data": sorted(map(str, found.union(own))),
        "only_etcd": bool(own) and all(each.exists() and each.samefile(own[0]) for each in found),
        "renewing": Path(RENEWING).exists(),
        "busy": not booted and attempt("flock", "--nonblock", LOCK, "true").returncode == 1,
        "updating": index()["purpose"] == UPDATE,
        "stopped": Path(STOPPED).exists(),
        "unread_disks": [each["path"] for each in devices if _is_unread(each)],
        "interface": next(holders, None),
        "hardening": read(HARDENING),
        "cgroup_v1": not Path("/sys/fs/cgroup/cgroup.controllers").exists(),
    }


def _etcd_data_on(devices: list[dict[str, Any]]) -> Iterator[Path]:
    for place in {each["mountpoint"] for each in devices} - {None, "/", "[SWAP]"}:
        for pattern in ("member/wal", "*/member/wal"):
            yield from (each.parent for each in Path(place).glob(pattern))


def _is_unread(device: dict[str, Any]) -> bool:
    formatted = device["fstype"] in ("ext2", "ext3", "ext4", "xfs", "btrfs")
    return formatted and not device["mountpoint"] and not (device["label"] or "").startswith(_MADE_BY_NOVA)
