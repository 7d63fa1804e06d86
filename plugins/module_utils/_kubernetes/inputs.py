# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What Kubernetes needs from the controller itself. It is read and checked before any write."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from .._model.marks import Note
from .._plan.common.infrastructure import Infrastructure
from .._spec.kubernetes import InstallSpec
from .._spec.problems import Problems
from .addons.helm import Release, read_release
from .addons.manifests import Manifests
from .addons.sources import OutOfReach, read_manifests
from .archive import Archive, read_archive
from .client.errors import KubeError
from .client.objects import Json
from .control import Control


@dataclass(frozen=True)
class UnreadAddon:
    """One whose source is out of reach. It fails only when its turn comes."""

    name: str
    problem: str
    wait: bool = True

    def is_current(self, control: Control) -> bool:
        return False

    def apply(self, control: Control) -> None:
        raise KubeError(self.problem)

    def workloads(self, control: Control) -> list[Json]:
        raise KubeError(self.problem)


Addon = Manifests | Release | UnreadAddon  # pylint: disable=unsupported-binary-operation


def check_controller(install: InstallSpec, problems: Problems) -> None:
    if not shutil.which("ssh"):
        problems.add("kubernetes", "needs OpenSSH's client on the controller, and ssh is not on PATH")
    key = install.ssh_private_key_file
    if key and not os.access(Path(key).expanduser(), os.R_OK):
        # Not quoted, since it may be the key itself.
        problems.add("ssh_private_key_file", "or --private-key names no file that can be read")


def read_addons(install: InstallSpec, problems: Problems) -> list[Addon]:
    addons: list[Addon] = []
    for spec in install.kubernetes.addons if install.kubernetes else ():
        if problems.touch(spec.where):
            continue
        where = f"{spec.where}.{'helm' if spec.helm else 'manifests'}"
        try:
            addon = (
                read_release(spec.name, spec.helm)
                if spec.helm
                else Manifests(spec.name, read_manifests(spec.manifests))
            )
            addons.append(replace(addon, wait=spec.wait))
        except OutOfReach as error:
            addons.append(UnreadAddon(spec.name, f"{where}: {error}"))
        except (ValueError, OSError) as error:
            problems.add(where, str(error))
    return addons


def out_of_reach(addons: Iterable[Addon]) -> list[str]:
    return [each.problem for each in addons if isinstance(each, UnreadAddon)]


def read_backup(install: InstallSpec, problems: Problems) -> Archive | None:
    try:
        if install.archive_path:
            return read_archive(install.archive_path)
        problems.add("backup_path", "is required")
    except ValueError as error:
        problems.add("backup_path", str(error))
    return None


def against_restoring(archive: Archive, cluster: str, infra: Infrastructure) -> str | None:
    """A cluster that was never initialised takes any backup of its name."""
    backup = archive.backup
    if backup.cluster != cluster:
        return f"{archive.path} is a backup of the cluster {backup.cluster}, not of {cluster}"
    if infra.note(Note.INITIALISED) and backup.identity != infra.identity:
        return f"{archive.path} is a backup of another cluster that was also called {cluster}"
    if (backup.pod_cidr, backup.service_cidr) != (infra.note(Note.POD_CIDR), infra.note(Note.SERVICE_CIDR)):
        return f"{archive.path} needs the pod_cidr {backup.pod_cidr} and the service_cidr {backup.service_cidr}"
    return None
