# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gives a node another version or other settings, in place."""

from __future__ import annotations

import contextlib
import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from .containers import COMPONENTS
from .kubeadm import configure, run_kubeadm
from .prepare import cgroup_driver, containerd_settings
from .programs import fetch_program, install_program
from .service import restart
from .system import write

_FLAGS = "/var/lib/kubelet/kubeadm-flags.env"
KUBEADMS_FLAGS = (
    "container-runtime-endpoint",
    "pod-infra-container-image",
    "hostname-override",
    "register-with-taints",
)


def fetch(version: str, download_url: str, programs: list[str], config: str) -> str:
    """All that can fail before the drain. Nothing that runs is touched. Returns containerd's cgroup driver."""
    driver = cgroup_driver(containerd_settings())
    for program in programs:
        fetch_program(program, version, download_url)
    install_program("kubeadm", version, download_url)
    configure(config)
    return driver


def _manifests() -> dict[str, bytes]:
    found = {}
    for name in COMPONENTS:
        with contextlib.suppress(FileNotFoundError):  # kubeadm moves the old one away first, and a worker has none
            found[name] = Path(f"/etc/kubernetes/manifests/{name}.yaml").read_bytes()
    return found


def kubeadm_upgrade(arguments: list[str]) -> None:
    """Restarts each component as soon as kubeadm has given it a new manifest.

    A kubelet alone takes up to 20 s to notice, and then lets etcd wait for an API server that waits for etcd.
    """
    known = _manifests()
    with ThreadPoolExecutor(1) as pool:
        upgrade = pool.submit(run_kubeadm, "upgrade", *arguments)
        while not wait([upgrade], timeout=0.2).done:
            changed = {name: text for name, text in _manifests().items() if text != known.get(name)}
            if changed:
                restart([*changed, "kube-apiserver"] if "etcd" in changed else list(changed), server=None)
                known |= changed
    upgrade.result()
    for kind in ("etcd", "manifests"):  # kubeadm never removes its copies, and etcd's are large
        for folder in sorted(Path("/etc/kubernetes/tmp").glob(f"kubeadm-backup-{kind}-*"))[:-1]:
            shutil.rmtree(folder)


def kubelet_flags() -> list[str]:
    return Path(_FLAGS).read_text(encoding="utf-8").partition("=")[2].strip().strip('"').split()


def update_kubelet(version: str, download_url: str, programs: list[str], flags: list[str]) -> None:
    """It counts from the kubelet's next start. kubeadm writes the flags only at a join."""
    for program in programs:
        install_program(program, version, download_url)
    kept = [each for each in kubelet_flags() if each.lstrip("-").partition("=")[0] in KUBEADMS_FLAGS]
    write(_FLAGS, f'KUBELET_KUBEADM_ARGS="{" ".join(kept + flags)}"\n')
