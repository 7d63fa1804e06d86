# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Takes a whole cluster away, or only its orphans. Whatever is not ours stays, and is named if it is in the way."""

from __future__ import annotations

from collections.abc import Collection

from .._model.kinds import BALANCER
from .._model.marks import Note, Slot
from .._model.resources import CurrentMachine, Resource
from .._model.snapshot import Query, Record
from .._model.steps import GONE, Await, Delete, Send
from .cluster.balancer import plan_members
from .common import marked
from .common.context import Context
from .common.floating_ips import release
from .common.infrastructure import Infrastructure
from .common.routes import is_router_interface
from .machine.keys import sweep_keys
from .machine.removal import remove_machine
from .machine.volumes import is_kept
from .pool.server_group import remove_groups

_REASON = "the cluster is absent"
# Neutron makes these itself, and removes them with the network or the router.
_PLUMBING = ("network:dhcp", "network:distributed", "network:router_centralized_snat")


def plan_teardown(ctx: Context, infra: Infrastructure) -> None:
    owned = ctx.owned
    if infra.note(Note.PROTECTED):
        ctx.plan.refuse(
            "", f"The cluster {ctx.cluster} is protected. To destroy it, first run it with protected: false."
        )
    owned.need("server", "volume", "server_group", "keypair", "router")
    machines = owned.machines()
    own_parts = [release(ctx, address, _REASON) for address in owned.of("floating_ip", owned.owner)]
    balancers = owned.all("load_balancer") if BALANCER in ctx.snapshot.services else []
    cleared = [_remove_balancer(ctx, each, own_parts) for each in balancers]
    cleared += [marked.delete(ctx, port, _REASON, own_parts) for port in owned.of("port", owned.owner)]
    steps = [key for current in machines for key in remove_machine(ctx, current, _REASON)]
    cleared += own_parts + [key for key in steps if ctx.plan.steps[key].kind != "volume"]
    leaving = {server.id for current in machines for server in current.servers}
    gone = [key for key in steps if ctx.plan.steps[key].kind == "server"]
    remove_groups(ctx, None, leaving, _REASON, gone)
    sweep_keys(ctx, leaving, gone)

    removed = {
        step.operation.id for step in ctx.plan.steps if step.kind == "port" and isinstance(step.operation, Delete)
    }
    removed |= {each.record["vip_port_id"] for each in balancers}
    unplugged = _remove_network(ctx, infra, balancers, removed, cleared)
    for group in owned.all("security_group"):
        if not group.mark.part.startswith("group:"):
            continue
        if users := ports_in_group(ctx, group, removed):
            ctx.plan.leftovers.append(f"the security group {group.name} ({group.id}), used by {users}")
        else:  # the anchor says whose router we touched, so it outlasts that
            marked.delete(ctx, group, _REASON, [*cleared, *(unplugged if infra.note(Note.ROUTER) else ())])


def _remove_balancer(ctx: Context, balancer: Resource, after: list[int]) -> int:
    if balancer.record["provisioning_status"] != "PENDING_DELETE":
        after = [
            ctx.plan.add(
                "delete", "load_balancer", balancer.name, Delete(balancer.id, "?cascade=true"), _REASON, after=after
            )
        ]
    return ctx.plan.wait("load_balancer", balancer.name, Await(balancer.id, (GONE,), ("ERROR",)), after=after)


def _named(ports: list[Record]) -> str:
    def owner(port: Record) -> str:
        return f" of {port['device_owner'] or 'the device'} {port['device_id']}" if port["device_id"] else ""

    return ", ".join(f"the port {port['name'] or 'unnamed'} ({port['id']}){owner(port)}" for port in ports)


def ports_in_group(ctx: Context, group: Resource, removed: Collection[str]) -> str:
    """Names the ports that will still use it."""
    ports = (port for port in ctx.snapshot.all("port") if group.id in (port.get("security_groups") or ()))
    return _named([port for port in ports if port["id"] not in removed])


def _remove_network(
    ctx: Context, infra: Infrastructure, balancers: list[Resource], removed: set[str], after: list[int]
) -> list[int]:
    """Returns the steps that take our subnets off their routers."""
    owned, noted = ctx.owned, infra.note(Note.ROUTER)
    networks, subnets, routers = (owned.all(kind) for kind in ("network", "subnet", "router"))
    # The owner of a network sees every project's ports on it.
    ctx.snapshot.need(Query.of("port", network_id=each.id) for each in networks)
    ports = [port for each in networks for port in ctx.snapshot.read(Query.of("port", network_id=each.id))]
    vips = {each.record["vip_address"] for each in balancers}
    router_ids = {router.id for router in routers}

    def plugged_by_us(port: Record) -> bool:
        on_our_router = port["device_id"] in router_ids or bool(noted and port["device_id"].startswith(noted))
        return is_router_interface(port) and on_our_router

    def is_amphora(port: Record) -> bool:
        pairs = {pair["ip_address"] for pair in port.get("allowed_address_pairs") or ()}
        return port["project_id"] != ctx.snapshot.project_id and bool(pairs & vips)

    blockers = [
        port
        for port in ports
        if not (port["id"] in removed or port["device_owner"] in _PLUMBING or plugged_by_us(port) or is_amphora(port))
    ]
    blocking = {port["id"] for port in blockers}
    exposed = [each for each in ctx.snapshot.all("floating_ip") if each["port_id"] in blocking]
    needed = {each["router_id"] for each in exposed}
    interfaces = [port for port in ports if plugged_by_us(port) and port["device_id"] not in needed]
    unplugged = [_unplug(ctx, port, after) for port in interfaces]
    for router in routers:
        others = [
            port for port in ctx.snapshot.all("port") if port["device_id"] == router.id and is_router_interface(port)
        ]
        others = [port for port in others if not any(port["id"] == ours["id"] for ours in ports)]
        if others or router.id in needed:
            users = _named(others) or f"the floating IP {', '.join(each['floating_ip_address'] for each in exposed)}"
            ctx.plan.leftovers.append(f"the router {router.name} ({router.id}), used by {users}")
        else:
            marked.delete(ctx, router, _REASON, [*after, *unplugged])
    for network in networks:
        foreign = [each for each in network.record["subnets"] if each not in {subnet.id for subnet in subnets}]
        users = _named([port for port in blockers if port["network_id"] == network.id])
        if users or foreign:
            users = users or f"the subnet {', '.join(foreign)}"
            ctx.plan.leftovers.append(f"the network {network.name} ({network.id}), used by {users}")
        ours = [each for each in subnets if each.record["network_id"] == network.id and not blockers]
        emptied = [marked.delete(ctx, subnet, _REASON, [*after, *unplugged]) for subnet in ours]
        if not users:
            marked.delete(ctx, network, _REASON, [*after, *unplugged, *emptied])
    return unplugged


def _unplug(ctx: Context, port: Record, after: list[int]) -> int:
    path = f"/routers/{port['device_id']}/remove_router_interface"
    router = next(
        (each["name"] for each in ctx.snapshot.all("router") if each["id"] == port["device_id"]), port["device_id"]
    )
    return ctx.plan.add(
        "detach", "router", router, Send("PUT", path, {"port_id": port["id"]}, if_repeated=(404,)), _REASON, after=after
    )


def orphans(ctx: Context, machines: list[CurrentMachine], desired: Collection[Slot] = ()) -> dict[Slot, list[Resource]]:
    """The parts of machines that have no server and are not being replaced. Kept volumes are none of them."""
    found = {}
    for current in machines:
        if not (current.server or current.being_replaced or current.slot in desired):
            volumes = [volume for volume in ctx.owned.volumes(current.slot) if not is_kept(volume)]
            found[current.slot] = [*current.floating_ips, *current.ports, *volumes]
    return {slot: resources for slot, resources in found.items() if resources}


def plan_prune(ctx: Context, infra: Infrastructure, desired: Collection[Slot] = ()) -> None:
    machines = ctx.owned.machines()
    stray = orphans(ctx, machines, desired)
    for slot in stray:
        infra.backends.pop(slot, None)
    unlisted = plan_members(ctx, infra) if stray else ()
    for current in machines:
        if current.slot in stray:
            remove_machine(ctx, current, "orphan", unlisted)
