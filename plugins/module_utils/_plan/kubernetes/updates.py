# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Which nodes need another version or other settings, and whether this run gives them those in place."""

from __future__ import annotations

from collections.abc import Mapping

from ..._model.hardening import FLAGS, NONE, RESERVE
from ..._model.host_settings import DRAINING
from ..._model.observation import NodeState
from ..._model.resources import CONTROL_PLANE
from ..._model.versions import (
    UPSTREAM_CONTAINERD,
    against_upgrade,
    etcd_on_the_way,
    least_containerd,
    numbers,
    oldest,
    tag_of,
)
from ..._spec.kubernetes import KUBELET, KubernetesSpec
from ..common.context import Context
from ..definition import Definition, DefinitionPlan
from ..machine.state import MachineDiff
from .hardening import HardeningPlan
from .hosts import due_on


def why_outdated(node: NodeState, version: str, settings: Mapping[str, str]) -> str | None:
    """A node that has no record of the user's settings is taken to have them. One of its hardening has none."""
    if node.version != version:
        return f"Kubernetes {node.version} to {version}"
    held = {FLAGS: NONE, RESERVE: NONE, **node.settings}
    if not (differing := {key for key, text in settings.items() if held.get(key, text) != text}):
        return None
    if "" in node.settings.values():
        return "an update was stopped"
    return "hardening" if differing <= {FLAGS, RESERVE} else "kubeadm's settings"


class Updates:
    """It is made before the pools are planned, so that their batches can hold the updates too."""

    def __init__(self, ctx: Context, definition: Definition, spec: KubernetesSpec, hardening: HardeningPlan) -> None:
        self._ctx, self._definition, self._spec, seen = ctx, definition, spec, ctx.seen
        self._hardening, hardened = hardening.effective, {key: hardening.notes[key] for key in (FLAGS, RESERVE)}
        servers = (each.server.id for each in ctx.owned.control_plane() if each.server)
        plane = [seen.nodes[each].version for each in servers if each in seen.nodes]
        self._version = seen.version or spec.version
        self._workers_version = oldest([self._version, *plane])  # a kubelet may never be newer than an API server
        self._unsent = any(
            seen.settings.get(key, spec.settings[key]) != spec.settings[key] for key in (CONTROL_PLANE, KUBELET)
        )
        self._unsent |= bool(seen.settings) and any(seen.settings.get(key, NONE) != hardened[key] for key in hardened)
        self._applies = bool(seen.version) and not definition.restore
        if self._applies and definition.outdated:
            running = [*seen.api_versions, *plane] or [self._workers_version]
            if why := against_upgrade(spec.version, running, [each.version for each in seen.nodes.values()]):
                ctx.plan.refuse("kubernetes.version", why)
                self._applies = False
        self._leads = self._applies and definition.leads(ctx)
        self.changes_version = self._leads and {self._version, *plane} != {spec.version}
        self._joins_with = hardened if self.configures else {key: seen.settings.get(key, NONE) for key in hardened}
        self._settings = {
            role: spec.settings_of_a_node(hardened if self._leads else seen.settings, control_plane=role)
            for role in (True, False)
        }

    @property
    def configures(self) -> bool:
        """Whether the cluster's shared settings have to be uploaded before any node changes."""
        seen = self._ctx.seen
        if not self._leads:
            return False
        called_off = oldest([self._version, self._spec.version]) != self._version
        addons_alone = seen.own_addons_are_due and not self.changes_version
        return called_off or self._unsent or seen.moved or bool(seen.uncertified_names) or addons_alone

    def joins_at(self, machine: MachineDiff) -> str:
        """Before any upgrade of this run."""
        return self._version if machine.desired.role == CONTROL_PLANE else self._workers_version

    def why_updated(self, machine: MachineDiff) -> str | None:
        """None unless this run may update it."""
        in_scope = self._leads if machine.desired.role == CONTROL_PLANE else self._definition.outdated
        if not in_scope or _is_down(machine):
            return None
        return self._why_outdated(machine)

    def _why_outdated(self, machine: MachineDiff) -> str | None:
        if not self._applies:
            return None
        node = self._ctx.health(machine.current).node
        if not (node and node.joined) or machine.needs_server:
            node = NodeState(
                machine.name, ready=True, version=self.joins_at(machine), joined=True, settings=self._joins_with
            )
        version = self._spec.version if self._leads else self._workers_version
        reasons = [why_outdated(node, version, self._settings[machine.desired.role == CONTROL_PLANE])]
        due = due_on(self._ctx, self._definition, self._spec, machine, DRAINING, self._hardening)
        if "kubelet" in due:
            reasons.append("its pool's kubelet settings")
        given = self._spec.containerd and self._spec.containerd.version
        is_too_old = node.version != version and () < numbers(node.containerd) < numbers(least_containerd(version))
        if "containerd" in due:
            reasons.append(f"containerd {node.containerd} to {given or 'the default'}")
        elif is_too_old and not given:
            reasons.append(f"containerd {node.containerd} to {UPSTREAM_CONTAINERD}")
        return ", ".join(filter(None, reasons)) or None

    def etcd_steps(self, planned: DefinitionPlan) -> dict[str, str]:
        """By machine, the patch release that its member needs on the way. One that is yet to join may need it too."""
        if not (self._leads and planned.turns):
            return {}
        wanted, images = self._spec.etcd_version, self._ctx.seen.etcd_images
        needed = {node: etcd_on_the_way(tag_of(image), wanted) for node, image in images.items()}
        if not (tag := next(filter(None, needed.values()), None)):
            return {}
        plane = (each for pool in planned.pools if pool.role == CONTROL_PLANE for each in pool.machines)
        serving = (each for each in plane if each.needs_server or not self._is_beyond_help(each, planned))
        return {each.name: tag for each in serving if each.needs_server or needed.get(each.current.name.lower(), tag)}

    def _is_beyond_help(self, machine: MachineDiff, planned: DefinitionPlan) -> bool:
        is_replaced = any(turn.machine is machine and not turn.in_place for turn in planned.turns)
        return is_replaced and self._ctx.health(machine.current).is_sick

    def _check_preconditions(self, planned: DefinitionPlan) -> None:
        ctx, spec = self._ctx, self._spec
        for turn in (turn for pool in planned.pools for turn in pool.roll.turns if self._leads):
            machine = turn.machine
            facts = ctx.seen.machines.get(machine.current.servers[0].id) if machine.current.server else None
            stays_as_it_is = turn.in_place or {"image", "user_data"}.isdisjoint(machine.drift)
            settings = self._definition.node_settings.get(machine.current.slot.pool)
            if facts and facts.cgroup_v1 and stays_as_it_is and (why := spec.against_cgroup_v1(spec.version, settings)):
                ctx.plan.refuse("kubernetes.version", f"{machine.name} {why}")
        for tag in {tag_of(each) for each in ctx.seen.etcd_images.values() if self._leads and planned.turns}:
            running, wanted = numbers(tag)[1:2], numbers(spec.etcd_version)[1:2]
            if running and wanted and wanted[0] > running[0] + 1:
                ctx.plan.refuse(
                    "kubernetes.kubeadm_config",
                    f"etcd runs {tag}, and cannot skip a minor version on its way to {spec.etcd_version}. Set "
                    f"etcd.local.imageTag to a release of 3.{running[0] + 1} first",
                )

    def check(self, planned: DefinitionPlan) -> None:
        """Names what this run leaves outdated."""
        ctx, spec = self._ctx, self._spec
        if not self._applies:
            return
        self._check_preconditions(planned)
        left = []
        for pool in planned.pools:
            with_a_turn = {turn.machine for turn in pool.roll.turns}
            left += [each for each in pool.machines if each not in with_a_turn and self._why_outdated(each)]
        for machine in left:
            if self._leads and machine.desired.role == CONTROL_PLANE:
                ctx.plan.refuse(
                    "", f"{machine.name} is {machine.current.status}, and the control plane is updated as a whole."
                )
        ahead = [each.name for each in ctx.seen.nodes.values() if numbers(each.version) > numbers(self._version)]
        if ahead and not self._leads:
            ctx.plan.defer(
                f"The kubelets of {', '.join(ahead)} are newer than the control plane, which Kubernetes does not "
                "support. The playbook rolling_update brings all to one version."
            )
        if not self._leads and self._workers_version != spec.version:
            ctx.plan.defer(
                f"The cluster runs Kubernetes {self._workers_version}, not {spec.version}, and new nodes get that "
                "too. The playbook rolling_update upgrades it, from the control plane on."
            )
        elif not self._leads and (self._unsent or ctx.seen.own_addons_are_due):
            ctx.plan.defer(
                "kubeadm's settings have changed. The playbook rolling_update rolls that out, from the control "
                "plane on."
            )
        if left and self._workers_version == spec.version and not self._unsent:
            names = ", ".join(each.name for each in left)
            ctx.plan.defer(f"The playbook rolling_update has another version or other settings for {names}.")


def _is_down(machine: MachineDiff) -> bool:
    return machine.current.launched and not (machine.current.running or machine.needs_server)
