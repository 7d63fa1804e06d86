# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Takes a whole cluster away. Whatever is not ours stays, and is named if it is in the way."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property
from ipaddress import ip_address, ip_network

from .._model.kinds import BALANCER, KINDS, delete_order
from .._model.marks import LEASE, LONGEST_TEXT, Note
from .._model.resources import CurrentMachine, Resource
from .._model.snapshot import Query, Record
from .._model.steps import Amend, Delete, Send
from .._model.vip_ports import balancer_of
from .cluster.credentials import remove_credentials
from .common import marked
from .common.context import Context
from .common.floating_ips import release
from .common.infrastructure import Infrastructure
from .common.routes import is_router_interface
from .machine.keys import sweep_keys
from .machine.removal import remove_machine
from .pool.server_group import remove_groups
from .service_balancers import ServiceBalancers, plan_service_balancers, service_groups

_REASON = "the cluster is absent"
# The cloud makes these itself, and removes them with the network, the router or the health monitor.
_PLUMBING = ("network:dhcp", "network:distributed", "network:router_centralized_snat", "ovn-lb-hm:distributed")


def plan_teardown(ctx: Context, infra: Infrastructure, *, protected: bool = False) -> None:
    """`protected` is the definition's word, which no run may have stored yet."""
    owned = ctx.owned
    if protected or infra.note(Note.PROTECTED):
        ctx.plan.refuse(
            "", f"The cluster {ctx.cluster} is protected. To destroy it, first run it with protected: false."
        )
    owned.need("server", "volume", "server_group", "keypair", "router")
    machines = owned.machines()
    _note_the_start(ctx, infra)
    # First of all, or the cloud controller would make its balancers again.
    services = plan_service_balancers(ctx, infra, remove_credentials(ctx, _REASON))
    teardown = _Teardown(ctx, infra, services)
    for kind in delete_order():
        if kind == "server":
            _remove_machines(ctx, machines, services.gone)
        elif KINDS[kind].of_cluster and (KINDS[kind].service != BALANCER or services.readable):
            teardown.remove_all(kind)
        if kind == "port":
            teardown.remove_forgotten_ports()
    for group in service_groups(ctx) if infra.anchor else ():
        if not ports_in_group(ctx, group, teardown.removed_ports):
            teardown.remove(group)
    if infra.anchor:  # last, since it may carry the lease, and tells the next run what is left to do
        teardown.remove(infra.anchor, [*teardown.unplugged, *ctx.plan.since(0)])


def _note_the_start(ctx: Context, infra: Infrastructure) -> None:
    """Or `maintain` would make again what a stopped destroy has deleted. A mark with no room must not prevent one."""
    if infra.anchor and infra.note(Note.INITIALISED) and len(infra.anchor.record["description"]) < LONGEST_TEXT - 6:
        marked.update(ctx, infra.anchor, notes={Note.DESTROYING: "1"}, reason="the destroy has begun")
        ctx.plan.first = ctx.plan.since(0)


def _remove_machines(ctx: Context, machines: list[CurrentMachine], after: list[int]) -> None:
    """The Services' balancers go first, since only the machines show whose they are."""
    for machine in machines:
        remove_machine(ctx, machine, _REASON, after)
    leaving = {server.id for machine in machines for server in machine.servers}
    remove_groups(ctx, None, leaving, _REASON)
    sweep_keys(ctx, leaving)


class _Teardown:
    """Deletes the cluster's own resources. Its properties are for the kinds that go after all ports."""

    def __init__(self, ctx: Context, infra: Infrastructure, services: ServiceBalancers) -> None:
        self.ctx, self.services = ctx, services
        self.users_router, self.anchor = infra.note(Note.ROUTER), infra.anchor

    def remove_all(self, kind: str) -> None:
        """But for the anchor."""
        if kind == "subnet" and self.foreign_ports:
            return
        for resource in sorted(self.ctx.owned.of(kind, self.ctx.owned.owner), key=lambda each: each.name):
            if resource.mark.part != LEASE and resource != self.anchor:
                self.remove(resource)

    def remove(self, resource: Resource, after: Sequence[int] = ()) -> None:
        ctx, kind = self.ctx, resource.kind
        if users := self._users_of(resource):
            ctx.plan.leftovers.append(f"the {kind.replace('_', ' ')} {resource.name} ({resource.id}), used by {users}")
        elif kind == "floating_ip":
            release(ctx, resource, _REASON)
        else:
            marked.delete(ctx, resource, _REASON, self.unplugged if kind in ("router", "subnet", "network") else after)
            if kind == "security_group":
                _warn_of_rules_that_go(ctx, resource)

    def remove_forgotten_ports(self) -> None:
        """Octavia leaves the VIP port of a balancer that it rejected."""
        ctx = self.ctx
        for port in self.ports_on_our_networks if self.services.readable else ():
            balancer = balancer_of(port) if port["project_id"] == ctx.snapshot.project_id else None
            if (
                balancer
                and balancer not in ctx.snapshot.by("load_balancer", "id")
                and not ctx.snapshot.get("load_balancer", balancer)
            ):
                ctx.plan.add("delete", "port", port["name"], Delete(port["id"]), "its load balancer does not exist")

    def _users_of(self, resource: Resource) -> str:
        """Names what is not ours and keeps it from going."""
        if resource.kind == "security_group":
            return ports_in_group(self.ctx, resource, self.removed_ports)
        if resource.kind == "router":
            return self._users_of_router(resource)
        if resource.kind == "network":
            return self._users_of_network(resource)
        return ""

    def _users_of_router(self, router: Resource) -> str:
        ours = {port["id"] for port in self.ports_on_our_networks}
        interfaces = filter(is_router_interface, self.ctx.snapshot.by("port", "device_id").get(router.id, ()))
        if others := [port for port in interfaces if port["id"] not in ours]:
            return _named(others)
        addresses = [each["floating_ip_address"] for each in self.foreign_addresses if each["router_id"] == router.id]
        return f"the floating IP {', '.join(addresses)}" if addresses else ""

    def _users_of_network(self, network: Resource) -> str:
        if ports := [port for port in self.foreign_ports if port["network_id"] == network.id]:
            balancers = self.services.staying
            others = _named([port for port in ports if port["id"] not in balancers])
            return "; ".join(filter(None, [*(balancers.get(port["id"]) for port in ports), others]))
        ours = {subnet.id for subnet in self.ctx.owned.all("subnet")}
        subnets = [each for each in network.record["subnets"] if each not in ours]
        return f"the subnet {', '.join(subnets)}" if subnets else ""

    @cached_property
    def balancers(self) -> list[Record]:
        """Those that go."""
        ours = self.ctx.owned.all("load_balancer") if self.services.readable else []
        return [each.record for each in ours] + self.services.going

    @cached_property
    def removed_ports(self) -> set[str]:
        operations = (step.operation for step in self.ctx.plan.steps if step.kind == "port")
        deleted = {operation.id for operation in operations if isinstance(operation, Delete)}
        return deleted | {balancer["vip_port_id"] for balancer in self.balancers}

    @cached_property
    def ports_on_our_networks(self) -> list[Record]:
        """The owner of a network sees every project's ports on it."""
        queries = [Query.of("port", network_id=network.id) for network in self.ctx.owned.all("network")]
        self.ctx.snapshot.need(queries)
        return [port for query in queries for port in self.ctx.snapshot.read(query)]

    @cached_property
    def foreign_ports(self) -> list[Record]:
        staying = (port for port in self.ports_on_our_networks if port["id"] not in self.removed_ports)
        return [
            port
            for port in staying
            if not (port["device_owner"] in _PLUMBING or self._is_our_interface(port) or self._is_amphora(port))
        ]

    @cached_property
    def foreign_addresses(self) -> list[Record]:
        ports = {port["id"] for port in self.foreign_ports}
        return [each for each in self.ctx.snapshot.all("floating_ip") if each["port_id"] in ports]

    @cached_property
    def unplugged(self) -> list[int]:
        """The steps that take our subnets off their routers."""
        needed = {address["router_id"] for address in self.foreign_addresses}
        interfaces = filter(self._is_our_interface, self.ports_on_our_networks)
        return [_unplug(self.ctx, port) for port in interfaces if port["device_id"] not in needed]

    def _is_our_interface(self, port: Record) -> bool:
        if not is_router_interface(port):
            return False
        if self.users_router and port["device_id"].startswith(self.users_router):
            return True
        return any(router.id == port["device_id"] for router in self.ctx.owned.all("router"))

    def _is_amphora(self, port: Record) -> bool:
        pairs = {pair["ip_address"] for pair in port.get("allowed_address_pairs") or ()}
        serves_our_vip = any(balancer["vip_address"] in pairs for balancer in self.balancers)
        return serves_our_vip and port["project_id"] != self.ctx.snapshot.project_id


def _named(ports: list[Record]) -> str:
    def owner(port: Record) -> str:
        return f" of {port['device_owner'] or 'the device'} {port['device_id']}" if port["device_id"] else ""

    return ", ".join(f"the port {port['name'] or 'unnamed'} ({port['id']}){owner(port)}" for port in ports)


def ports_in_group(ctx: Context, group: Resource, removed: Collection[str]) -> str:
    """Names the ports that will still use it."""
    ports = (port for port in ctx.snapshot.all("port") if group.id in (port.get("security_groups") or ()))
    return _named([port for port in ports if port["id"] not in removed])


def _warn_of_rules_that_go(ctx: Context, group: Resource) -> None:
    """Neutron deletes the rules that refer to a group along with it."""
    for other in (each for each in ctx.snapshot.all("security_group") if not ctx.owned.ours("security_group", each)):
        if any(rule["remote_group_id"] == group.id for rule in other["security_group_rules"]):
            ctx.plan.warn(f"The security group {other['name']} stays, and loses its rules that refer to {group.name}.")


def _unplug(ctx: Context, port: Record) -> int:
    """Neutron keeps an interface that a route needs, such as those which the cloud controller adds for pods."""
    router_id, after = port["device_id"], ctx.plan.removals_before("router")
    router = ctx.snapshot.by("router", "id").get(router_id, [{"name": router_id}])[0]
    subnets = ctx.snapshot.by("subnet", "id")
    cidrs = [ip_network(subnet["cidr"]) for each in port["fixed_ips"] for subnet in subnets.get(each["subnet_id"], ())]
    routes = [each for each in router.get("routes", ()) if any(ip_address(each["nexthop"]) in cidr for cidr in cidrs)]
    if routes:
        reason = f"remove the routes to {', '.join(each['destination'] for each in routes)}"
        after = [
            ctx.plan.add(
                "update", "router", router["name"], Amend(router_id, {}, {"routes": [*routes]}, {}), reason, after=after
            )
        ]
    send = Send("PUT", f"/routers/{router_id}/remove_router_interface", {"port_id": port["id"]}, if_repeated=(404,))
    return ctx.plan.add("detach", "router", router["name"], send, _REASON, after=after)
