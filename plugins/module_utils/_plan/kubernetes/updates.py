# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Plans which nodes get another version or other settings in place, and in what batches."""

from __future__ import annotations

from collections.abc import Mapping

from ..._model.resources import CONTROL_PLANE
from ..._model.survey import SeenNode, Survey
from ..._model.versions import against_upgrade, oldest
from ..._spec.kubernetes import KUBELET, KubernetesSpec
from ..common.context import Context
from ..definition import Definition, DefinitionPlan
from ..machine.state import MachineDiff


def _plane_versions(ctx: Context, seen: Survey) -> list[str]:
    servers = (each.server.id for each in ctx.owned.control_plane() if each.server)
    return [seen.nodes[each].version for each in servers if each in seen.nodes]


def workers_version(ctx: Context, seen: Survey) -> str | None:
    """The one at which a worker joins now."""
    return oldest([seen.version, *_plane_versions(ctx, seen)]) if seen.version else None


def why_updated(node: SeenNode, version: str, settings: Mapping[str, str]) -> str | None:
    """A node that has no record of its settings is taken to be current."""
    if node.version != version:
        return f"Kubernetes {node.version} to {version}"
    if all(node.settings.get(key, text) == text for key, text in settings.items()):
        return None
    return "an update was stopped" if "" in node.settings.values() else "kubeadm's settings"


def plan_updates(
    ctx: Context, definition: Definition, planned: DefinitionPlan, spec: KubernetesSpec, seen: Survey
) -> None:
    work, present = planned.nodes, workers_version(ctx, seen) or spec.version
    unsent = any(seen.settings.get(key, spec.settings[key]) != spec.settings[key] for key in (CONTROL_PLANE, KUBELET))
    running = [*seen.api_versions, *_plane_versions(ctx, seen)] or [present]
    if definition.outdated and (
        why := against_upgrade(spec.version, running, [each.version for each in seen.nodes.values()])
    ):
        ctx.plan.refuse("kubernetes.version", why)
        return
    if planned.leads:
        work.upgrades = {seen.version, *_plane_versions(ctx, seen)} != {spec.version}
        called_off = oldest([seen.version or present, spec.version]) != seen.version
        work.configures = called_off or unsent or seen.moved or bool(seen.uncertified_names)
        work.configures |= seen.own_addons_are_due and not work.upgrades
        if work.configures or work.upgrades:
            ctx.plan.foresee(
                "update", "kubernetes", ctx.cluster, "its settings, CoreDNS and kube-proxy", last=work.upgrades
            )
    elif present != spec.version:
        ctx.plan.defer(
            f"The cluster runs Kubernetes {present}, not {spec.version}, and new nodes get that too. The playbook "
            "rolling_update upgrades it, from the control plane on."
        )
    elif unsent or seen.own_addons_are_due:
        ctx.plan.defer(
            "kubeadm's settings have changed. The playbook rolling_update rolls that out, from the control plane on."
        )
    waiting = _choose(ctx, definition, planned, spec, seen, spec.version if planned.leads else present)
    if waiting and present == spec.version and not unsent:
        ctx.plan.defer(f"The playbook rolling_update has another version or other settings for {', '.join(waiting)}.")


def _choose(
    ctx: Context, definition: Definition, planned: DefinitionPlan, spec: KubernetesSpec, seen: Survey, version: str
) -> list[str]:
    """Returns the outdated nodes that this run leaves as they are."""
    work, specs, waiting = planned.nodes, {each.name: each for each in definition.pools}, []
    joins_at = {True: seen.version, False: workers_version(ctx, seen)}

    def node_of(machine: MachineDiff) -> SeenNode | None:
        node = seen.nodes.get(machine.current.server.id) if machine.current.server else None
        return node if node and node.joined and not machine.needs_server else None

    for pool in (each for each in planned.pools if each.group):
        plane, targets = pool.role == CONTROL_PLANE, set(pool.roll.targets)
        settings = spec.settings_of_a_node({} if planned.leads else seen.settings, control_plane=plane)
        # A lone control plane is restored at the version of its backup, so it is upgraded first.
        is_lone = plane and work.upgrades and len(planned.infrastructure.backends) == 1
        chosen = []
        for machine in (each for each in pool.machines if each not in targets or is_lone):
            node = node_of(machine) or SeenNode(machine.name, True, joins_at[plane] or version, True)
            if not (why := why_updated(node, version, settings)):
                continue
            is_down = machine.current.launched and not (machine.current.healthy or machine.needs_server)
            if is_down and plane and planned.leads:
                ctx.plan.refuse(
                    "",
                    f"{machine.name} is {machine.current.status}, and the control plane is updated as a whole.",
                )
            elif is_down or not (planned.leads if plane else definition.outdated):
                waiting.append(machine.name)
            else:
                ctx.plan.foresee("update", "node", machine.name, f"in place: {why}", last=True)
                work.updates[machine.name] = why
                chosen.append((not node.paused, not node.ready, machine.name))
        if not plane:
            unavailable = sum(not (node.ready or node.paused) for node in filter(None, map(node_of, pool.machines)))
            width = max(specs[pool.name].roll_limits(len(pool.machines))[0] - unavailable, 1)
            names = [each[2] for each in sorted(chosen, key=lambda each: each[:2])]
            work.batches[pool.name] = [names[start : start + width] for start in range(0, len(names), width)]
    return waiting
