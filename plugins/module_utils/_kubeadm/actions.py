# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What one call does to a cluster's Kubernetes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from .._kube.deadline import Deadline
from .._kube.drain import drain
from .._kube.errors import KubeError
from .._kube.job import Job
from .._kube.objects import Machine, Node
from .._kube.ready import await_ready
from .._spec.problems import Failure
from .cluster import Member
from .control import Control
from .helm import Release
from .inputs import Addon
from .joining import Joining
from .kubeconfig import is_current, write_kubeconfig
from .labels import is_ours, relabel, relabelling
from .machines import Machines, step
from .stale_nodes import delete_stale_nodes
from .survey import certified_names


class Actions:
    def __init__(self, machines: Machines, names: list[str]) -> None:
        self.machines, self.cluster, self.names, self._tell = machines, machines.cluster, names, machines.around.tell
        self.members = [each for each in self.cluster.members if each.name in names]
        self._found, self._seen = machines.find_control() if self.cluster.initialised else (None, {})

    @property
    def control(self) -> Control:
        if not self._found:
            causes = (each for each in self._seen.values() if isinstance(each, str))
            raise Failure("\n".join(["No control-plane machine serves the cluster's API.", *causes]))
        return self._found

    def join(self, note_initialised: Callable[[], None]) -> None:
        """Also brings every node's labels and taints in line."""

        def meanwhile(control: Control) -> None:
            self._found = control
            self.fetch_kubeconfig()
            with step(control.member, "reading the cluster"):
                joined = {Node.parse(item).server: item for item in control.patiently(control.nodes) if is_ours(item)}
            for member in (each for each in self.cluster.members if each.settings and each.name not in self.names):
                if member.id in joined and relabelling(member, joined[member.id]).patch:
                    relabel(self.machines, control, member)

        Joining(self.machines, note_initialised).run(self.members, self._found, meanwhile)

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
            self._tell("update", "addon", addon.name, "applied")

    def await_ready(self) -> None:
        if self.members:
            self._on_nodes(self.members, partial(await_ready, tolerate=0, remove_stale=False))

    def drain(self) -> None:
        # Without Kubernetes there is nothing to drain.
        if self.cluster.initialised and self._on_nodes(
            self.members, partial(drain, force=self.cluster.install.drain_unmanaged_pods)
        ):
            for member in self.members:
                self._tell("update", "node", member.name, "drained")

    def forget(self) -> None:
        if self.cluster.initialised:
            delete_stale_nodes(self.machines, self.control, self.names)

    def fetch_kubeconfig(self) -> None:
        """It is no change to the cluster, and is not told as one."""
        control, path = self.control, self.cluster.kubeconfig_path
        with step(control.member, "fetching the kubeconfig"):
            text = control.admin_kubeconfig(certified_names(control.patiently(control.configuration)))
        if not is_current(path, text):
            write_kubeconfig(path, text)

    def _on_nodes(self, members: list[Member], work: Callable[[Job], None]) -> bool:
        """Returns whether it changed anything."""
        deadline = Deadline(self.cluster.install.node_timeout, longest_pause=1)
        job = Job(
            self.control.api,
            [Machine(each.name, each.id) for each in members],
            deadline,
            False,
            self.machines.around.warn,
        )
        try:
            work(job)
        except KubeError as error:
            raise Failure(str(error)) from None
        return job.changed
