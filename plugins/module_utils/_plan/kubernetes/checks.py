# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a definition with Kubernetes must have."""

from __future__ import annotations

from collections.abc import Sequence
from ipaddress import IPv4Network

from ..._model.kinds import VOLUME
from ..._model.marks import Note
from ..._model.pods import room_for_pods
from ..._model.resources import CONTROL_PLANE
from ..._spec.kubernetes import KubernetesSpec
from ..._spec.machine import MachineSpec
from ..._spec.nodes import DNS_NAME
from ..._spec.pool import BASTION, PoolSpec
from ..common.context import Context
from ..common.infrastructure import BY_NAME, ON_MACHINE, Infrastructure
from ..definition import Definition, DefinitionPlan
from ..stages.steps import Stage

# What kubeadm asks of a control plane: by the name of its check, a flavor's key, the least value, and its unit.
_LEAST = {"NumCPU": ("vcpus", 2, "CPUs"), "Mem": ("ram", 1700, "MiB of memory")}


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
    if infra.note(Note.ENDPOINT) == BY_NAME and not definition.dns_name:
        ctx.plan.refuse("api.dns_name", "is required, since the nodes of this adopted cluster know the API by a name")
    _check_access(ctx, definition, infra)
    _check_flavors(ctx, definition, planned)
    _check_room_for_pods(ctx, definition, infra)
    _check_builtins(ctx, definition, infra)
    going = [each.slot.name for pool in planned.pools if pool.role == CONTROL_PLANE for each in pool.leaving]
    if going and infra.note(Note.INITIALISED) and infra.api_mode == ON_MACHINE:
        ctx.plan.refuse(
            "pools", f"the API is the address of {going[0]}, so that machine can be replaced but not removed"
        )


def check_addons(ctx: Context, definition: Definition, planned: DefinitionPlan, stages: Sequence[Stage]) -> None:
    """A source that is out of reach holds up no other work on a cluster that stands. That run fails at its end."""
    has_other_work = ctx.plan.writes or any(stage.arriving or stage.leaving for stage in stages)
    has_other_work |= definition.roll and any(each.kind != "addon" for stage in stages for each in stage.changes)
    if definition.applies_addons and not (has_other_work and planned.infrastructure.note(Note.INITIALISED)):
        for problem in ctx.seen.unread_addons:
            ctx.plan.refuse("", problem)


def _check_builtins(ctx: Context, definition: Definition, infra: Infrastructure) -> None:
    spec = definition.install.kubernetes or KubernetesSpec()
    if spec.network_policy and infra.note(Note.POD_NETWORK) == "none" and not spec.network:
        ctx.plan.refuse(
            "kubernetes.network_policy", "is for the routed pod network, and this cluster has network: none"
        )
    if not (controller := spec.cloud_controller) or definition.under_way:
        return
    if controller.storage and VOLUME not in ctx.snapshot.services:
        ctx.plan.refuse("kubernetes.cloud_controller.storage", "needs Cinder, and this cloud's catalog has none")
    needs_one = ctx.seen.needs_credential if infra.note(Note.INITIALISED) else not controller.application_credential
    if needs_one and definition.applies_addons and ctx.snapshot.is_restricted:
        ctx.plan.refuse(
            "kubernetes.cloud_controller.application_credential",
            "is required, since this login is itself a restricted application credential, and can make no other",
        )


def _check_flavors(ctx: Context, definition: Definition, planned: DefinitionPlan) -> None:
    """kubeadm would refuse only once the servers are made, or the old one is gone."""
    ignored = (definition.install.kubernetes or KubernetesSpec()).ignored_checks
    for pool in (each for each in planned.pools if each.role == CONTROL_PLANE):
        booting = [*pool.roll.targets, *(each for each in pool.machines if each.needs_server)]
        ref = booting[0].desired.spec.flavor if booting else None
        if not (ref and (flavor := ctx.lookup.one("flavor", ref))):
            continue
        for check, (key, least, unit) in _LEAST.items():
            if flavor[key] < least and ignored.isdisjoint(("all", check.lower())):
                ctx.plan.refuse(
                    ref.where,
                    f"a control plane needs {least} {unit}, and {flavor['name']} has {flavor[key]}. Choose a larger "
                    f"flavor, or add {check} to kubernetes.ignore_preflight_errors",
                )


def _check_room_for_pods(ctx: Context, definition: Definition, infra: Infrastructure) -> None:
    """The scheduler would send a node more pods than it has addresses for."""
    if not (infra.routed_pods and infra.api_subnet and ":" not in infra.api_subnet["cidr"]):
        return
    room = room_for_pods(IPv4Network(infra.api_subnet["cidr"]), IPv4Network(infra.note(Note.POD_CIDR)))
    for pool, settings in definition.node_settings.items():
        if (most := (settings.kubelet or {}).get("maxPods", 0)) > room:
            ctx.plan.refuse(f"pools[{pool}].kubelet.maxPods", f"is {most}, and a node has addresses for {room} pods")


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
    pools = [each for each in definition.pools if each.size and each.template]
    if not all(map(_has_a_key, [*([bastion.machine] if bastion else []), *(each.template for each in pools)])):
        ctx.plan.refuse("ssh_public_key", "is required with kubernetes, or a key_name, since SSH needs a key")
    for pool in pools:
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
