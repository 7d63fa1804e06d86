# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Plans Kubernetes on a definition's machines, from what the cloud holds and what a survey of the cluster shows."""

from __future__ import annotations

from ..._model.gates import READY
from ..._model.resources import CONTROL_PLANE
from ..._model.survey import CLOUD_CONFIG, Survey
from ..._spec.kubernetes import KubernetesSpec
from ..._spec.nodes import NodeSettings
from ..common.context import Context
from ..definition import Definition, DefinitionPlan
from ..machine.state import MachineDiff
from .certificates import plan_renewal
from .control_plane import plan_control_plane
from .recovery import plan_recovery
from .updates import plan_updates, workers_version


def plan_kubernetes(
    ctx: Context, definition: Definition, planned: DefinitionPlan, spec: KubernetesSpec, seen: Survey, *, compared: bool
) -> None:
    """`compared` says whether the survey has looked at the add-ons."""
    if seen.refusal:
        ctx.plan.refuse("", seen.refusal)
        return
    work = planned.nodes
    plan_renewal(ctx, definition, planned, seen)
    plan_recovery(ctx, definition, planned, seen)
    if seen.unknown and not (seen.lost or work.renews or work.restores):
        ctx.plan.defer(f"Kubernetes could not be read, so the plan may lack work on it. {seen.unknown}")
    if seen.version and not work.restores:
        plan_updates(ctx, definition, planned, spec, seen)
    work.has_work = _plan_nodes(ctx, definition, planned, spec, seen) or bool(seen.unknown) or work.restores
    start = ctx.plan.length
    plan_control_plane(ctx, definition, planned, seen)
    for name in seen.stale_nodes:
        ctx.plan.foresee("delete", "node", name, "its server is gone")
    addons = [CLOUD_CONFIG] * bool(spec.cloud_controller) + [addon.name for addon in spec.addons]
    for name in addons if compared and not seen.unknown else ():
        if name not in seen.current_addons:
            ctx.plan.foresee("update", "addon", name, "to be applied")
    work.has_work |= ctx.plan.length > start


def _plan_nodes(
    ctx: Context, definition: Definition, planned: DefinitionPlan, spec: KubernetesSpec, seen: Survey
) -> bool:
    """Says what each node would get. Returns whether any of that falls to the first stage."""
    work, relabels = planned.nodes, False
    starts = not (seen.version or seen.unknown or work.restores)
    for pool in planned.pools:
        targets, lasting = set(pool.roll.targets), set(pool.lasting)
        settings = definition.node_settings.get(pool.name, NodeSettings())
        present = seen.version if pool.role == CONTROL_PLANE else workers_version(ctx, seen)
        present = (work.restores and seen.backup.version) or present or spec.version
        for machine in pool.machines + pool.extras:
            server = machine.current.server.id if machine.current.server else ""
            node, visited = seen.nodes.get(server), seen.machines.get(server)
            is_new = machine.needs_server or machine in targets or not machine.current.launched
            lasts = machine in lasting and machine not in targets  # else its own stage joins it
            if is_new or (lasts and machine.current.healthy and _lacks_a_node(machine, seen)):
                what = "kubeadm init" if starts and pool.role == CONTROL_PLANE else "kubeadm join"
                starts = starts and pool.role != CONTROL_PLANE
                version = spec.version if work.upgrades and not lasts else present
                ctx.plan.foresee("create", "node", machine.name, _describe(what, version, pool.role, settings))
                work.joins.update([machine.name] * lasts)
            elif lasts and machine.current.healthy and node and node.paused and machine.name not in work.updates:
                ctx.plan.foresee("update", "node", machine.name, "to be put back in service")
                work.resumes.add(machine.name)
            elif node and node.changes:
                ctx.plan.foresee("update", "node", machine.name, ", ".join(node.changes))
                relabels = True
            if (
                machine in lasting
                and machine.current.healthy
                and (work.restores or (visited and visited.stopped and not node))
            ):
                work.resumes.add(machine.name)
    return relabels or bool(work.joins or work.resumes)


def _lacks_a_node(machine: MachineDiff, seen: Survey) -> bool:
    if seen.unknown:
        return READY in machine.pending_gates
    node = seen.nodes.get(machine.current.server.id) if machine.current.server else None
    if node and seen.etcd and machine.desired.role == CONTROL_PLANE and not seen.etcd.of(machine.current.name, None):
        return True
    return not (node and node.joined)


def _describe(what: str, version: str, role: str | None, settings: NodeSettings) -> str:
    words = [what, f"Kubernetes {version}", "control plane" if role == CONTROL_PLANE else "worker"]
    words += [f"label {key}={text}" for key, text in (settings.labels or {}).items()]
    return ", ".join(words + [f"taint {each}" for each in settings.taints or ()])
