# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Plans the Kubernetes that we manage, from what the cloud holds and what the cluster shows of itself."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto

from ..._model.gates import READY
from ..._model.health import Cause
from ..._model.marks import Note
from ..._model.observation import MachineFacts
from ..._model.resources import CONTROL_PLANE
from ..._model.steps import Change
from ..._spec.kubernetes import KubernetesSpec
from ..common.context import Context
from ..definition import Definition, DefinitionPlan
from ..machine.state import MachineDiff
from ..pool.request import NodeNeeds
from ..pool.roll import Turn
from .certificates import plan_renewal
from .control_plane import check_handover, try_on_etcd
from .hardening import HardeningPlan
from .recovery import check_recovery, restores_at_once
from .rotation import RotationPlan, plan_rotation
from .updates import Updates


class Arrival(Enum):
    """How a machine comes into service."""

    JOINS = auto()
    RESUMES = auto()  # it is a node, and its kubelet restarts
    IS_CHECKED = auto()  # it only has to pass the gate


@dataclass
class KubernetesPlan:
    """What the life cycle turns into phases."""

    updates: Updates
    hardening: HardeningPlan
    restores: bool  # the first stage starts from the backup
    hands_over: bool = False  # a lone control plane is replaced through a backup
    renewals: list[Change] = field(default_factory=list)
    rotation: RotationPlan | None = None
    evicted: list[str] = field(default_factory=list)  # they are down, and their etcd members go first
    arrivals: dict[str, Arrival] = field(default_factory=dict)  # in the first stage
    tidying: list[Change] = field(default_factory=list)  # labels, and what servers that are gone have left


class NodePlanner:
    """Its first half runs before the pools are planned, and its second half after."""

    def __init__(self, ctx: Context, definition: Definition, spec: KubernetesSpec) -> None:
        self._ctx, self._definition = ctx, definition
        self._spec, hardening = spec, HardeningPlan(ctx, definition, spec)
        self._plan = KubernetesPlan(
            Updates(ctx, definition, spec, hardening), hardening, restores_at_once(ctx, definition)
        )
        self.needs = NodeNeeds(self._plan.updates.why_updated, lambda machine: bool(self._arrival_of(machine)))

    def _arrival_of(self, machine: MachineDiff) -> Arrival | None:
        """For a machine whose server this run does not replace."""
        seen, current = self._ctx.seen, machine.current
        if machine.needs_server or not current.launched:
            return Arrival.JOINS
        if not (current.running and current.server):
            return None
        health = self._ctx.health(current)
        if self._plan.restores:
            return Arrival.JOINS if machine.desired.role == CONTROL_PLANE else Arrival.RESUMES
        if seen.unknown:
            if READY in machine.pending_gates:
                return Arrival.JOINS
            return Arrival.RESUMES if seen.machines.get(current.server.id, MachineFacts()).stopped else None
        if not (health.node and health.node.joined) or health.cause is Cause.NO_NODE:
            return Arrival.JOINS
        if self.needs.why_updated(machine):  # the update may be what mends it
            return None
        if health.node.paused:
            return Arrival.RESUMES
        return Arrival.IS_CHECKED if health.node.unchecked else None

    def finish(self, planned: DefinitionPlan) -> KubernetesPlan:
        ctx, plan, seen = self._ctx, self._plan, self._ctx.seen
        plan.renewals = plan_renewal(ctx, self._definition)
        check_recovery(ctx, self._definition)
        if seen.unknown and not (seen.lost or plan.renewals or plan.restores):
            ctx.plan.warn(f"Kubernetes could not be read, so the plan may lack work on it. {seen.unknown}")
        plan.updates.check(planned)
        plan.hardening.check()
        plan.rotation = plan_rotation(ctx, self._definition, planned, self._spec, plan.hardening)
        for pool in planned.pools:
            targets = set(pool.roll.targets)
            for machine in (each for each in pool.lasting if each not in targets):
                node = ctx.health(machine.current).node
                if arrival := self._arrival_of(machine):
                    plan.arrivals[machine.name] = arrival
                elif node and node.changes:
                    plan.tidying.append(Change("update", "node", machine.name, ", ".join(node.changes)))
        self._plan_control_plane(planned)
        plan.tidying += [Change("delete", "node", name, "its server is gone") for name in seen.stale_nodes]
        return plan

    def _plan_control_plane(self, planned: DefinitionPlan) -> None:
        ctx, plan, infra = self._ctx, self._plan, planned.infrastructure
        replaced = [turn for turn in planned.turns if not turn.in_place]
        if replaced and len(infra.backends) == 1 and infra.note(Note.INITIALISED):
            plan.hands_over = True
            check_handover(ctx, self._definition, replaced[0].machine.name)
            # It is restored at the version of its backup, so it is upgraded first.
            if plan.updates.changes_version and (why := plan.updates.why_updated(replaced[0].machine)):
                planned.turns.insert(0, Turn(replaced[0].machine, replaced[0].health, why))
        elif len(replaced) < len(planned.turns) and len(infra.backends) <= 2:
            ctx.plan.warn("With fewer than three control-plane machines, the API is down while one of them is updated.")
        if ctx.seen.etcd and not plan.restores:
            plane = (each.name for pool in planned.pools if pool.role == CONTROL_PLANE for each in pool.machines)
            joining = [name for name in plane if plan.arrivals.get(name) is Arrival.JOINS]
            removals, plan.evicted = try_on_etcd(ctx, self._definition, planned, ctx.seen.etcd, joining)
            plan.tidying += removals
