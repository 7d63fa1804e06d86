# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gives a node the Kubernetes programs. What its image holds is used as it is."""

from __future__ import annotations

import re
from pathlib import Path

from .downloads import ARCHITECTURE, download
from .system import attempt, write

_VERSION_COMMANDS = {"kubeadm": ("version",), "kubelet": ("--version",), "kubectl": ("version", "--client")}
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


def fetch_program(program: str, version: str, download_url: str) -> Path | None:
    """Leaves it where nothing runs it yet. None if the node has that version already."""
    if re.search(rf"\bv{re.escape(version)}\b", attempt(program, *_VERSION_COMMANDS[program]).stdout):
        return None
    url = f"{download_url}/v{version}/bin/linux/{ARCHITECTURE}/{program}"
    draft, checked = Path(f"/usr/local/bin/.{program}"), Path(f"/usr/local/bin/.{program}-{version}")
    if not checked.exists():
        download(url, ".sha256", draft, "kubernetes.download_url")
        draft.chmod(0o755)
        draft.replace(checked)
    return checked


def keep_program(program: str, version: str, download_url: str) -> None:
    """For a node that is about to lose its way out."""
    fetch_program(program, version, download_url)


def install_program(program: str, version: str, download_url: str) -> None:
    if not (fetched := fetch_program(program, version, download_url)):
        return
    if program == "kubelet":
        write("/etc/systemd/system/kubelet.service", _KUBELET_UNIT)
        write("/etc/systemd/system/kubelet.service.d/20-capo.conf", _KUBELET_COMMAND)
    fetched.replace(fetched.with_name(program))
