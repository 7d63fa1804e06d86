# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What one call does to a cluster's Kubernetes."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

from .._kube.ready import await_ready
from .._model.etcd import against_leaving
from . import backups, leaving, renewing, service, settings, updating
from .archive import Archive, Backup
from .control import Control
from .helm import Release
from .inputs import Addon
from .joining import Joining
from .kubeconfig import write_kubeconfig
from .labels import is_ours, relabel, relabelling
from .machines import Machines, step
from .stale_nodes import delete_stale_nodes, remove_abandoned_members


class Actions:
    def __init__(self, machines: Machines, names: Collection[str]) -> None:
        self.machines, self.cluster, self.names = machines, machines.cluster, frozenset(names)
        self.members = [each for each in self.cluster.members if each.name in self.names]
        self._plane = [each for each in self.members if each.is_control_plane]
        self._found: Control | None = None

    def _find(self) -> Control | None:
        """Not one of the machines at hand, if it can be helped: they may be about to stop."""
        if not self._found and self.cluster.initialised:
            self._found = self.machines.find_control(avoiding=self.names)
        return self._found

    @property
    def control(self) -> Control:
        self._found = self._found or self.machines.await_control(avoiding=self.names)
        return self._found

    def renew(self) -> None:
        renewing.renew(self.machines, self.members, serving=bool(self._find()))
        self._found = None  # it holds the old kubeconfig

    def configure(self) -> None:
        settings.configure(self.machines, self.control)

    def upgrade(self) -> None:
        settings.announce_upgrade(self.machines, self.control)

    def update(self) -> None:
        updating.update(self.machines, self.control, self.members)

    # Without Kubernetes there is nothing to check, to drain, to leave or to forget.

    def check(self) -> None:
        if self.cluster.initialised and self._plane:
            leaving.await_spared(self.machines, self.control, self._plane, against_leaving)

    def drain(self) -> None:
        if self.cluster.initialised:
            service.drain(self.machines, self.control, self.members)

    def leave(self, *, through_a_backup: bool) -> None:
        if self.cluster.initialised and self._plane and through_a_backup:
            leaving.stop_the_last(self.machines, self.control)
        elif self.cluster.initialised and self._plane:
            leaving.leave(self.machines, self.control, self._plane)

    def forget(self) -> None:
        if self.cluster.initialised:
            delete_stale_nodes(self.machines, self.control, self.names)
            remove_abandoned_members(self.machines, self.control)

    def back_up(self, path: Path, *, handover: bool) -> Backup:
        return backups.back_up(self.machines, path, handover=handover)

    def restore(self, archive: Archive) -> None:
        backups.restore(self.machines, self.members, archive)
        self.cluster = self.machines.cluster = replace(self.cluster, initialised=True, identity=archive.backup.identity)
        self._found = None

    def join(self) -> None:
        """Also brings every node's labels and taints in line."""

        def meanwhile(control: Control) -> None:
            self._found = control
            self.fetch_kubeconfig()
            others = [each for each in self.cluster.members if each.settings and each.name not in self.names]
            nodes = service.nodes_by_server(control) if others else {}
            for member in (each for each in others if each.id in nodes and is_ours(nodes[each.id])):
                if relabelling(member, nodes[member.id]).patch:
                    relabel(self.machines, control, member, {})

        Joining(self.machines, self.members).run(self._find(), meanwhile)

    def apply_addons(self, addons: list[Addon]) -> None:
        for addon in addons:
            with step(self.control.member, f"applying the add-on {addon.name}"):
                if self.control.patiently(partial(addon.is_current, self.control)):
                    continue
                self.machines.around.say(f"applying the add-on {addon.name}")
                if isinstance(addon, Release):
                    self.fetch_kubeconfig()
                    addon.apply(self.control, self.machines.connections)
                else:
                    addon.apply(self.control)
            self.machines.around.tell("update", "addon", addon.name, "applied")

    def await_ready(self) -> None:
        if self.members:
            service.on_nodes(
                self.machines, self.control, self.members, partial(await_ready, tolerate=0, remove_stale=False)
            )

    def fetch_kubeconfig(self) -> None:
        """It is no change to the cluster, and is not told as one."""
        control, path = self.control, self.cluster.kubeconfig_path
        with step(control.member, "fetching the kubeconfig"):
            text = control.admin_kubeconfig(control.configuration())
        write_kubeconfig(path, text)
