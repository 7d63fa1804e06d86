# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a node's programs run with, for `verify` to hold against the CIS benchmark."""

from __future__ import annotations

import grp
import pwd
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any

from .containers import COMPONENTS, process_of, running
from .metadata_block import is_blocked
from .system import read, run

_FILES = ("/var/lib/kubelet/config.yaml", "/etc/kubernetes/kubelet.conf", "/etc/kubernetes/manifests/*.yaml")
_OF_THE_CONTROL_PLANE = ("/etc/kubernetes/*.conf", "/etc/kubernetes/pki/**/*.key")


def findings(etcd_folder: str | None) -> dict[str, Any]:
    """`etcd_folder` is given on a control-plane node."""
    units = run("systemctl", "show", "--value", "--property=FragmentPath,DropInPaths", "kubelet").split()
    units = [each for each in units if "/kubelet.service" in each]
    patterns = (*_FILES, *units, *((*_OF_THE_CONTROL_PLANE, etcd_folder) if etcd_folder else ()))
    paths = (path for each in patterns for path in Path("/").glob(each.strip("/")))
    flags = {each: _flags_of(each) for each in COMPONENTS if etcd_folder}
    api_server = flags.get("kube-apiserver", {})
    log = Path(api_server.get("audit-log-path", "/none"))
    return {
        "flags": flags,
        "files": {str(each): _owner_and_mode(each) for each in paths},
        "units": units,
        "audits": log.is_file() and log.stat().st_size > 0,
        "audit_policy": read(api_server.get("audit-policy-file", "/none")),
        "blocks_metadata": is_blocked(),
    }


def _flags_of(component: str) -> dict[str, str]:
    """Of the process itself: a manifest may have been changed since."""
    process = process_of(running(component))
    words = read(f"/proc/{process}/cmdline").split("\0") if process else []
    pairs = (each[2:].partition("=") for each in words if each.startswith("--"))
    return {name: value if equals else "true" for name, equals, value in pairs}


def _owner_and_mode(path: Path) -> tuple[str, int]:
    found = path.stat()
    owner = f"{found.st_uid}:{found.st_gid}"
    with suppress(KeyError):
        owner = f"{pwd.getpwuid(found.st_uid).pw_name}:{grp.getgrgid(found.st_gid).gr_name}"
    return owner, stat.S_IMODE(found.st_mode)
