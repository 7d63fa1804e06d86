# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs kubeadm, and notes before and after how far the node has come."""

from __future__ import annotations

import contextlib
import shutil
from pathlib import Path

from .facts import INITIALISING, JOINED, JOINING, PROGRESS, note_progress
from .system import run, write

CONFIG = "/var/lib/capo/kubeadm.yaml"
# These hold a token, so they are in memory, and only during the join.
JOIN_CONFIG, DISCOVERY = "/run/capo/join.yaml", "/run/capo/discovery.conf"


def initialise(life: str, config: str, etcd_folder: str) -> None:
    write(CONFIG, config, 0o600)
    _begin(life, INITIALISING, etcd_folder)
    run("kubeadm", "init", "--config", CONFIG, "--skip-token-print")
    note_progress(life, JOINED)


def join(life: str, config: str, secrets: dict[str, str], etcd_folder: str) -> None:
    _begin(life, JOINING, etcd_folder)
    try:
        for name, text in {**secrets, JOIN_CONFIG: config}.items():
            write(name, text, 0o644 if name.endswith((".crt", ".pub")) else 0o600)
        run("kubeadm", "join", "--config", JOIN_CONFIG)
    finally:
        for name in (JOIN_CONFIG, DISCOVERY):
            Path(name).unlink(missing_ok=True)
    note_progress(life, JOINED)


def _begin(life: str, progress: str, etcd_folder: str) -> None:
    with contextlib.suppress(OSError):  # a new file system has it, and kubeadm wants the folder empty
        Path(etcd_folder, "lost+found").rmdir()
    note_progress(life, progress)


def reset(etcd_folder: str) -> None:
    """Undo an init or a join that did not finish. The caller has taken the node out of etcd."""
    run("systemctl", "start", "containerd")
    run("kubeadm", "reset", "phase", "cleanup-node")
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(Path(etcd_folder, "member"))
    Path(PROGRESS).unlink()


def restart_kubelet() -> None:
    """Which registers its node again."""
    run("systemctl", "restart", "kubelet")
