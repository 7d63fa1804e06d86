# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gives a machine those of the definition's settings that need no drain. A key that is left out keeps what stands."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .metadata_block import set_block
from .proxy import set_proxy
from .runtime import restart_containerd
from .runtime_settings import set_registries
from .system import attempt, control, read, run, write
from .trust import set_authorities
from .user_files import set_files

_SUPERSEDED = ("/etc/sysctl.d/90-capo.conf",)  # of releases up to 0.2.0.dev1


def set_up(settings: dict[str, Any]) -> None:
    """All that needs no containerd, and that installing it may need."""
    if "files" in settings:
        set_files(settings["files"])
    if "trusted_cas" in settings:
        set_authorities(settings["trusted_cas"])
    if "proxy" in settings:
        set_proxy(settings["proxy"])


def change(settings: dict[str, Any]) -> None:
    """For a node. containerd restarts if it has to."""
    set_up(settings)
    if "block_metadata" in settings:
        set_block(settings["block_metadata"])
    if "registries" in settings:
        set_registries(settings["registries"])
    elif "proxy" in settings or "trusted_cas" in settings:
        restart_containerd()


def write_own_files(files: dict[str, str]) -> list[str]:
    """Returns those that have changed."""
    changed = [name for name, text in files.items() if read(name) != text]
    for name in changed:
        write(name, files[name])
    for name in _SUPERSEDED:
        Path(name).unlink(missing_ok=True)
    return changed


def refresh_files(files: dict[str, str], services: list[str]) -> None:
    """For a standing node, and an API that has a new address. A service restarts only for a file with its name."""
    changed = write_own_files(files)
    run("systemctl", "daemon-reload")
    for service in services:
        is_concerned = any(service.removeprefix("capo-") in name for name in changed)
        if is_concerned or attempt("systemctl", "is-active", service).returncode:
            control("restart", service)
