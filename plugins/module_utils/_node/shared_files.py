# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The files that all control-plane nodes have in common: the authorities, and whatever else the API server mounts."""

from __future__ import annotations

import base64
import re
from pathlib import Path
from typing import Any

from .control_plane import PKI
from .system import StepFailed, write

_MOST_MIB = 50
# What kubeadm makes for each node, and logs.
_ITS_OWN = re.compile(
    r"/etc/kubernetes/(pki/(apiserver(-etcd-client|-kubelet-client)?|front-proxy-client"
    r"|etcd/(server|peer|healthcheck-client))\.(crt|key)"
    r"|(admin|super-admin|kubelet|bootstrap-kubelet|controller-manager|scheduler)\.conf|(manifests|tmp)/.*)"
    r"|/var/log/.*|.*\.log(\.gz)?"
)


def read_shared(mounts: list[str]) -> dict[str, Any]:
    """By path, each file's content in Base64 and its mode."""
    found = {each for mount in map(Path, (PKI, *mounts)) for each in (mount, *mount.rglob("*")) if each.is_file()}
    files = sorted(each for each in found if not _ITS_OWN.fullmatch(str(each)))
    if sum(each.stat().st_size for each in files) > _MOST_MIB * 2**20:
        raise StepFailed(f"The API server mounts more than {_MOST_MIB} MiB of files, from {', '.join(mounts)}.")
    return {str(each): [base64.b64encode(each.read_bytes()).decode(), each.stat().st_mode & 0o777] for each in files}


def write_shared(files: dict[str, Any], *, overwrite: bool) -> None:
    for name, (content, mode) in files.items():
        if overwrite or not Path(name).exists():
            write(name, base64.b64decode(content), mode)
