# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What Kubernetes needs from the controller itself. It is read and checked before any write."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._model.backups import LATEST
from .._model.marks import Note
from .._plan.common.infrastructure import Infrastructure
from .._spec.addons import AddonSpec
from .._spec.install import InstallSpec
from .._spec.problems import Problems, Refused
from .addons.addon import Addon, UnreadAddon
from .addons.charts import digest_of
from .addons.helm import Release
from .addons.manifests import Absent, Manifests
from .addons.sources import OutOfReach, read_manifests
from .archive import Archive, read_archive
from .store.store import Store


def check_controller(install: InstallSpec, problems: Problems) -> None:
    if not shutil.which("ssh"):
        problems.add("kubernetes", "needs OpenSSH's client on the controller, and ssh is not on PATH")
    key = install.ssh_private_key_file
    if key and not os.access(Path(key).expanduser(), os.R_OK):
        # Not quoted, since it may be the key itself.
        problems.add("ssh_private_key_file", "or --private-key names no file that can be read")


def read_addons(install: InstallSpec, problems: Problems, *, lenient: bool = False) -> list[Addon]:
    """With `lenient`, a faulty one is like one that is out of reach."""
    addons: list[Addon] = []
    for spec in install.kubernetes.addons if install.kubernetes else ():
        if problems.touch(spec.where):
            continue
        where = f"{spec.where}.{'helm' if spec.helm else 'manifests'}"
        try:
            addons.append(_read_addon(spec))
        except (ValueError, OSError) as error:
            if lenient or isinstance(error, OutOfReach):
                sources = spec.helm.chart if spec.helm else str(spec.manifests)
                addons.append(UnreadAddon(name=spec.name, problem=f"{where}: {error}", sources=sources))
            else:
                problems.add(where, str(error))
    return addons


def _read_addon(spec: AddonSpec) -> Addon:
    common: dict[str, Any] = {"name": spec.name, "purge": spec.purge}
    if spec.state == "absent":
        text = ""
        with suppress(ValueError):  # its files may have gone already
            text = read_manifests(spec.manifests)
        return Absent(text=text, namespace=spec.helm.namespace if spec.helm else "", **common)
    common |= {"wait": spec.wait, "pod_security": spec.pod_security}
    if spec.helm:
        return Release(spec=spec.helm, digest=digest_of(spec.helm), **common)
    return Manifests(text=read_manifests(spec.manifests), **common)


def out_of_reach(addons: Iterable[Addon]) -> list[str]:
    return [each.problem for each in addons if isinstance(each, UnreadAddon)]


def read_backup(install: InstallSpec, problems: Problems) -> Archive | None:
    """The one at `backup_path`."""
    try:
        if install.archive_path:
            return read_archive(install.archive_path)
        problems.add("backup_path", "is required, or else backups")
    except ValueError as error:
        problems.add("backup_path", str(error))
    return None


def read_stored_backup(store: Store | None, install: InstallSpec, infra: Infrastructure) -> Archive:
    if not store:
        raise Refused(["backups: is required"])
    identity = infra.identity if infra.note(Note.INITIALISED) else None
    try:
        return store.read(install.restore_from or LATEST, identity, install.backup_identity_file)
    except ValueError as error:
        raise Refused([f"restore_from: {error}"]) from None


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
