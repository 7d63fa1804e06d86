# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gives a node the distribution's packages and the Kubernetes programs. What its image holds is used as it is."""

from __future__ import annotations

import hashlib
import platform
import re
import shutil
import socket
import time
from pathlib import Path
from urllib.request import urlretrieve

from .system import StepFailed, attempt, run, write

_APT = ("apt-get", "-qq", "-o", "DPkg::Lock::Timeout=600", "-o", "Acquire::Retries=3")
_APT_LOCK_SECONDS = 600
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_VERSION_COMMANDS = {"kubeadm": ("version",), "kubelet": ("--version",), "kubectl": ("version", "--client")}
_DOWNLOADS = 3
_KUBELET_UNIT = """\
[Unit]
Description=The Kubernetes node agent
Wants=network-online.target
After=network-online.target containerd.service
StartLimitIntervalSec=0

[Service]
Restart=always
RestartSec=2

[Install]
WantedBy=multi-user.target
"""
# A drop-in, since one that the image brings would win over the unit.
_KUBELET_COMMAND = """\
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/local/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \\
    --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
"""


def install_packages(packages: list[str]) -> None:
    if not packages:
        return
    if not shutil.which("apt-get"):
        raise StepFailed(f"The image lacks {', '.join(packages)}, which only Debian and Ubuntu get by themselves.")
    deadline = time.monotonic() + _APT_LOCK_SECONDS
    # A new machine updates itself too, and `update` does not wait for the lock.
    while "Could not get lock" in attempt(*_APT, "update").stderr and time.monotonic() < deadline:
        time.sleep(2)
    attempt("dpkg", "--force-confold", "--configure", "--pending")  # after a reboot in mid-install
    run(*_APT, "-o", "Dpkg::Options::=--force-confold", "install", "--yes", "--no-install-recommends", *packages)


def fetch_program(program: str, version: str, download_url: str) -> Path | None:
    """Leaves it where nothing runs it yet. None if the node has that version already."""
    if re.search(rf"\bv{re.escape(version)}\b", attempt(program, *_VERSION_COMMANDS[program]).stdout):
        return None
    architecture = _ARCHITECTURES.get(platform.machine(), platform.machine())
    url = f"{download_url}/v{version}/bin/linux/{architecture}/{program}"
    draft, checked = Path(f"/usr/local/bin/.{program}"), Path(f"/usr/local/bin/.{program}-{version}")
    if not checked.exists():
        expected = _download(f"{url}.sha256", draft)[:64]
        if hashlib.sha256(_download(url, draft)).hexdigest().encode() != expected:
            draft.unlink()
            raise StepFailed(f"{url} does not match its checksum.")
        draft.chmod(0o755)
        draft.replace(checked)
    return checked


def install_program(program: str, version: str, download_url: str) -> None:
    if not (fetched := fetch_program(program, version, download_url)):
        return
    if program == "kubelet":
        write("/etc/systemd/system/kubelet.service", _KUBELET_UNIT)
        write("/etc/systemd/system/kubelet.service.d/20-capo.conf", _KUBELET_COMMAND)
    fetched.replace(fetched.with_name(program))


def _download(url: str, path: Path, tries: int = _DOWNLOADS) -> bytes:
    socket.setdefaulttimeout(60)
    try:
        urlretrieve(url, path)
    except OSError as error:
        if tries == 1:
            raise StepFailed(f"Could not download {url}: {error}. Check kubernetes.download_url.") from None
        time.sleep(2)
        return _download(url, path, tries - 1)
    return path.read_bytes()
