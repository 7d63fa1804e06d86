# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Makes a machine ready for kubeadm."""

from __future__ import annotations

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .containers import CTR
from .disks import guard
from .hardening import noexec
from .host import set_up, write_own_files
from .kubeadm import CONFIG, configure, image_of, images
from .kubelet import drop_removed_flags, set_pool_settings
from .metadata_block import set_block
from .packages import install_packages
from .programs import install_program
from .runtime import fetch_containerd, restart_containerd, use_containerd
from .runtime_settings import cgroup_driver, plugin_folder, provide_settings, set_pause_image, set_registries
from .system import StepFailed, attempt, control, run

_PACKAGED_PLUGINS = Path("/usr/lib/cni")


def prepare(
    *,
    version: str,
    download_url: str,
    programs: list[str],
    packages: dict[str, str],
    plugins: list[str],
    config: str,
    files: dict[str, str],
    services: list[str],
    etcd_folder: str,
    settings: dict[str, Any],
    containerd: dict[str, Any] | None,
    kubelet_flags: list[str],
) -> str:
    """`packages` names the package of each program that is needed. Returns containerd's cgroup driver."""
    set_up(settings)
    write_own_files(files)
    for module in ("overlay", "br_netfilter"):
        attempt("modprobe", module)  # it may be built in
    run("sysctl", "--load", *(name for name in files if name.startswith("/etc/sysctl.d/")))
    provide_settings()
    try:
        _install(version, download_url, programs, packages)
        configure(config)
        if containerd:
            use_containerd(fetch_containerd(containerd))
    except StepFailed as failure:
        raise StepFailed("\n".join(filter(None, (str(failure), noexec())))) from None
    set_pause_image(image_of("pause"))
    _provide_plugins(plugins)
    drop_removed_flags(version)
    if "kubelet" in settings:
        set_pool_settings(settings["kubelet"], kubelet_flags)
    guard(etcd_folder)
    set_block(settings["block_metadata"])
    run("systemctl", "enable", "--no-reload", "containerd", "kubelet", *services)  # containerd's restart reloads
    if "registries" in settings:
        set_registries(settings["registries"])
    else:
        restart_containerd()
    for service in services:
        control("restart", service)
    return cgroup_driver()


def _install(version: str, download_url: str, programs: list[str], packages: dict[str, str]) -> None:
    missing = [package for program, package in packages.items() if not shutil.which(program)]
    if not shutil.which("containerd"):
        missing += ["containerd", "containernetworking-plugins"]
    elif "containerd" in attempt("dpkg", "--audit").stdout:  # after a reboot in mid-install
        missing.append("containerd")
    with ThreadPoolExecutor() as pool:
        downloads = [pool.submit(install_program, each, version, download_url) for each in programs]
        install_packages(missing)
        for download in downloads:
            download.result()


def pull_images(needed: bool) -> None:
    """Unless they are `needed`, it only saves time: kubeadm pulls whatever is missing, and says why if it cannot."""
    if not set(images()) <= set(attempt(*CTR, "images", "list", "--quiet").stdout.split()):
        (run if needed else attempt)("kubeadm", "config", "images", "pull", "--config", CONFIG)


def _provide_plugins(needed: list[str]) -> None:
    folder = plugin_folder()
    if all((folder / each).exists() for each in needed):
        return
    install_packages([] if (_PACKAGED_PLUGINS / "loopback").exists() else ["containernetworking-plugins"])
    folder.mkdir(parents=True, exist_ok=True)
    for plugin in sorted(_PACKAGED_PLUGINS.iterdir(), key=lambda each: each.name in needed):
        if not (folder / plugin.name).exists():  # a copy: an add-on that writes to a link would miss
            shutil.copy(plugin, folder / ".capo-draft")
            (folder / ".capo-draft").replace(folder / plugin.name)
