# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The distribution's packages: those that a node lacks, and their updates."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .proxy import tell_apt
from .system import StepFailed, attempt, failure_of, numbers, read, run, write

_APT = ("apt-get", "-qq", "-o", "DPkg::Lock::Timeout=600", "-o", "Acquire::Retries=3")
_UNATTENDED = ("--yes", "-o", "Dpkg::Options::=--force-confdef", "-o", "Dpkg::Options::=--force-confold")
_LOCK_SECONDS = 600
# These follow the definition, and a patch must not move them.
_PINNED = ("kubelet", "kubeadm", "kubectl", "kubernetes-cni", "cri-tools", "containerd", "containerd.io")
_PIN = f"Package: {' '.join(_PINNED)}\nPin: version *\nPin-Priority: -1\n"


def _refresh(*options: str) -> str | None:
    """Returns why a source could not be read."""
    tell_apt()
    deadline = time.monotonic() + _LOCK_SECONDS
    # A new machine updates itself too, and `update` does not wait for the lock.
    while True:
        done = attempt(*_APT, "-o", "APT::Update::Error-Mode=any", *options, "update")
        if "Could not get lock" not in done.stderr or time.monotonic() > deadline:
            return failure_of(done) if done.returncode else None
        time.sleep(2)


def _finish_what_was_stopped() -> None:
    attempt("dpkg", "--force-confold", "--configure", "--pending")


def install_packages(packages: list[str]) -> None:
    if not packages:
        return
    if not shutil.which("apt-get"):
        raise StepFailed(f"The image lacks {', '.join(packages)}, which only Debian and Ubuntu get by themselves.")
    unread = _refresh()
    _finish_what_was_stopped()
    done = attempt(*_APT, *_UNATTENDED, "install", "--no-install-recommends", *packages)
    if done.returncode:
        raise StepFailed("\n".join(filter(None, (unread, failure_of(done)))))


@contextmanager
def _upgrading() -> Iterator[tuple[str, ...]]:
    """The command. It may add a package, as a new kernel is one, and removes none. apt's own files stay as they are."""
    with tempfile.TemporaryDirectory(dir="/run") as folder:
        write(f"{folder}/preferences", f"{_PIN}\n{read('/etc/apt/preferences')}")
        yield (*_APT, *_UNATTENDED, "-o", f"Dir::Etc::Preferences={folder}/preferences", "--with-new-pkgs", "upgrade")


def _waiting() -> list[str]:
    with _upgrading() as command:
        return sorted(set(re.findall(r"(?m)^(?:Inst|Conf) (\S+)", run(*command, "--simulate"))))


def updates() -> list[str] | None:
    """Changes only apt's lists. None if those cannot be had."""
    if not shutil.which("apt-get") or _refresh("-o", "Acquire::Retries=0", "-o", "Acquire::http::Timeout=15"):
        return None
    return _waiting()


def upgrade_packages() -> list[str]:
    """Returns their names."""
    if not shutil.which("apt-get"):
        raise StepFailed("Only Debian and Ubuntu can be patched. Give this machine a newer image instead.")
    if unread := _refresh():
        raise StepFailed(f"A source of packages cannot be read, so updates would be missed. {unread}")
    _finish_what_was_stopped()
    if names := _waiting():
        with _upgrading() as command:
            run(*command)
    return names


def why_reboot() -> str | None:
    if Path("/run/reboot-required").exists():
        return "its distribution asks for it"
    kernels = [each.name.partition("-")[2] for each in Path("/boot").glob("vmlinu[xz]-*")]
    return newer_kernel(os.uname().release, kernels)


def newer_kernel(running: str, installed: list[str]) -> str | None:
    newest = max([running, *installed], key=numbers)
    return f"the kernel {newest} is installed" if newest != running else None
