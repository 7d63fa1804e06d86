# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The cluster's network, subnets and router, or the user's own."""

from __future__ import annotations

import ipaddress
from dataclasses import dataclass, field

from ..._model.kinds import NETWORK
from ..._model.marks import Note
from ..._model.resources import Resource
from ..._model.snapshot import Record
from ..._model.steps import Send, is_later, steps_named_in
from ..._spec.cluster import ClusterNetworkSpec
from ..common import marked
from ..common.context import Context, Route
from ..common.infrastructure import ID_START, Infrastructure
from ..common.ledger import Sources
from ..common.lookup import shown
from ..common.routes import external_networks, gateway_of, interfaces_on, route_from, routers_on

ISOLATED = "none"


@dataclass
class NetworkChoice:
    """The references resolved, before any step: the anchor must record them first."""

    cidrs: list[str] = field(default_factory=list)
    own_network: Record | None = None
    own_subnets: list[Record] = field(default_factory=list)
    own_router: Record | None = None
    external_id: str | None = None
    notes: dict[str, str | None] = field(default_factory=dict)

    def has_way_out(self, ctx: Context) -> bool:
        if self.cidrs:
            return bool(self.external_id) and ":" not in self.cidrs[0]
        if not self.own_subnets or self.own_subnets[0]["ip_version"] != 4 or self.notes[Note.EXTERNAL] == ISOLATED:
            return False
        return bool((route_from(ctx, self.own_subnets[0]) or Route(self.external_id)).external_id)


def choose_network(ctx: Context, spec: ClusterNetworkSpec, infra: Infrastructure) -> NetworkChoice:
    choice = NetworkChoice()
    if spec.network or spec.subnets:
        _choose_own(ctx, spec, choice)
    elif infra.note(Note.NETWORK) and not spec.cidrs:
        choice.own_network, choice.own_subnets = infra.network, infra.subnets
    else:
        current = [] if infra.note(Note.NETWORK) else [subnet["cidr"] for subnet in infra.subnets]
        choice.cidrs = list(spec.cidrs) or current
        choice.notes |= {Note.NETWORK: "", Note.SUBNETS: ""}
        if spec.cidrs and not set(current) <= set(spec.cidrs):
            ctx.plan.refuse("network.cidr", f"the cluster has {', '.join(current)}, and a subnet cannot change or go")
    moved = choice.notes.get(Note.NETWORK) not in (None, infra.note(Note.NETWORK))
    if moved and infra.network and (choice.own_network or choice.cidrs):
        ctx.plan.refuse("network", f"the cluster stands on {shown(infra.network)}; destroy it to move it")
    elif infra.api_subnet and (infra.balancer or infra.vip or infra.backends):
        first = next(iter(choice.cidrs or [subnet["cidr"] for subnet in choice.own_subnets]), None)
        if first not in (None, infra.api_subnet["cidr"]) and not ctx.plan.problems.touch("network"):
            ctx.plan.refuse(
                "network", f"the API is on the subnet {shown(infra.api_subnet)}, and cannot move to {first}"
            )
    _choose_way_out(ctx, spec, infra, choice)
    return choice


def _choose_own(ctx: Context, spec: ClusterNetworkSpec, choice: NetworkChoice) -> None:
    network = ctx.lookup.one("network", spec.network) if spec.network else None
    if spec.network and not network:
        return
    found = (
        ctx.lookup.one("subnet", ref, lambda subnet: not network or subnet["network_id"] == network["id"])
        for ref in spec.subnets
    )
    subnets = [subnet for subnet in found if subnet]
    if network and not spec.subnets:
        subnets = [subnet for subnet in ctx.snapshot.all("subnet") if subnet["network_id"] == network["id"]]
        if not subnets:
            ctx.plan.refuse("network.network", f"{shown(network)} has no subnet")
    if len({subnet["network_id"] for subnet in subnets}) > 1:
        ctx.plan.refuse("network.subnets", "must all be on one network")
    if len({subnet["ip_version"] for subnet in subnets}) < len(subnets):
        names = ", ".join(map(shown, subnets))
        ctx.plan.refuse("network.subnets", f"name one subnet of each address family, out of {names}")
    if subnets:
        choice.own_subnets = sorted(subnets, key=lambda subnet: subnet["ip_version"])
        choice.own_network = next(
            each for each in ctx.snapshot.all("network") if each["id"] == subnets[0]["network_id"]
        )
        choice.notes[Note.NETWORK] = choice.own_network["id"][:ID_START]
        choice.notes[Note.SUBNETS] = ",".join(subnet["id"][:8] for subnet in choice.own_subnets)


def _choose_way_out(ctx: Context, spec: ClusterNetworkSpec, infra: Infrastructure, choice: NetworkChoice) -> None:
    noted, noted_router = infra.note(Note.EXTERNAL), infra.note(Note.ROUTER)
    if spec.router:
        choice.own_router = ctx.lookup.one("router", spec.router)
    elif noted_router:
        choice.own_router = next(
            (each for each in ctx.snapshot.all("router") if each["id"].startswith(noted_router)), None
        )
    if spec.external_network:
        external = ctx.lookup.one("network", spec.external_network, lambda each: bool(each.get("router:external")))
        choice.external_id = external["id"] if external else None
    elif not spec.isolated and noted != ISOLATED and not choice.own_router:
        candidates = [each for each in external_networks(ctx) if each["id"].startswith(noted)]
        choice.external_id = candidates[0]["id"] if len(candidates) == 1 and (choice.cidrs or noted) else None
        if len(candidates) > 1 and choice.cidrs and not spec.router:
            names = ", ".join(map(shown, candidates))
            ctx.plan.refuse("network.external_network", f"name one of {names}, or false for no way out")
    if router := choice.own_router:
        if choice.external_id not in (None, gateway_of(router)):
            ctx.plan.refuse("network.router", f"{shown(router)} has no gateway on the given external_network")
        if choice.cidrs and (ctx.owned.one("router", "router") or not router["id"].startswith(noted_router)):
            ctx.plan.refuse("network.router", "the cluster has another router; destroy the cluster to change it")
        _refuse_overlap(ctx, router, choice.cidrs)
        choice.external_id = gateway_of(router)
        choice.notes[Note.ROUTER] = router["id"][:ID_START]
    choice.notes[Note.EXTERNAL] = ISOLATED if spec.isolated else (choice.external_id or "")[:ID_START] or noted


def _refuse_overlap(ctx: Context, router: Record, cidrs: list[str]) -> None:
    """Neutron would say so only once the network is made."""
    for subnet in ctx.snapshot.all("subnet"):
        clashing = [cidr for cidr in cidrs if ipaddress.ip_network(cidr).overlaps(ipaddress.ip_network(subnet["cidr"]))]
        if clashing and not ctx.owned.ours("subnet", subnet) and router in routers_on(ctx, subnet["id"]):
            ctx.plan.refuse("network.cidr", f"{clashing[0]} overlaps {shown(subnet)}, which is on the same router")


def plan_network(
    ctx: Context, spec: ClusterNetworkSpec, choice: NetworkChoice, infra: Infrastructure, tags: Sources
) -> list[str]:
    """Returns the addresses from which the cluster's own traffic reaches the outside."""
    if not choice.cidrs:
        infra.network, infra.subnets = choice.own_network, choice.own_subnets
        seen = [router for subnet in choice.own_subnets for router in routers_on(ctx, subnet["id"])]
        routers = [choice.own_router] if choice.own_router else seen
        return [address for router in routers for address in router["ip"].values()]
    network = _plan_own_network(ctx, spec, tags)
    infra.network = network.record
    infra.subnets = [_plan_subnet(ctx, spec, network, cidr, tags) for cidr in choice.cidrs]
    router = choice.own_router or _plan_router(ctx, choice.external_id, tags)
    for subnet in infra.subnets:
        ctx.subnets[subnet["id"]] = subnet
        opened = _plan_interface(ctx, router, subnet, infra) if router else ()
        ctx.routes[subnet["id"]] = Route(choice.external_id, opened)
    return list(router["ip"].values()) if router and choice.external_id else []


def _plan_own_network(ctx: Context, spec: ClusterNetworkSpec, tags: Sources) -> Resource:
    if spec.mtu:
        ctx.lookup.has_extension("network.mtu", "net-mtu-writable")
    if network := ctx.owned.one("network", "network"):
        return marked.update(ctx, network, {"mtu": spec.mtu}, tags=tags)
    return marked.create(
        ctx, "network", ctx.cluster, ctx.mark("network"), {"mtu": spec.mtu} if spec.mtu else {}, tags=tags
    )


def _plan_subnet(ctx: Context, spec: ClusterNetworkSpec, network: Resource, cidr: str, tags: Sources) -> Record:
    family = ipaddress.ip_network(cidr).version
    servers = None
    if spec.dns_nameservers is not None:
        servers = [server for server in spec.dns_nameservers if ipaddress.ip_address(server).version == family]
    if subnet := ctx.owned.one("subnet", f"subnet:{family}"):
        return marked.update(ctx, subnet, {"dns_nameservers": servers}, tags=tags).record
    body: Record = {"network_id": network.id, "cidr": cidr, "ip_version": family, "dns_nameservers": servers or []}
    if family == 6:  # the one mode that works with any prefix length and with chosen addresses
        body |= dict.fromkeys(("ipv6_address_mode", "ipv6_ra_mode"), "dhcpv6-stateful")
    name, mark = f"{ctx.cluster}-ipv{family}", ctx.mark(f"subnet:{family}")
    return marked.create(ctx, "subnet", name, mark, body, tags=tags, uses={f"{NETWORK}:port": 1}).record


def _plan_router(ctx: Context, external_id: str | None, tags: Sources) -> Record | None:
    gateway = {"network_id": external_id} if external_id else {}
    router = ctx.owned.one("router", "router")
    if not router:
        if not external_id:
            return None
        return marked.create(
            ctx, "router", ctx.cluster, ctx.mark("router"), {"external_gateway_info": gateway}, tags=tags
        ).record
    moved = gateway_of(router.record) != external_id
    if moved and any(address["router_id"] == router.id for address in ctx.snapshot.all("floating_ip")):
        ctx.plan.refuse("network.external_network", "cannot change while floating IPs depend on the router's gateway")
    marked.update(ctx, router, {"external_gateway_info": gateway} if moved else {}, tags=tags)
    return router.record


def _plan_interface(ctx: Context, router: Record, subnet: Record, infra: Infrastructure) -> tuple[int, ...]:
    if not is_later(subnet["id"]) and any(
        port["device_id"] == router["id"] for port in interfaces_on(ctx, subnet["id"])
    ):
        return ()
    path = f"/routers/{router['id']}/add_router_interface"
    send = Send("PUT", path, {"subnet_id": subnet["id"]}, if_repeated=(400, 409))
    # The anchor comes first: it records that we touched a router of the user's.
    anchored = steps_named_in(infra.anchor.id if infra.anchor else "")
    reason = f"to the subnet {subnet['name']}"
    return (
        ctx.plan.add("attach", "router", router["name"], send, reason, after=anchored, uses={f"{NETWORK}:port": 1}),
    )
