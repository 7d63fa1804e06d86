# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Plans Kubernetes on a definition's machines, from what the cloud holds and what a survey of the cluster shows."""

from __future__ import annotations

from .._model.gates import READY
from .._model.marks import Note
from .._model.resources import CONTROL_PLANE
from .._model.survey import CLOUD_CONFIG, Survey
from .._spec.kubernetes import KubernetesSpec
from .._spec.machine import MachineSpec
from .._spec.nodes import DNS_NAME, NodeSettings
from .._spec.pool import BASTION, PoolSpec
from .common.context import Context
from .common.infrastructure import ON_MACHINE, Infrastructure
from .definition import Definition, DefinitionPlan
from .machine.state import MachineDiff


def check_kubernetes(ctx: Context, definition: Definition, planned: DefinitionPlan) -> None:
    """What can be refused without a look at the machines."""
    infra = planned.infrastructure
    if not definition.cluster and not infra.note(Note.POD_CIDR):
        ctx.plan.refuse("kubernetes", "the cluster is not set up for it yet; run the playbook cluster first")
    leaving = {each.slot for pool in planned.pools for each in pool.leaving}
    if not infra.backends.keys() - leaving and not ctx.plan.problems.touch("network"):
        wanted = any(pool.role == CONTROL_PLANE and pool.size for pool in definition.pools)
        if not wanted:
            ctx.plan.refuse("pools", "Kubernetes needs a pool with role: control_plane, and a size of 1 or more")
    for pool in definition.pools:
        if not DNS_NAME.fullmatch(name := f"{ctx.cluster}-{pool.name}-0".lower()):
            ctx.plan.refuse(pool.at("name"), f"Kubernetes refuses the node name {name!r}: use letters, digits and '-'")
    _check_access(ctx, definition, infra)
    going = [each for pool in planned.pools if pool.role == CONTROL_PLANE for each in pool.leaving]
    going += [machine.current for pool, machine in planned.control_plane_roll]
    if infra.note(Note.INITIALISED) and (names := [each.slot.name for each in going]):
        ctx.plan.refuse(
            "",
            f"This run would take down {', '.join(names)}. The collection cannot yet take a machine out of a control "
            "plane that it installed. To roll the workers alone, set capo_cluster_only_pools.",
        )


def _check_access(ctx: Context, definition: Definition, infra: Infrastructure) -> None:
    bastion = definition.bastion
    standing = next((each for each in ctx.owned.machines() if each.slot.pool == BASTION and each.server), None)
    standing = None if definition.bastion_absent else standing
    if not (
        definition.install.ssh_user or (bastion and bastion.ssh_user) or (standing and standing.note(Note.SSH_USER))
    ):
        ctx.plan.refuse("ssh_user", "is required with kubernetes; it is the images' login name, such as ubuntu")
    if bastion and bastion.allowed_cidrs == ():
        ctx.plan.refuse("bastion.allowed_cidrs", "admits nobody, and Kubernetes is installed through the bastion")
    if bastion and not _has_a_key(bastion.machine):
        ctx.plan.refuse("ssh_public_key", "is required with kubernetes, or a key_name, since SSH needs a key")
    for pool in (each for each in definition.pools if each.size and each.template):
        if not _has_a_key(pool.template):
            ctx.plan.refuse("ssh_public_key", "is required with kubernetes, or a key_name, since SSH needs a key")
        if definition.cluster and not (bastion or standing or _is_reached_directly(definition, infra, pool)):
            ctx.plan.refuse(
                "bastion",
                "Kubernetes is installed over SSH, and nothing leads to the machines. Give bastion: {}, or give the "
                "machines floating_ip: true and admit the controller with security.ssh_cidrs",
            )


def _has_a_key(machine: MachineSpec | None) -> bool:
    """User data may bring one."""
    return bool(machine and (machine.ssh_public_key or machine.key_name or machine.user_data))


def _is_reached_directly(definition: Definition, infra: Infrastructure, pool: PoolSpec) -> bool:
    """Whether it may be: the user's own network and groups can hold anything."""
    template, security = pool.template or MachineSpec(), definition.cluster and definition.cluster.security
    has_the_apis_address = pool.role == CONTROL_PLANE and infra.api_mode == ON_MACHINE and infra.floating_ip
    routed = template.floating_ip or has_the_apis_address or infra.note(Note.NETWORK) or infra.note(Note.ROUTER)
    own_rules = template.security_groups or infra.note(Note.UNMANAGED) or (security and security.rules)
    return bool(routed and (own_rules or (security and security.ssh_cidrs)))


def opens_the_way(ctx: Context, planned: DefinitionPlan) -> bool:
    """Whether SSH may need something that this plan has yet to make."""
    new_bastion = planned.bastion is not None and planned.bastion.needs_server
    return new_bastion or any(step.kind == "floating_ip" for step in ctx.plan.steps)


def plan_nodes(
    ctx: Context, definition: Definition, planned: DefinitionPlan, spec: KubernetesSpec, seen: Survey, *, compared: bool
) -> None:
    """Adds what each node would get to the plan. `compared` says whether the survey has looked at the add-ons."""
    if seen.refusal:
        ctx.plan.refuse("", seen.refusal)
        return
    start, rolled, version = ctx.plan.length, 0, seen.version or spec.version
    _warn(ctx, definition, spec, seen)
    starts = not (seen.version or seen.unknown)
    for pool in planned.pools:
        targets, settings = set(pool.roll.targets), definition.node_settings.get(pool.name, NodeSettings())
        for machine in pool.machines + pool.extras:
            node = seen.nodes.get(machine.current.server.id) if machine.current.server else None
            is_new = machine.needs_server or machine in targets or not machine.current.launched
            lasts = machine in pool.lasting and machine not in targets
            if is_new or (lasts and machine.current.healthy and _lacks_a_node(machine, seen)):
                what = "kubeadm init" if starts and pool.role == CONTROL_PLANE else "kubeadm join"
                starts = starts and pool.role != CONTROL_PLANE
                ctx.plan.foresee("create", "node", machine.name, _describe(what, version, pool.role, settings))
                if lasts:
                    planned.joins.append(machine.name)
                else:
                    rolled += 1  # its own stage joins it
            elif node and node.changes:
                ctx.plan.foresee("update", "node", machine.name, ", ".join(node.changes))
    for name in seen.stale_nodes:
        ctx.plan.foresee("delete", "node", name, "its server is gone")
    addons = [CLOUD_CONFIG] * bool(spec.cloud_controller) + [addon.name for addon in spec.addons]
    for name in addons if compared and not seen.unknown else ():
        if name not in seen.current_addons:
            ctx.plan.foresee("update", "addon", name, "to be applied")
    planned.kubernetes_has_work = ctx.plan.length > start + rolled or bool(seen.unknown)


def _lacks_a_node(machine: MachineDiff, seen: Survey) -> bool:
    if seen.unknown:
        return READY in machine.pending_gates
    node = seen.nodes.get(machine.current.server.id) if machine.current.server else None
    return not (node and node.joined)


def _describe(what: str, version: str, role: str | None, settings: NodeSettings) -> str:
    words = [what, f"Kubernetes {version}", "control plane" if role == CONTROL_PLANE else "worker"]
    words += [f"label {key}={text}" for key, text in (settings.labels or {}).items()]
    return ", ".join(words + [f"taint {each}" for each in settings.taints or ()])


def _warn(ctx: Context, definition: Definition, spec: KubernetesSpec, seen: Survey) -> None:
    if seen.unknown:
        ctx.plan.warn(f"Kubernetes could not be read, so the plan may lack work on it. {seen.unknown}")
    if seen.version and seen.version != spec.version:
        ctx.plan.warn(
            f"The cluster runs Kubernetes {seen.version}, not {spec.version}. It stays so, and new nodes get that too."
        )
    if seen.version and definition.dns_name and definition.dns_name not in seen.certified_names:
        ctx.plan.warn(
            f"The API's certificate was made without {definition.dns_name}, so the kubeconfig keeps its address."
        )
