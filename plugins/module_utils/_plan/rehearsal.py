# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The throwaway copy on which a rehearsal runs: a cluster of its own, with one machine."""

from __future__ import annotations

import hashlib
from dataclasses import replace

from .._model.gates import Gates
from .._model.resources import CONTROL_PLANE
from .._model.steps import Delete
from .._spec.cluster import ApiSpec, ClusterSpec, SecuritySpec
from .._spec.host import FileSpec
from .._spec.kubernetes import KubernetesSpec, PodNetworkSpec
from .._spec.machine import MachineSpec
from .._spec.pool import PoolSpec
from .common.context import Context
from .common.infrastructure import read_infrastructure
from .definition import Definition, plan_definition
from .kubernetes.checks import check_kubernetes

_POOL = "cp"


def name_of_the_copy(cluster: str) -> str:
    """A stored format, by which a killed rehearsal's copy is found. The digest keeps users' names apart."""
    return f"{cluster[:24]}-rehearsal-{hashlib.sha256(cluster.encode()).hexdigest()[:6]}"


def copy_of(definition: Definition, pod_cidr: str, service_cidr: str) -> Definition:
    """Nothing of it may collide with the real cluster, or lead past the one group that fences it."""
    cluster, spec = definition.cluster or ClusterSpec(), definition.install.kubernetes or KubernetesSpec()
    plane = next(each for each in definition.pools if each.role == CONTROL_PLANE)
    template, bastion, security = (
        plane.template or MachineSpec(),
        definition.bastion,
        cluster.security or SecuritySpec(),
    )
    is_public = template.floating_ip or cluster.api.floating_ip
    is_routed = cluster.network.isolated or cluster.network.network or cluster.network.subnets
    has_an_address = not bastion and bool(is_public or not is_routed)
    ways_in = tuple(each for each in security.rules or () if each.direction == "ingress" and not each.remote_roles)
    return replace(
        definition,
        cluster=ClusterSpec(
            given_network=replace(cluster.network, router=None),  # that has the real cluster's addresses already
            given_api=ApiSpec(given=True, floating_ip=False, allowed_cidrs=()),
            security=SecuritySpec(ssh_cidrs=security.ssh_cidrs, rules=() if bastion else ways_in),
            control_plane_size=1,
            kubernetes=PodNetworkSpec(spec.network, pod_cidr, service_cidr),
        ),
        bastion=bastion
        and replace(bastion, machine=_apart(bastion.machine, has_an_address=bastion.machine.floating_ip is not False)),
        bastion_absent=False,
        pools=[
            PoolSpec(
                plane.where,
                _POOL,
                role=CONTROL_PLANE,
                policy="none",
                size=1,
                availability_zones=plane.availability_zones,
                template=replace(
                    _apart(template, has_an_address=has_an_address), ports=None, networks=None, security_groups=None
                ),
            )
        ],
        node_settings={_POOL: definition.node_settings[plane.name]},
        install=replace(definition.install, kubernetes=replace(spec, files=_files_of(spec, plane.name))),
        absent_pools=[],
        all_pool_names=None,
        removed=(),
        named=(),
        only_pools=None,
        gates=Gates(),
        prune=False,
        dns_name=None,
    )


def _files_of(spec: KubernetesSpec, pool: str) -> tuple[FileSpec, ...]:
    return tuple(replace(each, pools=None) for each in spec.files if each.pools is None or pool in each.pools)


def _apart(machine: MachineSpec, *, has_an_address: bool) -> MachineSpec:
    """Less what only one machine can have."""
    if any(not each.endswith("floating_ip") for each in machine.literal_addresses()):
        machine = replace(machine, ports=None, networks=None)
    return replace(machine, floating_ip=has_an_address, server_group=None, scheduler_hints=None, access_subnet=None)


def plan_copy(ctx: Context, copy: Definition) -> None:
    ctx.joins_new_machines = True
    check_kubernetes(ctx, copy, plan_definition(ctx, copy))


def plan_fence(ctx: Context) -> None:
    """With no rule for egress, the copy can only answer connections that others open."""
    anchor = read_infrastructure(ctx).anchor
    for port in (port for machine in ctx.owned.control_plane() for port in machine.ports):
        if (
            not anchor
            or port.record.get("port_security_enabled") is False
            or port.record["security_groups"] != [anchor.id]
        ):
            ctx.plan.refuse("", f"The copy cannot be fenced, since its own group alone does not guard {port.name}.")
    for rule in anchor.record["security_group_rules"] if anchor else ():
        if rule["direction"] == "egress":
            ctx.plan.add("delete", "security_group_rule", f"{ctx.cluster}: egress", Delete(rule["id"]), "the fence")
