# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Floating IPs. Ours are released when no longer wanted; the user's are only ever detached."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ..._model.marks import Mark, Note, mark_of
from ..._model.resources import Resource
from ..._model.snapshot import Record
from ..._model.steps import Delete, Send
from ..._spec.problems import nearest
from ..._spec.references import Ref
from . import marked
from .context import Context, Route
from .infrastructure import Infrastructure
from .ledger import Sources
from .lookup import shown
from .routes import external_networks, gateway_of, route_from, routers_on


@dataclass(frozen=True)
class FloatingIpRequest:
    where: str
    name: str
    mark: Mark
    address: bool | str  # any, none, or this one of the user's
    network: Ref | None
    tags: Sources
    attached_before: str  # the user's address that an earlier run attached


@dataclass(frozen=True)
class Target:
    """The port that is to hold the address. With no id, the address is only reserved."""

    port_id: str | None
    subnet: Record | None
    fixed_ip: str | None = None
    after: tuple[int, ...] = ()
    earlier_ports: tuple[str, ...] = ()  # from which an address may be moved


def plan_floating_ip(ctx: Context, infra: Infrastructure, request: FloatingIpRequest, target: Target) -> Record | None:
    ours = ctx.owned.one("floating_ip", request.mark.part, request.mark.slot)
    if ours and request.address == ours.record["floating_ip_address"]:
        return attach(ctx, infra, request.where, ours.record, target)
    freed = _clear_way(ctx, request, target, ours)
    target = Target(target.port_id, target.subnet, target.fixed_ip, (*target.after, *freed), target.earlier_ports)
    if request.address is False:
        return None
    if isinstance(request.address, str):
        ctx.claim(request.address, request.name, request.where)
        current = ctx.snapshot.all("floating_ip")
        if record := next((each for each in current if each["floating_ip_address"] == request.address), None):
            if other := mark_of("floating_ip", record):
                ctx.plan.refuse(request.where, f"{request.address} belongs to {other.slot.name or other.slot.cluster}")
            return attach(ctx, infra, request.where, record, target)
        if not ctx.snapshot.is_admin:
            free = nearest(request.address, (each["floating_ip_address"] for each in current if not each["port_id"]))
            ctx.plan.refuse(
                request.where,
                f"the project does not hold {request.address}, and only an admin may choose a new address; "
                f"of its free ones, {free}",
            )
            return None
    elif ours:
        return attach(ctx, infra, request.where, marked.update(ctx, ours, tags=request.tags).record, target)
    return _allocate(ctx, infra, request, target)


def _clear_way(ctx: Context, request: FloatingIpRequest, target: Target, ours: Resource | None) -> list[int]:
    freed = [release(ctx, ours, "no longer asked for")] if ours and request.address is not True else []
    by_port = ctx.snapshot.by("floating_ip", "port_id")
    ports = dict.fromkeys(filter(None, (target.port_id, *target.earlier_ports)))
    for record in (record for port_id in ports for record in by_port.get(port_id, ())):
        address = record["floating_ip_address"]
        if address == request.address or (ours and ours.id == record["id"]):
            continue
        if address == request.attached_before:
            freed.append(
                ctx.plan.add("detach", "floating_ip", address, _binding(record["id"], None), "no longer asked for")
            )
        elif request.address and record["port_id"] == target.port_id:
            ctx.plan.refuse(request.where, f"someone attached {address} to {request.name}: detach it, or name it here")
    return freed


def attach(ctx: Context, infra: Infrastructure, where: str, record: Record, target: Target) -> Record:
    address, bound_to = record["floating_ip_address"], record.get("port_id")
    if bound_to == target.port_id:
        return record
    if bound_to and bound_to not in target.earlier_ports:
        ctx.plan.refuse(where, f"{address} is in use by the port {bound_to}; detach it there first")
    if not target.port_id:
        return record
    route = _route(ctx, infra, where, None, target.subnet, record["floating_network_id"])
    send = _binding(record["id"], target.port_id, target.fixed_ip)
    ctx.plan.add("attach", "floating_ip", address, send, "not on its port", after=(*target.after, *route.after))
    return record | {"port_id": target.port_id}


def release(ctx: Context, resource: Resource, reason: str, after: Iterable[int] = ()) -> int:
    delete = Delete(resource.id, if_forbidden=_binding(resource.id, None))
    return ctx.plan.add("delete", "floating_ip", resource.name, delete, reason, after=after)


def _binding(address_id: str, port_id: str | None, fixed_ip: str | None = None) -> Send:
    body = {"port_id": port_id} | ({"fixed_ip_address": fixed_ip} if fixed_ip else {})
    return Send("PUT", f"/floatingips/{address_id}", {"floatingip": body})


def _allocate(ctx: Context, infra: Infrastructure, request: FloatingIpRequest, target: Target) -> Record | None:
    route = _route(ctx, infra, request.where, request.network, target.subnet, None)
    if not route.external_id:
        return None
    body = {"floating_network_id": route.external_id, "port_id": target.port_id, "fixed_ip_address": target.fixed_ip}
    body["floating_ip_address"] = request.address if isinstance(request.address, str) else None
    body = {key: value for key, value in body.items() if value}
    after = (*target.after, *route.after)
    return marked.create(ctx, "floating_ip", request.name, request.mark, body, tags=request.tags, after=after).record


def _route(
    ctx: Context, infra: Infrastructure, where: str, ref: Ref | None, subnet: Record | None, known: str | None
) -> Route:
    if not subnet:
        ctx.plan.refuse(where, "needs a port with an IPv4 address")
        return Route(None)
    if ref:
        named = ctx.lookup.one("network", ref, lambda network: bool(network.get("router:external")))
        if not named:
            return Route(None)
        known = named["id"]
    route = route_from(ctx, subnet)
    if route is None:
        noted = infra.note(Note.EXTERNAL)
        candidates = [each for each in external_networks(ctx) if each["id"].startswith(noted)]
        if not known and len(candidates) != 1:
            names = ", ".join(map(shown, candidates))
            choose = f"name the external network to take it from; there are: {names}"
            ctx.plan.refuse(where, choose if names else "this cloud has no external network, so set it to false")
        return Route(known or (candidates[0]["id"] if candidates else None))
    if not route.external_id:
        ctx.plan.refuse(
            where,
            f"the subnet {shown(subnet)} has no route out, so it cannot have a floating IP: "
            "attach it to a router with an external gateway",
        )
    elif known and known != route.external_id and not _also_reaches(ctx, subnet, known):
        ctx.plan.refuse(where, f"no router leads from the subnet {shown(subnet)} to the external network {known}")
    return Route(known or route.external_id, route.after) if route.external_id else route


def _also_reaches(ctx: Context, subnet: Record, external_id: str) -> bool:
    return external_id in map(gateway_of, routers_on(ctx, subnet["id"]))
