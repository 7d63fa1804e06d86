# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gives a node another version or other settings, in place."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .certificates import renew_all, trust_the_nodes_authorities
from .containers import COMPONENTS, CrashWatch, running
from .control_plane import PKI
from .diagnosis import explained, unhealthy_components
from .disks import guard
from .fallback import KUBELET_FILES, UPDATE, discard, forget, index, put_back, save
from .kubeadm import configure, run_kubeadm
from .kubelet import pool_file, set_flags, set_pool_settings
from .programs import fetch_program, install_program
from .runtime_settings import cgroup_driver
from .service import API_SECONDS, check_kubelet, restart, why_not_ready
from .system import StepFailed, mode_of, read, run, write

_MANIFESTS = {name: f"/etc/kubernetes/manifests/{name}.yaml" for name in COMPONENTS}


def fetch(version: str, download_url: str, programs: list[str], config: str) -> str:
    """All that can fail before the drain. Nothing that runs is touched. Returns containerd's cgroup driver."""
    driver = cgroup_driver()
    for program in programs:
        fetch_program(program, version, download_url)
    install_program("kubeadm", version, download_url)
    configure(config)
    return driver


def fetch_ahead(version: str, download_url: str, programs: list[str], config: str | None) -> None:
    """For a node whose turn is yet to come, so nothing that it has is replaced. With `config`, the images too."""
    fetched = {program: fetch_program(program, version, download_url) for program in programs}
    if config:
        pull_images_for(config, str(fetched["kubeadm"] or "kubeadm"))


def update(
    *,
    arguments: list[str],
    flags: list[str],
    version: str,
    download_url: str,
    programs: list[str],
    etcd_folder: str,
    server: str | None,
    settings: dict[str, Any],
) -> float:
    """`server` is the node's own API. Returns when the old kubelet had ended.

    It undoes a failure by itself, since the controller may be gone by then.
    """
    save(UPDATE, [*KUBELET_FILES, pool_file(flags), *_MANIFESTS.values()])
    crashes = CrashWatch()
    try:
        _kubeadm_upgrade(arguments, crashes)
        if server:
            _await_components(server, crashes.check)
        # They have served, and an older etcd may no longer read its data.
        forget([_MANIFESTS["etcd"], _MANIFESTS["kube-apiserver"]])
        guard(etcd_folder)
        for program in programs:
            install_program(program, version, download_url)
        if "kubelet" in settings:
            set_pool_settings(settings["kubelet"], flags)
        set_flags(flags, version)
        ended = restart([], server=None)
        if server:
            _await_components(server, check_kubelet)
    except StepFailed:
        with contextlib.suppress(StepFailed):  # the controller tries again, and says why if that fails too
            go_back(server, crashes.crashed)
        raise
    return ended


def go_back(server: str | None, crashed: str | None = None) -> None:
    """Puts back the kubelet, and each component that does not run."""
    if index()["purpose"] != UPDATE:
        return
    broken = []
    if server:
        unwell = {crashed, *unhealthy_components()}
        if not running("etcd"):
            unwell.add("etcd")
        if why_not_ready(server):
            unwell.add("kube-apiserver")
        broken = [each for each in COMPONENTS if each in unwell and _MANIFESTS[each] in index()["paths"]]
    of_the_kubelet = [each for each in index()["paths"] if each not in _MANIFESTS.values()]
    put_back([*of_the_kubelet, *(_MANIFESTS[each] for each in broken)])
    discard()
    restart(broken, server)


def _manifests() -> dict[str, bytes]:
    found = {}
    for name, path in _MANIFESTS.items():
        with contextlib.suppress(FileNotFoundError):  # kubeadm moves the old one away first, and a worker has none
            found[name] = Path(path).read_bytes()
    return found


def _kubeadm_upgrade(arguments: list[str], crashes: CrashWatch) -> None:
    """Restarts each component as soon as kubeadm has given it a new manifest.

    A kubelet alone takes up to 20 s to notice, and then lets etcd wait for an API server that waits for etcd.
    """
    known = _manifests()

    def watch() -> None:
        if changed := {name: text for name, text in _manifests().items() if text != known.get(name)}:
            restart([*changed, "kube-apiserver"] if "etcd" in changed else list(changed), server=None, reload=False)
            known.update(changed)
            crashes.start_anew()
        crashes.check()

    run_kubeadm("upgrade", *arguments, watch=watch)
    for kind in ("etcd", "manifests"):  # kubeadm never removes its copies, and etcd's are large
        for folder in sorted(Path("/etc/kubernetes/tmp").glob(f"kubeadm-backup-{kind}-*"))[:-1]:
            shutil.rmtree(folder)


def _await_components(server: str, watch: Callable[[], None]) -> None:
    """kubeadm takes a pod that keeps crashing for one that runs."""
    deadline = time.monotonic() + API_SECONDS
    while why := why_not_ready(server) or "; ".join(map(": ".join, unhealthy_components().items())):
        try:
            watch()
            if time.monotonic() > deadline:
                raise StepFailed(f"The control plane is not ready after {API_SECONDS} s: {why}")
        except StepFailed as failure:
            raise StepFailed(explained(str(failure))) from None
        time.sleep(0.3)


def pull_images_for(config: str, kubeadm: str = "kubeadm") -> None:
    """Through kubeadm, since only containerd's plugin for Kubernetes knows the mirrors and logins."""
    with tempfile.TemporaryDirectory(dir="/run") as folder:
        write(f"{folder}/config", config, 0o600)
        run(kubeadm, "config", "images", "pull", f"--config={folder}/config")


def replace_etcd(old_image: str, image: str, server: str) -> float:
    """With another patch release. Returns when the old kubelet had ended."""
    manifest = _MANIFESTS["etcd"]
    save(UPDATE, [manifest])
    try:
        write(manifest, read(manifest).replace(old_image, image), 0o600)
        ended = restart(["etcd", "kube-apiserver"], server=None)
        _await_components(server, CrashWatch().check)
    except StepFailed:
        go_back(server, "etcd")
        raise
    discard()
    return ended


def restart_with(files: dict[str, str], components: list[str], server: str, renewing: bool) -> float:
    """One call writes and restarts, so a file on the disk is one that is in force. Returns as `update` does."""
    logins = map(str, Path("/etc/kubernetes").glob("*.conf"))
    # File by file: a folder that is put back would be lost to the containers that mount it.
    certificates = (str(each) for each in Path(PKI).rglob("*") if each.is_file())
    save(UPDATE, [*files, *(certificates if renewing else ()), *logins, *(_MANIFESTS[each] for each in components)])
    crashes = CrashWatch()
    try:
        for name, text in files.items():
            write(name, text, mode_of(name, 0o600))
        if renewing:
            renew_all()
        trust_the_nodes_authorities()
        ended = restart(components, server=None)
        _await_components(server, crashes.check)
    except StepFailed:
        with contextlib.suppress(StepFailed):  # the controller tries again, and says why if that fails too
            go_back(server, crashes.crashed)
        raise
    discard()
    return ended
