# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What an adopted cluster's machines share: the network, the router, and their groups."""

from __future__ import annotations

from collections.abc import Collection

from ..._model.marks import Note, mark_of
from ..._model.snapshot import Query, Record
from ..cluster.network import ISOLATED
from ..common.context import Context
from ..common.infrastructure import ID_START
from ..common.routes import gateway_of, is_router_interface, routers_on
from .inventory import FoundMachine, Inventory, reference_to

_NOT_ASKED = "capo_adopt_network is false"
_MOST_SERVER_GROUPS = 8  # the anchor's description has no room for more


def take_network(
    ctx: Context, found: Inventory, machines: list[FoundMachine], network_id: str, *, asked: bool
) -> tuple[Record, dict[str, str]]:
    """Returns the definition's `network`, and the anchor's notes on it."""
    network = ctx.snapshot.by("network", "id")[network_id][0]
    used = [each["subnet_id"] for machine in machines for port in machine.ports[:1] for each in port["fixed_ips"]]
    on_it = sorted(ctx.snapshot.by("subnet", "network_id").get(network_id, ()), key=lambda each: used.count(each["id"]))
    by_family = {each["ip_version"]: each for each in on_it if each["id"] in used}
    subnets = [by_family[family] for family in sorted(by_family)]
    routers = list({each["id"]: each for subnet in subnets for each in routers_on(ctx, subnet["id"])}.values())
    if why := _why_not_ours(
        ctx, network, machines, asked=asked, is_simple=len(on_it) == len(subnets) and len(routers) < 2
    ):
        for kind, records in (("network", [network]), ("subnet", subnets), ("router", routers)):
            for record in records:
                found.refer(kind, record, why)
        names = [reference_to(ctx, "subnet", each) for each in subnets]
        notes: dict[str, str] = {
            Note.NETWORK: network_id[:ID_START],
            Note.SUBNETS: ",".join(each["id"][:8] for each in subnets),
        }
        return {"network": reference_to(ctx, "network", network), "subnets": names}, notes
    found.take("network", network, "network")
    for subnet in subnets:
        found.take("subnet", subnet, f"subnet:{subnet['ip_version']}")
    options, way_out = _take_router(ctx, found, network_id, next(iter(routers), None))
    return {"cidr": [each["cidr"] for each in subnets]} | options, {Note.NETWORK: "", Note.SUBNETS: "", **way_out}


def _is_ours(ctx: Context, kind: str, record: Record) -> bool:
    return ctx.owned.ours(kind, record) is not None


def _why_not_ours(ctx: Context, network: Record, machines: list[FoundMachine], *, asked: bool, is_simple: bool) -> str:
    if _is_ours(ctx, "network", network):
        return ""
    if not asked:
        return _NOT_ASKED
    if network["project_id"] != ctx.snapshot.project_id or network.get("shared") or network.get("router:external"):
        return "other projects may use it"
    if mark_of("network", network):
        return "it is another cluster's"
    servers = {each.server["id"] for each in machines}
    ports = ctx.snapshot.read(Query.of("port", network_id=network["id"]))
    own = (each for each in ports if each["project_id"] == ctx.snapshot.project_id)  # amphorae are another project's
    if any(each["device_owner"].startswith("compute:") and each["device_id"] not in servers for each in own):
        return "other servers use it too"
    return "" if is_simple else "the network has further subnets or routers"


def _take_router(
    ctx: Context, found: Inventory, network_id: str, router: Record | None
) -> tuple[Record, dict[str, str]]:
    if not router:
        return {"external_network": False}, {Note.EXTERNAL: ISOLATED}
    gateway = gateway_of(router) or ""
    interfaces = filter(is_router_interface, ctx.snapshot.by("port", "device_id")[router["id"]])
    is_shared = any(each["network_id"] != network_id for each in interfaces) or mark_of("router", router)
    if is_shared and not _is_ours(ctx, "router", router):
        found.refer("router", router, "other networks use it too")
        notes: dict[str, str] = {Note.ROUTER: router["id"][:ID_START], Note.EXTERNAL: gateway[:ID_START]}
        return {"router": reference_to(ctx, "router", router)}, notes
    found.take("router", router, "router")
    external = gateway and reference_to(
        ctx, "network", ctx.snapshot.by("network", "id").get(gateway, [{"id": gateway}])[0]
    )
    return {"external_network": external or False}, {Note.EXTERNAL: gateway[:ID_START] or ISOLATED}


def take_security_groups(
    ctx: Context, found: Inventory, machines: list[FoundMachine], vip_ports: Collection[str], *, asked: bool
) -> None:
    ports = [port for machine in machines for port in machine.ports]
    ours = {*(port["id"] for port in ports), *vip_ports}
    elsewhere = {
        id_ for port in ctx.snapshot.all("port") if port["id"] not in ours for id_ in port.get("security_groups") or ()
    }
    used = {id_ for port in ports for id_ in port.get("security_groups") or ()}
    for group in (each for each in ctx.snapshot.all("security_group") if each["id"] in used):
        is_shared = group["id"] in elsewhere or group["name"] == "default" or mark_of("security_group", group)
        if _is_ours(ctx, "security_group", group) or (asked and not is_shared):
            found.take("security_group", group, f"adopted:{group['id'][:8]}")
        else:
            found.refer("security_group", group, "others use it too" if asked else _NOT_ASKED)


def take_server_groups(found: Inventory, machines: list[FoundMachine]) -> str:
    """Returns the anchor's note."""
    servers = {each.server["id"] for each in machines}
    for group in {each.group["id"]: each.group for each in machines if each.group}.values():
        if not servers.issuperset(group["members"]):
            found.refer("server_group", group, "other servers are in it too")
        elif len(found.server_groups) == _MOST_SERVER_GROUPS:
            found.refer("server_group", group, f"a cluster can own {_MOST_SERVER_GROUPS} of them")
        else:
            found.server_groups.append(group)
    return ",".join(sorted(each["id"][:8] for each in found.server_groups))
