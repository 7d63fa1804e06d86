# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The load balancers that others put on a cluster's subnets, as the cloud controller does for a Service."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network

from .._model.kinds import BALANCER, VOLUME
from .._model.marks import Note
from .._model.resources import Resource
from .._model.snapshot import Query, Record
from .._model.vip_ports import balancer_of
from .common import marked
from .common.context import Context
from .common.floating_ips import release
from .common.infrastructure import BALANCED, Infrastructure
from .common.lookup import shown

_REASON = "it served a Service of the cluster"
# How OpenStack's cloud controller names and describes what it makes.
_NAME, _ADDRESS_TEXT = "kube_service_", "Floating IP for Kubernetes external service"
_CLAIMED = "cinder.csi.openstack.org/cluster"


@dataclass
class ServiceBalancers:
    readable: bool = False  # whether Octavia is asked at all
    going: list[Record] = field(default_factory=list)
    staying: dict[str, str] = field(default_factory=dict)  # by VIP port, each named with the reason
    gone: list[int] = field(default_factory=list)


def plan_service_balancers(ctx: Context, infra: Infrastructure, after: Sequence[int]) -> ServiceBalancers:
    found, subnets = ServiceBalancers(), {each["id"] for each in infra.subnets}
    found.readable = _can_be_read(ctx, infra, subnets)
    for balancer in ctx.snapshot.all("load_balancer") if found.readable else ():
        if balancer["vip_subnet_id"] not in subnets or ctx.owned.ours("load_balancer", balancer):
            continue
        why = _why_not_ours(ctx, balancer, subnets)
        is_its_own = balancer["name"].startswith(f"{_NAME}{ctx.cluster}_")
        if not why and (is_its_own or ctx.run.purge_services):
            found.going.append(balancer)
            found.gone.append(_remove(ctx, balancer, after))
            continue
        named = f"the load balancer {shown(balancer)}, {why or 'which capo_cluster_purge_services=true would delete'}"
        found.staying[balancer["vip_port_id"]] = named
        # On our own network it is in the way, and is named for that.
        if ctx.owned.all("network") and not why:
            ctx.plan.refuse("", f"The network cannot go while it has {named}.")
        elif not ctx.owned.all("network") and (ctx.run.purge_services or not why):
            ctx.plan.warn(f"This stays on your network: {named}.")
    return found


def _can_be_read(ctx: Context, infra: Infrastructure, subnets: set[str]) -> bool:
    """A cluster that has no use for Octavia must not depend on it."""
    if BALANCER not in ctx.snapshot.services:
        return False
    if infra.api_mode == BALANCED or infra.note(Note.HAS_BALANCERS):
        return True
    ports = (
        port for port in ctx.snapshot.all("port") if any(each["subnet_id"] in subnets for each in port["fixed_ips"])
    )
    suspected = ctx.run.purge_services or any(map(balancer_of, ports))
    if infra.api_mode and not suspected:
        return False
    outages = ctx.snapshot.read(Query("outage", id=BALANCER))
    if outages and suspected:
        ctx.plan.warn(f"Octavia could not be asked for load balancers on the cluster's subnets. {outages[0]['cause']}")
    return not outages


def _why_not_ours(ctx: Context, balancer: Record, subnets: set[str]) -> str | None:
    if not balancer["name"].startswith(_NAME):
        return "which the cloud controller did not make"
    queries = [Query.of("member", pool=pool["id"]) for pool in balancer["pools"]]
    ctx.snapshot.need(queries)
    members = [member for query in queries for member in ctx.snapshot.read(query)]
    ports = ctx.snapshot.read(Query.of("port", network_id=balancer["vip_network_id"]))
    ours = {each["ip_address"]: bool(ctx.owned.ours("port", port)) for port in ports for each in port["fixed_ips"]}
    own_subnets = [ip_network(each.record["cidr"]) for each in ctx.owned.all("subnet")]
    for member in members:
        # On a subnet that we made, an address that no port holds is that of a machine which has gone already.
        vacated = any(ip_address(member["address"]) in subnet for subnet in own_subnets)
        if member["subnet_id"] not in (None, "", *subnets) or not ours.get(member["address"], vacated):
            return f"whose member {member['address']} is no machine of the cluster"
    return None if members or own_subnets else "which has no member to show whose it is"


def _remove(ctx: Context, balancer: Record, after: Sequence[int]) -> int:
    """An address that the user gave the Service is only let go."""
    for address in ctx.snapshot.by("floating_ip", "port_id").get(balancer["vip_port_id"], ()):
        if address["description"].startswith(_ADDRESS_TEXT):
            release(ctx, Resource("floating_ip", ctx.mark("address"), address), _REASON)
    return marked.delete(ctx, Resource("load_balancer", ctx.mark("balancer"), balancer), _REASON, after)


def service_groups(ctx: Context) -> list[Resource]:
    """The security groups that the cloud controller made for the cluster's Services."""
    groups = (each for each in ctx.snapshot.all("security_group") if each["name"].startswith("lb-sg-"))
    ours = (each for each in groups if each["description"].endswith(f" Service LoadBalancer in cluster {ctx.cluster}"))
    return [Resource("security_group", ctx.mark("group"), each) for each in ours]


def claims_volumes(ctx: Context) -> list[Record]:
    """Those that Cinder CSI made. No run deletes one."""
    if VOLUME not in ctx.snapshot.services:
        return []
    listed = ctx.snapshot.read(Query.of("volume", metadata=repr({_CLAIMED: ctx.cluster})))
    return [each for each in listed if each["metadata"].get(_CLAIMED) == ctx.cluster]
