# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Starts a control plane from a proven snapshot. All that it replaces is kept until that serves."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

from .authority import issue
from .containers import CrashWatch, halt
from .control_plane import PKI
from .facts import JOINED, PROGRESS, RESTORING, note_progress, progress
from .fallback import KUBELET_FILES, RESTORE, copy, discard, index, note, put_back, save
from .kubeadm import CONFIG, clean, run_kubeadm, set_aside
from .programs import install_program
from .service import restart
from .serving import install
from .shared_files import write_shared
from .snapshots import RESTORED
from .user_files import recorded

_LOGINS = ("admin", "super-admin", "kubelet", "controller-manager", "scheduler")
_KUBELET_LOGIN = "/etc/kubernetes/kubelet.conf"
_REPLACED = [
    *(PROGRESS, PKI, "/etc/kubernetes/manifests", "/var/lib/kubelet/pki", "/var/lib/kubelet/instance-config.yaml"),
    *(f"/etc/kubernetes/{name}.conf" for name in _LOGINS),
    *KUBELET_FILES,
]


def retire(life: str, etcd_folder: str, files: list[str]) -> str | None:
    """Stops and cleans a control-plane node. Returns where its etcd data is kept."""
    if progress()[1] != RESTORING:  # else it holds no more than a stopped restore has put there
        discard()
        save(RESTORE, _REPLACED)
        note(etcd_folder=etcd_folder, etcd=set_aside(etcd_folder))
    save(RESTORE, files)
    note_progress(life, RESTORING)
    halt()
    clean(etcd_folder)
    return index().get("etcd")


def start(
    *,
    files: dict[str, Any],
    kubelet: dict[str, Any],
    etcd_folder: str,
    version: str,
    download_url: str,
    programs: list[str],
) -> None:
    for program in programs:
        install_program(program, version, download_url)
    of_the_definition = recorded()
    write_shared({name: each for name, each in files.items() if name not in of_the_definition}, overwrite=True)
    install(issue(**kubelet), etcd_folder)
    shutil.move(str(RESTORED / "member"), etcd_folder)
    # The snapshot holds the add-ons. The other phases need a Node object that is this machine's.
    skipped = "--skip-phases=addon,upload-config,mark-control-plane"
    not_empty = f"--ignore-preflight-errors=DirAvailable-{etcd_folder.replace('/', '-')}"
    run_kubeadm("init", "--config", CONFIG, "--skip-token-print", skipped, not_empty, watch=CrashWatch().check)


def finish(life: str) -> None:
    note_progress(life, JOINED)
    discard()


def go_back() -> None:
    saved = index()
    if saved["purpose"] != RESTORE:
        return
    if progress()[1] == RESTORING and "etcd_folder" in saved:
        halt()
        data = Path(saved["etcd_folder"], "member")
        if saved["etcd"]:
            copy(Path(saved["etcd"], "member"), data)
        else:
            shutil.rmtree(data, ignore_errors=True)
        put_back([each for each in saved["paths"] if each != PROGRESS])
        put_back([PROGRESS])
    if Path(_KUBELET_LOGIN).exists():
        restart([], server=None)
    discard()
