# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Makes a machine ready for kubeadm."""

from __future__ import annotations

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .containers import CTR
from .disks import guard
from .kubeadm import CONFIG, configure, images
from .programs import install_packages, install_program
from .system import StepFailed, attempt, run, write

_OLDEST_CONTAINERD = (1, 6)
_CONTAINERD = "/etc/containerd/config.toml"
_OURS = "# Written by capo.infra.\n"
# Network add-ons put their plugins where upstream looks, which is not where Debian does.
_CONTAINERD_CONFIG = """\
version = 2

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/opt/cni/bin"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
SystemdCgroup = true
"""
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
) -> str:
    """`packages` names the package of each program that is needed. Returns containerd's cgroup driver."""
    for name, text in files.items():
        write(name, text)
    for module in ("overlay", "br_netfilter"):
        attempt("modprobe", module)  # it may be built in
    run("sysctl", "--load", *(name for name in files if name.startswith("/etc/sysctl.d/")))
    if not shutil.which("containerd"):
        write(_CONTAINERD, _OURS)  # so that a later run knows whose it is
    ours = Path(_CONTAINERD).exists() and Path(_CONTAINERD).read_text(encoding="utf-8").startswith(_OURS)
    missing = [package for program, package in packages.items() if not shutil.which(program)]
    with ThreadPoolExecutor() as pool:
        downloads = [pool.submit(install_program, each, version, download_url) for each in programs]
        install_packages([*missing, "containerd", "containernetworking-plugins"] if ours else missing)
        for download in downloads:
            download.result()
    configure(config)
    if ours:
        pause = next(each for each in images() if "/pause:" in each)
        write(_CONTAINERD, _OURS + _CONTAINERD_CONFIG.format(pause=pause))
    settings = containerd_settings()
    _provide_plugins(plugins, settings)
    guard(etcd_folder)
    run("systemctl", "enable", "containerd", "kubelet", *services)
    _start("containerd", "restart" if ours else "start")
    for service in services:
        _start(service, "restart")
    return cgroup_driver(settings)


def cgroup_driver(settings: str) -> str:
    return "systemd" if "SystemdCgroup = true" in settings else "cgroupfs"


def refresh_files(files: dict[str, str], services: list[str]) -> None:
    """For an API that has a new address."""
    changed = [name for name, text in files.items() if not Path(name).exists() or Path(name).read_text("utf-8") != text]
    for name in changed:
        write(name, files[name])
    for service in services:
        if changed or attempt("systemctl", "is-active", service).returncode:
            _start(service, "restart")


def pull_images(needed: bool) -> None:
    """Unless they are `needed`, it only saves time: kubeadm pulls whatever is missing, and says why if it cannot."""
    if not set(images()) <= set(attempt(*CTR, "images", "list", "--quiet").stdout.split()):
        (run if needed else attempt)("kubeadm", "config", "images", "pull", "--config", CONFIG)


def _start(service: str, verb: str) -> None:
    if attempt("systemctl", verb, service).returncode:
        log = attempt("journalctl", f"--unit={service}", "--lines=10", "--output=cat").stdout
        raise StepFailed(f"The service {service} did not start. Its log ends:\n{log.strip()}")


def containerd_settings() -> str:
    found = re.search(r"(\d+)\.(\d+)\.\d+", run("containerd", "--version"))
    if found and (int(found[1]), int(found[2])) < _OLDEST_CONTAINERD:
        raise StepFailed(f"The image has containerd {found[0]}, and Kubernetes needs 1.6 or newer.")
    settings = run("containerd", "config", "dump")
    if re.search(r"(?m)^disabled_plugins = .*\bcri\b", settings):
        raise StepFailed(f"The image's {_CONTAINERD} disables the plugin cri, which Kubernetes needs.")
    return settings


def _provide_plugins(needed: list[str], settings: str) -> None:
    found = re.search(r"""bin_dirs? = \[?["'](/[^"']+)""", settings)
    folder = Path(found[1] if found else "/opt/cni/bin")
    if all((folder / each).exists() for each in needed):
        return
    install_packages([] if (_PACKAGED_PLUGINS / "loopback").exists() else ["containernetworking-plugins"])
    folder.mkdir(parents=True, exist_ok=True)
    for plugin in sorted(_PACKAGED_PLUGINS.iterdir(), key=lambda each: each.name in needed):
        if not (folder / plugin.name).exists():  # a copy: an add-on that writes to a link would miss
            shutil.copy(plugin, folder / ".capo-draft")
            (folder / ".capo-draft").replace(folder / plugin.name)
