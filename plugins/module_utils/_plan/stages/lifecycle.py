# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""How a node is taken out and brought in: with the cloud alone, with the user's kubeconfig, or by our own phases."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ..._model.gates import READY
from ..._model.resources import CONTROL_PLANE
from ..._spec.pool import BASTION
from ..common.context import Context
from ..definition import Definition, DefinitionPlan
from ..machine.state import MachineDiff
from ..pool.pool import PoolPlan
from ..pool.roll import Turn
from .steps import KubeNodeStep, Stage, StageStep, some

_KUBECONFIG_SECONDS = 30


@dataclass
class WayOut:
    """The steps around the deletion of a node's server."""

    check: list[StageStep] = field(default_factory=list)  # before it loses any traffic
    drain: list[StageStep] = field(default_factory=list)
    leave: list[StageStep] = field(default_factory=list)  # after the user's hook, and last before the deletion
    forget: list[StageStep] = field(default_factory=list)


@dataclass
class WayIn:
    """The steps after a new server has booted."""

    join: list[StageStep] = field(default_factory=list)
    gate: list[StageStep] = field(default_factory=list)  # after the user's hook


class Lifecycle:
    """With the cloud alone, there is nothing to do but for the user's hooks. Two subclasses add their steps."""

    uses_kube_node = False
    checks_the_lease = False  # by itself, at the start of its drain
    hands_over = False  # the API is down while the control plane's one machine is replaced
    restores = False
    is_unreached = False  # the run needs SSH, and has not seen that work
    joins_late = False  # the first stage's machines have no control plane to join until that is replaced

    def __init__(self, ctx: Context, definition: Definition, planned: DefinitionPlan) -> None:
        self.ctx, self.definition, self.planned = ctx, definition, planned

    def arrivals(self) -> Collection[str]:
        """The machines that the first stage has to bring in, although their servers may stand."""
        return ()

    def opening(self) -> list[StageStep]:
        """Before all else, in a run that has any work."""
        return []

    def preparation(self) -> list[Stage]:
        return []

    def before_building(self) -> list[StageStep]:
        return []

    def after_building(self) -> list[StageStep]:
        return []

    def take_out(self, pool: PoolPlan, names: list[str], *, replaced: bool) -> WayOut:
        return WayOut()

    def bring_in(self, machines: Sequence[MachineDiff], *, first: bool, hooked: bool) -> WayIn:
        """`first` is for the stage that adds and repairs, and `hooked` says that a hook comes before the gate."""
        return WayIn()

    def update(self, title: str, batch: Sequence[Turn]) -> list[StageStep]:
        return []

    def before_control_plane(self) -> list[Stage]:
        return []

    def after_control_plane(self) -> list[Stage]:
        return []

    def closing(self, stages: Sequence[Stage]) -> list[Stage]:
        return []


class External(Lifecycle):
    """Others installed Kubernetes. A new machine joins by its user data or a hook, and kubectl does the rest."""

    uses_kube_node = True

    def opening(self) -> list[StageStep]:
        nodes = [each.slot.name for each in self.ctx.owned.machines() if each.server and each.slot.pool != BASTION]
        if not (nodes and READY in self.definition.gates.checked):
            return []
        arguments = {"state": "ready", "tolerate": len(nodes) - 1, "timeout": _KUBECONFIG_SECONDS}
        return [KubeNodeStep("Check that the kubeconfig is this cluster's", nodes, arguments)]

    def before_building(self) -> list[StageStep]:
        """A lost server's successor may join from its user data, which fails while the old etcd member is listed."""
        lost, peers = [], []
        for machine in self.ctx.owned.control_plane():
            if machine.server and machine.may_hold_work:
                peers.append({"name": machine.slot.name, "id": machine.server.id})
            else:
                lost.append(machine.slot.name)
        if not (lost and peers):
            return []
        arguments = {"state": "etcd_removed", "peers": peers, "timeout": _KUBECONFIG_SECONDS}
        return [KubeNodeStep(f"Take {some(lost)} out of etcd", lost, arguments, are_gone=True)]

    def take_out(self, pool: PoolPlan, names: list[str], *, replaced: bool) -> WayOut:
        way = WayOut(
            drain=[KubeNodeStep(f"Drain {some(names)}", names, {"state": "drained"})],
            forget=[KubeNodeStep("Remove the old Node objects", names, {"state": "absent"})],
        )
        if pool.role != CONTROL_PLANE:
            return way
        for slot, quorum in self.planned.quorums.items():
            if replaced and slot.name in names:
                title = "Check that the rest of the control plane holds a quorum"
                way.check.append(KubeNodeStep(title, quorum.peers, {"state": "ready", "tolerate": quorum.spare}))
        # An etcd that kubeadm does not run is for the user's hook to look after.
        rules = {"ignore_quorum": self.ctx.run.ignore_quorum, "require_etcd": not self.definition.before_delete}
        title = f"Check that etcd can spare {some(names)}"
        way.check.append(KubeNodeStep(title, names, {"state": "etcd_removable", **rules}))
        way.leave.append(KubeNodeStep(f"Take {some(names)} out of etcd", names, {"state": "etcd_removed", **rules}))
        return way

    def bring_in(self, machines: Sequence[MachineDiff], *, first: bool, hooked: bool) -> WayIn:
        if not (machines and READY in self.definition.gates.checked):
            return WayIn()
        names, arguments = [each.name for each in machines], {"state": "ready", "remove_stale": True}
        return WayIn(gate=[KubeNodeStep("Wait until the new nodes are Ready", names, arguments)])
